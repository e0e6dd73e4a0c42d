"""Patients' visits as tensors: a ragged table of nodes, from which batches are gathered."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.dynamics.layout import Array, Layout
from ctp_engine.errors import InputError

Indices = NDArray[np.int64]

LONGEST_STEP = 0.9  # a longer gap between visits is cut by empty nodes
LONGEST_GAP = 2_000.0


@dataclass(frozen=True)
class Batch:
    """Tensors of shape [node, model, patient, ...]. Past a patient's last node, steps are 0 and nothing is seen."""

    step: Tensor  # time since the node before
    clock: Tensor
    lower: Tensor
    upper: Tensor
    exact: Tensor  # 1 where a number was measured
    interval: Tensor  # 1 where only an interval is known
    dose: Tensor  # in force since the node before
    static: Tensor  # [model, patient, input]
    exposure: Tensor  # [model, patient, dose] at the first node
    any_interval: bool
    active: list[int]  # per node, how many of the patients have not ended; they come first

    def beginnings(self, generator: torch.Generator) -> Tensor:
        """Which nodes lie in a random first part of each history. For one patient in five, that is all of it."""
        elapsed = self.step.cumsum(0)
        return elapsed <= 1.25 * torch.rand_like(elapsed[-1], generator=generator) * elapsed[-1]


@dataclass(frozen=True)
class Histories:
    """A node is a visit, or a stop in a long gap. Each patient's nodes depend on that patient alone."""

    first: Indices  # per patient, the first node
    length: Indices
    static: Array
    time: Array  # per node, in the table's unit
    is_visit: NDArray[np.bool_]
    step: Array
    clock: Array
    lower: Array
    upper: Array
    dose: Array  # in force from this node on
    recorded: Array  # the treatments in their own units, in force from this node on

    @classmethod
    def of(cls, cohort: Cohort, layout: Layout) -> "Histories":
        schema, starts = layout.schema, cohort.starts
        times = cohort.visits["time"].to_numpy()
        gaps = np.diff(times, prepend=times[0]) / layout.clock.unit
        gaps[starts[:-1]] = 0
        if gaps.max() > LONGEST_GAP:
            raise InputError(
                f"A gap of {gaps.max() * layout.clock.unit:g} {schema.time_unit} between two visits of patient "
                f"{cohort.visits['patient'].iloc[int(gaps.argmax())]!r} is thousands of times the cohort's usual gap. "
                "Check that visit's time, and that times are in the unit that the model was fitted with."
            )
        pieces = np.maximum(np.ceil(gaps / LONGEST_STEP), 1).astype(np.int64)
        node = np.cumsum(pieces) - 1
        visit = np.repeat(np.arange(len(times)), pieces)  # the visit that each node leads up to
        to_go = node[visit] - np.arange(len(visit))
        step = (gaps / pieces)[visit]
        time = times[visit] - to_go * step * layout.clock.unit

        numbers = schema.numbers(cohort, (*schema.features, *schema.static, *schema.treatments))
        values, static, recorded = np.split(numbers, np.cumsum([len(schema.features), len(schema.static)]), axis=1)
        lower, upper = np.full((2, len(visit), values.shape[1]), np.nan)
        lower[node], upper[node] = layout.intervals(values)
        if schema.treatments:
            patient = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            recorded = pd.DataFrame(recorded).groupby(patient).ffill().fillna(0.0).to_numpy()
        recorded = recorded[visit - (to_go > 0)]

        def inputs(names: tuple[str, ...], table: Array) -> Array:
            coded = [layout.inputs(name, column) for name, column in zip(names, table.T, strict=True)]
            return np.hstack([table[:, :0], *coded])

        first = node[starts[:-1]]
        return cls(
            first, node[starts[1:] - 1] - first + 1, inputs(schema.static, static[starts[:-1]]), time, to_go == 0,
            step, layout.clock.reading(time), lower, upper, inputs(schema.treatments, recorded), recorded,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.first)

    def select(self, patients: Indices, length: Indices | None = None) -> "Histories":
        """These patients, with only their first `length` nodes if that is given."""
        length = self.length[patients] if length is None else length
        return replace(self, first=self.first[patients], length=length, static=self.static[patients])

    def windows(self, longest: int) -> tuple["Histories", Indices]:
        """Long histories cut into even pieces, so that one long stay slows no step; and each piece's patient."""
        count = -(-self.length // longest)
        patient = np.repeat(np.arange(len(self)), count)
        place = np.arange(len(patient)) - np.repeat(np.cumsum(count) - count, count)
        begin, end = ((place + ahead) * self.length[patient] // count[patient] for ahead in (0, 1))
        return replace(self.select(patient, end - begin), first=self.first[patient] + begin), patient

    def nodes(self) -> Indices:
        """[patient, node]: rows of the node table, with the last one repeated past a patient's end."""
        return self.first[:, None] + np.minimum(np.arange(self.length.max()), self.length[:, None] - 1)

    def on(self, device: torch.device, dtype: torch.dtype = torch.float32) -> "Batches":
        return Batches(self, device, dtype)


@dataclass(frozen=True)
class Batches:
    """The nodes of some histories, copied to a device once."""

    histories: Histories
    device: torch.device
    dtype: torch.dtype

    @cached_property
    def _tables(self) -> tuple[Tensor, list[int], Tensor, Tensor, Tensor, bool]:
        source = self.histories
        first = np.cumsum(source.length) - source.length
        rows = np.repeat(source.first - first, source.length) + np.arange(source.length.sum())
        lower, upper = source.lower[rows], source.upper[rows]
        dose = np.where(source.step[rows, None] > 0, source.dose[rows - 1], 0.0)
        parts = [source.step[rows, None], source.clock[rows, None], lower, upper, lower == upper, lower < upper, dose]
        table = np.nan_to_num(np.vstack([np.hstack(parts), np.zeros(sum(part.shape[1] for part in parts))]))
        table[first, 0] = 0
        nodes, static = (torch.tensor(part, dtype=self.dtype, device=self.device) for part in (table, source.static))
        begin, length = (torch.tensor(part, device=self.device) for part in (first, source.length))
        return nodes, [part.shape[1] for part in parts], static, begin, length, bool((lower < upper).any())

    def gather(self, patients: Tensor, active: list[int]) -> Batch:
        """The batch of `patients` [model, patient], which are ordered as `active` says."""
        table, widths, static, first, length, any_interval = self._tables
        place = torch.arange(len(active), device=self.device)[:, None, None]
        rows = table[torch.where(place < length[patients], first[patients] + place, -1)]
        step, clock, lower, upper, exact, interval, dose = rows.split(widths, dim=-1)
        return Batch(step, clock, lower, upper, exact, interval, dose, static[patients], dose[0], any_interval, active)

    def whole(self) -> Batch:
        """Every patient in order, for one model, and all kept to the end."""
        count = len(self.histories)
        return self.gather(torch.arange(count, device=self.device)[None], [count] * int(self.histories.length.max()))

    def plan(self, patients: Indices) -> list[tuple[Tensor, list[int]]]:
        """Arguments of `gather` for the batches `patients` [batch, model, patient], longest histories first."""
        order = np.argsort(-self.histories.length[patients], axis=-1, kind="stable")
        patients = np.take_along_axis(patients, order, axis=-1)
        longest = self.histories.length[patients].max(1)
        active = [(row > np.arange(row[0])[:, None]).sum(1).tolist() for row in longest]
        return list(zip(torch.tensor(patients, device=self.device), active, strict=True))
