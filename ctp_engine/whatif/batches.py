"""Splitting a question's patients into batches that fit in memory and need little padding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ctp_engine.dynamics.histories import Histories, Indices
from ctp_engine.dynamics.layout import Array
from ctp_engine.dynamics.solver import STEP
from ctp_engine.whatif.ensemble import Ensemble
from ctp_engine.whatif.question import Asked, Plan

_CPU_NUMBERS = 12_000_000  # in a batch's largest tensors together


@dataclass(frozen=True)
class Part:
    histories: Histories
    plan: Plan
    times: Array  # [patient, time], padded with each patient's last one
    real: NDArray[np.bool_]
    rows: Indices  # of the answer, for the times that are real


def split(ensemble: Ensemble, histories: Histories, asked: Asked, plan: Plan) -> Iterator[Part]:
    layout, device, first = ensemble.layout, ensemble.device, asked.first
    patients = np.flatnonzero(asked.count)
    last = histories.time[histories.first + histories.length - 1]
    since = np.minimum(last, plan.start.min(0, initial=np.inf))[patients]
    steps = (np.maximum.reduceat(asked.times, first[patients]) - since).clip(min=0) / (STEP * layout.clock.unit) + 2
    sizes = np.stack([histories.length[patients], steps, asked.count[patients]])
    # Patients share a batch only with those of the same order of size, so one long history slows nobody else.
    groups = np.array([1, 64, 4096]) @ np.ceil(np.log2(sizes.clip(min=32 if len(patients) < 500 else 8)))
    budget = torch.cuda.mem_get_info(device)[0] // 200 if device.type == "cuda" else _CPU_NUMBERS
    for group in np.unique(groups):
        alike = np.flatnonzero(groups == group)
        nodes, ahead, times = sizes[:, alike].max(1)
        per_course = (plan.scenarios + 1) * (3 * ahead + times) + nodes * ensemble.centre.field.units
        each = layout.states * (ensemble.members.models * per_course + 9 * nodes * layout.states)
        alike = alike[np.argsort(sizes[0, alike], kind="stable")]
        for chosen in np.array_split(patients[alike], min(len(alike), int(len(alike) * each // budget) + 1)):
            places, count = np.arange(asked.count[chosen].max()), asked.count[chosen, None]
            rows = first[chosen, None] + np.minimum(places, count - 1)
            real = places < count
            yield Part(histories.select(chosen), plan.select(chosen), asked.times[rows], real, rows[real])
