"""A table as its file gives it: named columns whose cells have not been interpreted yet."""

import datetime
import numbers
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.errors import InputError
from ctp_engine.tables.export import DEFUSED, restored
from ctp_engine.tables.names import is_id_name, is_time_name
from ctp_engine.text import counted, fold

HEAD_ROWS = 60
"""The header is looked for among this many rows."""
_PADDING = " \t\r\n\0\xa0\u2007\u202f\u3000\u200b\ufeff"
STORED_NUMBER = "\u2060"
"""An invisible mark after a fraction that was a number in its file, among text. It has no say on the decimal mark."""
_VALUE = re.compile(rf"[<>+\-−]?[.,]?\d[\d\s.,:/+\-eETZ]*{STORED_NUMBER}?")


@dataclass(frozen=True, eq=False)
class Table:
    columns: dict[str, pa.Array]
    """Each is text, numbers, timestamps or durations. An empty cell is null."""
    rows: NDArray[np.int64]
    """Each row's number as a spreadsheet shows it."""
    notes: tuple[str, ...] = ()
    sheets: tuple[str, ...] = ()
    """Of a workbook: the sheet that was read, and then the others."""
    semicolons: bool = False
    """Files with semicolons mostly come from countries that write 1.234 for a thousand and more."""

    may_have_units_row: bool = True
    """False for cells that were typed into a grid, whose header already gives the units."""
    described: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By column: the label and the unit, as far as the file gives them."""
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, header: Sequence[str], cells: Sequence[pa.Array], first_row: int, notes: Iterable[str] = ()) -> Table:
        """Trim the cells, name the columns apart, and leave out empty rows and nameless columns."""
        columns: dict[str, pa.Array] = {}
        notes = list(notes)
        for position, (title, column) in enumerate(zip(header, map(_trimmed, cells), strict=True), 1):
            name = title = column_name(title)
            if not name or re.fullmatch(r"Unnamed: \d+", name):
                if column.null_count < len(column):
                    notes.append(f"Column {position} has no name and was left out.")
                continue
            if name in columns:
                name = f"{title} (column {position})"
                notes.append(f"Two columns are named '{title}'; the later one is now '{name}'.")
            columns[name] = column
        if not columns or not len(cells[0]):
            raise InputError("The table has no rows of data. It needs a header, and below it a row for each visit.")
        filled = reduce(pc.or_, (column.is_valid() for column in columns.values()))
        table = cls(columns, np.arange(len(filled)) + first_row, tuple(notes))
        return table.keep(as_mask(filled))

    def keep(self, mask: NDArray[np.bool_], note: str | None = None) -> Table:
        """Only the rows where the mask is true. The note may have `{rows}` for the others."""
        if mask.all():
            return self
        if not mask.any():
            raise InputError("The table has no usable rows. Below the header, each row needs a patient and a time.")
        notes = (*self.notes, note.replace("{rows}", row_numbers(self.rows[~mask]))) if note else self.notes
        columns = {name: column.filter(mask) for name, column in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[mask], notes=notes)

    def changed(self, columns: Mapping[str, pa.Array], *notes: str) -> Table:
        return replace(self, columns=self.columns | dict(columns), notes=(*self.notes, *notes))

    def head(self, rows: int) -> pd.DataFrame:
        """The first rows as text, for a preview."""
        cells = {name: as_text(column[:rows]).fill_null("").to_pylist() for name, column in self.columns.items()}
        return pd.DataFrame(cells, index=self.rows[:rows]).replace(STORED_NUMBER, "", regex=True)


def column_name(title: str) -> str:
    return restored(unicodedata.normalize("NFC", " ".join(title.strip(_PADDING).split())))


def row_numbers(rows: NDArray[np.int64]) -> str:
    """Row numbers for a message: `row 4`, or `rows 4, 9, 12 and 20 more`."""
    shown = ", ".join(str(row) for row in rows[:5])
    return f"row {shown}" if len(rows) == 1 else f"rows {shown}" + f" and {len(rows) - 5:,} more" * (len(rows) > 5)


def as_mask(mask: pa.Array) -> NDArray[np.bool_]:
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type)


def as_text(column: pa.Array) -> pa.Array:
    """Any column as text. Whole numbers lose the `.0` that a column with gaps gave them."""
    if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.floor(column), column)).as_py():
        whole = pc.less(pc.max(pc.abs(column)), 2.0**62).as_py()
        column = column.cast(pa.int64(), safe=False) if whole else column
    return column.cast(pa.string())


def factorise(column: pa.Array) -> tuple[NDArray[np.int64], pa.Array]:
    """The distinct cells, and each cell's position among them (-1 if it is empty)."""
    encoded = column.dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy().astype(np.int64), encoded.dictionary


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date, and so not like a column's name."""
    return bool(_VALUE.fullmatch(cell.strip(_PADDING)))


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[int, tuple[int, int]]:
    """Which of the first rows is the header, and how much it looks like one: its key columns, then its names."""
    keys = {fold(name) for name in wanted}
    scores = []
    for row in rows:
        names = {fold(cell.strip(_PADDING)[:200]) for cell in row[:2000] if not is_value(cell)} - {""}
        usual = any(map(is_id_name, names)) and any(map(is_time_name, names)) and not any(map(is_value, row))
        scores.append(((2 * (len(keys) > 1 and keys <= names) + usual), len(names)))
    best = max(scores, default=(0, 0))
    return scores.index(best) if scores else 0, best


