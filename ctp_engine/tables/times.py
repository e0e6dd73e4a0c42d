"""The time column: numbers, dates, durations or visit codes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.errors import InputError
from ctp_engine.tables.dates import read_dates
from ctp_engine.tables.names import is_date_name
from ctp_engine.tables.numerals import NumberParser
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.table import as_text, is_text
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


def read_times(
    name: str, parser: NumberParser, patient_index: NDArray[np.int64], settings: TableSettings
) -> VisitTimes:
    """Each row's time. `patient_index` numbers the rows' patients, because dates count from a patient's first visit."""
    cells, rows = parser.table.columns[name], parser.table.rows
    unit, notes = settings.time_unit or "years", []
    if pa.types.is_temporal(cells.type):
        ticks = cells.cast(pa.int64()).to_numpy()
        whole, part = np.divmod(ticks, _TICKS[cells.type.unit])
        seconds = whole + part / _TICKS[cells.type.unit]
        if pa.types.is_duration(cells.type):
            return VisitTimes(seconds / _seconds_in(settings.time_unit or "days"), settings.time_unit or "days")
    elif is_text(cells) and pc.all(pc.match_substring_regex(cells, rf"(?i)^({BASELINE}|m\d{{1,3}})$")).as_py():
        months = pc.replace_substring_regex(cells, rf"(?i)^({BASELINE}|m)", "0").cast(pa.float64()).to_numpy()
        note = f"The visit codes in '{name}' were read as months since baseline."
        return _numeric_times(name, months, "months", settings.time_unit, note)
    else:
        numbers, censoring = parser.read(name, cells, rows)
        numbers[censoring != 0] = np.nan
        if np.isnan(numbers).mean() > 0.5 or ((numbers >= 19000101) & (numbers <= 22001231)).all():
            seconds = read_dates(name, as_text(cells), rows, settings.day_first)
            if np.isnan(seconds).any() and not np.isnan(numbers).any() and not is_date_name(name):
                return _numeric_times(name, numbers, unit_in(name), settings.time_unit)
        elif is_date_name(name) and ((numbers > 10_000) & (numbers < 80_000)).all():
            seconds = np.round(numbers * _DAY)
            notes.append(f"The numbers in '{name}' were read as a spreadsheet's dates, which count days.")
        else:
            _refuse_unread(name, cells, rows, numbers)
            return _numeric_times(name, numbers, unit_in(name), settings.time_unit)
        _refuse_unread(name, cells, rows, seconds)
    first = np.full(patient_index.max() + 1, np.inf)
    np.minimum.at(first, patient_index, seconds)
    notes.append(f"The dates in '{name}' became {unit} since each patient's first visit.")
    return VisitTimes((seconds - first[patient_index]) / _seconds_in(unit), unit, tuple(notes))


def _numeric_times(
    name: str, numbers: NDArray[np.float64], own: str | None, wanted: str | None, *notes: str
) -> VisitTimes:
    """Times that are numbers. The wanted unit just names them, unless the column is known to be in another one."""
    have, want = days_in(own or ""), days_in(wanted or "")
    if have and want and have != want:
        numbers, notes = (
            numbers * have / want,
            (*notes, f"The times in '{name}' were converted from {own} to {wanted}."),
        )
    return VisitTimes(numbers, wanted or own or name, notes)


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
