"""The words that tables use for levels and units of time, and how messages quote them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

_YES = ("yes", "y", "true", "t", "ja", "oui", "si", "sí", "sim", "wahr", "vrai", "positive", "pos", "present")
_NO = ("no", "n", "false", "nein", "nee", "non", "não", "falsch", "faux", "negative", "neg", "absent")
_SYNONYMS = dict.fromkeys(_YES, "1") | dict.fromkeys(_NO, "0") | {"male": "m", "female": "f"}
_DAYS = {"second": 1 / 86400, "minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30.4375, "year": 365.25}


def fold(text: object) -> str:
    """Text without the differences that people do not mean: letter case and spacing."""
    return unicodedata.normalize("NFC", " ".join(str(text).split())).casefold()


def tokens(name: str) -> list[str]:
    """The words of a name such as `visitDate`, `time_days` or `Age (years)`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def as_number(value: Any) -> float:
    """NaN for whatever is no number."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def level_key(value: object) -> str:
    """What a level means, whatever its spelling: `Yes`, `y`, `TRUE` and 1.0 share a key, as do `M` and `male`."""
    word = fold(value)
    number = as_number(word)
    return f"{number + 0:.15g}" if math.isfinite(number) else _SYNONYMS.get(word, word)


def days_in(unit: str) -> float | None:
    """The length of the unit of time that a name holds (`day`, `time_months`); None for `visit` or `age`."""
    return next((_DAYS[word.removesuffix("s")] for word in tokens(unit) if word.removesuffix("s") in _DAYS), None)


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: `'a', 'b' and 3 more`."""
    texts = [str(name) for name in names]
    shown = ", ".join(f"'{text[:60]}…'" if len(text) > 60 else f"'{text}'" for text in texts[:most])
    return f"{shown} and {len(texts) - most:,} more" if len(texts) > most else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def hint(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or the list."""
    names = list(known)
    close = get_close_matches(name[:100], names[:2000], n=1)
    return f"Did you mean {quoted(close)}?" if close else f"Choose from {quoted(names, 12)}."
