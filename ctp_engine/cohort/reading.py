"""Read a table of visits into a `Cohort`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.endings import read_endings
from ctp_engine.cohort.screening import changes, numbers_or_codes
from ctp_engine.cohort.visits import Visits, number_patients, visit_rows
from ctp_engine.errors import InputError
from ctp_engine.tables import limits
from ctp_engine.tables.cells import Values, read_column
from ctp_engine.tables.layout import Cells, key_columns, long_columns, pivot_tests
from ctp_engine.tables.names import find
from ctp_engine.tables.numerals import Censoring, NumberParser
from ctp_engine.tables.settings import SettingsSource, TableSettings
from ctp_engine.tables.sources import Source, open_table
from ctp_engine.tables.table import Table, row_numbers
from ctp_engine.tables.times import read_ends, read_times
from ctp_engine.text import counted, match_name, quoted

_RENAMED = {name: f"{name} (column)" for name in ("patient", "time", "hidden")}
_PURPOSES = {"features": "a feature", "static": "a static column", "treatments": "a treatment"}


def read_cohort(
    source: Source,
    id: str | None = None,
    time: str | None = None,
    features: Iterable[str] | None = None,
    static: Iterable[str] | None = (),
    treatments: Iterable[str] | None = (),
    settings: SettingsSource | None = None,
    *,
    end: str | None = None,
    status: str | None = None,
    events: Mapping[str, Any] | None = None,
    missing: Iterable[str | float] | None = (),
    day_first: bool | None = None,
    decimal: str | None = None,
    time_unit: str | None = None,
    test: str | None = None,
    value: str | None = None,
    sheet: str | None = None,
) -> Cohort:
    """Read visits from a path, an open file or a DataFrame: CSV, TSV, xlsx or Parquet, wide or long.

    Args:
        id, time: The columns of the patient's id and of the visit's time or date. Found by name if not given.
        features: The columns that change over time and are modelled. None means all that have no other role.
        static: The columns that describe the patient, such as sex.
        treatments: Recorded drugs, doses or trial arms.
        settings: A TOML file or a dict with the keys of this function, `columns` and `knowledge`. Arguments win.
        end, status: The columns of when and how each patient's follow-up ended. Without `end`, `status` belongs to a
            visit, and an event is at the first one that shows it.
        events: Each event's name with its code in `status`, such as {"death": 2}. Any other code is censoring.
        missing: Further codes and words for a missing value, such as -4.
        day_first: Whether 01/02/2024 is in February. Needed only if the table does not show it.
        decimal: The decimal mark. Needed only if the table does not show it.
        time_unit: The unit to count time in. Dates (years by default) and a column such as `day` are converted.
        test, value: In a table with one row per result, the columns of the tests' names and of the results.
        sheet: The sheet of a workbook.

    Whatever was merged, changed or left out is told in the cohort's `notes`.
    """
    given = {
        "id": id,
        "time": time,
        "features": None if features is None else _items(features),
        "static": _items(static) or None,
        "treatments": _items(treatments) or None,
        "end": end,
        "status": status,
        "events": events,
        "missing": _items(missing) or None,
        "day_first": day_first,
        "decimal": decimal,
        "time_unit": time_unit,
        "test": test,
        "value": value,
        "sheet": sheet,
    }
    stored = TableSettings.read(settings).to_dict()
    chosen = TableSettings.read(stored | {key: item for key, item in given.items() if item is not None})
    wanted = [name for name in (chosen.id, chosen.time) if name is not None]
    return _read(open_table(source, wanted, chosen.sheet), chosen)


def _items(given: Any) -> tuple[Any, ...]:
    """A list of any kind, or one item without its list."""
    if given is None:
        return ()
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return tuple(item.item() if isinstance(item, np.generic) else item for item in items)


def _read(table: Table, settings: TableSettings) -> Cohort:
    id, time = key_columns(table, settings)
    table = visit_rows(table, id, time)
    parser = NumberParser(table, id, settings.decimal)
    patient_index, ids = number_patients(table.columns[id])
    times = read_times(time, parser, patient_index, settings)
    visits = Visits.of(patient_index, times.values, ids)
    notes = [*table.notes, *times.notes]

    keys, endings = {id: "the id", time: "the time"}, None
    end, status = _ending_columns(settings, table, keys)
    if status:
        ends = read_ends(end, time, parser, patient_index, times, settings) if end else None
        endings, remarks = read_endings(table.columns[status], ends.values if ends else None, visits, ids, settings)
        notes += [*(ends.notes if ends else ()), *remarks]
        keys |= {status: "the status"} | ({end: "the end"} if end else {})
    events = endings.events if endings else ()

    available = {name: Cells(cells, slice(None)) for name, cells in table.columns.items() if name not in keys}
    if long := long_columns(table, settings):
        tests, used = pivot_tests(table, *long)
        if clash := [name for name in tests if name in available and name not in used]:
            raise InputError(f"{quoted(clash)} is both a column and a test in column '{long[0]}'. Rename one of them.")
        available = tests | {name: cells for name, cells in available.items() if name not in used}
        notes.append(
            f"The table has one row per result; the {counted(len(tests), 'test')} in '{long[0]}' became columns."
        )
    elif len(visits.times) < len(table.rows):
        shared = np.bincount(visits.of_row) > 1
        notes.append(
            f"Rows for the same patient and time were combined into one visit, in {counted(int(shared.sum()), 'case')} "
            f"({row_numbers(table.rows[shared[visits.of_row]])}). Numbers that differ were averaged."
        )
    factors = _apply_aliases(available, settings, notes)
    roles = _roles(settings, list(available), keys)
    limits.check_shape(len(visits.times), sum(map(len, roles.values())))
    described = {
        _source(name, [*events, *available, *table.columns], "described in the settings"): column
        for name, column in settings.columns.items()
    }

    columns: dict[str, Values] = {}
    declared: dict[str, Mapping[str, Any]] = {name: described[name] for name in events if name in described}
    censoring: dict[str, Censoring] = {}
    kept: dict[str, list[str]] = {role: [] for role in roles}
    for role, spellings in roles.items():
        for source, name in spellings.items():
            found, column = available[source], dict(described.get(source, {}))
            if len(found.units) > 1:
                raise InputError(f"Test '{name}' comes in the units {quoted(found.units)}. Convert them to one unit.")
            if codes := (*settings.missing, *column.get("missing", ())):
                column["missing"] = codes
            rows = table.rows[found.positions]
            values, sides, remarks = read_column(name, found.cells, rows, parser, column, factors.get(source, 1.0))
            values, differs = visits.combine(values, found.positions, column.get("kind") == "category")
            if long and differs.any() and isinstance(found.positions, slice) and _is_leftover(role, settings):
                notes.append(f"Column '{name}' describes single results and not visits, so it was left out.")
                continue
            notes += remarks
            if differs.any():
                notes.append(_disagreement(name, values, differs, rows[differs[visits.of_row[found.positions]]]))
            if name in _RENAMED:
                notes.append(f"The name '{name}' is reserved, so that column is now '{_RENAMED[name]}'.")
                name = _RENAMED[name]
            columns[name] = values
            if sides.any():
                censoring[name] = visits.combine_censoring(sides, found.positions, differs)
            kept[role].append(name)
            if column := dict(zip(["unit"], found.units, strict=False)) | column:
                declared[name] = column

    for name in events:
        if match_name(name, [*columns, *_RENAMED, *(other for other in events if other != name)]):
            raise InputError(f"The name '{name}' is taken, so it cannot be an event's. Choose another in `events`.")
    frame = pd.DataFrame(
        {"patient": pd.array(ids.take(visits.patient_index), "str"), "time": visits.times, **columns}, copy=False
    )
    for name in kept["static"]:
        if count := int(changes(numbers_or_codes(columns[name]), visits.patient_index).sum()):
            notes.append(f"Static column '{name}' changes for {counted(count, 'patient')}; the first value is used.")
    return Cohort(
        frame,
        tuple(kept["features"]),
        tuple(kept["static"]),
        tuple(kept["treatments"]),
        tuple(notes),
        times.unit,
        declared,
        settings.knowledge,
        features_named=settings.features is not None,
        censoring=censoring,
        endings=endings,
    )


def _ending_columns(settings: TableSettings, table: Table, keys: dict[str, str]) -> tuple[str | None, str | None]:
    """The table's columns of the end and of the status."""
    if settings.status is None and (settings.end is not None or settings.events):
        raise InputError("Events need a `status`. Name the column that says how each patient's follow-up ended.")
    end, status = (
        None if name is None else find(name, table.columns, f"named as the {role}")
        for role, name in (("end", settings.end), ("status", settings.status))
    )
    if end in keys or status in keys or (end and end == status):
        raise InputError("The id, the time, `end` and `status` must all be different columns. Choose others.")
    return end, status


