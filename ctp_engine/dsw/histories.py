"""A cohort as tensors with a row per visit, and the windows of rows that the network reads."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctp_engine.dsw.network import WINDOW, Network, Reading
from ctp_engine.dsw.outcome import Outcome

_WARM_UP = 8  # visits that a later window of a long history shares with the one before, and only reads
_LENGTH_CLASS = 4  # windows share a batch if their lengths round up to the same multiple of this

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Histories:
    """Every visit is a decision. A row of `inputs` or `context` holds only what was known when it was taken."""

    inputs: Tensor  # [visits, columns]
    context: Tensor  # [visits, columns]
    given: Tensor  # [visits]: the decision, NaN before the treatment is first recorded
    targets: Tensor  # [visits, 1 + features]: the outcome at the horizon, then the next visit's features; NaN if none
    anchor: Tensor  # [visits]: see `Outcome`
    outcome: Outcome
    starts: Indices  # [patients + 1]

    def read(self, network: Network, rows: Tensor) -> Reading:
        """`rows` is [members, visits, batch]."""
        return network.forward(self.inputs[rows], self.context[rows])

    def predicted(self, reading: Reading, rows: Tensor) -> Tensor:
        """[members, visits, batch, 3]: the propensity, and the outcome untreated and treated in its own units."""
        arms = (self.outcome.natural(self.anchor[rows], reading.under(given)[..., 0]) for given in (0.0, 1.0))
        return torch.stack([reading.logit.double().sigmoid(), *arms], -1)


@dataclass(frozen=True)
class Windows:
    """Runs of one patient's visits. Rows `first` to `stop` are read, and those from `counted` on are scored."""

    patient: Indices
    first: Indices
    counted: Indices
    stop: Indices

    @classmethod
    def covering(cls, starts: Indices) -> "Windows":
        """Windows that score each visit once. Where one begins does not depend on how long the history goes on."""
        stride = WINDOW - _WARM_UP
        counts = np.maximum(-((_WARM_UP - np.diff(starts)) // stride), 1)
        patient = np.repeat(np.arange(len(counts)), counts)
        rank = np.arange(len(patient)) - (np.cumsum(counts) - counts)[patient]
        first = starts[patient] + rank * stride
        return cls(patient, first, first + _WARM_UP * (rank > 0), np.minimum(first + WINDOW, starts[patient + 1]))

    @classmethod
    def latest(cls, starts: Indices) -> "Windows":
        """A window per patient, which scores the last visit."""
        stop = starts[1:]
        return cls(np.arange(len(stop)), np.maximum(starts[:-1], stop - WINDOW), stop - 1, stop)

    def __len__(self) -> int:
        return len(self.patient)

    def __getitem__(self, index: NDArray[np.int64] | NDArray[np.bool_]) -> "Windows":
        return Windows(self.patient[index], self.first[index], self.counted[index], self.stop[index])

    @property
    def longest(self) -> int:
        return int((self.stop - self.first).max())

    def by_length(self, step: int = _LENGTH_CLASS) -> Iterator["Windows"]:
        """Groups of similar length, so that a long history pads no short one."""
        classes = (self.stop - self.first - 1) // step
        return (self[classes == found] for found in np.unique(classes))

    def rows(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """The rows to read and whether each is scored. Windows shaped [..., batch] give [..., visits, batch]."""
        first, counted, stop = (
            torch.as_tensor(edge, device=device).unsqueeze(-2) for edge in (self.first, self.counted, self.stop)
        )
        rows = first + torch.arange(self.longest, device=device).unsqueeze(-1)
        return torch.minimum(rows, stop - 1), (rows >= counted) & (rows < stop)
