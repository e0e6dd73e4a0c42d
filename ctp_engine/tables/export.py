"""Write tables that a spreadsheet opens as plain values."""

import pandas as pd

# Spreadsheets run a cell that starts with one of these. A plain signed number is harmless.
_FORMULA = r"\s*[=+\-@]|[\t\r]"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def to_csv(frame: pd.DataFrame) -> str:
    """The frame as CSV text without its index. Text that a spreadsheet would run as a formula gets a leading `'`."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            safe.isetitem(position, _defused(frame.iloc[:, position]).array)
    header = _defused(pd.Series(frame.columns)).tolist()
    return safe.to_csv(index=False, header=header, lineterminator="\n")


def _defused(cells: "pd.Series[str]") -> "pd.Series[str]":
    text = cells.astype("str").str.replace(r"\r\n?", "\n", regex=True)  # the CSV writer leaves a lone \r unquoted
    return text.mask(text.str.match(f"(?:{_FORMULA})") & ~text.str.fullmatch(_NUMBER), "'" + text)
