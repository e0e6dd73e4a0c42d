"""Which columns are the id and the time, and where each other column's cells lie in a wide or a long table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.errors import InputError
from ctp_engine.tables import limits, names
from ctp_engine.tables.cells import without_missing_words
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.table import Table, as_mask, as_text, factorise, is_text, is_value
from ctp_engine.text import fold, match_name, quoted


@dataclass(frozen=True)
class Cells:
    """The cells of a column, or of one test in the long layout, and their positions among the table's rows."""

    cells: pa.Array
    positions: NDArray[np.int64] | slice
    units: tuple[str, ...] = ()


def key_columns(table: Table, settings: TableSettings) -> tuple[str, str]:
    """The id and the time: the columns that were named, or else the only ones whose names say so."""
    id = _key(table, settings.id, "id", "patient", names.is_id_name)
    time = _key(table, settings.time, "time", "time", names.is_time_name)
    if id == time:
        raise InputError(f"Column '{id}' cannot be both the id and the time. Choose two different columns.")
    return id, time


def _key(table: Table, given: str | None, key: str, usual: str, fits: Callable[[str], bool]) -> str:
    purpose = "the patient's id" if key == "id" else "the time of the visit"
    if given is not None:
        return names.find(given, table.columns, purpose)
    candidates = [name for name in table.columns if fits(name)]
    if found := match_name(usual, candidates) or (len(candidates) == 1 and candidates[0]):
        return found
    raise InputError(f"Which column is {purpose}? Set `{key}` to one of {quoted(candidates or table.columns, 12)}.")


def long_columns(table: Table, settings: TableSettings) -> tuple[str, str] | None:
    """The columns of test names and of results, if the table has one row per result."""
    if settings.test is not None and settings.value is not None:
        test = names.find(settings.test, table.columns, "the tests' names")
        value = names.find(settings.value, table.columns, "the tests' results")
        if test == value:
            raise InputError(f"Column '{test}' cannot hold both the tests' names and their results. Choose two.")
        return test, value
    if settings.test is not None or settings.value is not None:
        raise InputError("A table with one row per result needs both `test` and `value`. Name both columns.")
    roles = (*(settings.features or ()), *settings.static, *settings.treatments)
    free = [name for name in table.columns if match_name(name, roles) is None]
    tests = [name for name in free if names.is_test_name(name) and is_text(table.columns[name])]
    values = [name for name in free if names.is_result_name(name)]
    if len(tests) != 1 or len(values) != 1:
        return None
    sample = without_missing_words(table.columns[tests[0]]).drop_null()[:100].to_pylist()
    return None if any(map(is_value, sample)) else (tests[0], values[0])


def pivot_tests(table: Table, test: str, value: str) -> tuple[dict[str, Cells], list[str]]:
    """The results of each test, and the columns that they used up. A test keeps its name even if that is `Na`."""
    codes, distinct = factorise(as_text(table.columns[test]))
    limits.COLUMNS.check(len(distinct), f"The number of tests in column '{test}'")
    spellings = [" ".join(name.split()) for name in distinct.to_pylist()]
    chosen = {fold(name): name for name in sorted(spellings, reverse=True)}
    tests = sorted(chosen.values())
    codes = np.array([*(tests.index(chosen[fold(name)]) for name in spellings), -1])[codes]
    if len(nameless := np.flatnonzero((codes < 0) & as_mask(without_missing_words(table.columns[value]).is_valid()))):
        raise InputError(f"Row {table.rows[nameless[0]]} has a result but no test in column '{test}'. Fill it in.")

    unit = next((name for name in table.columns if names.is_unit_name(name) and name not in (test, value)), None)
    order = np.argsort(codes, kind="stable")
    bounds = np.searchsorted(codes[order], np.arange(len(tests) + 1))
    found = {}
    for code, name in enumerate(tests):
        positions = order[bounds[code] : bounds[code + 1]]
        units = (
            pc.unique(without_missing_words(as_text(table.columns[unit].take(positions)))).drop_null().to_pylist()
            if unit
            else []
        )
        distinct_units = {fold(text).replace(" ", ""): text for text in sorted(units)}
        found[name] = Cells(table.columns[value].take(positions), positions, tuple(distinct_units.values()))
    return found, [test, value, *([unit] if unit else [])]
