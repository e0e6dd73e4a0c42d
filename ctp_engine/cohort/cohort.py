"""A cohort: patients' visits in one tidy table, and the role of each column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ctp_engine.cohort.endings import Endings
from ctp_engine.errors import InputError
from ctp_engine.tables.cells import Values
from ctp_engine.tables.numerals import Censoring
from ctp_engine.tables.words import days_in
from ctp_engine.text import counted, fold, hint, match_name, quoted


@dataclass(frozen=True)
class SetAside:
    """A column's values that lay off its scale, by visit and NaN elsewhere, and the range of those that did not."""

    values: NDArray[np.float64]
    accepted: tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """What `read_cohort` returns.

    `visits` has `patient` (text), `time`, and then columns of numbers or of categorical words. It has one row per
    patient and time, sorted by both, and must not be changed in place.
    """

    visits: pd.DataFrame
    features: tuple[str, ...]
    static: tuple[str, ...] = ()
    treatments: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    time_unit: str = "time"
    declared: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By column: label, unit, limits, kind, levels and modifiable, as far as the settings give them."""
    knowledge: Mapping[str, Any] = field(default_factory=dict)
    """The settings' required and forbidden edges and tiers."""
    features_named: bool = True
    """False if the features are just the columns that were left over, whose roles a fit may then correct."""
    censoring: Mapping[str, Censoring] = field(default_factory=dict)
    """For each column with values such as `<80`, by row. `visits` has the limit itself."""
    endings: Endings | None = None
    """If the table was read with a `status`."""
    set_aside: Mapping[str, SetAside] = field(default_factory=dict)
    """What this table's other values spoke against. A model judges these values anew, by its own table's."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The columns in `visits` that are no measurement and so have no role, each with the reason."""
    changes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """By column and row, for the first few values that reading changed: what the file has. A part has none."""

    def __repr__(self) -> str:
        sizes = ((len(self.patients), "patient"), (len(self.visits), "visit"), (len(self.features), "feature"))
        return f"Cohort({', '.join(counted(*size) for size in sizes)})"

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Row offsets: patient i has the rows `starts[i]:starts[i + 1]`."""
        ids = self.visits["patient"].array
        if not len(ids):
            return np.zeros(1, dtype=np.int64)
        return np.flatnonzero(np.concatenate([[True], np.asarray(ids[1:] != ids[:-1]), [True]]))

    @cached_property
    def patients(self) -> tuple[str, ...]:
        return tuple(self.visits["patient"].array[self.starts[:-1]].tolist())

    @cached_property
    def patient_index(self) -> NDArray[np.int64]:
        """For each row, the position of its patient in `patients`."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def times(self) -> NDArray[np.float64]:
        return self.visits["time"].to_numpy(dtype=np.float64)

    @property
    def visit_number(self) -> NDArray[np.int64]:
        """For each row, how many of its patient's visits came before it."""
        return np.arange(len(self.times)) - self.starts[self.patient_index]

    @property
    def first_times(self) -> NDArray[np.float64]:
        """The time of each patient's first visit."""
        return self.times[self.starts[:-1]]

    @property
    def last_times(self) -> NDArray[np.float64]:
        return self.times[self.starts[1:] - 1]

    @property
    def follow_up(self) -> NDArray[np.float64]:
        """The time from each patient's first visit to the last."""
        return self.last_times - self.first_times

    @overload
    def after_last_visit(self, delay: float = 0.0) -> dict[str, float]: ...

    @overload
    def after_last_visit(self, delay: Sequence[float]) -> dict[str, list[float]]: ...

    def after_last_visit(self, delay: float | Sequence[float] = 0.0) -> dict[str, Any]:
        """By patient id, the time or times so long after the last visit: for a question's `times`, `start` or `end`."""
        try:
            times = np.add.outer(self.last_times, np.asarray(delay, dtype=np.float64))
        except TypeError, ValueError:
            raise InputError(f"The delay cannot be {quoted([delay])}. Give numbers, in the table's own unit.") from None
        return dict(zip(self.patients, times.tolist(), strict=True))

    @cached_property
    def _columns(self) -> dict[str, Values]:
        return {
            str(name): cells.array if isinstance(cells.array, pd.Categorical) else cells.to_numpy(dtype=np.float64)
            for name, cells in self.visits.items()
            if name not in ("patient", "time")
        }

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {fold(name): name for name in self._columns}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {patient: position for position, patient in enumerate(self.patients)}

    def values(self, name: str) -> Values | None:
        """A column, found whatever its letter case; None if the table lacks it."""
        return self._columns.get(name if name in self._columns else self._spellings.get(fold(name), ""))

    def censoring_of(self, name: str) -> Censoring:
        """By row, for a column that is found as `values` finds it."""
        found = match_name(name, self._columns) if self.censoring else None
        return self.censoring.get(found or "", np.zeros(len(self.times), dtype=np.int8))

    def as_read(self, name: str) -> Values | None:
        """Like `values`, with those that were set aside."""
        values, found = self.values(name), match_name(name, self._columns) if self.set_aside else None
        if found is None or found not in self.set_aside or not isinstance(values, np.ndarray):
            return values
        return np.where(np.isnan(values), self.set_aside[found].values, values)

    def first(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each patient's first recorded value in a column of numbers; NaN for a patient without one."""
        rows = np.where(np.isnan(values), len(values), np.arange(len(values)))
        return np.append(values, np.nan)[np.minimum.reduceat(rows, self.starts[:-1])]

    def last(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each patient's last recorded value in one or more columns of numbers; NaN for a patient without one."""
        return self.carried_forward(values)[self.starts[1:] - 1]

    def carried_forward(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """One or more columns of numbers, with each NaN replaced by the patient's last value before it."""
        is_kept = ~np.isnan(values)
        is_kept[self.starts[:-1]] = True
        rows = np.maximum.accumulate((is_kept.T * np.arange(len(values))).T)
        return np.take_along_axis(values, rows, axis=0)

    def to_frame(self) -> pd.DataFrame:
        """`patient`, `time` and the chosen columns in their own units, sorted by patient and time. `<80` gives 80."""
        return self.visits.drop(columns=list(self.left_out))

    def select(self, ids: str | Iterable[str]) -> Cohort:
        """The cohort of these patients alone, in the cohort's order."""
        wanted = [ids] if isinstance(ids, str) else [str(patient) for patient in ids]
        if unknown := [patient for patient in wanted if patient not in self._positions]:
            raise InputError(f"The table has no patient {quoted(unknown)}. {hint(unknown[0], self.patients)}")
        chosen = np.zeros(len(self.patients), dtype=bool)
        chosen[[self._positions[patient] for patient in wanted]] = True
        return self.take(chosen[self.patient_index])

    def take(self, row_mask: ArrayLike) -> Cohort:
        """The cohort of the rows where the mask is true, such as the visits up to some time."""
        rows = np.flatnonzero(np.asarray(row_mask, dtype=bool))
        if not len(rows):
            raise InputError("No visit is left. Choose at least one patient and one visit.")
        censoring = {name: sides[rows] for name, sides in self.censoring.items()}
        endings = self.endings and self.endings.select(np.unique(self.patient_index[rows]))
        set_aside = {name: replace(each, values=each.values[rows]) for name, each in self.set_aside.items()}
        visits = self.visits.take(rows).reset_index(drop=True)
        part = replace(self, visits=visits, censoring=censoring, endings=endings, set_aside=set_aside, changes={})
        # Slicing the arrays is far quicker than getting them out of the new frame, and every what-if needs them.
        vars(part)["_columns"] = {name: values[rows] for name, values in self._columns.items()}
        return part

    def while_at_risk(self) -> Cohort:
        """Without the visits after a patient's event."""
        return self.take(self.times <= self.endings.time[self.patient_index]) if self.endings else self

    def in_unit(self, unit: str) -> Cohort:
        """The same visits with time in another unit. Unchanged unless both units are known, like days and years."""
        have, want = days_in(self.time_unit), days_in(unit)
        if have is None or want is None or have == want:
            return self
        visits = self.visits.assign(time=self.times * have / want)
        note = f"Times were converted from '{self.time_unit}' to '{unit}'."
        endings = self.endings and replace(self.endings, time=self.endings.time * have / want)
        return replace(self, visits=visits, time_unit=unit, notes=(*self.notes, note), endings=endings)


def require_cohort(patients: object) -> Cohort:
    if not isinstance(patients, Cohort):
        raise InputError(f"A Cohort is needed, not a {type(patients).__name__}. Read the table with read_cohort first.")
    return patients
