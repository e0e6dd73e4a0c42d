"""Patients to train or validate on, with long histories cut into windows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Int

from ctp_engine.cohort.windows import Windows
from ctp_engine.dynamics.batches import Batch, BatchLoader
from ctp_engine.dynamics.histories import Histories

MAX_WINDOW = 32  # knots
_CPU_WORK = 6_000  # squared features times knots, per patient


@dataclass(frozen=True)
class Dataset:
    loader: BatchLoader
    patient_index: Int[np.ndarray, " window"]

    @classmethod
    def of(cls, histories: Histories, device: torch.device) -> Self:
        # Where long histories are rare, they are cut to the others' length, or every step would wait for them.
        short = histories.length[histories.length <= MAX_WINDOW]
        longest = max(int(short.max()), 8) if len(short) >= 0.9 * len(histories) else MAX_WINDOW
        windows = Windows.disjoint(histories.first, histories.length, longest)
        return cls(BatchLoader(histories.cut_into(windows), device), windows.patient)

    def __len__(self) -> int:
        return len(self.patient_index)

    def windows_of(self, patients: Int[np.ndarray, " chosen"]) -> Int[np.ndarray, " window"]:
        """The windows of these patients, as often as each is named."""
        return np.repeat(
            np.arange(len(self)), np.bincount(patients, minlength=self.patient_index[-1] + 1)[self.patient_index]
        )

    def evenly_spaced(self, count: int, models: int = 1) -> Batch:
        """The same `count` windows, at most, for each model."""
        chosen = np.unique(np.linspace(0, len(self) - 1, count).round().astype(np.int64))
        return next(self.loader.batches(np.tile(chosen, (1, models, 1))))

    def shuffled(
        self, resamples: list[Int[np.ndarray, " _"]], steps: int, batch_size: int, rng: np.random.Generator
    ) -> Iterator[Batch]:
        """A batch per step, in which each model passes through its own resample."""
        size = min(math.ceil(batch_size * self.batch_factor), min(map(len, resamples)))
        orders = [
            rng.permuted(np.tile(windows, (-(-steps * size // len(windows)), 1)), axis=1).ravel()[: steps * size]
            for windows in resamples
        ]
        return self.loader.batches(np.stack(orders).reshape(-1, steps, size).swapaxes(0, 1))

    @property
    def batch_factor(self) -> float:
        """A step's cost grows with the square of the features and beyond, and on a wide table many small batches learn
        more than a few large ones."""
        histories = self.loader.histories
        work = histories.lower.shape[1] ** 2 * histories.length.mean()
        return float(np.clip((_CPU_WORK if self.loader.device.type == "cpu" else 50 * _CPU_WORK) / work, 0.3, 1.0))
