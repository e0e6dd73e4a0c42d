"""Which columns are the id and the time."""

import numpy as np
from numpy.typing import NDArray

from ctp_engine.errors import InputError
from ctp_engine.tables import names
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.table import Table, factorise
from ctp_engine.tables.words import is_study_day, tokens
from ctp_engine.text import match_name, quoted

_SAMPLE = 20_000


def key_columns(table: Table, settings: TableSettings) -> tuple[str, str]:
    """The columns that were named, or else the only ones whose names say so."""
    id = _key(table, settings.id, "id", "patient", [name for name in table.columns if names.is_id_name(name)])
    time = _key(table, settings.time, "time", "time", [] if settings.time else _clocks(table, id))
    if id == time:
        raise InputError(f"Column '{id}' cannot be both the id and the time. Choose two different columns.")
    return id, time


def _key(table: Table, given: str | None, key: str, usual: str, candidates: list[str]) -> str:
    purpose = "the patient's id" if key == "id" else "the time of the visit"
    if given is not None:
        return names.find(given, table.columns, purpose)
    if found := match_name(usual, candidates) or (len(candidates) == 1 and candidates[0]):
        return found
    raise InputError(f"Which column is {purpose}? Set `{key}` to one of {quoted(candidates or table.columns, 12)}.")


def _clocks(table: Table, id: str) -> list[str]:
    """Of the columns whose names fit a time: those that move within a patient, and of them those that do not just
    number the visits or repeat their date."""
    clocks = [name for name in table.columns if names.is_time_name(name) and name != id]
    if len(clocks) > 1:
        patient = factorise(table.columns[id])[0] + 1
        sizes = {name: _pairs(patient, factorise(table.columns[name])[0]) for name in clocks}
        clocks = [name for name in clocks if sizes[name] > patient.max()] or clocks
    if any(map(names.is_date_name, clocks)):
        clocks = [name for name in clocks if not is_study_day(name)]
    return [name for name in clocks if not names.is_counter_name(name)] or clocks


def _pairs(patient: NDArray[np.int64], codes: NDArray[np.int64]) -> int:
    return len(np.unique((patient * (len(codes) + 1) + codes)[codes >= 0]))


def suggest_keys(table: Table) -> tuple[str, str]:
    """A guess for a user to confirm: of the columns whose names fit, the pair that best tells the rows apart."""
    columns = list(table.columns)
    ids = [name for name in columns if names.is_id_name(name)] or columns[:1]
    others = [name for name in columns if name not in ids] or columns[-1:]
    times = [name for name in _clocks(table, ids[0]) if name in others]
    times = times or [name for name in others if {"age", "time"} & set(tokens(name))] or others
    codes = {name: factorise(table.columns[name][:_SAMPLE])[0] + 1 for name in (*ids[:10], *times[:20])}

    def merit(pair: tuple[str, str]) -> tuple[bool, float, int]:
        id, time = codes[pair[0]], codes[pair[1]]
        visits = len(np.unique(id * (_SAMPLE + 1) + time))
        return visits > int(id.max()), round(visits / len(id), 2), int(time.max())

    return max(((id, time) for id in ids[:10] for time in times[:20]), key=merit)
