"""Dates and timestamps in their common spellings. pandas parses them, by a list of formats that must match in full."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.errors import InputError
from ctp_engine.tables.ambiguity import AmbiguousInput
from ctp_engine.tables.table import as_mask, factorise

# English, German, French, Spanish, Italian, Dutch and Portuguese. Three or more first letters do as well.
_MONTHS = {
    "jan": "january januar jänner janvier enero gennaio januari janeiro",
    "feb": "february februar février fevrier febrero febbraio februari fevereiro",
    "mar": "march märz marz maerz mrz mars marzo maart mrt março marco",
    "apr": "april avril abril aprile",
    "may": "may mai mayo maggio mei maio",
    "jun": "june juni juin junio giugno junho",
    "jul": "july juli juillet julio luglio julho",
    "aug": "august août aout agosto augustus",
    "sep": "september septembre septiembre setiembre settembre setembro",
    "oct": "october oktober octobre octubre ottobre outubro",
    "nov": "november novembre noviembre novembro",
    "dec": "december dezember décembre decembre diciembre dicembre dezembro",
}
_DATE_AND_CLOCK = r"^(?P<date>.*?)(?:(?:t|:|,? (?:at )?)(?P<clock>\d{1,2}:\d\d.*))?$"
# Replacements that leave a date's parts with one space between them.
_TIDYING = (
    (r"^\d+[.,]\d+$", ""),  # a decimal number is no year and month
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(\d)(st|nd|rd|th)\b", r"\2"),
    (r" de | of |[./,\-年月日]", " "),
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
    (r"(\pL+)", r" \1 "),
)
# A month without a day counts from its first day.
_UNAMBIGUOUS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %m", "%m %Y", "%b %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_CLOCKS = [
    f"{hour}:%M{seconds}{half}{zone}"
    for hour, half in (("%H", ""), ("%I", "%p"))
    for zone in ("", "%z")
    for seconds in (":%S", "", ":%S.%f")
]
_CLOCK_TIDYING = {
    "^$": "0:00",
    "^24:": "0:",
    ",": ".",
    "UTC|GMT": "Z",
    r"([+-]\d\d)$": r"\1:00",
    r"^(00?:.*)AM|^((?:1[3-9]|2[0-3]):.*)PM": r"\1\2",  # a 24-hour time with a needless half of the day
}
_DAY = 86400


def read_dates(name: str, cells: pa.Array, rows: NDArray[np.int64], day_first: bool | None) -> NDArray[np.float64]:
    """Seconds since 1970 for each cell; NaN where it is no date. Each distinct day and time of day is parsed once."""
    text = pc.utf8_lower(pc.replace_substring_regex(cells, r"[\s\xa0\x{202f}]+", " "))
    (day_codes, days), (clock_codes, clocks) = map(factorise, pc.extract_regex(text, _DATE_AND_CLOCK).flatten())
    unambiguous, if_day_first, if_month_first = (each[day_codes] for each in _days(days))

    def example(chosen: NDArray[np.bool_]) -> str:
        row = chosen.argmax()
        return f"'{cells[row]}' in row {rows[row]}"

    if day_first is None:
        needs_day_first, needs_month_first = (
            ~np.isnan(one) & np.isnan(other)
            for one, other in ((if_day_first, if_month_first), (if_month_first, if_day_first))
        )
        day_first = bool(needs_day_first.any())
        if day_first and needs_month_first.any():
            raise InputError(
                f"The dates in column '{name}' put the day first ({example(needs_day_first)}) and also the month first "
                f"({example(needs_month_first)}). Write them all in one way, best as 2024-01-31."
            )
        differs = np.abs(if_day_first - if_month_first) > 0
        if not day_first and not needs_month_first.any() and differs.any():
            raise AmbiguousInput.asking(
                f"In column '{name}', day and month cannot be told apart ({example(differs)}). Which comes first?",
                "Set `day_first` to true or false, or write the dates as 2024-01-31.",
                "day_first",
                {"The day comes first": True, "The month comes first": False},
            )

    has_zone = as_mask(pc.match_substring_regex(clocks, r"z$|utc|gmt|[+-]"))[clock_codes]
    lacks_zone = as_mask(pc.not_equal(clocks, ""))[clock_codes] & ~has_zone
    if has_zone.any() and lacks_zone.any():
        raise InputError(
            f"Column '{name}' has times with a time zone ({example(has_zone)}) and without ({example(lacks_zone)}). "
            "Give all of them a zone, or none."
        )
    return np.fmax(unambiguous, if_day_first if day_first else if_month_first) + _times_of_day(clocks)[clock_codes]


def _days(text: pa.Array) -> list[NDArray[np.float64]]:
    """The start of each day in seconds: by the unambiguous formats, with the day first, and with the month first."""
    for pattern, replacement in _TIDYING:
        text = pc.replace_substring_regex(text, pattern, replacement)
    tidy = pd.Series([" ".join(map(_english, day.split())) for day in text.to_pylist()], dtype="str")
    dates = (_parse(tidy, formats) for formats in (_UNAMBIGUOUS, _DAY_FIRST, _MONTH_FIRST))
    return [_seconds(each, "1970") for each in dates]


def _times_of_day(text: pa.Array) -> NDArray[np.float64]:
    """Seconds after midnight in UTC, and 0 for no time. Hospitals write the end of a day as 24:00."""
    clocks = text.to_pandas().str.replace(" ", "").str.upper()
    tidy = clocks
    for pattern, replacement in _CLOCK_TIDYING.items():
        tidy = tidy.str.replace(pattern, replacement, regex=True)
    return _seconds(_parse(tidy, _CLOCKS), "1900") + _DAY * clocks.str.startswith("24:").to_numpy()


def _parse(text: pd.Series, formats: Iterable[str]) -> pd.Series:
    """Each text by the first of the formats that fits it."""
    parsed = pd.Series(pd.NaT, text.index, "datetime64[us, UTC]")
    for format in formats:
        if len(unread := text[parsed.isna() & text.str.contains(r"\d")]):
            parsed[unread.index] = pd.to_datetime(unread, format=format, errors="coerce", utc=True).dt.as_unit("us")
    return parsed


def _seconds(moments: pd.Series, since: str) -> NDArray[np.float64]:
    return np.asarray((moments - pd.Timestamp(since, tz="UTC")).dt.total_seconds(), dtype=np.float64)


def _english(word: str) -> str:
    return _abbreviations().get(word, word)


@cache
def _abbreviations() -> dict[str, str]:
    names = [(name, month) for month, own in _MONTHS.items() for name in own.split()]
    months = {name[:length]: month for name, month in names for length in range(3, len(name) + 1)}
    del months["jui"]  # juin or juillet
    return months
