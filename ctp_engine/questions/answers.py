"""What a model answers, in the table's own units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

NEGLIGIBLE = 0.05  # standard deviations of the feature in the cohort


def findings(
    lowest: Float[np.ndarray, "row feature"],
    highest: Float[np.ndarray, "row feature"],
    sd: Float[np.ndarray, " feature"],
) -> Shaped[np.ndarray, "row feature"]:
    """An effect is "likely" if its band excludes 0, "no sign" if all of it is negligible, or else "unclear"."""
    is_negligible = np.maximum(-lowest, highest) < NEGLIGIBLE * sd
    return np.where((lowest > 0) | (highest < 0), "likely", np.where(is_negligible, "no sign", "unclear"))


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """A forecast or an effect. Rows are grouped by patient, with the times as they were asked for."""

    patient: Shaped[np.ndarray, " row"]
    time: Float[np.ndarray, " row"]
    features: tuple[str, ...]
    mean: Float[np.ndarray, "row feature"]
    min: Float[np.ndarray, "row feature"]
    max: Float[np.ndarray, "row feature"]
    supported: Bool[np.ndarray, "row feature"]
    low: Float[np.ndarray, "row feature"] | None = None  # forecasts only
    high: Float[np.ndarray, "row feature"] | None = None
    agreeing: Int[np.ndarray, "row feature"] | None = None  # effects only: the members whose effect has the mean's sign
    finding: Shaped[np.ndarray, "row feature"] | None = None  # effects only: see `findings`
    curves: Float[np.ndarray, "member row feature"] | None = None  # if asked for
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

    def responses(self, outcome: str, row: int = 0) -> pd.DataFrame:
        """A row per scenario: the outcome in one `row` of the answers, with the columns of `Model.dose_response`."""
        cell = (row, self.untreated.features.index(outcome))
        sources = {
            "mean": (self.treated, "mean"),
            "min": (self.treated, "min"),
            "max": (self.treated, "max"),
            "effect": (self.effects, "mean"),
            "effect_min": (self.effects, "min"),
            "effect_max": (self.effects, "max"),
            "agreeing": (self.effects, "agreeing"),
            "finding": (self.effects, "finding"),
            "supported": (self.effects, "supported"),
        }
        columns = {name: [getattr(one, field)[cell] for one in answers] for name, (answers, field) in sources.items()}
        return pd.DataFrame({"untreated": self.untreated.mean[cell], **columns})
