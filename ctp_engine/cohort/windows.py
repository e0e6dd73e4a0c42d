"""Long histories cut into windows, so that one long stay slows no batch."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

Rows = Int[np.ndarray, "*window"]


@dataclass(frozen=True)
class Windows:
    """Runs of one patient's rows. Those from `first` up to `stop` are read, and those from `scored_from` on count."""

    patient: Rows
    first: Rows
    scored_from: Rows
    stop: Rows

    @classmethod
    def disjoint(cls, first: Int[np.ndarray, " patient"], length: Int[np.ndarray, " patient"], longest: int) -> Self:
        """Each history in as few windows of nearly equal length as it needs."""
        counts = -(-length // longest)
        patient, rank = _enumerate(counts)
        start, stop = (first[patient] + (rank + side) * length[patient] // counts[patient] for side in (0, 1))
        return cls(patient, start, start, stop)

    @classmethod
    def overlapping(cls, starts: Int[np.ndarray, " boundary"], longest: int, warm_up: int) -> Self:
        """Windows that score each row once, after `warm_up` rows of the window before. Where one begins does not
        depend on how long the history goes on. `starts` is as in a `Cohort`."""
        stride = longest - warm_up
        patient, rank = _enumerate(np.maximum(-((warm_up - np.diff(starts)) // stride), 1))
        first = starts[patient] + rank * stride
        return cls(patient, first, first + warm_up * (rank > 0), np.minimum(first + longest, starts[patient + 1]))

    @classmethod
    def latest(cls, starts: Int[np.ndarray, " boundary"], longest: int) -> Self:
        """A window per patient, which scores the last row."""
        stop = starts[1:]
        return cls(np.arange(len(stop)), np.maximum(starts[:-1], stop - longest), stop - 1, stop)

    def __len__(self) -> int:
        return len(self.patient)

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(self.patient[index], self.first[index], self.scored_from[index], self.stop[index])

    @property
    def longest(self) -> int:
        return int((self.stop - self.first).max())

    def by_length(self, step: int = 4) -> Iterator[Self]:
        """Groups whose lengths round up to the same multiple of `step`, so that a long window pads no short one."""
        buckets = (self.stop - self.first - 1) // step
        return (self[buckets == bucket] for bucket in np.unique(buckets))

    def rows(self, device: torch.device) -> tuple[Int[Tensor, "*batch row window"], Bool[Tensor, "*batch row window"]]:
        """The rows to read, padded with each window's last, and whether each is scored."""
        first, scored_from, stop = (
            torch.as_tensor(edge, device=device).unsqueeze(-2) for edge in (self.first, self.scored_from, self.stop)
        )
        rows = first + torch.arange(self.longest, device=device).unsqueeze(-1)
        return torch.minimum(rows, stop - 1), (rows >= scored_from) & (rows < stop)


def _enumerate(counts: Int[np.ndarray, " patient"]) -> tuple[Rows, Rows]:
    """For so many windows per patient: each one's patient, and its rank among that patient's."""
    patient = np.repeat(np.arange(len(counts)), counts)
    return patient, np.arange(len(patient)) - (np.cumsum(counts) - counts)[patient]