def title_notes(above: Sequence[Sequence[str]]) -> list[str]:
    titles = sum(any(cell.strip() for cell in row) for row in above)
    return [f"The header is row {len(above) + 1}; skipped {counted(titles, 'row')} of text above it."] * (titles > 0)


def from_objects(cells: Sequence[Any] | NDArray[Any]) -> pa.Array:
    """A column of Python values of any types, as a workbook or an `object` column holds them."""
    if set(map(type, cells)) <= {int, float, str, type(None)}:
        try:
            return pa.array(cells, from_pandas=True)
        except pa.ArrowException, OverflowError, UnicodeError:  # numbers and words share the column
            pass
    return pa.array([_spelled(cell) for cell in cells], pa.string())


def _spelled(cell: Any) -> str | None:
    if pd.isna(cell) is True:
        return None
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    if isinstance(cell, numbers.Real) and not isinstance(cell, numbers.Integral):
        text = repr(float(cell)).removesuffix(".0")
        return text + STORED_NUMBER * ("." in text)
    return str(cell).encode(errors="replace").decode()


def _trimmed(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_null(column.type) or pa.types.is_large_string(column.type):
        column = column.cast(pa.string())
    if not is_text(column):
        return column
    column = pc.utf8_trim(column, _PADDING)
    if pc.any(pc.starts_with(column, '"')).as_py():  # a space before the quotes hid them from the parser
        column = pc.replace_substring_regex(column, '^"(.*)"$', r"\1")
    if pc.any(pc.match_substring(column, "'")).as_py():
        column = pc.replace_substring_regex(column, DEFUSED, r"\1\2")
    if pc.all(pc.string_is_ascii(column)).as_py() is False:
        column = pc.utf8_normalize(column, "NFC")
    return pc.if_else(pc.equal(column, ""), None, column)


def concatenate(parts: Sequence[pa.Array]) -> pa.Array:
    """Columns of any types, one below the other."""
    types = {part.type for part in parts if part.null_count < len(part)} or {pa.string()}
    if all(pa.types.is_integer(each) or pa.types.is_floating(each) for each in types):
        types = {pa.float64()}
    if len(types) > 1:
        return from_objects([cell for part in parts for cell in part.to_pylist()])
    (kind,) = types
    return pa.concat_arrays(
        [part.cast(kind, safe=False) if part.null_count < len(part) else pa.nulls(len(part), kind) for part in parts]
    )
