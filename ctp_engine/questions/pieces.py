"""Interventions, checked once and turned into piecewise linear functions of time."""

import math
from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Any, NamedTuple, cast

import numpy as np
from jaxtyping import Float

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column
from ctp_engine.cohort.schema import Schema
from ctp_engine.errors import InputError
from ctp_engine.questions.interventions import Cap, Hold, Intervention, Ramp, Schedule, Shift, When
from ctp_engine.questions.levels import Level
from ctp_engine.questions.times import finite_number, finite_numbers, time_per_patient
from ctp_engine.text import hint, match_name, quoted

PerPatient = Float[np.ndarray, " patient"]
UntreatedValue = Callable[[Column, PerPatient], PerPatient]  # a column's untreated value at one time per patient


class Piece(NamedTuple):
    """One row of an `InterventionPlan`."""

    node: int
    start: np.ndarray
    end: np.ndarray
    value: float | np.ndarray
    slope: float | np.ndarray = 0.0
    origin: float | np.ndarray = 0.0
    is_relative: bool = False
    room: tuple[float, float] = (0.0, 0.0)


def scenario_pieces(
    do: object, cohort: Cohort, schema: Schema, untreated_value: UntreatedValue
) -> list[tuple[Level | None, list[Piece]]]:
    """Each intervention's pieces, with the level that they wait for. Those that wait come last, and so win."""
    plain, waiting = [], list[tuple[Level | None, list[Piece]]]()
    for each in as_interventions(do):
        if not isinstance(each, When):
            plain.append(_pieces(each, cohort, schema, untreated_value))
        elif isinstance(then := cast(object, each.then), Intervention) and not isinstance(then, When):
            level = Level.of(schema, each.feature, each.above, each.below)
            waiting.append((level, _pieces(then, cohort, schema, untreated_value)))
        else:
            raise InputError(f"`then` cannot be {quoted([then])}. Give one Hold, Shift, Ramp, Schedule or Cap.")
    for one, other in combinations(plain, 2):
        overlap = np.maximum(one[0].start, other[0].start) < np.minimum(one[-1].end, other[-1].end)
        if one[0].node == other[0].node and overlap.any():
            raise InputError(
                f"Two interventions set '{schema.nodes[one[0].node]}' at the same time. Let one end first."
            )
    return [*((None, pieces) for pieces in plain), *waiting]


def as_interventions(do: object) -> list[Intervention]:
    given: list[Any] = [] if do is None else list(do) if isinstance(do, Iterable) and not isinstance(do, str) else [do]
    for each in given:
        if not isinstance(each, Intervention):
            raise InputError(f"{quoted([each])} is not an intervention. Give a list of them, such as Hold or Cap.")
    return given


def _pieces(
    intervention: Hold | Shift | Ramp | Schedule | Cap, cohort: Cohort, schema: Schema, untreated_value: UntreatedValue
) -> list[Piece]:
    column = _settable_column(intervention.feature, schema)
    node, never = schema.nodes.index(column.name), np.full(len(cohort.patients), math.inf)
    if isinstance(intervention, Schedule):
        return _schedule_pieces(intervention, column, node, len(cohort.patients))
    start = time_per_patient(intervention.start, cohort, "start")
    end = never if intervention.end is None else time_per_patient(intervention.end, cohort, "end")
    if (np.isfinite(start) & (end <= start)).any():
        raise InputError(f"The intervention on '{column.name}' does not end after it starts. Give a later end.")
    if isinstance(intervention, Hold):
        return [Piece(node, start, end, column.number(intervention.value))]
    if column.is_nominal:
        verb = {Shift: "shifted", Cap: "capped"}.get(type(intervention), "ramped")
        raise InputError(
            f"'{column.name}' has levels, so it cannot be {verb}. Hold it at one of {quoted(column.levels)}."
        )
    if isinstance(intervention, Cap):
        return [Piece(node, start, end, 0.0, room=_cap_limits(intervention, column))]
    if isinstance(intervention, Shift):
        return [Piece(node, start, end, finite_number(intervention.by, f"shift of '{column.name}'"), is_relative=True)]

    is_treated, target = np.isfinite(start), column.number(intervention.to)
    if np.isinf(end[is_treated]).any():
        raise InputError(f"The ramp of '{column.name}' has no end. Give the time at which it reaches its value.")
    origin, end = np.where(is_treated, start, cohort.first_times), np.where(is_treated, end, never)
    value = untreated_value(column, np.maximum(origin, cohort.first_times))
    return [
        Piece(node, start, end, value, (target - value) / (end - origin), origin),
        Piece(node, end, never, target),
    ]


def _cap_limits(cap: Cap, column: Column) -> tuple[float, float]:
    """A limit that no value can pass is infinite, and one that no value can keep is the nearest that one can."""
    if cap.at_least is None and cap.at_most is None:
        raise InputError(f"The cap on '{column.name}' has no limit. Give `at_most` or `at_least`.")
    low = -math.inf if cap.at_least is None else finite_number(cap.at_least, f"lower limit of '{column.name}'")
    high = math.inf if cap.at_most is None else finite_number(cap.at_most, f"upper limit of '{column.name}'")
    if low > high:
        raise InputError(f"No '{column.name}' is both at least {low:g} and at most {high:g}. Swap the limits.")
    floor, ceiling = column.limits
    return (-math.inf if low <= floor else min(low, ceiling)), (math.inf if high >= ceiling else max(high, floor))


def _schedule_pieces(schedule: Schedule, column: Column, node: int, n_patients: int) -> list[Piece]:
    times = finite_numbers(schedule.times, "schedule's time")
    values = np.array([column.number(value) for value in np.atleast_1d(np.array(schedule.values, dtype=object))])
    if not 0 < len(times) == len(values) or (np.diff(times) <= 0).any():
        raise InputError(f"The schedule for '{column.name}' needs times that rise, and one value for each time.")
    slopes = np.append(np.diff(values) / np.diff(times), 0.0) * (not column.is_nominal)
    return [
        Piece(node, np.full(n_patients, start), np.full(n_patients, end), value, slope, start)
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
