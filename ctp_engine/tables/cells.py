"""Turn one column's cells into numbers or words, and say what had to be interpreted."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.tables.numerals import Censoring, NumberParser
from ctp_engine.tables.table import as_mask, as_text, factorise, is_text, row_numbers
from ctp_engine.tables.words import as_number, level_key
from ctp_engine.text import counted, fold, quoted

Values = NDArray[np.float64] | pd.Categorical  # a column's numbers or words

_MISSING = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", ".", "-", "--", "–", "—", "?")
_ANY_CASE = pa.array(
    sorted({"".join(chars) for word in _MISSING for chars in product(*zip(word, word.upper(), strict=True))})
)
_NEGATIVE_CODES = (-1, -2, -3, -4, -7, -8, -9, -77, -88, -99, -888, -999, -9999)
_FAR_CODES = (99, 888, 999, 8888, 9999, 99999, -99, -999, -9999)
_MAX_SPELLINGS = 1000


def without_missing_words(cells: pa.Array) -> pa.Array:
    """The cells, with the usual words for a missing value emptied."""
    return pc.if_else(pc.is_in(cells, _ANY_CASE), None, cells) if is_text(cells) else cells


def read_column(
    name: str,
    cells: pa.Array,
    rows: NDArray[np.int64],
    parser: NumberParser,
    declared: Mapping[str, Any],
    factor: float = 1.0,
) -> tuple[Values, Censoring, list[str]]:
    """A column's values, their censoring and notes. `declared` is the column's settings, with all its missing codes."""
    missing: Sequence[Any] = declared.get("missing", ())
    cells = as_text(cells) if pa.types.is_temporal(cells.type) else cells
    levels = [level for level in declared.get("levels", ()) if isinstance(level, str)]
    if not {fold(level) for level in levels} & set(_MISSING):
        cells = without_missing_words(cells)
    if missing and is_text(cells):
        is_code = pc.is_in(pc.utf8_lower(cells), pa.array([str(code).lower() for code in missing]))
        cells = pc.if_else(is_code, None, cells)

    numbers, censoring = parser.read(name, cells, rows)
    notes = []
    filled = as_mask(cells.is_valid())
    if is_text(cells) and filled.any() and np.isnan(numbers).all() and (unit := _shared_unit(cells)):
        numbers, censoring = parser.read(
            name, pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(cells, 0, -len(unit))), rows
        )
        notes.append(f"Column '{name}': the unit '{unit}' after each number was dropped.")
    stray = filled & np.isnan(numbers)
    if stray.any() and is_text(cells):
        worded = bool(levels) or declared.get("kind") == "category"
        if not worded:
            numbers = _with_yes_no(numbers, cells, stray)
            stray = filled & np.isnan(numbers)
        if worded or (declared.get("kind") != "number" and _mostly_words(numbers, cells, stray)):
            if not worded and (filled & ~stray).any():
                notes.append(
                    f"Column '{name}' mixes numbers with words ({_examples(cells, rows, stray)}) and was read as "
                    'words. If it is a measurement, set its kind to "number".'
                )
            return _words(cells), 0 * censoring, notes
    if stray.any():
        notes.append(
            f"Column '{name}' has {counted(int(stray.sum()), 'cell')} without a usable number, read as missing: "
            f"{_examples(cells, rows, stray)}."
        )
    if censoring.any():
        notes.append(
            f"Column '{name}' has {counted(int(np.count_nonzero(censoring)), 'value')} given as a limit, "
            f"and known only to lie beyond it: {_examples(cells, rows, censoring != 0)}."
        )

    numbers[np.isin(numbers, [as_number(code) for code in missing])] = np.nan
    codes, numbers = numbers, numbers * factor
    low, high = declared.get("limits", (-np.inf, np.inf))
    if (beyond := (numbers < low) | (numbers > high)).any():
        numbers[beyond] = codes[beyond] = np.nan
        notes.append(
            f"Column '{name}' has {counted(int(beyond.sum()), 'value')} beyond its declared limits of {low:g} to "
            f"{high:g}, read as missing: {_examples(cells, rows, beyond)}."
        )
    for code in suspicious_codes(codes):
        notes.append(
            f"Column '{name}' holds {code:g} in {row_numbers(rows[codes == code])}, which looks like a code for a "
            "missing value. It is used as a number unless you list it under `missing`."
        )
    return numbers, censoring, notes


def suspicious_codes(numbers: NDArray[np.float64]) -> list[float]:
    """Usual codes for "missing" that stand apart: the only negative values, or far beyond all the others."""
    is_code = np.isin(numbers, _NEGATIVE_CODES + _FAR_CODES)
    rest = numbers[~is_code & ~np.isnan(numbers)]
    if not is_code.any() or not len(rest):
        return []
    return [
        float(code)
        for code in np.unique(numbers[is_code])
        if code < 0 <= rest.min() or (code in _FAR_CODES and abs(code) > 3 * np.abs(rest).max())
    ]


def _examples(cells: pa.Array, rows: NDArray[np.int64], chosen: NDArray[np.bool_]) -> str:
    codes, distinct = factorise(as_text(cells.filter(chosen)))
    shown = [
        f"{quoted([cell])} in {row_numbers(rows[chosen][codes == code])}" for code, cell in enumerate(distinct[:3])
    ]
    return "; ".join(shown) + "; and others" * (len(distinct) > 3)


def _shared_unit(cells: pa.Array) -> str | None:
    """The unit, if every cell is a number followed by the same one: `95%`, `12 mg`."""
    found = pc.extract_regex(cells.unique().drop_null(), r"^[<>]?-?\d[\d.,]*(?P<unit> ?%| \pL\S*)$")
    units = set() if found.null_count else {unit.strip() for unit in found.field("unit").unique().to_pylist()}
    return units.pop() if len(units) == 1 else None


def _with_yes_no(numbers: NDArray[np.float64], cells: pa.Array, stray: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Read yes and no as 1 and 0, unless they are just two of a column's several levels."""
    codes, distinct = factorise(cells.filter(stray))
    if len(distinct) > _MAX_SPELLINGS or not np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        return numbers
    keys = [level_key(word) for word in distinct.to_pylist()]
    meanings = {"0": 0.0, "1": 1.0} | ({"f": 0.0} if "1" in keys and "m" not in keys else {})  # F is false beside T
    answers = np.array([meanings.get(key, np.nan) for key in keys])[codes]
    if np.isnan(answers).sum() > 0.05 * (len(cells) - cells.null_count):
        return numbers
    numbers[stray] = answers
    return numbers


