"""Splitting a question's patients into chunks that fit in memory and need little padding."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float, Int

from ctp_engine.device import chunk_elements
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import STEP_SIZE, Solver
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.forecast import Forecast
from ctp_engine.questions.patient_state import Memory, no_memory
from ctp_engine.questions.plan import ALWAYS, InterventionPlan
from ctp_engine.questions.risks import solved_until
from ctp_engine.questions.strategies import solve_plan
from ctp_engine.questions.times import QueryTimes

_CPU_BUDGET = 12_000_000  # elements in a chunk's largest tensors together
_MAX_TOGETHER = 128  # scenarios
_MAX_SPLITS = 64  # of their steps, unless one scenario needs more


@dataclass(frozen=True)
class Chunk:
    patients: Int[np.ndarray, " patient"]
    histories: Histories
    plan: InterventionPlan
    times: Float[np.ndarray, "patient time"]  # padded with each patient's last one
    is_asked: Bool[np.ndarray, "patient time"]  # false for the padding
    rows: Int[np.ndarray, " asked"]  # of the answer, for the times that were asked
    origin: Float[np.ndarray, " patient"]  # from which risks count
    groups: list[int]  # the bounds of the scenarios that are solved together

    def solve(self, ensemble: Ensemble, solver: Solver = "rk4", memory: Memory = no_memory) -> Forecast:
        """Without any intervention."""
        since = np.minimum.reduce([self.times.min(1), self.origin, self.plan.start.min(0, initial=np.inf)])
        with_past, until = bool((since < self.histories.last_time).any()), solved_until(ensemble.space, self.times)
        own = (self.patients.tobytes(), self.origin.tobytes())
        return Forecast.untreated_only(
            ensemble, self.histories, until, with_past, solver, lambda key, compute: memory((key, *own), compute)
        )

    def solve_scenarios(self, untreated: Forecast, solver: Solver) -> Iterator[tuple[slice, Forecast]]:
        """Some at a time, with their positions."""
        until = solved_until(untreated.ensemble.space, self.times)
        for first, stop in pairwise(self.groups):
            yield (
                slice(first, stop),
                solve_plan(untreated, self.histories, self.plan.of_scenarios(first, stop), until, solver),
            )


def split_into_chunks(
    ensemble: Ensemble,
    histories: Histories,
    query: QueryTimes,
    plan: InterventionPlan,
    origin: Float[np.ndarray, " patient"] | None = None,
) -> Iterator[Chunk]:
    """Without an `origin`, risks count from each history's end."""
    origin = histories.last_time if origin is None else origin
    space, device, first = ensemble.space, ensemble.device, query.first
    patients, states = np.flatnonzero(query.count), space.state_index.n_states
    solved_from = np.minimum(origin, plan.start.min(0, initial=np.inf))[patients]
    until = np.maximum.reduceat(query.times, first[patients])
    steps = (until - solved_from).clip(min=0) / (STEP_SIZE * space.time_scale.unit) + 2
    groups, splits = _scenario_groups(plan, ensemble.members.n_models)
    steps += splits
    sizes = np.stack([histories.length[patients], steps, query.count[patients]])
    # A chunk's patients have sizes that round to the same powers of 2, so one long history slows nobody else.
    buckets = np.array([1, 64, 4096]) @ np.ceil(np.log2(sizes.clip(min=32 if len(patients) < 500 else 8)))
    budget = chunk_elements(device, _CPU_BUDGET)
    has_past = (solved_from < histories.last_time[patients]).any() or (
        query.times < histories.last_time[query.patient_index]
    ).any()
    for bucket in np.unique(buckets):
        similar = np.flatnonzero(buckets == bucket)
        n_knots, n_steps, n_times = sizes[:, similar].max(1)
        of_course = states * ((12 if space.events or plan.levels else 6) * n_steps + n_times)
        of_history = n_knots * states * ensemble.members.vector_field.n_units
        of_filter = (n_knots if has_past else 2) * space.state_index.n_augmented**2
        together = int(np.clip(budget // (ensemble.members.n_models * of_course), 1, _MAX_TOGETHER))
        bounds = sorted({*groups, *range(0, plan.n_scenarios, together)})
        per_patient = ensemble.members.n_models * (
            (max(np.diff(bounds), default=0) + 1) * of_course + of_history + of_filter
        )
        similar = similar[np.argsort(sizes[0, similar], kind="stable")]
        n_chunks = min(len(similar), int(len(similar) * per_patient // budget) + 1)
        for chosen in np.array_split(patients[similar], n_chunks):
            positions, count = np.arange(query.count[chosen].max()), query.count[chosen, None]
            rows, is_asked = first[chosen, None] + np.minimum(positions, count - 1), positions < count
            yield Chunk(
                chosen,
                histories.select(chosen),
                plan.select(chosen),
                query.times[rows],
                is_asked,
                rows[is_asked],
                origin[chosen],
                bounds,
            )


def _scenario_groups(plan: InterventionPlan, members: int) -> tuple[list[int], int]:
    """The bounds of groups of scenarios, and the most splits of a group's steps.

    Scenarios that are solved together share their steps, which are split wherever an intervention starts or ends, and
    where a member passes a level. Without groups, a sweep over such times would cost the square of their number.
    """
    bounds, most, splits = [0], 0, set[object]()
    for scenario, (first, stop) in enumerate(pairwise(np.searchsorted(plan.scenario, range(plan.n_scenarios + 1)))):
        own: set[object] = {line.tobytes() for lines in (plan.start, plan.end) for line in lines[first:stop]}
        own |= {
            (plan.levels[level], member)
            for level in set(plan.trigger[first:stop].tolist()) - {ALWAYS}
            for member in range(members)
        }
        if splits and own - splits and len(splits | own) > _MAX_SPLITS:
            bounds.append(scenario)
            splits = set()
        splits |= own
        most = max(most, len(splits))
    return [*bounds, plan.n_scenarios], most
