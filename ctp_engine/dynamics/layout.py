"""How a schema's columns and times become the numbers that the networks see."""

from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.scales import Scale
from ctp_engine.cohort.schema import Column, Schema

Array = NDArray[np.float64]

HIDDEN = "hidden"
OPEN = 50.0  # stands for an open end of an interval on the model's scale
CERTAIN = 2.5  # the state of a yes/no feature that is held; the state is half the logit


@dataclass(frozen=True)
class Clock:
    """Time on the model's scale, on which two typical gaps between visits last 1."""

    unit: float
    mean: float
    sd: float
    first: float
    last: float

    @classmethod
    def fit(cls, cohort: Cohort) -> "Clock":
        times, starts = cohort.visits["time"].to_numpy(), cohort.starts
        gaps = np.delete(np.diff(times), starts[1:-1] - 1)
        spans = times[starts[1:] - 1] - times[starts[:-1]]
        gap = float(np.minimum(gaps, np.quantile(gaps, 0.9)).mean())
        # Very frequent visits say more about noise than about progress, so they do not shorten the unit for ever.
        unit = 2 * max(gap, float(np.median(spans[spans > 0])) / 24, float(np.quantile(spans, 0.99)) / 500)
        first, last = np.quantile(times, [0.002, 0.998])
        return cls(unit, float(times.mean()), float(times.std()), float(first), float(last))

    def reading(self, times: Array) -> Array:
        """The time as an input. It stops at the cohort's ends, so that no trend in time is extrapolated."""
        return (np.clip(times, self.first, self.last) - self.mean) / self.sd


@dataclass(frozen=True)
class Layout:
    """The states are the features and then the hidden confounder.

    The inputs are the states, the static columns, the treatments and the clock. A category takes several inputs.
    """

    schema: Schema
    clock: Clock
    scales: dict[str, Scale]  # of the features
    cuts: dict[str, list[float]]  # yes/no features and grades: where one level gives way to the next

    @classmethod
    def fit(cls, cohort: Cohort, schema: Schema) -> "Layout":
        scales, cuts = {}, {}
        for name, values in zip(schema.features, schema.numbers(cohort, schema.features).T, strict=True):
            column = schema.columns[name]
            scales[name] = Scale.fit(column, cohort) if column.kind == "number" else Scale()
            if column.kind == "yes_no":
                cuts[name] = [0.0]
            elif column.kind == "grade":
                seen, grades = values[~np.isnan(values)], steps_of(column)
                below = (seen[:, None] <= grades[:-1]).sum(0) + np.arange(1, len(grades))
                cuts[name] = [NormalDist().inv_cdf(share) for share in below / (len(seen) + len(grades))]
        return cls(schema, Clock.fit(cohort), scales, cuts)

    @cached_property
    def features(self) -> tuple[str, ...]:
        return self.schema.features

    @cached_property
    def columns(self) -> list[Column]:
        return [self.schema.columns[name] for name in self.features]

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return (*self.features, HIDDEN, *self.schema.static, *self.schema.treatments)

    @property
    def states(self) -> int:
        return len(self.features) + 1

    @cached_property
    def node_of_input(self) -> NDArray[np.int64]:
        """The place in `nodes` of each input. The clock is no node, and has the place after the last."""
        outside = [self._width(self.schema.columns[name]) for name in self.nodes[self.states :]]
        return np.repeat(np.arange(len(self.nodes) + 1), [1] * self.states + outside + [1])

    @cached_property
    def dose_inputs(self) -> slice:
        count = sum(self._width(self.schema.columns[name]) for name in self.schema.treatments)
        return slice(len(self.node_of_input) - 1 - count, len(self.node_of_input) - 1)

    @cached_property
    def yes_no(self) -> NDArray[np.bool_]:
        """Per state."""
        return np.array([column.kind == "yes_no" for column in self.columns] + [False])

    @cached_property
    def limits(self) -> Array:
        return np.array([column.limits for column in self.columns], dtype=float).T

    def intervals(self, values: Array) -> tuple[Array, Array]:
        """Between which states each measurement lies: a point for most numbers, and NaN where it is missing.

        A yes, a grade, and a score on its floor or ceiling tell only that the state is in some interval.
        """
        lower = self._stacked.standard(np.clip(values, *self.limits)).clip(-12, 12)
        upper = np.where(values >= self.limits[1], OPEN, lower)
        lower = np.where(values <= self.limits[0], -OPEN, lower)
        for name, cuts in self.cuts.items():
            k, grades = self.features.index(name), steps_of(self.schema.columns[name])
            level = np.searchsorted((grades[1:] + grades[:-1]) / 2, values[:, k])
            edges = np.array([-OPEN, *cuts, OPEN])
            lower[:, k], upper[:, k] = np.where(np.isnan(values[:, k]), np.nan, [edges[level], edges[level + 1]])
        return lower, upper

    def inputs(self, name: str, values: Array) -> Array:
        """A static column or a treatment as inputs, along a new last axis. Unknown is typical, or not given."""
        column, values = self.schema.columns[name], values[..., None]
        if column.kind == "category":
            given = column.role == "treatment"  # the first arm is the one that the others are compared with
            coded = (values == np.arange(given, len(column.levels))) - (0.0 if given else 1 / len(column.levels))
        elif column.role == "treatment":
            coded = values / (1.0 if column.kind == "yes_no" else np.hypot(column.mean, column.sd))
        else:
            coded = (values - column.mean) / column.sd
        return np.where(np.isnan(values), 0.0, coded.clip(-8, 8))

    @cached_property
    def _stacked(self) -> Scale:
        return Scale.stack([self.scales[name] for name in self.features])

    @staticmethod
    def _width(column: Column) -> int:
        return len(column.levels) - (column.role == "treatment") if column.kind == "category" else 1

    def to_json(self) -> dict[str, Any]:
        scales = {name: scale.to_json() for name, scale in self.scales.items()}
        return {"schema": self.schema.to_json(), "clock": asdict(self.clock), "scales": scales, "cuts": self.cuts}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Layout":
        scales = {name: Scale.from_json(scale) for name, scale in stored["scales"].items()}
        return cls(Schema.from_json(stored["schema"]), Clock(**stored["clock"]), scales, stored["cuts"])


def steps_of(column: Column) -> Array:
    """The values that a column with levels can take, in order."""
    return np.array(column.grades if column.kind == "grade" else range(len(column.levels)), dtype=float)
