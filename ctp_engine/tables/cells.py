"""Turn one column's cells into numbers or words, and say what had to be interpreted."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.tables.numerals import Censoring, NumberParser
from ctp_engine.tables.table import STORED_NUMBER, as_mask, as_text, factorise, is_text, row_numbers
from ctp_engine.tables.words import as_number, level_key
from ctp_engine.text import counted, fold, quoted

Values = NDArray[np.float64] | pd.Categorical  # a column's numbers or words

_MISSING: tuple[str, ...] = (
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "\\n",
    ".",
    "-",
    "--",
    "–",
    "—",
    "?",
)
_MISSING += tuple(f".{letter}" for letter in ascii_lowercase + "_")  # Stata's and SAS's
_ANY_CASE = pa.array(
    sorted({"".join(chars) for word in _MISSING for chars in product(*zip(word, word.upper(), strict=True))})
)
_FLAGGED = r"^[*!]?([<>]?-?\d[\d.,]*) ?[(\[]?(?:HH?|LL?|(?i:high|low)|[*↑↓!]+)[)\]]?$"
_NOT_KNOWN = re.compile(r"^(missing|unknown|refus\w+|n/a|don.?t know|not (done|known|applicable|assessed|available))\b")
_MAX_LABELS = 30
_MAX_SPELLINGS = 1000


def without_missing_words(cells: pa.Array) -> pa.Array:
    """The cells, with the usual words for a missing value emptied."""
    return pc.if_else(pc.is_in(cells, _ANY_CASE), None, cells) if is_text(cells) else cells


@dataclass
class ColumnReader:
    """One column's cells on their way to values. It keeps notes, and which cells it has changed."""

    name: str
    cells: pa.Array
    rows: NDArray[np.int64]
    declared: dict[str, Any]
    """The column's settings, with all its missing codes. What its cells add to them is put in too."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.is_changed = np.zeros(len(self.rows), dtype=np.bool_)
        self.cells = self.written = as_text(self.cells) if pa.types.is_temporal(self.cells.type) else self.cells

    def tell(self, chosen: NDArray[np.bool_], noun: str, what: str, remedy: str = "", changes: bool = True) -> None:
        if chosen.any():
            count, examples = counted(int(chosen.sum()), noun), _examples(self.written, self.rows, chosen)
            self.notes.append(f"Column '{self.name}' has {count} {what}: {examples}. {remedy}".rstrip())
            self.is_changed |= chosen & changes

    def apply_labels(self, labels: Mapping[float, str]) -> None:
        """A statistics program's value labels. They become the levels if they name every step of a scale."""
        if not labels or is_text(self.cells) or {"levels", "kind"} & self.declared.keys():
            return
        numbers = self.cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        known = {code: label for code, label in sorted(labels.items()) if not _NOT_KNOWN.search(fold(label))}
        is_unknown = np.isin(numbers, list(labels.keys() - known.keys()))
        self.tell(is_unknown, "cell", "whose label says that the value is not known, read as missing")
        self.cells = pc.if_else(is_unknown, None, self.cells)
        is_covered = np.isin(numbers[~np.isnan(numbers) & ~is_unknown], list(known)).all()
        distinct = len({level_key(label) for label in known.values()})
        if is_covered and 2 <= distinct == len(known) <= _MAX_LABELS and np.ptp(list(known)) < 2 * len(known):
            positions = pc.index_in(self.cells.cast(pa.float64()), pa.array(list(known)))
            self.cells = self.written = pa.array(list(known.values())).take(positions)
            self.declared["levels"] = sorted(known.values(), key=lambda label: level_key(label) != "0")

    def read(self, parser: NumberParser, factor: float) -> tuple[Values, Censoring]:
        declared, missing = self.declared, self.declared.get("missing", ())
        levels = [level for level in declared.get("levels", ()) if isinstance(level, str)]
        cells = self.cells if {fold(level) for level in levels} & set(_MISSING) else without_missing_words(self.cells)
        is_code = np.zeros(len(cells), dtype=np.bool_)
        if missing and is_text(cells):
            is_code = as_mask(pc.is_in(pc.utf8_lower(cells), pa.array([str(code).lower() for code in missing])))
            cells = pc.if_else(is_code, None, cells)
        is_worded, filled = bool(levels) or declared.get("kind") == "category", as_mask(cells.is_valid())

        numbers, censoring = parser.read(self.name, cells, self.rows)
        if is_text(cells) and not is_worded and (filled & np.isnan(numbers)).any():
            bare = self._without_suffixes(cells, has_numbers=not np.isnan(numbers).all())
            numbers, censoring = (numbers, censoring) if bare is cells else parser.read(self.name, bare, self.rows)
            numbers = _with_yes_no(numbers, cells, filled & np.isnan(numbers))
        is_code |= np.isin(numbers, [as_number(code) for code in missing])
        self.tell(is_code, "cell", "with a code that was declared missing")
        stray = filled & np.isnan(numbers)
        is_mixed = is_text(cells) and stray.any() and declared.get("kind") != "number" and not is_worded
        if (is_worded and stray.any() and is_text(cells)) or (is_mixed and _mostly_words(numbers, cells, stray)):
            if is_mixed and (filled & ~stray).any():
                self.notes.append(
                    f"Column '{self.name}' mixes numbers with words ({_examples(cells, self.rows, stray)}) and was "
                    'read as words. If it is a measurement, set its kind to "number".'
                )
            return self._words(pc.if_else(is_code, None, cells)), 0 * censoring
        self.tell(stray, "cell", "without a usable number, read as missing")
        self.tell(censoring != 0, "value", "given as a limit, and known only to lie beyond it", changes=False)

        numbers = np.where(is_code, np.nan, numbers * factor)
        low, high = declared.get("limits", (-np.inf, np.inf))
        beyond = (numbers < low) | (numbers > high)
        self.tell(beyond, "value", f"beyond its declared limits of {low:g} to {high:g}, read as missing")
        return np.where(beyond, np.nan, numbers), censoring

    def _without_suffixes(self, cells: pa.Array, has_numbers: bool) -> pa.Array:
        """The cells without a unit that they share, as in `95%`, and without a lab's flags, as in `20 H`."""
        unit = self.declared.get("unit") if has_numbers else None
        if unit := unit or (None if has_numbers else _shared_unit(cells)):
            has_unit = as_mask(pc.ends_with(cells, unit))
            if has_unit.any():
                cells = pc.if_else(
                    has_unit, pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(cells, 0, -len(unit))), cells
                )
                self.notes.append(f"Column '{self.name}': the unit '{unit}' after a number was dropped.")
                self.declared.setdefault("unit", unit)
        is_flagged = as_mask(pc.match_substring_regex(cells, _FLAGGED))
        self.tell(is_flagged, "value", "with a lab's flag, read without it")
        return pc.replace_substring_regex(cells, _FLAGGED, r"\1") if is_flagged.any() else cells

    def _words(self, cells: pa.Array) -> pd.Categorical:
        """Words that mean the same become one level, under its commonest spelling."""
        codes, distinct = factorise(pc.replace_substring(cells, STORED_NUMBER, ""))
        words = distinct.to_pylist()
        if len(words) > _MAX_SPELLINGS:
            return pd.Categorical.from_codes(codes, words)
        counts = np.bincount(codes[codes >= 0], minlength=len(words))
        spelling: dict[str, str] = {}
        for _, word in sorted(zip(-counts, words, strict=True)):
            spelling.setdefault(level_key(word), word)
        is_respelled = np.array([*(spelling[level_key(word)] != word for word in words), False])[codes]
        self.tell(is_respelled, "cell", "with another spelling of a level, read as that level")
        keys = sorted(spelling)
        position = {key: code for code, key in enumerate(keys)}
        merged = np.array([*(position[level_key(word)] for word in words), -1])
        levels: pd.Index[Any] = pd.Index([spelling[key] for key in keys])
        return pd.Categorical.from_codes(merged[codes], levels)


def _examples(cells: pa.Array, rows: NDArray[np.int64], chosen: NDArray[np.bool_]) -> str:
    codes, distinct = factorise(as_text(cells.filter(chosen)))
    spellings = pc.replace_substring(distinct[:3], STORED_NUMBER, "")
    shown = [f"{quoted([cell])} in {row_numbers(rows[chosen][codes == code])}" for code, cell in enumerate(spellings)]
    return "; ".join(shown) + "; and others" * (len(distinct) > 3)


def _shared_unit(cells: pa.Array) -> str | None:
    """The unit, if most cells are numbers followed by one, and it is always the same: `95%`, `12 mg`."""
    distinct = cells.unique().drop_null()
    found = pc.extract_regex(distinct, r"^[<>]?-?\d[\d.,]*(?P<unit> ?%| \pL\S*)$").drop_null()
    units = {unit.strip() for unit in found.field("unit").unique().to_pylist()}
    return units.pop() if len(units) == 1 and len(found) >= 0.8 * len(distinct) else None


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
