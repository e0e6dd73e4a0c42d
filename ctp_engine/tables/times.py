"""The columns of the visits' times and of the ends of follow-up: numbers, dates, durations or visit labels."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.errors import InputError
from ctp_engine.tables.ambiguity import AmbiguousInput
from ctp_engine.tables.cells import without_missing_words
from ctp_engine.tables.dates import read_dates
from ctp_engine.tables.labels import label_time, label_times
from ctp_engine.tables.names import is_date_name
from ctp_engine.tables.numerals import NumberParser
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.table import Table, as_mask, as_text, factorise, is_text, row_numbers
from ctp_engine.tables.words import days_in, unit_in
from ctp_engine.text import fold, match_name, quoted

_DAY = 86400
_LIFETIME = 75 * 365.25 * _DAY
_MAX_LABELS = 200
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
    kind: Literal["numbers", "labels", "dates", "durations"]
    unit: str | None = None
    notes: tuple[str, ...] = ()


def timed_rows(table: Table, id: str, name: str, settings: TableSettings) -> tuple[Table, VisitTimes]:
    """The rows whose time is known, and those times. Dates count from each patient's first visit."""
    cells, parser = table.columns[name], NumberParser(table, id, settings.decimal)
    clock, patient_index = _read_clock(name, cells, table.rows, parser, settings), factorise(table.columns[id])[0]
    aside = {"the settings leave that visit out.": np.isnan(clock.values) & (clock.kind == "labels")}
    if clock.kind == "dates":
        is_partial = _is_partial(cells)
        is_kept = match_name(name, settings.keep) is not None
        aside = {"the date is incomplete.": is_partial & (np.isnan(clock.values) | (not is_kept))}
        values = np.where(is_partial, np.nan, clock.values)
        far = "the date lies a lifetime from the patient's others. Correct it, or list the column under `keep`."
        aside[far] = _is_far(values, patient_index) & (not is_kept)
    is_timed = ~np.any(list(aside.values()), axis=0)
    _refuse_unread(name, cells, table.rows, np.where(is_timed, clock.values, 0))
    notes = [
        f"Set aside {row_numbers(table.rows[rows])}, where in '{name}' {why}"
        for why, rows in aside.items()
        if rows.any()
    ]
    clock = replace(clock, values=clock.values[is_timed])
    return table.changed({}, *notes).keep(is_timed), _visit_times(name, clock, patient_index[is_timed], settings)


def _is_partial(cells: pa.Array) -> NDArray[np.bool_]:
    """Among whole dates: those without a day or a month."""
    pattern = r"(?i)^(\d{4}(-\d\d|-+(\d\d)?)?|\d\d?[./]\d{4})$|\b(un|unk|uk|xx)\b|\?\?"
    is_partial = (
        as_mask(pc.match_substring_regex(as_text(cells), pattern)) if is_text(cells) else np.zeros(len(cells), bool)
    )
    return is_partial & (is_partial.mean() < 0.5)


def _is_far(seconds: NDArray[np.float64], patient_index: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Some tables shift each patient's dates, so a date is set against its patient's own most central one."""
    if np.isnan(seconds).all() or np.nanmax(seconds) - np.nanmin(seconds) < _LIFETIME:
        return np.zeros(len(seconds), dtype=np.bool_)
    dates = pd.Series(seconds)
    own = dates.groupby(patient_index)
    centre = own.transform("median").where(own.transform("count") > 2, dates.median()).to_numpy()
    order = np.lexsort((np.nan_to_num(np.abs(seconds - centre), nan=np.inf), patient_index))
    nearest = order[np.unique(patient_index[order], return_index=True)[1]]
    typical = seconds[nearest][patient_index]
    distance = seconds - typical
    return np.abs(distance) > _LIFETIME


def _visit_times(name: str, clock: _Clock, patient_index: NDArray[np.int64], settings: TableSettings) -> VisitTimes:
    if clock.kind == "durations":
        unit = settings.time_unit or "days"
        return VisitTimes(clock.values / _seconds_in(unit), unit)
    if clock.kind != "dates":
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
        clock = _read_clock(name, cells, rows, parser, settings)
    except AmbiguousInput:
        if times.origin is None or not is_text(table.columns[time]):
            raise
        both = pa.concat_arrays([as_text(cells), as_text(table.columns[time])])  # the visits' dates settle the order
        clock = _Clock(read_dates(name, both, np.append(rows, table.rows), None)[: len(rows)], "dates")
    _refuse_unread(name, cells, rows, clock.values)

    notes: tuple[str, ...] = ()
    if clock.kind in ("numbers", "labels"):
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
    name: str, cells: pa.Array, rows: NDArray[np.int64], parser: NumberParser, settings: TableSettings
) -> _Clock:
    if pa.types.is_temporal(cells.type):
        whole, part = np.divmod(cells.cast(pa.int64()).to_numpy(), _TICKS[cells.type.unit])
        seconds = whole + part / _TICKS[cells.type.unit]
        return _Clock(seconds, "durations" if pa.types.is_duration(cells.type) else "dates")
    numbers, censoring = parser.read(name, cells, rows)
    numbers[censoring != 0] = np.nan
    if np.isnan(numbers).mean() > 0.5 or ((numbers >= 19000101) & (numbers <= 22001231)).all():
        seconds = read_dates(name, as_text(cells), rows, settings.day_first)
        if np.isnan(seconds).all() and (labelled := _labelled(name, cells, settings, is_sure=True)):
            return labelled
        if not np.isnan(seconds).any() or np.isnan(numbers).any() or is_date_name(name):
            return _Clock(seconds, "dates")
    elif is_date_name(name) and ((numbers > 10_000) & (numbers < 80_000)).all():
        note = f"The numbers in '{name}' were read as a spreadsheet's dates, which count days."
        return _Clock(np.round(numbers * _DAY), "dates", notes=(note,))
    elif (settings.visits or np.isnan(numbers).any()) and (labelled := _labelled(name, cells, settings, is_sure=False)):
        return labelled
    return _Clock(numbers, "numbers", _unit(name, parser.table))


def _unit(name: str, table: Table) -> str | None:
    """That of a column's name, or else that of its unit or label."""
    described = table.described.get(name, {})
    _, unit = label_time(f"1 {described.get('unit', '')}") or (0, None)
    return unit or unit_in(name) or unit_in(described.get("label", ""))


def _labelled(name: str, cells: pa.Array, settings: TableSettings, is_sure: bool) -> _Clock | None:
    """Unless `is_sure`, the cells are mostly numbers, and count as labels only if one is known to be."""
    codes, distinct = factorise(as_text(cells))
    labels, given = distinct[: _MAX_LABELS + 1].to_pylist(), set(map(fold, settings.visits))
    is_known = any(fold(label) in given or label_time(label) for label in labels)
    if len(labels) > _MAX_LABELS or not (
        is_known or (is_sure and all(re.search(r"^[^\W\d]", each) for each in labels))
    ):
        return None
    times, unit = label_times(name, labels, settings)
    pairs = [f"{quoted([labels[each]])} at {times[each]:g}" for each in np.argsort(times) if not np.isnan(times[each])]
    listed = ", ".join(pairs[:6]) + " and so on" * (len(pairs) > 6)
    note = f"The visits in '{name}' were read as {unit or 'times'}: {listed}."
    return _Clock(times[codes], "labels", unit or unit_in(name), (note,))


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
