"""Read a table of visits into a `Cohort`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctp_engine.cohort.bookkeeping import bookkeeping
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.endings import read_endings
from ctp_engine.cohort.measurements import Measurements
from ctp_engine.cohort.visits import Visits, changes, id_notes, number_patients, numbers_or_codes
from ctp_engine.errors import InputError
from ctp_engine.tables import limits
from ctp_engine.tables.dosing import is_dose, row_descriptors, without_placeholders
from ctp_engine.tables.keys import key_columns
from ctp_engine.tables.layout import Cells, Layout
from ctp_engine.tables.names import find, is_counter_name, is_time_name
from ctp_engine.tables.numerals import NumberParser
from ctp_engine.tables.rows import visit_rows
from ctp_engine.tables.settings import SettingsSource, TableSettings
from ctp_engine.tables.sources import Source, open_table
from ctp_engine.tables.table import Table, row_numbers
from ctp_engine.tables.times import read_ends, timed_rows
from ctp_engine.tables.words import days_in
from ctp_engine.text import counted, match_name

_OF_RESULTS = "it describes single results and not visits"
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
    visits: Mapping[str, float | str] | None = None,
    split: str | bool | None = None,
    units: Mapping[str, str] | None = None,
    keep: Iterable[str] | None = (),
) -> Cohort:
    """Read visits from a path, an open file or a DataFrame: text, a workbook, Parquet, SPSS, Stata or SAS.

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
        visits: The time of each visit label that carries none, such as {"V02": 6}, or "none" to leave it out.
        split: The column that tells a visit's rows apart, such as on and off medication. False averages them.
        units: For a test that comes in several units, the one to use.
        keep: Columns in which nothing is set aside: neither values far off the scale, nor the rows that they mark.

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
        "visits": visits,
        "split": split,
        "units": units,
        "keep": _items(keep) or None,
    }
    stored = TableSettings.read(settings).to_dict()
    chosen = TableSettings.read(stored | {key: item for key, item in given.items() if item is not None})
    return _read(open_table(source, chosen.id, chosen.time, chosen.sheet), chosen)


def _items(given: Any) -> tuple[Any, ...]:
    """A list of any kind, or one item without its list."""
    if given is None:
        return ()
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return tuple(item.item() if isinstance(item, np.generic) else item for item in items)


