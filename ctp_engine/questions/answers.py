"""What a model answers, in the table's own units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from ctp_engine.cohort.column import Column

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

    _OUTCOME: ClassVar[str] = "feature"

    patient: Shaped[np.ndarray, " row"]
    time: Float[np.ndarray, " row"]
    columns: tuple[Column, ...]  # the outcomes, with their labels and units
    mean: Float[np.ndarray, "row feature"]
    min: Float[np.ndarray, "row feature"]
    max: Float[np.ndarray, "row feature"]
    supported: Bool[np.ndarray, "row feature"]
    time_unit: str
    low: Float[np.ndarray, "row feature"] | None = None  # forecasts only
    high: Float[np.ndarray, "row feature"] | None = None
    agreeing: Int[np.ndarray, "row feature"] | None = None  # effects only: the members whose effect has the mean's sign
    finding: Shaped[np.ndarray, "row feature"] | None = None  # effects only: see `findings`
    curves: Float[np.ndarray, "member row feature"] | None = None  # if asked for
    notes: tuple[str, ...] = ()  # why something is not supported, and what looks wrong in the visits
    event_free: Float[np.ndarray, " row"] | None = None  # if the model has events: the chance of getting that far
    risks: RiskAnswer | None = None  # the same question's answer for those events

    @cached_property
    def features(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def __repr__(self) -> str:
        return f"Answer({len(self.time)} rows of {len(self.features)} {self._OUTCOME}s; see to_frame())"

    def to_frame(self) -> pd.DataFrame:
        """A row per patient, time and feature."""
        count = len(self.features)
        names = ("mean", "min", "max", "low", "high", "supported")
        return pd.DataFrame(
            {
                "patient": np.repeat(self.patient, count),
                "time": np.repeat(self.time, count),
                self._OUTCOME: np.tile(np.array(self.features, dtype=object), len(self.time)),
                **{name: values.ravel() for name in names if (values := getattr(self, name)) is not None},
                **({} if self.event_free is None else {"event_free": np.repeat(self.event_free, count)}),
            }
        )

    def minus(self, other: Answer) -> Answer:
        """The effect of this scenario against another, paired member by member. Both need their `curves`."""
        assert self.curves is not None and other.curves is not None
        curves = self.curves - other.curves
        mean, lowest, highest = curves.mean(0), curves.min(0), curves.max(0)
        effect = Answer(
            self.patient,
            self.time,
            self.columns,
            mean,
            lowest,
            highest,
            self.supported & other.supported,
            self.time_unit,
        )
        finding = findings(lowest, highest, np.array([column.sd for column in self.columns]))
        return replace(effect, agreeing=(curves * np.sign(mean) > 0).sum(0), finding=finding, curves=curves)

    def with_risks(self) -> Answer:
        """With each event's risk as one more feature, whose `low` and `high` are NaN."""
        if self.risks is None:
            return self
        columns: dict[str, Any] = {}
        for name in ("mean", "min", "max", "supported", "low", "high", "agreeing", "finding", "curves"):
            if (own := getattr(self, name)) is not None:
                other = getattr(self.risks, name)
                columns[name] = np.concatenate([own, self.risks.mean * np.nan if other is None else other], axis=-1)
        notes = tuple(dict.fromkeys([*self.notes, *self.risks.notes]))
        return replace(self, columns=(*self.columns, *self.risks.columns), notes=notes, risks=None, **columns)


@dataclass(frozen=True, eq=False, repr=False)
class RiskAnswer(Answer):
    """Risks, or their changes under a treatment. Its `features` are the events."""

    _OUTCOME: ClassVar[str] = "event"


@dataclass(frozen=True, eq=False, repr=False)
class CrossingAnswer(Answer):
    """The chance that its one feature has passed a level."""

    def to_frame(self) -> pd.DataFrame:
        return super().to_frame().drop(columns="feature")


@dataclass(frozen=True, eq=False)
class Sweep:
    """Several scenarios for the same patients and times."""

    untreated: Answer
    treated: tuple[Answer, ...]
    effects: tuple[Answer, ...]

    def with_risks(self) -> Sweep:
        """See `Answer.with_risks`."""
        treated, effects = (tuple(map(Answer.with_risks, answers)) for answers in (self.treated, self.effects))
        return Sweep(self.untreated.with_risks(), treated, effects)

    def responses(self, outcome: str, row: int = 0) -> pd.DataFrame:
        """A row per scenario: the outcome in one `row` of the answers, with the columns of `Model.dose_response`."""
        if self.untreated.risks is not None:
            return self.with_risks().responses(outcome, row)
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
