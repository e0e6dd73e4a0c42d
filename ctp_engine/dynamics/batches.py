"""Histories as padded tensors on a device."""

from collections.abc import Iterator
from dataclasses import dataclass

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
        return elapsed <= 1.25 * torch.rand_like(elapsed[-1], generator=generator) * elapsed[-1]


class BatchLoader:
    """Copies histories to a device once, and gathers batches from them there."""

    def __init__(self, histories: Histories, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.histories, self.device = histories, device
        first = np.cumsum(histories.length) - histories.length
        rows = np.repeat(histories.first - first, histories.length) + np.arange(histories.length.sum())
        lower, upper, dt = histories.lower[rows], histories.upper[rows], histories.dt[rows, None]
        dose = np.where(dt > 0, histories.dose[rows - 1], 0.0)
        within = dt.copy()
        within[first] = 0  # no time passes before a window's first knot, which takes all of that gap's risk
        at_risk = dt + (np.roll(within, -1, axis=0) - within) / 2
        columns = [within, histories.time_input[rows, None], lower, upper, lower == upper, lower < upper, dose]
        columns += [at_risk, histories.event[rows, None] + 1]
        self._widths = [part.shape[1] for part in columns]
        table = np.nan_to_num(np.vstack([np.hstack(columns), np.zeros(sum(self._widths))]))  # the last row is padding
        self._table, self._static = (torch.tensor(x, dtype=dtype, device=device) for x in (table, histories.static))
        self._first, self._length = (torch.tensor(x, device=device) for x in (first, histories.length))
        self._has_intervals = bool((lower < upper).any())

    def all_patients(self, models: int = 1) -> Batch:
        """Every patient in order, for each model, and all active to the end."""
        count = len(self.histories)
        patients = torch.arange(count, device=self.device).expand(models, -1)
        return self._gather(patients, [count] * int(self.histories.length.max()))

    def batches(self, patients: Int[np.ndarray, "batch model patient"]) -> Iterator[Batch]:
        """These batches in turn, each sorted with the longest histories first."""
        order = np.argsort(-self.histories.length[patients], axis=-1, kind="stable")
        patients = np.take_along_axis(patients, order, axis=-1)
        longest = self.histories.length[patients].max(1)
        n_active = [(lengths > np.arange(lengths[0])[:, None]).sum(1).tolist() for lengths in longest]
        return map(self._gather, torch.tensor(patients, device=self.device), n_active)

    def _gather(self, patients: Int[Tensor, "model patient"], n_active: list[int]) -> Batch:
        knot = torch.arange(len(n_active), device=self.device)[:, None, None]
        rows = self._table[torch.where(knot < self._length[patients], self._first[patients] + knot, -1)]
        dt, time, lower, upper, is_number, is_interval, dose, at_risk, event = rows.split(self._widths, dim=-1)
        static = self._static[patients]
        return Batch(
            dt, time, lower, upper, is_number, is_interval, dose, at_risk, event, static, self._has_intervals, n_active
        )
