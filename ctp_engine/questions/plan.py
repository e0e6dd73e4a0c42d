"""Interventions, checked once and turned into piecewise linear functions of time."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column
from ctp_engine.cohort.schema import Schema
from ctp_engine.errors import InputError
from ctp_engine.questions.interventions import Hold, Intervention, Schedule, Shift
from ctp_engine.questions.times import finite_number, finite_numbers, time_per_patient
from ctp_engine.text import hint, match_name, quoted

PerPatient = Float[np.ndarray, " patient"]
UntreatedValue = Callable[[Column, PerPatient], PerPatient]  # a column's untreated value at one time per patient


class _Piece(NamedTuple):
    """One row of an `InterventionPlan`."""

    node: int
    start: np.ndarray
    end: np.ndarray
    value: float | np.ndarray
    slope: float | np.ndarray = 0.0
    origin: float | np.ndarray = 0.0
    is_relative: bool = False


class Assignment(NamedTuple):
    """What a plan sets some nodes to."""

    is_set: Bool[np.ndarray, "scenario patient time node"]
    is_relative: Bool[np.ndarray, "scenario patient time node"]  # `value` is added to the untreated value
    value: Float[np.ndarray, "scenario patient time node"]


@dataclass(frozen=True)
class InterventionPlan:
    """Scenarios as linear pieces. While `start <= t < end`, a piece sets its node, in the table's units, to

    is_relative * (the untreated value) + value + slope * (t - origin)
    """

    n_scenarios: int
    scenario: Int[np.ndarray, " piece"]
    node: Int[np.ndarray, " piece"]  # the position in `StateSpace.nodes`
    is_relative: Bool[np.ndarray, " piece"]
    start: Float[np.ndarray, "piece patient"]
    end: Float[np.ndarray, "piece patient"]
    value: Float[np.ndarray, "piece patient"]
    slope: Float[np.ndarray, "piece patient"]
    origin: Float[np.ndarray, "piece patient"]

    @classmethod
    def of(cls, scenarios: Sequence[object], cohort: Cohort, schema: Schema, untreated_value: UntreatedValue) -> Self:
        """Each scenario is a `do`. A start before a patient's first visit acts from that visit."""
        by_scenario = []
        for do in scenarios:
            pieces = [piece for each in _interventions(do) for piece in _pieces(each, cohort, schema, untreated_value)]
            for one, other in combinations(pieces, 2):
                if (
                    one.node == other.node
                    and (np.maximum(one.start, other.start) < np.minimum(one.end, other.end)).any()
                ):
                    raise InputError(
                        f"Two interventions set '{schema.nodes[one.node]}' at the same time. Let one end first."
                    )
            by_scenario.append(pieces)
        plan, first_visit = cls._stacked(by_scenario, len(cohort.patients)), cohort.first_times
        return replace(plan, start=np.maximum(plan.start, first_visit), end=np.maximum(plan.end, first_visit))

    @classmethod
    def empty(cls, n_patients: int) -> Self:
        return cls._stacked([], n_patients)

    @classmethod
    def _stacked(cls, by_scenario: list[list[_Piece]], n_patients: int) -> Self:
        pieces = [piece for own in by_scenario for piece in own]
        lines = np.empty((5, len(pieces), n_patients))
        for row, piece in enumerate(pieces):
            for column, part in zip(
                lines, (piece.start, piece.end, piece.value, piece.slope, piece.origin), strict=True
            ):
                column[row] = part
        return cls(
            len(by_scenario),
            np.array([scenario for scenario, own in enumerate(by_scenario) for _ in own], dtype=np.int64),
            np.array([piece.node for piece in pieces], dtype=np.int64),
            np.array([piece.is_relative for piece in pieces], dtype=bool),
            *lines,
        )

    def select(self, patients: Int[np.ndarray, " chosen"]) -> Self:
        lines = {name: getattr(self, name)[:, patients] for name in ("start", "end", "value", "slope", "origin")}
        return replace(self, **lines)

    def assignment(
        self,
        nodes: Int[np.ndarray, " node"],
        active_at: Float[np.ndarray, "patient time"],
        times: Float[np.ndarray, "patient time"],
    ) -> Assignment:
        """The pieces that are in force at `active_at`, evaluated at `times`. The two differ at a step's ends."""
        active = (self.start[..., None] <= active_at) & (active_at < self.end[..., None])
        value = self.value[..., None] + self.slope[..., None] * (times - self.origin[..., None])
        of_pieces = np.stack([active, active & self.is_relative[:, None, None], active * value], axis=1)
        of_nodes = np.zeros((self.n_scenarios, len(nodes), *of_pieces.shape[1:]))
        piece, position = np.nonzero(self.node[:, None] == nodes)
        np.add.at(of_nodes, (self.scenario[piece], position), of_pieces[piece])
        is_set, is_relative, values = of_nodes.transpose(2, 0, 3, 4, 1)
        return Assignment(is_set > 0, is_relative > 0, values)

    def earliest_starts(
        self, paths: Bool[np.ndarray, "graph node feature"]
    ) -> Float[np.ndarray, "graph scenario patient feature"]:
        """In each graph: when the first intervention on a feature, or on one of its ancestors, starts."""
        nodes, position = np.unique(self.node, return_inverse=True)
        by_node = np.full((len(nodes), self.n_scenarios, self.start.shape[1]), np.inf)
        np.minimum.at(by_node, (position, self.scenario), self.start)
        earliest = np.full((len(paths), *by_node.shape[1:], paths.shape[2]), np.inf)
        for node, starts in zip(nodes, by_node, strict=True):
            earliest = np.minimum(earliest, np.where(paths[:, node, None, None], starts[..., None], np.inf))
        return earliest


