"""What a column's name says about it, and finding a column by name."""

import re
from collections.abc import Iterable

from ctp_engine.errors import InputError
from ctp_engine.tables.words import days_in, tokens
from ctp_engine.text import hint, match_name, quoted

_PEOPLE = {"patient", "subject", "participant", "person", "pat", "pt", "case"}
_IDS = {"id", "rid", "pid", "ptid", "mrn", "patientid", "patid", "subjid", "usubjid", "eid", "patno", "recordid"}
_NUMBERS = {"no", "nr", "num", "number", "code"}
_DATES = {"date", "datum", "fecha", "datetime", "timestamp", "examdate", "visitdate", "charttime"}
_TIMES = {"time", "zeit", "t"}
_COUNTERS = {"visit", "viscode", "step", "wave"}
# The best first. CDISC's names begin with the two letters of their domain.
_TESTS = (
    r"\w\wtestcd|paramcd",
    r"(lab )?test( name)?|analyte|parameter|variable|marker|feature|measurement|"
    r"\w\wtest|param|item ?id",
)
_RESULTS = (r"\w\wstresn|aval|valuenum", r"(test )?(value|result)|wert|\w\worres")


def is_id_name(name: str) -> bool:
    words = set(tokens(name))
    return bool(words & _IDS or (words & _PEOPLE and words <= _PEOPLE | _NUMBERS))


def is_date_name(name: str) -> bool:
    words = set(tokens(name))
    return bool(words & _DATES or re.fullmatch(r"\w\wdtc|adtm?", name.lower())) and "birth" not in words


def is_time_name(name: str) -> bool:
    """Whether a name can only mean the time of the visit, unlike `prothrombin time` or `pack years`."""
    fillers = {"of", "in", "since", "from", "baseline", "bl", "entry", "study", "first"} | _NUMBERS
    words = [word for word in tokens(name) if word not in fillers]
    clocks = _TIMES | _COUNTERS
    return is_date_name(name) or (bool(words) and all(word in clocks or days_in(word) for word in words))


def is_counter_name(name: str) -> bool:
    """Whether a name speaks of numbering rows or visits, and not of measuring time."""
    text = " ".join(tokens(name))
    return bool(set(text.split()) & _COUNTERS or re.search(r"(seq|num|visitn|instance|index)$|^row", text)) and not (
        is_date_name(name) or days_in(name) or set(text.split()) & _TIMES
    )


def test_columns(names: Iterable[str]) -> list[str]:
    """Those whose names fit the tests of a table with a row per result best."""
    return _best_fitting(list(names), _TESTS)


def result_columns(names: Iterable[str]) -> list[str]:
    return _best_fitting(list(names), _RESULTS)


def _best_fitting(names: list[str], patterns: Iterable[str]) -> list[str]:
    fitting = ([name for name in names if re.fullmatch(pattern, " ".join(tokens(name)))] for pattern in patterns)
    return next(filter(None, fitting), [])


def is_unit_name(name: str) -> bool:
    return bool(re.search(r"(units?|uom|einheit|resu|^avalu)$", " ".join(tokens(name))))


def is_treatment_name(name: str) -> bool:
    stems = (
        "trt|rx|arm|drug|dose|dosage|amt|treat.*|therap.*|medicat.*|placebo|.*pressors?|ventilat.*|dialysis|statins?"
    )
    return any(re.fullmatch(stems, word) for word in tokens(name))


def is_endpoint_name(name: str) -> bool:
    """Whether a name speaks of how or when follow-up ended."""
    words = tokens(name)
    stems = "death|dead|died|deceased|expired?|mortality|surviv.*|cens|censor.*|futime|followup|dropout|discharge.*|"
    stems += "los|pfs|dfs|efs|rfs|tte"
    whole = ("status", "vital status", "event", "outcome", "alive", "length of stay")
    is_span = ("os" in words and bool(days_in(name))) or (
        "to" in words and (words[0] == "time" or bool(days_in(words[0])))
    )
    return is_span or " ".join(words) in whole or "follow" in words or any(re.fullmatch(stems, word) for word in words)


def find(name: str, known: Iterable[str], purpose: str) -> str:
    names = list(known)
    if (found := match_name(name, names)) is None:
        raise InputError(f"The table has no column {quoted([name])} ({purpose}). {hint(name, names)}")
    return found
