"""CSV that is safe to open in a spreadsheet, which would run a cell such as `=1+1` as a formula."""

import re

import pandas as pd

# A plain signed number is harmless, and stays as it was typed.
_FORMULA = re.compile(r"(?![+-]\d+(?:\.\d+)?(?:e[+-]\d+)?\Z)\s*[=+\-@]|[\t\r]")


def to_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """The table without its index. Text that would start a formula gets a leading apostrophe.

    Numbers keep six significant digits, except times, which identify a row and are written in full.
    """
    safe = frame.copy()
    for name in frame.columns:
        if name == "time" or not pd.api.types.is_numeric_dtype(frame[name]):
            cells = frame[name].astype("category")
            safe[name] = cells.map({cell: _as_text(str(cell)) for cell in cells.cat.categories})
    safe = safe.rename(columns=lambda name: _as_text(str(name)))
    return safe.to_csv(index=False, header=header, lineterminator="\n", float_format="%.6g")


def original_text(cell: str) -> str:
    """A cell without the apostrophe that `to_csv` put before it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell
