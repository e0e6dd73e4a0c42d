"""How long a fit will take and how much memory it will need, from the table's shape alone."""

import math
from dataclasses import dataclass

import numpy as np
import psutil

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.cohort.screening import screen
from ctp_engine.device import CPU
from ctp_engine.errors import InputError
from ctp_engine.learning.dataset import MAX_WINDOW, batch_factor

GIGABYTE = 1e9
_OVERHEAD = 3.4e-3  # seconds per knot of a training step, for PyTorch's calls, however small the batch is
_WORTH_SPLITTING = 6.0  # seconds of a run


@dataclass(frozen=True)
class FitCost:
    """On one CPU core, and rough: the time can be off by a factor of two or more."""

    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        minutes = max(float(f"{self.seconds / 60:.1g}"), 1)
        time = "a minute" if minutes == 1 else f"{minutes:g} minutes" if minutes < 100 else f"{minutes / 60:.0f} hours"
        return f"On a CPU, a fit takes roughly {time} and {max(self.gigabytes, 1):.0f} GB of memory."


def fit_cost(cohort: Cohort, effort: float = 1.0) -> FitCost:
    """Of `fit`. Raises `InputError` if this machine's memory cannot hold it.

    A step filters a fixed number of histories, so their length counts and the number of patients hardly does. The
    covariances that it keeps grow with the square of the states, and their products with the cube. The factors were
    measured on simulated cohorts of 4 to 100 features.
    """
    features = sum(decision.role == "feature" for decision in screen(require_cohort(cohort)).values())
    states, visits = features + 3, min(float(np.quantile(np.diff(cohort.starts), 0.9)), MAX_WINDOW)
    factor, patients = batch_factor(features, visits, CPU), min(len(cohort.patients), 2_000)
    of_steps = 650 * effort * (2 * _OVERHEAD + 8 * 26 * factor * _filtering(states))
    seconds = visits * (of_steps + 30 * patients * _filtering(states))
    gigabytes = 0.7 + (20_000 * visits * states**2 + 100 * cohort.visits.size) / GIGABYTE
    if gigabytes > (available := psutil.virtual_memory().total / GIGABYTE):
        raise InputError(
            f"A fit of {features:,} features would need about {gigabytes:,.0f} GB of memory, and this machine has "
            f"{available:.0f} GB. List the `features` that matter, best fewer than 100."
        )
    return FitCost(seconds, gigabytes)


def starts_per_group(states: int, knots: float, steps: int, starts: int, batch_size: int) -> int:
    """How many starts a CPU trains as one batch. More groups can use more cores, but each pays the overhead. So there
    are two, and more where a group's arithmetic is still twice its overhead."""
    of_one = batch_size * _filtering(states)
    if steps * knots * (_OVERHEAD + starts * of_one) < _WORTH_SPLITTING:
        return starts
    return min(2 ** max(math.ceil(math.log2(2 * _OVERHEAD / of_one)), 0), math.ceil(starts / 2))


def _filtering(states: int) -> float:
    """Seconds for one knot of one history, with its gradient."""
    return 1.2e-5 + 1.3e-7 * states**2 * (1 + states / 90)
