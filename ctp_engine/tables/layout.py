"""Where each measurement's cells lie: in a column, in the rows of one test, or in those of one condition."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.errors import InputError
from ctp_engine.tables import limits, names
from ctp_engine.tables.ambiguity import AmbiguousInput
from ctp_engine.tables.cells import without_missing_words
from ctp_engine.tables.repeats import Repeats
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.table import Table, as_mask, as_text, factorise, is_text, is_value, row_numbers
from ctp_engine.tables.words import tokens, unit_key
from ctp_engine.text import counted, fold, match_name, quoted


@dataclass(frozen=True)
class Cells:
    """Some rows of one column. `unit_column` gives each row's unit."""

    column: str
    positions: NDArray[np.int64]
    unit_column: str | None = None

    def of(self, table: Table, column: str | None = None) -> pa.Array:
        cells = table.columns[column or self.column]
        return cells if len(self.positions) == len(cells) else cells.take(self.positions)

    def in_one_unit(self, name: str, table: Table, settings: TableSettings) -> tuple[Cells, str, list[str]]:
        """Those in the unit that the settings choose, if there are several; that unit; and notes."""
        if self.unit_column is None:
            return self, "", []
        units = without_missing_words(as_text(self.of(table, self.unit_column)))
        codes, distinct = factorise(pc.if_else(without_missing_words(self.of(table)).is_valid(), units, None))
        keys = [unit_key(unit) for unit in distinct.to_pylist()]
        spellings = {unit_key(unit): unit for unit in sorted(distinct.to_pylist())}
        chosen = settings.units.get(match_name(name, settings.units) or "")
        if chosen is None and len(spellings) > 1:
            raise AmbiguousInput.asking(
                f"'{name}' comes in the units {quoted(spellings.values())} (column '{self.unit_column}'). "
                "Which is to be used?",
                f'Convert them to one unit, or choose it in `units`, such as {{"{name}" = "{distinct[0]}"}}.',
                "units",
                {f"Only {unit}": {**settings.units, name: unit} for unit in list(spellings.values())[:8]},
            )
        unit = chosen or next(iter(spellings.values()), "")
        is_other = np.array([*(key != unit_key(unit) for key in keys), False])[codes]
        rows = row_numbers(table.rows[self.positions[is_other]])
        notes = [f"Set aside {rows}, where '{name}' is not in {unit}."] * bool(is_other.any())
        return replace(self, positions=self.positions[~is_other]), unit, notes


@dataclass(frozen=True)
class Layout:
    available: dict[str, Cells]
    notes: list[str]
    is_long: bool

    @classmethod
    def of(
        cls,
        table: Table,
        keys: Collection[str],
        unmeasured: Collection[str],
        visit: NDArray[np.int64],
        settings: TableSettings,
    ) -> Layout:
        """`visit` is that of each row. Doses and the like are `unmeasured`: they may differ between a visit's rows."""
        free, everything = [name for name in table.columns if name not in keys], np.arange(len(table.rows))
        split = names.find(settings.split, free, "named as `split`") if settings.split else None
        measured = [name for name in free if name not in unmeasured and name != split]
        long, repeats = _long_columns(table, free, settings), Repeats.of(table, visit)
        if long is None and settings.split is None and (apart := repeats.told_apart_by(measured, measured)):
            results = [name for name in names.result_columns(measured) if name != apart]
            long = (apart, results[0]) if len(results) == 1 else _ask(apart)

        available = {name: Cells(name, everything, _unit_column(name, free)) for name in free if name != split}
        notes, divided = [], []
        if long:
            test, value = long
            unit = _unit_column(value, [name for name in free if name != test], is_only_value=True)
            tests, codes = _levels(table, test)
            is_nameless = (codes < 0) & as_mask(without_missing_words(table.columns[value]).is_valid())
            if is_nameless.any():
                raise InputError(
                    f"Row {table.rows[is_nameless][0]} has a result but no test in column '{test}'. Fill it in."
                )
            others = [name for name in measured if name not in (test, value, unit)]
            repeats = Repeats.of(table, visit * (len(tests) + 1) + codes + 1)
            if settings.split is None and (apart := repeats.told_apart_by(others, [value])):
                _ask(apart)
            available = {name: cells for name, cells in available.items() if name not in (test, value, unit)}
            if clash := [name for name in tests if name in available]:
                raise InputError(f"{quoted(clash)} is both a column and a test in column '{test}'. Rename one of them.")
            available = _divided(Cells(value, everything, unit), tests, codes, "{}") | available
            notes.append(
                f"The table has one row per result; the {counted(len(tests), 'test')} in '{test}' became columns."
            )
            divided = tests
        elif split:
            divided = [name for name in measured if repeats.conflicts(name).any() or not len(repeats.rows)]
        if split:
            levels, codes = _levels(table, split)
            for name in divided:
                whole = available.pop(name) if long or len(repeats.rows) else available[name]
                available |= _divided(whole, levels, codes, name.replace("{", "{{").replace("}", "}}") + " ({})")
                if (is_plain := codes[whole.positions] < 0).any():
                    available.setdefault(name, replace(whole, positions=whole.positions[is_plain]))
            limits.COLUMNS.check(len(available))
            notes.append(f"{quoted(divided)} got a column for each level of '{split}'.")
        units = {cells.unit_column for cells in available.values()}
        return cls({name: cells for name, cells in available.items() if name not in units}, notes, bool(long))


