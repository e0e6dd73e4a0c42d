"""Numbers as people write them: 1.5, 1,5, 1,234.5, 1.234,5, 1 234,5, 1e-3, <80."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.tables.ambiguity import AmbiguousInput
from ctp_engine.tables.table import STORED_NUMBER, Table, as_mask, factorise, is_text

Censoring = NDArray[np.int8]  # -1 where a value is known only to lie below its number (`<80`), 1 above, and else 0

LARGEST = 1e30
"""Beyond this a number is some program's code for missing, and would overflow single precision."""
_BOUND = r"^(?:[<>]=?|[≤≥]) ?"
_SPELLINGS = {
    mark: rf"^[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?$"
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class NumberParser:
    """Reads the numbers of one table, whose columns settle each other's decimal mark."""

    table: Table
    id: str
    decimal: str | None

    def read(self, name: str, cells: pa.Array, rows: NDArray[np.int64]) -> tuple[NDArray[np.float64], Censoring]:
        """Each cell's number, NaN if it has none, and its censoring."""
        plain = self._plain(cells)
        if plain is not None:
            return np.where(np.abs(plain) <= LARGEST, plain + 0.0, np.nan), np.zeros(len(cells), dtype=np.int8)
        codes, distinct = factorise(cells)
        censoring, point, comma = _readings(distinct)
        unclear = (point != comma) & ~np.isnan(point) & ~np.isnan(comma)
        mark = self.decimal
        if mark is None and unclear.any():
            marks = _marks(point, comma) or self._marks
            has_comma = as_mask(pc.match_substring(distinct, ","))[unclear].any()
            if not marks and not has_comma and not self.table.semicolons:
                marks = {"."}
            if len(marks) != 1:
                row = np.flatnonzero(np.append(unclear, False)[codes])[0]
                raise AmbiguousInput.asking(
                    f"Column '{name}' holds '{cells[row]}' in row {rows[row]}, which could be "
                    f"{point[codes[row]]:g} or {comma[codes[row]]:g}. Which decimal mark does the table use?",
                    'Set `decimal` to "." or ",".',
                    "decimal",
                    {"A point, as in 1.5": ".", "A comma, as in 1,5": ","},
                )
            (mark,) = marks
        first, second = (comma, point) if mark == "," else (point, comma)
        numbers = np.where(np.isnan(first), second, first) + 0.0
        numbers[np.abs(numbers) > LARGEST] = np.nan
        return np.append(numbers, np.nan)[codes], np.append(censoring * ~np.isnan(numbers), np.int8(0))[codes]

    def _plain(self, cells: pa.Array) -> NDArray[np.float64] | None:
        """The quick way, for a column of nothing but numbers in which a point can only be a decimal point."""
        try:
            numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None
        if not is_text(cells) or not pc.any(pc.match_substring(cells, ".")).as_py():
            return numbers
        decimal_point = pc.match_substring_regex(cells[:1000], r"\.(\d{0,2}|\d{4,})$|^-?(0|\d{4,})?\.")
        is_clear = self.decimal == "." or (self.decimal is None and pc.any(decimal_point).as_py())
        return numbers if is_clear else None

    @cached_property
    def _marks(self) -> set[str]:
        texts = [cells for name, cells in self.table.columns.items() if name != self.id and is_text(cells)]
        return set().union(*(_marks(*_readings(cells.unique().drop_null())[1:]) for cells in texts))


def _readings(cells: pa.Array) -> tuple[Censoring, NDArray[np.float64], NDArray[np.float64]]:
    """The cells' censoring, and their numbers with a decimal point and with a decimal comma (NaN if none)."""
    is_stored = as_mask(pc.ends_with(cells, STORED_NUMBER))
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(cells, STORED_NUMBER, "")
        # Wide digits and no-break spaces become plain ones, but 10³ must not become 103.
        cells = pc.utf8_normalize(pc.replace_substring_regex(cells, r"\p{No}", "^"), "NFKC")
        cells = pc.replace_substring_regex(cells, "^[−–]", "-")
    above, below = (as_mask(pc.match_substring_regex(cells, sign)) for sign in ("^[>≥]", "^[<≤]"))
    censoring = above.astype(np.int8) - below
    if censoring.any():
        cells = pc.replace_substring_regex(cells, _BOUND, "")
    readings = []
    for mark, spelling in _SPELLINGS.items():
        digits = pc.if_else(pc.match_substring_regex(cells, spelling), cells, None)
        digits = pc.replace_substring(pc.replace_substring_regex(digits, rf"[^\d{mark}eE+-]", ""), ",", ".")
        readings.append(digits.cast(pa.float64()).to_numpy(zero_copy_only=False))
    return censoring, readings[0], np.where(is_stored, *readings)


def _marks(point: NDArray[np.float64], comma: NDArray[np.float64]) -> set[str]:
    """The decimal marks that some cell cannot be read without."""
    only = {".": np.isnan(comma) & ~np.isnan(point), ",": np.isnan(point) & ~np.isnan(comma)}
    return {mark for mark, cells in only.items() if cells.any()}