def _interventions(do: object) -> list[Intervention]:
    given: list[Any] = [] if do is None else list(do) if isinstance(do, Iterable) and not isinstance(do, str) else [do]
    for each in given:
        if not isinstance(each, Intervention):
            raise InputError(f"{quoted([each])} is not an intervention. Give a list of Hold, Shift, Ramp or Schedule.")
    return given


def _pieces(
    intervention: Intervention, cohort: Cohort, schema: Schema, untreated_value: UntreatedValue
) -> list[_Piece]:
    column = _settable_column(intervention.feature, schema)
    node, never = schema.nodes.index(column.name), np.full(len(cohort.patients), math.inf)
    if isinstance(intervention, Schedule):
        return _schedule_pieces(intervention, column, node, len(cohort.patients))
    start = time_per_patient(intervention.start, cohort, "start")
    end = never if intervention.end is None else time_per_patient(intervention.end, cohort, "end")
    if (np.isfinite(start) & (end <= start)).any():
        raise InputError(f"The intervention on '{column.name}' does not end after it starts. Give a later end.")
    if isinstance(intervention, Hold):
        return [_Piece(node, start, end, column.number(intervention.value))]
    if column.is_nominal:
        verb = "shifted" if isinstance(intervention, Shift) else "ramped"
        raise InputError(
            f"'{column.name}' has levels, so it cannot be {verb}. Hold it at one of {quoted(column.levels)}."
        )
    if isinstance(intervention, Shift):
        return [_Piece(node, start, end, finite_number(intervention.by, f"shift of '{column.name}'"), is_relative=True)]

    is_treated, target = np.isfinite(start), column.number(intervention.to)
    if np.isinf(end[is_treated]).any():
        raise InputError(f"The ramp of '{column.name}' has no end. Give the time at which it reaches its value.")
    origin, end = np.where(is_treated, start, cohort.first_times), np.where(is_treated, end, never)
    value = untreated_value(column, np.maximum(origin, cohort.first_times))
    return [
        _Piece(node, start, end, value, (target - value) / (end - origin), origin),
        _Piece(node, end, never, target),
    ]


def _schedule_pieces(schedule: Schedule, column: Column, node: int, n_patients: int) -> list[_Piece]:
    times = finite_numbers(schedule.times, "schedule's time")
    values = np.array([column.number(value) for value in np.atleast_1d(np.array(schedule.values, dtype=object))])
    if not 0 < len(times) == len(values) or (np.diff(times) <= 0).any():
        raise InputError(f"The schedule for '{column.name}' needs times that rise, and one value for each time.")
    slopes = np.append(np.diff(values) / np.diff(times), 0.0) * (not column.is_nominal)
    return [
        _Piece(node, np.full(n_patients, start), np.full(n_patients, end), value, slope, start)
        for value, slope, start, end in zip(values, slopes, times, [*times[1:], math.inf], strict=True)
    ]


def _settable_column(name: str, schema: Schema) -> Column:
    found = match_name(str(name), schema.variables)
    if found in schema.events:
        raise InputError(f"'{found}' is an event and cannot be set. Choose a feature or a treatment.")
    if found is None:
        settable = (*schema.features, *schema.treatments)
        raise InputError(f"The model has no feature or treatment {quoted([name])}. {hint(str(name), settable)}")
    if schema.columns[found].role == "static":
        raise InputError(f"'{found}' describes the patient and cannot be set. Choose a feature or a treatment.")
    return schema.columns[found]