def _apply_aliases(available: dict[str, Cells], settings: TableSettings, notes: list[str]) -> dict[str, float]:
    """Rename the columns that go by their aliases, and give the factors that convert their units. A factor belongs to
    the alias if there is one, so one settings file serves tables with either name."""
    factors = {}
    for name, column in settings.columns.items():
        found = match_name(column.get("alias", name), available)
        if found is not None and "alias" in column:
            if match_name(name, available) not in (None, found):
                raise InputError(f"The table has both '{name}' and its alias '{found}'. Remove one of them.")
            notes.append(f"Column '{found}' was read as '{name}'.")
            available[name], found = replace(available.pop(found), units=()), name
        if found is not None and "factor" in column:
            factors[found] = column["factor"]
            notes.append(f"The values of '{found}' were multiplied by {column['factor']:g}.")
    return factors


def _source(name: str, known: list[str], purpose: str) -> str:
    """The table's column that a name in the settings means. One with a reserved name also goes by its new name."""
    original = next((old for old, new in _RENAMED.items() if new == name and name not in known), name)
    return find(original, known, purpose)


def _is_leftover(role: str, settings: TableSettings) -> bool:
    return role == "features" and settings.features is None


def _roles(settings: TableSettings, available: list[str], keys: dict[str, str]) -> dict[str, dict[str, str]]:
    """For each role, its columns' names in the table and as the user spelled them."""
    taken = dict(keys)
    roles: dict[str, dict[str, str]] = {role: {} for role in _PURPOSES}
    for role, purpose in _PURPOSES.items():
        for name in getattr(settings, role) or ():
            source = _source(name, [*available, *keys], f"named as {purpose}")
            if taken.setdefault(source, purpose) != purpose:
                raise InputError(f"Column '{name}' is named as {taken[source]} and as {purpose}. Give it one role.")
            roles[role][source] = name
    if settings.features is None:
        roles["features"] = {name: name for name in available if name not in taken}
    return roles


def _disagreement(name: str, values: Values, differs: NDArray[np.bool_], rows: NDArray[np.int64]) -> str:
    numbers = numbers_or_codes(values)
    if np.isnan(numbers[differs]).all():
        outcome = "the value counts as missing"
    elif np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        outcome = "yes (1) was kept"
    else:
        outcome = "they were averaged"
    return f"Column '{name}' has different values for one visit in {row_numbers(rows)}; {outcome}."
