"""The columns of the visits' times and of the ends of follow-up: numbers, dates, durations or visit codes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.errors import InputError
from ctp_engine.tables.ambiguity import AmbiguousInput
from ctp_engine.tables.cells import without_missing_words
from ctp_engine.tables.dates import read_dates
from ctp_engine.tables.names import is_date_name
from ctp_engine.tables.numerals import NumberParser
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.table import as_mask, as_text, is_text
from ctp_engine.tables.words import days_in, unit_in
from ctp_engine.text import quoted

BASELINE = "bl|baseline"
_DAY = 86400
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class VisitTimes:
    values: NDArray[np.float64]
    unit: str
    notes: tuple[str, ...] = ()
    column_unit: str | None = None  # that of the column's own numbers, if it is known
    origin: NDArray[np.float64] | None = None  # of dates: each row's first visit, in seconds


@dataclass(frozen=True)
class _Clock:
    """A column as it is written: numbers in a unit that may be unknown, or dates as seconds. NaN is unreadable."""

    values: NDArray[np.float64]
    kind: Literal["numbers", "dates", "durations"]
    unit: str | None = None
    notes: tuple[str, ...] = ()


def read_times(
    name: str, parser: NumberParser, patient_index: NDArray[np.int64], settings: TableSettings
) -> VisitTimes:
    """Each row's time. `patient_index` numbers the rows' patients, because dates count from a patient's first visit."""
    cells, rows = parser.table.columns[name], parser.table.rows
    clock = _read_clock(name, cells, rows, parser, settings.day_first)
    _refuse_unread(name, cells, rows, clock.values)
    if clock.kind == "durations":
        unit = settings.time_unit or "days"
        return VisitTimes(clock.values / _seconds_in(unit), unit)
    if clock.kind == "numbers":
        values, notes = _converted(name, clock.values, clock.unit, settings.time_unit)
        return VisitTimes(values, settings.time_unit or clock.unit or name, (*clock.notes, *notes), clock.unit)
    unit, first = settings.time_unit or "years", np.full(patient_index.max() + 1, np.inf)
    np.minimum.at(first, patient_index, clock.values)
    notes = (*clock.notes, f"The dates in '{name}' became {unit} since each patient's first visit.")
    origin = first[patient_index]
    return VisitTimes((clock.values - origin) / _seconds_in(unit), unit, notes, origin=origin)


def read_ends(
    name: str,
    time: str,
    parser: NumberParser,
    patient_index: NDArray[np.int64],
    times: VisitTimes,
    settings: TableSettings,
) -> VisitTimes:
    """The column of each patient's end of follow-up, on the scale of the column `time`. An empty cell gives NaN."""
    table, values = parser.table, np.full(len(parser.table.rows), np.nan)
    cells = without_missing_words(table.columns[name])
    is_filled = as_mask(cells.is_valid())
    if settings.missing:
        codes = pa.array([str(code).lower() for code in settings.missing])
        is_filled &= ~as_mask(pc.is_in(pc.utf8_lower(as_text(cells)), codes))
    if not is_filled.any():
        return VisitTimes(values, times.unit)
    cells, rows = cells.filter(is_filled), table.rows[is_filled]
    try:
        clock = _read_clock(name, cells, rows, parser, settings.day_first)
    except AmbiguousInput:
        if times.origin is None or not is_text(table.columns[time]):
            raise
        both = pa.concat_arrays([as_text(cells), as_text(table.columns[time])])  # the visits' dates settle the order
        clock = _Clock(read_dates(name, both, np.append(rows, table.rows), None)[: len(rows)], "dates")
    _refuse_unread(name, cells, rows, clock.values)

    notes: tuple[str, ...] = ()
    if clock.kind == "numbers":
        values[is_filled], notes = _converted(name, clock.values, clock.unit or times.column_unit, times.unit)
    elif clock.kind == "durations":
        values[is_filled] = clock.values / _seconds_in(times.unit)
    elif times.origin is None:
        raise InputError(f"Column '{name}' holds dates, but '{time}' does not. Give both as dates, or both as numbers.")
    else:
        unit, last_visit = _seconds_in(times.unit), np.zeros(patient_index.max() + 1)
        np.maximum.at(last_visit, patient_index, times.values)
        ends, last_visit = (clock.values - times.origin[is_filled]) / unit, last_visit[patient_index[is_filled]]
        # A date without a time of day stands for all of that day, so it is not before a visit on it.
        is_same_day = (clock.values % _DAY == 0) & (ends < last_visit) & (last_visit < ends + (_DAY - 0.5) / unit)
        values[is_filled] = np.where(is_same_day, last_visit, ends)
    return VisitTimes(values, times.unit, (*clock.notes, *notes))


def _read_clock(
    name: str, cells: pa.Array, rows: NDArray[np.int64], parser: NumberParser, day_first: bool | None
) -> _Clock:
    if pa.types.is_temporal(cells.type):
        whole, part = np.divmod(cells.cast(pa.int64()).to_numpy(), _TICKS[cells.type.unit])
        seconds = whole + part / _TICKS[cells.type.unit]
        return _Clock(seconds, "durations" if pa.types.is_duration(cells.type) else "dates")
    if is_text(cells) and pc.all(pc.match_substring_regex(cells, rf"(?i)^({BASELINE}|m\d{{1,3}})$")).as_py():
        months = pc.replace_substring_regex(cells, rf"(?i)^({BASELINE}|m)", "0").cast(pa.float64()).to_numpy()
        return _Clock(
            months, "numbers", "months", (f"The visit codes in '{name}' were read as months since baseline.",)
        )
    numbers, censoring = parser.read(name, cells, rows)
    numbers[censoring != 0] = np.nan
    if np.isnan(numbers).mean() > 0.5 or ((numbers >= 19000101) & (numbers <= 22001231)).all():
        seconds = read_dates(name, as_text(cells), rows, day_first)
        if not np.isnan(seconds).any() or np.isnan(numbers).any() or is_date_name(name):
            return _Clock(seconds, "dates")
    elif is_date_name(name) and ((numbers > 10_000) & (numbers < 80_000)).all():
        note = f"The numbers in '{name}' were read as a spreadsheet's dates, which count days."
        return _Clock(np.round(numbers * _DAY), "dates", notes=(note,))
    return _Clock(numbers, "numbers", unit_in(name))


def _converted(
    name: str, numbers: NDArray[np.float64], own: str | None, wanted: str | None
) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    """The wanted unit just names the numbers, unless the column is known to be in another one."""
    have, want = days_in(own or ""), days_in(wanted or "")
    if have and want and have != want:
        return numbers * have / want, (f"The times in '{name}' were converted from {own} to {wanted}.",)
    return numbers, ()


def _seconds_in(unit: str) -> float:
    if (days := days_in(unit)) is None:
        raise InputError(f"Dates cannot be counted in '{unit}'. Set `time_unit` to years, months, days or hours.")
    return days * _DAY


def _refuse_unread(name: str, cells: pa.Array, rows: NDArray[np.int64], values: NDArray[np.float64]) -> None:
    if len(unread := np.flatnonzero(np.isnan(values))):
        raise InputError(
            f"The time column '{name}' holds {quoted([cells[unread[0]]])} in row {rows[unread[0]]}, which cannot be "
            "read as a time. Use numbers throughout, or real dates such as 2024-01-31."
        )
