"""Dates and timestamps in their common spellings."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.cohort.ambiguity import Ambiguous
from ctp_engine.cohort.table import factors, flags
from ctp_engine.errors import InputError

# English, German, French, Spanish, Italian, Dutch and Portuguese, by their first letters.
_MONTHS = (
    "jan|jän|ene|gen",
    "feb|f[ée]v",
    "m[aä]r|mrz|mrt|maa",
    "apr|avr|abr",
    "ma[yig]|mei",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|ao[uû]|ago",
    "se[pt]",
    "o[ckut]t",
    "nov",
    "d[eé][cz]|dic",
)
_PART = r"\d{1,4}|\pL{3,10}"
_GAP = r"(?:st|nd|rd|th)?(?: de | of |[ ./,\-年月]*)"
_SPELLING = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>{_PART}){_GAP}(?P<b>\d{{1,2}}|\pL{{3,10}}){_GAP}(?P<c>\d{{4}}|\d{{1,2}})日?"
    r"(?:(?:t|:|,? +(?:at )?)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
)
# A month without a day counts from its first day. Eight digits are a year, a month and a day.
_COMPLETIONS = (
    (r"^(\d{4})[-/](\d{1,2})$", r"\1-\2-1"),
    (r"^(\d{1,2})[-/](\d{4})$", r"\2-\1-1"),
    (r"^(\pL{3,10})[ .\-]*(\d{4})$", r"1 \1 \2"),
    (r"^(\d{4})(\d\d)(\d\d)($|[t ])", r"\1-\2-\3\4"),
)


def read_dates(name: str, cells: pa.Array, rows: NDArray[np.int64], day_first: bool | None) -> NDArray[np.float64]:
    """Seconds since 1970 for each cell; NaN where it is no date."""
    codes, distinct = factors(cells)
    text = pc.utf8_lower(pc.replace_substring_regex(distinct, r"[\s\xa0\x{202f}]+", " "))
    for pattern, completed in _COMPLETIONS:
        text = pc.replace_substring_regex(text, pattern, completed)
    # Digits that run together, as in 12345, could be split in many ways and are no date.
    text = pc.if_else(pc.match_substring_regex(text, r"^[^\d]*\d+[^\d]*$|^\d+[^\d\pL]+\d+$"), None, text)
    parts = dict(
        zip(
            ["a", "b", "c", "hour", "minute", "second", "half", "zone"],
            pc.extract_regex(text, _SPELLING).flatten(),
            strict=True,
        )
    )
    a, b, c = (_number(parts[key]) for key in "abc")
    a_named, b_named = _month(parts["a"]), _month(parts["b"])
    year_first = flags(pc.match_substring_regex(parts["a"], r"^\d{4}$"))
    numeric = ~np.isnan(a + b + c) & ~year_first

    def example(chosen: NDArray[np.bool_]) -> str:
        row = np.flatnonzero(chosen[codes])[0]
        return f"'{cells[row]}' in row {rows[row]}"

    if day_first is None:
        days, months = numeric & (a > 12) & (b <= 12), numeric & (b > 12) & (a <= 12)
        if days.any() and months.any():
            raise InputError(
                f"The dates in column '{name}' put the day first ({example(days)}) and also the month first "
                f"({example(months)}). Write them all in one way, best as 2024-01-31."
            )
        if not days.any() and not months.any() and (unclear := numeric & (a != b) & (a <= 12)).any():
            raise Ambiguous.asking(
                f"In column '{name}', day and month cannot be told apart ({example(unclear)}). Which comes first?",
                "Set `day_first` to true or false, or write the dates as 2024-01-31.",
                "day_first",
                {"The day comes first": True, "The month comes first": False},
            )
        day_first = bool(days.any())

    month_first = ~np.isnan(a_named) | numeric & (not day_first)
    year = np.where(year_first, a, np.where(c < 100, c + np.where(c < 69, 2000, 1900), c))
    month = np.where(month_first, np.fmax(a, a_named), np.fmax(b, b_named))
    day = np.where(year_first, c, np.where(month_first, b, a))
    valid = (year >= 1800) & (year <= 2400) & (month >= 1) & (month <= 12) & (day >= 1)
    start = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype("int64").astype("datetime64[M]")
    first_day, next_month = ((start + step).astype("datetime64[D]").astype(np.float64) for step in (0, 1))
    valid &= first_day + day <= next_month
    seconds = np.where(valid, (first_day + day - 1) * 86400 + _clock(parts), np.nan)

    zoned = flags(pc.not_equal(parts["zone"], ""))
    if zoned.any() and (unzoned := flags(pc.not_equal(parts["hour"], "")) & ~zoned).any():
        raise InputError(
            f"Column '{name}' has times with a time zone ({example(zoned)}) and without ({example(unzoned)}). "
            "Give all of them a zone, or none."
        )
    return seconds[codes]


def _clock(parts: dict[str, pa.Array]) -> NDArray[np.float64]:
    """Seconds after midnight in UTC; NaN for an impossible time of day."""
    hour, minute, second = (np.nan_to_num(_number(parts[key])) for key in ("hour", "minute", "second"))
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    afternoon = flags(pc.equal(parts["half"], "pm"))
    hour = np.where(flags(pc.not_equal(parts["half"], "")), hour % 12 + 12 * afternoon, hour)
    zones, distinct = pd.factorize(parts["zone"].fill_null("").to_numpy(zero_copy_only=False))
    offsets = np.array([_offset(zone) for zone in distinct])
    return np.where(valid, 3600 * hour + 60 * minute + second - offsets[zones], np.nan)


def _offset(zone: str) -> int:
    if not zone.startswith(("+", "-")):
        return 0
    return (3600 * int(zone[1:3]) + 60 * int(zone[3:].lstrip(":") or 0)) * (-1 if zone[0] == "-" else 1)


def _number(part: pa.Array) -> NDArray[np.float64]:
    digits = pc.if_else(pc.match_substring_regex(part, r"^\d"), pc.replace_substring(part, ",", "."), None)
    return digits.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _month(part: pa.Array) -> NDArray[np.float64]:
    codes, words = factors(part)
    named = [flags(pc.match_substring_regex(words, f"^(?:{starts})")) for starts in _MONTHS]
    return np.append(np.select(named, np.arange(1.0, 13), np.nan), np.nan)[codes]