def _ask(apart: str) -> NoReturn:
    raise AmbiguousInput.asking(
        f"Rows of the same patient and time have different values, and column '{apart}' tells them apart. "
        "Are they different measurements?",
        f'Set `split` to "{apart}" to keep them apart, or to false to average them. If that column names the tests '
        "of a table with one row per result, set `test` and `value`.",
        "split",
        {"Keep them apart": apart, "They are repeats: average them": False},
    )


def _unit_column(value: str, columns: list[str], is_only_value: bool = False) -> str | None:
    """`temp_unit` is that of `temp`. In a table of results any column of units is, and best one that begins alike."""
    units = [name for name in columns if name != value and names.is_unit_name(name)]
    units = [name for name in units if is_only_value or tokens(name)[:-1] == tokens(value) != []]
    return max(units, key=lambda name: sum(map(str.__eq__, name, value, strict=False)), default=None)


def _long_columns(table: Table, free: list[str], settings: TableSettings) -> tuple[str, str] | None:
    """The columns of test names and of results, if the settings or their names say that there is one row per result."""
    if settings.test is not None and settings.value is not None:
        test = names.find(settings.test, table.columns, "the tests' names")
        value = names.find(settings.value, table.columns, "the tests' results")
        if test == value:
            raise InputError(f"Column '{test}' cannot hold both the tests' names and their results. Choose two.")
        return test, value
    if settings.test is not None or settings.value is not None:
        raise InputError("A table with one row per result needs both `test` and `value`. Name both columns.")
    roles = (*(settings.features or ()), *settings.static, *settings.treatments)
    free = [name for name in free if match_name(name, roles) is None]
    tests, values = names.test_columns(free), names.result_columns(free)
    if len(tests) != 1 or len(values) != 1:
        return None
    cells = without_missing_words(table.columns[tests[0]])
    are_words = is_text(cells) and not any(map(is_value, cells.drop_null()[:100].to_pylist()))
    return (tests[0], values[0]) if are_words or fold(tests[0]).endswith("id") else None


def _levels(table: Table, name: str) -> tuple[list[str], NDArray[np.int64]]:
    """A column's levels in any letter case, and each row's. A test keeps its name even if that is `Na`."""
    codes, distinct = factorise(as_text(table.columns[name]))
    limits.COLUMNS.check(len(distinct), f"The number of different words in column '{name}'")
    spellings = [" ".join(level.split()) for level in distinct.to_pylist()]
    chosen = {fold(level): level for level in sorted(spellings, reverse=True)}
    levels = sorted(chosen.values())
    return levels, np.array([*(levels.index(chosen[fold(level)]) for level in spellings), -1])[codes]


def _divided(whole: Cells, levels: list[str], codes: NDArray[np.int64], form: str) -> dict[str, Cells]:
    order = whole.positions[np.argsort(codes[whole.positions], kind="stable")]
    parts = np.split(order, np.searchsorted(codes[order], np.arange(len(levels))))[1:]
    return {
        form.format(level): replace(whole, positions=part)
        for level, part in zip(levels, parts, strict=True)
        if len(part)
    }