def _mostly_words(numbers: NDArray[np.float64], cells: pa.Array, stray: NDArray[np.bool_]) -> bool:
    """Tell free text, or levels such as 1, 2, 3a and 3b, from measurements with remarks among them."""
    known, words = numbers[~np.isnan(numbers)], int(stray.sum())
    if not len(known):
        return True
    if words < 5 or words < 0.1 * len(known):
        return False
    spellings = len(cells.filter(stray).unique())
    few_numbers = len(np.unique(known)) <= 10 and not (known % 1).any()
    return (few_numbers and spellings > 1) or spellings > max(30, len(known))


def _words(cells: pa.Array) -> pd.Categorical:
    """Words that mean the same become one level, under its commonest spelling."""
    codes, distinct = factorise(cells)
    words = distinct.to_pylist()
    if len(words) > _MAX_SPELLINGS:
        return pd.Categorical.from_codes(codes, words)
    counts = np.bincount(codes[codes >= 0], minlength=len(words))
    spelling: dict[str, str] = {}
    for _, word in sorted(zip(-counts, words, strict=True)):
        spelling.setdefault(level_key(word), word)
    keys = sorted(spelling)
    position = {key: code for code, key in enumerate(keys)}
    merged = np.array([*(position[level_key(word)] for word in words), -1])
    levels: pd.Index[Any] = pd.Index([spelling[key] for key in keys])
    return pd.Categorical.from_codes(merged[codes], levels)
