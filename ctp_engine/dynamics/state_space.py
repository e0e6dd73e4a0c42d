"""How a schema's columns and times map to the states, inputs and time of the state-space model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column
from ctp_engine.cohort.encoding import ColumnEncoding
from ctp_engine.cohort.endings import CENSORED
from ctp_engine.cohort.scales import Scale
from ctp_engine.cohort.schema import Schema
from ctp_engine.dynamics.indices import InputIndex, StateIndex

OPEN_END = 50.0  # stands for an infinite end of an interval, in standard deviations
_EVENTS_PER_PIECE, _MAX_PIECES = 15, 6  # of a baseline hazard
_LARGEST_INPUT = 8.0  # a static column or a dose is clipped at so many standard deviations


@dataclass(frozen=True)
class TimeScale:
    """Model time, in which two typical gaps between visits last 1. The fields are in the table's unit of time."""

    unit: float
    mean: float
    sd: float
    first: float
    last: float

    @classmethod
    def fit(cls, cohort: Cohort) -> Self:
        times, spans = cohort.times, cohort.follow_up
        gaps = np.delete(np.diff(times), cohort.starts[1:-1] - 1)
        gap = float(np.minimum(gaps, np.quantile(gaps, 0.9)).mean())
        # Very frequent visits say more about noise than about progress, so they do not shorten the unit for ever.
        unit = 2 * max(gap, float(np.median(spans[spans > 0])) / 24, float(np.quantile(spans, 0.99)) / 500)
        first, last = np.quantile(times, [0.002, 0.998])
        return cls(unit, float(times.mean()), float(times.std()), float(first), float(last))

    def as_input(self, times: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch"]:
        """Standardised time, clipped to the cohort's range so that no trend in time is extrapolated."""
        return (np.clip(times, self.first, self.last) - self.mean) / self.sd


@dataclass(frozen=True)
class Baseline:
    """What the baseline hazards are measured against."""

    log_rates: list[float]  # of each event in the whole cohort, per unit of model time
    knots: list[float]  # of the time as an input, between which a log baseline hazard is straight
    counts: list[int]  # of each event

    @classmethod
    def fit(cls, cohort: Cohort, time_scale: TimeScale) -> Self | None:
        """The knots divide the events about evenly, and are rounded so that none is a patient's own time."""
        if (endings := cohort.endings) is None:
            return None
        counts = np.bincount(endings.event + 1, minlength=len(endings.events) + 1)[1:]
        at_risk = (endings.time - cohort.first_times).sum() / time_scale.unit
        times = np.append(endings.time[endings.event != CENSORED], [time_scale.first, time_scale.last])
        pieces = min(max(int(counts.sum()) // _EVENTS_PER_PIECE, 1), _MAX_PIECES)
        knots = np.unique(time_scale.as_input(np.quantile(times, np.linspace(0, 1, pieces + 1))).round(1))
        return cls(np.log((counts + 0.5) / at_risk).tolist(), knots.tolist(), counts.tolist())


@dataclass(frozen=True)
class StateSpace:
    """The variables of a model. `indices.py` has their order within the state and the input."""

    encoding: ColumnEncoding
    time_scale: TimeScale
    thresholds: dict[str, list[float]]
    """For each ordinal feature (yes/no or a grade): the states at which one level gives way to the next."""
    n_hidden: int
    baseline: Baseline | None = None  # if there are events
    has_doses: bool = False  # whether a treatment was given in several amounts. Only a fit needs to know.

    @classmethod
    def fit(cls, cohort: Cohort, schema: Schema, n_hidden: int = 1) -> Self:
        thresholds = {}
        for name, values in zip(schema.features, schema.numbers(cohort, schema.features).T, strict=True):
            column = schema.columns[name]
            if column.kind == "yes_no":
                thresholds[name] = [0.0]
            elif column.kind == "grade":
                measured, grades = values[~np.isnan(values)], np.array(column.level_values)
                below = (measured[:, None] <= grades[:-1]).sum(0) + np.arange(1, len(grades))
                thresholds[name] = [NormalDist().inv_cdf(share) for share in below / (len(measured) + len(grades))]
        time_scale, encoding = TimeScale.fit(cohort), ColumnEncoding.fit(cohort, schema)
        doses = schema.numbers(cohort, [name for name in schema.treatments if not schema.columns[name].is_nominal])
        has_doses = any(len(np.unique(each[abs(each) > 0])) > 1 for each in doses.T)
        return cls(encoding, time_scale, thresholds, n_hidden, Baseline.fit(cohort, time_scale), has_doses)

    @property
    def schema(self) -> Schema:
        return self.encoding.schema

    @cached_property
    def features(self) -> tuple[str, ...]:
        return self.schema.features

    @cached_property
    def feature_columns(self) -> list[Column]:
        return [self.schema.columns[name] for name in self.features]

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The nodes of the causal graph that can be causes."""
        return self.schema.nodes

    @cached_property
    def events(self) -> tuple[str, ...]:
        return tuple(self.schema.events)

    @cached_property
    def state_index(self) -> StateIndex:
        return StateIndex(len(self.features), self.n_hidden)

    @cached_property
    def input_index(self) -> InputIndex:
        static, exposures = (sum(map(self._width, names)) for names in (self.schema.static, self.schema.treatments))
        return InputIndex(self.state_index.n_states, static, exposures)

    @cached_property
    def node_of_input(self) -> Int[np.ndarray, " input"]:
        """The position in `nodes` of each input. Time is no node, and has the position after the last."""
        exogenous = map(self._width, (*self.schema.static, *self.schema.treatments))
        widths = [*[1] * len(self.features), self.state_index.n_hidden, *exogenous, 1]
        return np.repeat(np.arange(len(widths)), widths)

    def input_mask(self, graph: Bool[np.ndarray, "effect cause"], reads_time: bool) -> Bool[np.ndarray, "state input"]:
        """Eq. 4's mask for a graph over the nodes. Every state also reads itself."""
        mask = self.by_input(graph, reads_time)[self.node_of_input[self.input_index.states]]
        return mask | np.eye(*mask.shape, dtype=np.bool_)

    def by_input(self, graph: Bool[np.ndarray, "effect cause"], reads_time: bool) -> Bool[np.ndarray, "effect input"]:
        return np.hstack([graph, np.full((len(graph), 1), reads_time)])[:, self.node_of_input]

    def by_edge(self, values: Shaped[np.ndarray, "*batch state input"]) -> Float[np.ndarray, "*batch effect cause"]:
        """Summed over the inputs of each node, with the features as the effects. Self-loops and time are left out."""
        sums = self.by_node(values[..., self.state_index.features, :])
        return sums * (1 - np.eye(*sums.shape[-2:]))

    def by_node(self, values: Shaped[np.ndarray, "*batch input"]) -> Float[np.ndarray, "*batch cause"]:
        return values.astype(float) @ (self.node_of_input[:, None] == np.arange(len(self.nodes)))

    def edge_strength(
        self, strength: Float[np.ndarray, "*batch state input"]
    ) -> Float[np.ndarray, "*batch effect cause"]:
        """The norm of the strengths of each node's inputs."""
        return np.sqrt(self.by_edge(strength**2))

    @cached_property
    def is_binary(self) -> Bool[np.ndarray, " state"]:
        """The states of yes/no features. Such a state is half the logit of a yes."""
        return np.pad([column.kind == "yes_no" for column in self.feature_columns], (0, self.state_index.n_hidden))

    @cached_property
    def limits(self) -> Float[np.ndarray, "2 feature"]:
        return np.array([column.limits for column in self.feature_columns], dtype=float).T

    def observation_bounds(
        self, values: Float[np.ndarray, "visit feature"], censoring: Int[np.ndarray, "visit feature"]
    ) -> tuple[Float[np.ndarray, "visit feature"], Float[np.ndarray, "visit feature"]]:
        """The lower and upper bound of each measurement on the scale of the states, NaN where it is missing.

        They are equal for a plain number. A yes or no, a grade, a score on its floor or ceiling, and a value such
        as `<80` are interval-censored.
        """
        lower, is_known = self._feature_scale.transform(np.clip(values, *self.limits)).clip(-12, 12), ~np.isnan(values)
        upper = np.where((values >= self.limits[1]) | (is_known & (censoring > 0)), OPEN_END, lower)
        lower = np.where((values <= self.limits[0]) | (is_known & (censoring < 0)), -OPEN_END, lower)
        for name, thresholds in self.thresholds.items():
            k, grades = self.features.index(name), np.array(self.schema.columns[name].level_values)
            level = np.searchsorted((grades[1:] + grades[:-1]) / 2, values[:, k])
            edges = np.array([-OPEN_END, *thresholds, OPEN_END])
            is_missing, ends = ~is_known[:, k], [edges[level], edges[level + 1]]
            lower[:, k], upper[:, k] = np.where(is_missing, np.nan, ends)
        return lower, upper

    def exogenous_input(self, name: str, values: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch width"]:
        """A static column, centred, or a treatment, relative to none or to its first arm. Missing values give 0."""
        column = self.schema.columns[name]
        if column.kind == "category":
            indicators = self.encoding.encode(name, values)
            coded = indicators[..., 1:] if column.role == "treatment" else indicators - 1 / len(column.levels)
        elif column.role == "treatment":
            coded = values[..., None] / (1.0 if column.kind == "yes_no" else np.hypot(column.mean, column.sd))
        else:
            coded = (values[..., None] - column.mean) / column.sd
        return np.nan_to_num(coded.clip(-_LARGEST_INPUT, _LARGEST_INPUT))

    @cached_property
    def typical_dose(self) -> Float[np.ndarray, " exposure"]:
        """As an input: the mean of the doses, each weighted by its size, so visits without the drug do not count."""
        columns = [self.schema.columns[name] for name in self.schema.treatments]
        typical = [
            1.0 if each.is_nominal else 1 / max(abs(each.mean) / np.hypot(each.mean, each.sd), 1 / _LARGEST_INPUT)
            for each in columns
        ]
        return np.repeat(typical, [self._width(each.name) for each in columns]) if columns else np.zeros(0)

    @cached_property
    def _feature_scale(self) -> Scale:
        return self.encoding.feature_scale()

    def _width(self, name: str) -> int:
        return self.exogenous_input(name, np.zeros(1)).shape[-1]

    def to_json(self) -> dict[str, Any]:
        return self.encoding.to_json() | {
            "time_scale": asdict(self.time_scale),
            "thresholds": self.thresholds,
            "n_hidden": self.n_hidden,
            "baseline": self.baseline and asdict(self.baseline),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            ColumnEncoding.from_json(stored),
            TimeScale(**stored["time_scale"]),
            stored["thresholds"],
            stored["n_hidden"],
            Baseline(**stored["baseline"]) if stored.get("baseline") else None,
        )
