"""Histories as padded tensors on a device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.likelihoods import IntervalLikelihood, Likelihood, NumberLikelihood

Index = tuple[int | slice, ...]


@dataclass(frozen=True)
class Batch:
    """Some histories for each model. Past a patient's last knot, `dt` is 0 and nothing is observed."""

    dt: Float[Tensor, "knot model patient 1"]  # since the knot before
    time: Float[Tensor, "knot model patient 1"]  # as an input
    lower: Float[Tensor, "knot model patient feature"]
    upper: Float[Tensor, "knot model patient feature"]
    is_number: Float[Tensor, "knot model patient feature"]
    is_interval: Float[Tensor, "knot model patient feature"]
    dose: Float[Tensor, "knot model patient exposure"]
    """In force since the knot before. A history's exposure starts at its steady state, which is 0 at a first visit."""
    at_risk: Float[Tensor, "knot model patient 1"]  # each knot's share of the follow-up, by the trapezoid rule
    event: Float[Tensor, "knot model patient 1"]  # the position of the one that happens there, plus 1; or 0
    static: Float[Tensor, "model patient static"]
    has_intervals: bool
    n_active: list[int]  # per knot, the patients whose history has not ended; they come first

    def numbers(self, index: Index = ()) -> NumberLikelihood:
        return NumberLikelihood(self.lower[index], self.is_number[index])

    def intervals(self, index: Index = ()) -> IntervalLikelihood:
        return IntervalLikelihood(self.lower[index], self.upper[index], self.is_interval[index])

    def likelihoods(self, index: Index) -> list[Likelihood]:
        """Of the observations at `index`, for each kind that the table has."""
        return [self.numbers(index), self.intervals(index)] if self.has_intervals else [self.numbers(index)]

    def random_prefixes(self, generator: torch.Generator | None) -> Bool[Tensor, "knot model patient 1"]:
        """The knots in a random first part of each history. For one patient in five, that is all of it."""
        elapsed = self.dt.cumsum(0)
        return elapsed <= 1.25 * torch.rand(elapsed.shape[1:], generator=generator).to(elapsed) * elapsed[-1]


@dataclass(frozen=True)
class BatchLoader:
    """Histories that were copied to a device once, and from which batches are gathered there."""

    table: Float[Tensor, "row column"]  # a row per knot, and then one of padding
    widths: list[int]  # of the fields of a `Batch` among the columns
    static: Float[Tensor, "patient static"]
    length: Int[np.ndarray, " patient"]
    has_intervals: bool

    @classmethod
    def of(cls, histories: Histories, device: torch.device, dtype: torch.dtype = torch.float32) -> Self:
        rows, first = _rows(histories.first, histories.length), _first(histories.length)
        lower, upper, dt = histories.lower[rows], histories.upper[rows], histories.dt[rows, None]
        dose = np.where(dt > 0, histories.dose[rows - 1], 0.0)
        within = dt.copy()
        within[first] = 0  # no time passes before a window's first knot, which takes all of that gap's risk
        at_risk = dt + (np.roll(within, -1, axis=0) - within) / 2
        columns = [within, histories.time_input[rows, None], lower, upper, lower == upper, lower < upper, dose]
        columns += [at_risk, histories.event[rows, None] + 1]
        widths = [part.shape[1] for part in columns]
        padded = np.vstack([np.hstack(columns), np.zeros(sum(widths))])
        table, static = (torch.tensor(each, dtype=dtype, device=device) for each in (padded, histories.static))
        return cls(table.nan_to_num_(), widths, static, histories.length, bool((lower < upper).any()))

    def __len__(self) -> int:
        return len(self.length)

    @property
    def device(self) -> torch.device:
        return self.table.device

    def select(self, patients: Int[np.ndarray, " chosen"]) -> Self:
        """With only these patients' rows, so that no more than they is sent to a worker."""
        length = self.length[patients]
        rows = np.append(_rows(_first(self.length)[patients], length), -1)
        table, static = (
            part[torch.tensor(index, device=self.device)]
            for part, index in ((self.table, rows), (self.static, patients))
        )
        return replace(self, table=table, static=static, length=length)

    def all_patients(self, models: int = 1) -> Batch:
        """Every patient in order, for each model, and all active to the end."""
        patients = torch.arange(len(self), device=self.device).expand(models, -1)
        return self.gather(patients, [len(self)] * int(self.length.max()))

    def batches(self, patients: Int[np.ndarray, "batch model patient"]) -> Iterator[Batch]:
        """These batches in turn."""
        ordered, longest = self.longest_first(patients)
        return map(self.gather, ordered, map(active_counts, longest), strict=True)

    def longest_first(
        self, patients: Int[np.ndarray, "batch model patient"]
    ) -> tuple[Int[Tensor, "batch model patient"], Int[np.ndarray, "batch patient"]]:
        """Each model's patients in that order, and the length of the longest history at each place."""
        patients = np.take_along_axis(patients, np.argsort(-self.length[patients], axis=-1, kind="stable"), axis=-1)
        return torch.tensor(patients, device=self.device), self.length[patients].max(1)

    def gather(self, patients: Int[Tensor, "model patient"], n_active: list[int]) -> Batch:
        knot, (first, length) = (
            torch.arange(len(n_active), device=self.device)[:, None, None],
            self._extents[:, patients],
        )
        rows = self.table[torch.where(knot < length, first + knot, -1)]
        dt, time, lower, upper, is_number, is_interval, dose, at_risk, event = rows.split(self.widths, dim=-1)
        static = self.static[patients]
        return Batch(
            dt, time, lower, upper, is_number, is_interval, dose, at_risk, event, static, self.has_intervals, n_active
        )

    @cached_property
    def _extents(self) -> Int[Tensor, "2 patient"]:
        return torch.tensor(np.stack([_first(self.length), self.length]), device=self.device)


def active_counts(lengths: Int[np.ndarray, " patient"]) -> list[int]:
    """A batch's `n_active`, from its falling `lengths`."""
    return (lengths > np.arange(lengths[0])[:, None]).sum(1).tolist()


def _first(length: Int[np.ndarray, " patient"]) -> Int[np.ndarray, " patient"]:
    return np.cumsum(length) - length


def _rows(first: Int[np.ndarray, " patient"], length: Int[np.ndarray, " patient"]) -> Int[np.ndarray, " row"]:
    return np.repeat(first - _first(length), length) + np.arange(length.sum())