def _read(table: Table, settings: TableSettings) -> Cohort:
    id, time = key_columns(table, settings)
    table, times = timed_rows(visit_rows(table, id, time, settings), id, time, settings)
    keys = {id: "the id", time: "the time"}
    end, status = _ending_columns(settings, table, keys)
    keys |= {name: role for name, role in ((status, "the status"), (end, "the end")) if name}
    table = without_placeholders(table, keys, settings)
    parser = NumberParser(table, id, settings.decimal)
    patient_index, ids = number_patients(table.columns[id])
    visits = Visits.of(patient_index, times.values, ids)
    notes, endings = [*table.notes, *times.notes, *id_notes(ids)], None
    if status:
        ends = read_ends(end, time, parser, patient_index, times, settings) if end else None
        endings, remarks = read_endings(table.columns[status], ends.values if ends else None, visits, ids, settings)
        notes += [*(ends.notes if ends else ()), *remarks]
    events = endings.events if endings else ()

    descriptors = row_descriptors(table)
    unmeasured = [*descriptors, *(name for name in table.columns if is_dose(name, settings))]
    layout = Layout.of(table, keys, unmeasured, visits.of_row, settings)
    available, notes = layout.available, notes + layout.notes
    shared = np.bincount(visits.of_row) > 1
    if shared.any() and not layout.is_long and not settings.split:
        notes.append(
            f"Rows for the same patient and time were combined into one visit, in {counted(int(shared.sum()), 'case')} "
            f"({row_numbers(table.rows[shared[visits.of_row]])})."
        )
    factors = _apply_aliases(available, settings, notes)
    roles = _roles(settings, list(available), keys)
    limits.check_shape(len(visits.times), sum(map(len, roles.values())))
    described = {
        _source(name, [*events, *available, *table.columns], "described in the settings"): column
        for name, column in settings.columns.items()
    }
    for name in settings.keep:
        find(name, [*available, *table.columns], "listed under `keep`")

    read: dict[str, Measurements] = {}
    kept: dict[str, list[str]] = {role: [] for role in roles}
    left_out: dict[str, str] = {}
    for role, spellings in roles.items():
        for source, name in spellings.items():
            found, is_leftover = available[source], role == "features" and settings.features is None
            column = Measurements.read(
                name, found, described.get(source, {}), factors.get(source, 1.0), parser, visits, settings
            )
            is_extra = is_leftover and layout.is_long and found.column == source and not match_name(name, settings.keep)
            if is_extra and column.differs:
                notes.append(f"Column '{name}' was set aside: {_OF_RESULTS}.")
                continue
            if name in _RENAMED:
                notes.append(f"The name '{name}' is reserved, so that column is now '{_RENAMED[name]}'.")
                name = _RENAMED[name]
            if is_leftover and source in descriptors:
                left_out[name] = "it describes the kind of row"
            # Only visits with several results can show that a column which changes is about the visit.
            elif is_extra and shared.mean() < 0.3 and _changes(column, visits).any() and source not in unmeasured:
                left_out[name] = _OF_RESULTS
            read[name] = column
            kept[role].append(name)

    for name in events:
        if match_name(name, [*read, *_RENAMED, *(other for other in events if other != name)]):
            raise InputError(f"The name '{name}' is taken, so it cannot be an event's. Choose another in `events`.")
    frame = {"patient": pd.array(ids.take(visits.patient_index), "str"), "time": visits.times}
    cohort = Cohort(
        pd.DataFrame(frame | {name: column.values for name, column in read.items()}, copy=False),
        (),
        tuple(kept["static"]),
        tuple(kept["treatments"]),
        time_unit=times.unit,
        declared={name: described[name] for name in events if name in described}
        | {name: column.declared for name, column in read.items() if column.declared},
        knowledge=settings.knowledge,
        features_named=settings.features is not None,
        censoring={name: column.censoring for name, column in read.items() if column.censoring.any()},
        endings=endings,
        set_aside={name: column.set_aside for name, column in read.items() if column.set_aside},
        changes={name: column.changes for name, column in read.items() if column.changes},
    )
    for name in kept["features"] if settings.features is None else ():
        # A fit judges the other columns in the same way. Here their values alone must not hide them from the user.
        is_named = is_counter_name(name) or is_time_name(name) or days_in(name)
        if is_named and (reason := bookkeeping(cohort, name)):
            left_out[name] = reason
    for name, column in read.items():
        notes += [f"Column '{name}' was set aside: {left_out[name]}."] if name in left_out else column.notes
        if name in kept["static"] and (count := int(_changes(column, visits).sum())):
            notes.append(f"Static column '{name}' changes for {counted(count, 'patient')}; the first value is used.")
    features = tuple(name for name in kept["features"] if name not in left_out)
    return replace(cohort, features=features, notes=tuple(notes), left_out=left_out)


def _changes(column: Measurements, visits: Visits) -> NDArray[np.bool_]:
    return changes(numbers_or_codes(column.values), visits.patient_index)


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
            available[name], found = available.pop(found), name
        if found is not None and "factor" in column:
            factors[found] = column["factor"]
            notes.append(f"The values of '{found}' were multiplied by {column['factor']:g}.")
    return factors


def _source(name: str, known: list[str], purpose: str) -> str:
    """The table's column that a name in the settings means. One with a reserved name also goes by its new name."""
    original = next((old for old, new in _RENAMED.items() if new == name and name not in known), name)
    return find(original, known, purpose)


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
