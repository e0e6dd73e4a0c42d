"""How long a fit will take and how much memory it will need, from the table's shape alone."""

from dataclasses import dataclass

import numpy as np

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.cohort.screening import screen
from ctp_engine.errors import InputError
from ctp_engine.learning.dataset import MAX_WINDOW

_GIGABYTE = 1e9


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
    import psutil

    features = sum(decision.role == "feature" for decision in screen(require_cohort(cohort)).values())
    states, visits = features + 3, min(float(np.quantile(np.diff(cohort.starts), 0.9)), MAX_WINDOW)
    seconds = visits * states * (1 + (states / 90) ** 2) * (0.4 + 0.6 * effort)
    gigabytes = 0.7 + (20_000 * visits * states**2 + 100 * cohort.visits.size) / _GIGABYTE
    if gigabytes > (available := psutil.virtual_memory().total / _GIGABYTE):
        raise InputError(
            f"A fit of {features:,} features would need about {gigabytes:,.0f} GB of memory, and this machine has "
            f"{available:.0f} GB. List the `features` that matter, best fewer than 100."
        )
    return FitCost(seconds, gigabytes)
