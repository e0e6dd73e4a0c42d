"""Write tables that a spreadsheet opens as plain values."""

import re

import pandas as pd

# Spreadsheets run a cell that starts with one of these signs. Where they split at semicolons or tabs, quotation marks
# do not hold a cell together, so one may start after those too. A plain signed number is harmless.
_START, _SIGN = r"(^|[;\t\n])", r"""([\s"']*[=+\-@])"""
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
DEFUSED = f"{_START}'{_SIGN}"


def to_csv(frame: pd.DataFrame) -> str:
    """The frame as CSV text without its index. Text that a spreadsheet would run as a formula gets a leading `'`."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            safe.isetitem(position, _defused(frame.iloc[:, position]).array)
    header = _defused(pd.Series(frame.columns)).tolist()
    return safe.to_csv(index=False, header=header, lineterminator="\n")


def _defused(cells: pd.Series[str]) -> pd.Series[str]:
    text = cells.astype("str").str.replace(r"\r\n?", "\n", regex=True)  # the CSV writer leaves a lone \r unquoted
    defused = text.str.replace(_START + _SIGN, r"\1'\2", regex=True).str.replace(r"^([\t\n])", r"'\1", regex=True)
    return text.where(text.str.fullmatch(_NUMBER), defused)


def restored(text: str) -> str:
    """Without the `'` that `to_csv` added."""
    return re.sub(DEFUSED, r"\1\2", text)
