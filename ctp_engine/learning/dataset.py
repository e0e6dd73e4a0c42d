"""Patients to train or validate on, with long histories cut into windows."""

import math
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
    batch_factor: float
    """On a stage's number of patients per step. A step's cost grows with the square of the features and beyond, and on
    a wide table many small batches learn more than a few large ones."""

    @classmethod
    def of(cls, histories: Histories, device: torch.device) -> Self:
        # Where long histories are rare, they are cut to the others' length, or every step would wait for them.
        short = histories.length[histories.length <= MAX_WINDOW]
        longest = max(int(short.max()), 8) if len(short) >= 0.9 * len(histories) else MAX_WINDOW
        windows = Windows.disjoint(histories.first, histories.length, longest)
        loader = BatchLoader.of(histories.cut_into(windows), device)
        return cls(loader, windows.patient, batch_factor(histories.lower.shape[1], loader.length.mean(), device))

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
    ) -> Int[np.ndarray, "step model window"]:
        """A batch per step, in which each model passes through its own resample."""
        size = min(math.ceil(batch_size * self.batch_factor), min(map(len, resamples)))
        orders = [
            rng.permuted(np.tile(windows, (-(-steps * size // len(windows)), 1)), axis=1).ravel()[: steps * size]
            for windows in resamples
        ]
        return np.stack(orders).reshape(-1, steps, size).swapaxes(0, 1)


def batch_factor(features: int, knots: float, device: torch.device) -> float:
    return float(np.clip((50 * _CPU_WORK if device.type == "cuda" else _CPU_WORK) / (features**2 * knots), 0.3, 1.0))
