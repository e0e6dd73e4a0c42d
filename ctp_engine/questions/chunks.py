"""Splitting a question's patients into chunks that fit in memory and need little padding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import STEP_SIZE, Solver
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.forecast import Forecast
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.risks import solved_until
from ctp_engine.questions.strategies import solve_forecast
from ctp_engine.questions.times import QueryTimes

_CPU_BUDGET = 12_000_000  # elements in a chunk's largest tensors together


@dataclass(frozen=True)
class Chunk:
    patients: Int[np.ndarray, " patient"]
    histories: Histories
    plan: InterventionPlan
    times: Float[np.ndarray, "patient time"]  # padded with each patient's last one
    is_asked: Bool[np.ndarray, "patient time"]  # false for the padding
    rows: Int[np.ndarray, " asked"]  # of the answer, for the times that were asked
    origin: Float[np.ndarray, " patient"]  # from which risks count

    def solve(self, ensemble: Ensemble, solver: Solver = "rk4") -> Forecast:
        since, until = np.minimum(self.times.min(1), self.origin), solved_until(ensemble.space, self.times)
        return solve_forecast(ensemble, self.histories, since, until, self.plan, solver)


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
    steps += ensemble.members.n_models * len(set(plan.levels))  # each member's moment of passing a level splits a step
    sizes = np.stack([histories.length[patients], steps, query.count[patients]])
    # A chunk's patients have sizes that round to the same powers of 2, so one long history slows nobody else.
    buckets = np.array([1, 64, 4096]) @ np.ceil(np.log2(sizes.clip(min=32 if len(patients) < 500 else 8)))
    budget = torch.cuda.mem_get_info(device)[0] // 200 if device.type == "cuda" else _CPU_BUDGET
    has_past = (solved_from < histories.last_time[patients]).any() or (
        query.times < histories.last_time[query.patient_index]
    ).any()
    for bucket in np.unique(buckets):
        similar = np.flatnonzero(buckets == bucket)
        n_knots, n_steps, n_times = sizes[:, similar].max(1)
        dense_output = (plan.n_scenarios + 1) * ((12 if space.events or plan.levels else 6) * n_steps + n_times)
        per_member = states * (dense_output + n_knots * ensemble.members.vector_field.n_units)
        per_patient = ensemble.members.n_models * (
            per_member + (n_knots if has_past else 2) * space.state_index.n_augmented**2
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
            )
