"""A question, checked once and turned into arrays."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column
from ctp_engine.cohort.words import fold, hint, quoted
from ctp_engine.dynamics.histories import Indices
from ctp_engine.dynamics.layout import Array, Layout
from ctp_engine.errors import InputError
from ctp_engine.whatif.interventions import Hold, Intervention, Schedule, Shift

Times = float | Sequence[float] | Array | Mapping[str, Any]

FARTHEST = 250.0  # on the model's clock: 500 typical gaps past the last visit


@dataclass(frozen=True)
class Asked:
    """The times asked for: patient i has `times[first[i] : first[i] + count[i]]`."""

    times: Array
    count: Indices

    @classmethod
    def of(cls, times: Times, cohort: Cohort, layout: Layout) -> "Asked":
        patients = cohort.patients
        if isinstance(times, Mapping):
            each = {patient: _numbers(wanted, "time") for patient, wanted in _by_patient(times, cohort).items()}
            rows = [each.get(patient, np.empty(0)) for patient in patients]
            asked = cls(np.concatenate(rows), np.array([len(row) for row in rows]))
        else:
            row = _numbers(times, "time")
            asked = cls(np.tile(row, len(patients)), np.full(len(patients), len(row)))
        if not len(asked.times):
            raise InputError("No time was asked for. Give at least one.")
        first, last = (
            np.repeat(cohort.times[rows], asked.count) for rows in (cohort.starts[:-1], cohort.starts[1:] - 1)
        )
        reach = last + FARTHEST * layout.clock.unit
        for wrong, known, problem in (
            (asked.times < first, first, "is before the first visit of patient '{}', at {:g}. Ask for a later time."),
            (asked.times > reach, reach, "is too far ahead for patient '{}'. Ask for a time up to {:g}."),
        ):
            if wrong.any():
                row_at = int(wrong.argmax())
                patient = patients[int(np.searchsorted(asked.count.cumsum(), row_at, side="right"))]
                raise InputError(f"The time {asked.times[row_at]:g} " + problem.format(patient, known[row_at]))
        return asked

    @property
    def first(self) -> Indices:
        return self.count.cumsum() - self.count


@dataclass(frozen=True)
class Plan:
    """Scenarios as straight pieces. During piece i of a patient, `start <= t < end`, its column is set to

    relative * (the untreated value) + value + slope * (t - origin)
    """

    scenarios: int
    scenario: Indices  # per piece
    node: Indices
    relative: Array
    value: Array
    slope: Array
    origin: Array
    start: Array  # [piece, patient]
    end: Array

    @classmethod
    def of(
        cls, scenarios: Sequence[Intervention | Iterable[Intervention] | None], cohort: Cohort, layout: Layout
    ) -> "Plan":
        pieces: list[tuple[Any, ...]] = []
        entry = cohort.times[cohort.starts[:-1]]
        for index, do in enumerate(scenarios):
            own = [piece for act in _interventions(do) for piece in _pieces(act, cohort, layout)]
            for (node, *_, start, end), (other, *_, begins, ends) in combinations(own, 2):
                if node == other and (np.maximum(start, begins) < np.minimum(end, ends)).any():
                    raise InputError(
                        f"Two interventions set '{layout.nodes[node]}' at the same time. Let one end first."
                    )
            pieces += [(index, *rest, np.maximum(start, entry), np.maximum(end, entry)) for *rest, start, end in own]
        return cls._joined(len(scenarios), pieces, len(entry))

    @classmethod
    def none(cls, patients: int) -> "Plan":
        return cls._joined(0, [], patients)

    @classmethod
    def _joined(cls, scenarios: int, pieces: list[tuple[Any, ...]], patients: int) -> "Plan":
        columns = list(zip(*pieces, strict=True)) or [()] * 8
        scenario, node = (np.array(column, dtype=np.int64) for column in columns[:2])
        relative, value, slope, origin, start, end = (np.array(column, dtype=float) for column in columns[2:])
        shape = (len(pieces), patients)
        return cls(scenarios, scenario, node, relative, value, slope, origin, start.reshape(shape), end.reshape(shape))

    def select(self, patients: Indices) -> "Plan":
        return replace(self, start=self.start[:, patients], end=self.end[:, patients])

    def setting(self, nodes: Indices, active_at: Array, times: Array) -> tuple[Array, Array, Array]:
        """Whether each of `nodes` is set at `active_at`, whether relatively, and the value that it then has at `times`.

        Both are [patient, time]; the results are [scenario, patient, time, node].
        """
        active = (self.start[..., None] <= active_at) & (active_at < self.end[..., None])
        value = self.value[:, None, None] + self.slope[:, None, None] * (times - self.origin[:, None, None])
        parts = np.zeros((self.scenarios, len(nodes), 3, *times.shape))
        piece, place = np.nonzero(self.node[:, None] == nodes)
        stacked = np.stack([active, active * self.relative[:, None, None], active * value], axis=1)
        np.add.at(parts, (self.scenario[piece], place), stacked[piece])
        is_set, relative, values = parts.transpose(2, 0, 3, 4, 1)
        return is_set, relative, values


def _interventions(do: Any) -> list[Intervention]:
    acts = [] if do is None else list(do) if isinstance(do, Iterable) and not isinstance(do, str) else [do]
    for act in acts:
        if not isinstance(act, Intervention):
            raise InputError(f"{quoted([act])} is not an intervention. Give a list of Hold, Shift or Schedule.")
    return acts


def _pieces(act: Intervention, cohort: Cohort, layout: Layout) -> list[tuple[Any, ...]]:
    column = _settable(act.feature, layout)
    node, everyone = layout.nodes.index(column.name), np.zeros(len(cohort.patients))
    in_steps = column.kind in ("yes_no", "category")
    if isinstance(act, Schedule):
        times = _numbers(act.times, "schedule's time")
        values = np.array([column.number(value) for value in np.atleast_1d(np.array(act.values, dtype=object))])
        if not 0 < len(times) == len(values) or (np.diff(times) <= 0).any():
            raise InputError(f"The schedule for '{column.name}' needs times that rise, and one value for each time.")
        slopes = np.append(np.diff(values) / np.diff(times), 0.0) * (not in_steps)
        points = zip(values, slopes, times, [*times[1:], math.inf], strict=True)
        return [(node, 0, value, slope, time, everyone + time, everyone + end) for value, slope, time, end in points]
    start = _when(act.start, cohort, "start")
    end = everyone + math.inf if act.end is None else _when(act.end, cohort, "end")
    if (np.isfinite(start) & (end <= start)).any():
        raise InputError(
            f"The intervention on '{column.name}' does not end after it starts. Give a later end, or none."
        )
    if isinstance(act, Hold):
        return [(node, 0, column.number(act.value), 0, 0, start, end)]
    assert isinstance(act, Shift)
    if in_steps:
        raise InputError(
            f"'{column.name}' has levels, so it cannot be shifted. Hold it at one of {quoted(column.levels)}."
        )
    return [(node, 1, _number(act.by, f"shift of '{column.name}'"), 0, 0, start, end)]


def _settable(name: str, layout: Layout) -> Column:
    columns = layout.schema.columns
    column = columns.get(name) or next((each for each in columns.values() if fold(each.name) == fold(str(name))), None)
    if column is None:
        settable = (*layout.features, *layout.schema.treatments)
        raise InputError(f"The model has no feature or treatment {quoted([name])}. {hint(str(name), settable)}")
    if column.role == "static":
        raise InputError(f"'{column.name}' describes the patient and cannot be set. Choose a feature or a treatment.")
    return column


def _when(given: Any, cohort: Cohort, what: str) -> Array:
    """One time per patient. For a patient whom a mapping leaves out, it never comes."""
    if not isinstance(given, Mapping):
        return np.full(len(cohort.patients), _number(given, what))
    known = {patient: _number(time, what) for patient, time in _by_patient(given, cohort).items()}
    return np.array([known.get(patient, math.inf) for patient in cohort.patients])


def _by_patient(given: Mapping[Any, Any], cohort: Cohort) -> dict[str, Any]:
    known = {str(patient): value for patient, value in given.items()}
    if unknown := sorted(known.keys() - set(cohort.patients)):
        raise InputError(f"The table has no patient {quoted(unknown)}. {hint(unknown[0], cohort.patients)}")
    return known


def _numbers(given: Any, what: str) -> Array:
    try:
        cells = np.asarray(list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given])
        numbers = cells.astype(float) if cells.dtype.kind not in "Mmc" else np.array([math.nan])
    except (TypeError, ValueError):
        numbers = np.array([math.nan])
    if numbers.ndim != 1 or not np.isfinite(numbers).all():
        raise InputError(f"The {what} cannot be {quoted([given])}. Give finite numbers, in the table's own units.")
    return numbers


def _number(given: Any, what: str) -> float:
    if len(numbers := _numbers(given, what)) != 1:
        raise InputError(f"The {what} cannot be {quoted([given])}. Give one number.")
    return float(numbers[0])
