"""The times of a question, checked once and turned into arrays."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.dynamics.state_space import TimeScale
from ctp_engine.errors import InputError
from ctp_engine.text import hint, quoted

Times = ArrayLike | Iterable[float] | Mapping[str, Any]  # the same for everyone, or by patient id

MAX_FORECAST = 250.0  # in model time: 500 typical gaps past the last visit


@dataclass(frozen=True)
class QueryTimes:
    """The times asked for. Patient i has `times[first[i] : first[i] + count[i]]`."""

    times: Float[np.ndarray, " row"]
    count: Int[np.ndarray, " patient"]

    @classmethod
    def of(cls, times: object, cohort: Cohort, time_scale: TimeScale) -> Self:
        patients = cohort.patients
        if isinstance(times, Mapping):
            each = {patient: finite_numbers(own, "time") for patient, own in _by_patient(times, cohort).items()}
            rows = [each.get(patient, np.empty(0)) for patient in patients]
            query = cls(np.concatenate(rows), np.array([len(row) for row in rows]))
        else:
            row = finite_numbers(times, "time")
            query = cls(np.tile(row, len(patients)), np.full(len(patients), len(row)))
        if not len(query.times):
            raise InputError("No time was asked for. Give at least one.")
        first = cohort.first_times[query.patient_index]
        last = cohort.last_times[query.patient_index] + MAX_FORECAST * time_scale.unit
        for is_wrong, limit, problem in (
            (query.times < first, first, "is before the first visit of patient '{}', at {:g}. Ask for a later time."),
            (query.times > last, last, "is too far ahead for patient '{}'. Ask for a time up to {:g}."),
        ):
            if is_wrong.any():
                wrong = int(is_wrong.argmax())
                patient = patients[query.patient_index[wrong]]
                raise InputError(f"The time {query.times[wrong]:g} " + problem.format(patient, limit[wrong]))
        return query

    @property
    def first(self) -> Int[np.ndarray, " patient"]:
        return self.count.cumsum() - self.count

    @cached_property
    def patient_index(self) -> Int[np.ndarray, " row"]:
        return np.repeat(np.arange(len(self.count)), self.count)


def event_free_times(given: object, cohort: Cohort, time_scale: TimeScale) -> Float[np.ndarray, " patient"]:
    """When each patient is known to be free of all events: as given, or else at the last visit."""
    if given is None:
        return cohort.last_times
    times = time_per_patient(given, cohort, "event-free time")
    times = np.where(np.isfinite(times), times, cohort.last_times)
    return QueryTimes.of(dict(zip(cohort.patients, times.tolist(), strict=True)), cohort, time_scale).times


def merged_knots(
    points: list[Float[np.ndarray, "patient _"]],
    start: Float[np.ndarray, " patient"],
    stop: Float[np.ndarray, " patient"],
) -> Float[np.ndarray, "patient knot"]:
    """Each patient's distinct points from `start` to `stop`, in order, padded with `stop`."""
    first, last = start[:, None], stop[:, None]
    knots = np.hstack(points).clip(first, last)
    knots.sort(axis=1)
    knots[:, 1:][np.diff(knots) == 0] = np.inf  # duplicates go to the end
    knots = np.sort(knots, axis=1)[:, : max(np.isfinite(knots).sum(1).max(), 2)]
    return np.minimum(knots, last)


def time_per_patient(given: object, cohort: Cohort, what: str) -> Float[np.ndarray, " patient"]:
    """From one time or a mapping by patient id. It is infinite for a patient whom the mapping leaves out."""
    if not isinstance(given, Mapping):
        return np.full(len(cohort.patients), finite_number(given, what))
    known = {patient: finite_number(time, what) for patient, time in _by_patient(given, cohort).items()}
    return np.array([known.get(patient, math.inf) for patient in cohort.patients])


def _by_patient(given: Mapping[Any, Any], cohort: Cohort) -> dict[str, Any]:
    known = {str(patient): value for patient, value in given.items()}
    if unknown := sorted(known.keys() - set(cohort.patients)):
        raise InputError(f"The table has no patient {quoted(unknown)}. {hint(unknown[0], cohort.patients)}")
    return known


def finite_numbers(given: Any, what: str) -> Float[np.ndarray, " n"]:
    try:
        cells = np.asarray(list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given])
        numbers = cells.astype(float) if cells.dtype.kind not in "Mmc" else np.array([math.nan])
    except TypeError, ValueError:
        numbers = np.array([math.nan])
    if numbers.ndim != 1 or not np.isfinite(numbers).all():
        raise InputError(f"The {what} cannot be {quoted([given])}. Give finite numbers, in the table's own units.")
    return numbers


def finite_number(given: Any, what: str) -> float:
    if len(numbers := finite_numbers(given, what)) != 1:
        raise InputError(f"The {what} cannot be {quoted([given])}. Give one number.")
    return float(numbers[0])
