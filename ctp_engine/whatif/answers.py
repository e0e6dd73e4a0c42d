"""What a model answers, in the table's own units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """A forecast or an effect. Rows are grouped by patient, with the times as they were asked for."""

    patient: NDArray[np.object_]  # [row]
    time: Array
    features: tuple[str, ...]
    mean: Array  # [row, feature]
    min: Array
    max: Array
    supported: NDArray[np.bool_]
    low: Array | None = None  # forecasts only
    high: Array | None = None
    agreeing: NDArray[np.int64] | None = None  # effects only: the members whose effect has the mean's sign
    curves: Array | None = None  # [member, row, feature], if asked for
    notes: tuple[str, ...] = ()  # why something is not supported, and what looks wrong in the visits

    def __repr__(self) -> str:
        return f"Answer({len(self.time)} rows of {len(self.features)} features; see to_frame())"

    def to_frame(self) -> pd.DataFrame:
        """A row per patient, time and feature."""
        count = len(self.features)
        names = ("mean", "min", "max", "low", "high", "supported")
        return pd.DataFrame(
            {
                "patient": np.repeat(self.patient, count),
                "time": np.repeat(self.time, count),
                "feature": np.tile(np.array(self.features, dtype=object), len(self.time)),
                **{name: values.ravel() for name in names if (values := getattr(self, name)) is not None},
            }
        )


@dataclass(frozen=True, eq=False)
class Sweep:
    """Several scenarios for the same patients and times."""

    untreated: Answer
    treated: tuple[Answer, ...]
    effects: tuple[Answer, ...]
