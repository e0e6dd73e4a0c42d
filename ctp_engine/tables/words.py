"""The words that tables use for levels and for units of time."""

import math
import re
import unicodedata
from typing import Any

from ctp_engine.text import fold

_YES = ("yes", "y", "true", "t", "ja", "oui", "si", "sí", "sim", "wahr", "vrai", "positive", "pos", "present")
_NO = ("no", "n", "false", "nein", "nee", "non", "não", "falsch", "faux", "negative", "neg", "absent")
_SYNONYMS = dict.fromkeys(_YES, "1") | dict.fromkeys(_NO, "0") | {"male": "m", "female": "f"}
_DAYS = {
    "seconds": 1 / 86400,
    "minutes": 1 / 1440,
    "hours": 1 / 24,
    "days": 1,
    "weeks": 7,
    "months": 30.4375,
    "years": 365.25,
}
# Replacements that leave one spelling of a unit.
_UNIT_SPELLINGS: tuple[tuple[str, Any], ...] = (
    (r"\bper\b", "/"),
    (r"[\s.°º^*×]|\bdeg(rees?)?|^x(?=10)", ""),
    (r"[µμ]|mc(?=g|mol|l)|micro", "u"),
    (r"milli", "m"),
    (r"sec(ond)?s?", "s"),
    (r"min(ute)?s?", "min"),
    (r"h(ou)?rs?", "h"),
    (r"lit(re|er)s?", "l"),
    (r"gram(me)?s?|gm", "g"),
    (r"celsius|fahrenheit", lambda word: word[0][0]),
    (r"percent|pct", "%"),
    (r"iu|units?", "u"),
    (r"mm3|cumm", "ul"),
    (r"^(k|thou|10e?3)/ul$|^10e9/l$|^/nl$", "109/l"),
    (r"^ng/ml$", "ug/l"),
    (r"^pg/ml$", "ng/l"),
    (r"^(bpm|(beats|breaths|1)/min)$", "/min"),
)


def tokens(name: str) -> list[str]:
    """The words of a name such as `visitDate`, `time_days` or `Age (years)`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def as_number(value: Any) -> float:
    """NaN for whatever is no number."""
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return math.nan


def level_key(value: object) -> str:
    """What a level means, whatever its spelling: `Yes`, `y`, `TRUE` and 1.0 share a key, as do `M` and `male`."""
    word = fold(value)
    number = as_number(word)
    return f"{number + 0:.15g}" if math.isfinite(number) else _SYNONYMS.get(word, word)


def unit_in(name: str) -> str | None:
    """The unit of time that a name holds: `days` for `day` or `time_days`; None for `visit` or `age`."""
    if is_study_day(name):
        return "days"
    return next((unit for word in tokens(name) if (unit := word.removesuffix("s") + "s") in _DAYS), None)


def is_study_day(name: str) -> bool:
    """CDISC's name for a date that is counted from the study's first day."""
    return bool(re.fullmatch(r"(lb|vs|eg|qs|ex|pc|sv|ft|rs|a|visit)dy", name.lower()))


def days_in(name: str) -> float | None:
    """The length of that unit."""
    return _DAYS.get(unit_in(name) or "")


def unit_key(unit: str) -> str:
    """What a unit means, whatever its spelling: `sec` and `SECONDS` share a key, as do `K/uL` and `10^9/L`."""
    key = fold(unicodedata.normalize("NFKC", unit))
    for pattern, replacement in _UNIT_SPELLINGS:
        key = re.sub(pattern, replacement, key)
    return key
