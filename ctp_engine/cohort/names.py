"""What a column's name says about it, and finding a column by name."""

import re
from collections.abc import Iterable

from ctp_engine.cohort.words import days_in, fold, hint, quoted, tokens
from ctp_engine.errors import InputError

_PEOPLE = {"patient", "subject", "participant", "person", "pat", "pt", "case"}
_IDS = {"id", "rid", "pid", "ptid", "mrn", "patientid", "patid", "subjid", "usubjid", "eid"}
_NUMBERS = {"no", "nr", "num", "number", "code"}
_DATES = {"date", "datum", "fecha", "datetime", "timestamp", "examdate", "visitdate", "charttime"}
_TIMES = {"time", "zeit", "t"}
_COUNTERS = {"visit", "viscode", "step", "wave"}
_TESTS = {"test", "test name", "lab test", "analyte", "parameter", "variable", "marker", "feature", "measurement"}
_RESULTS = {"value", "result", "test value", "test result", "valuenum", "wert"}


def names_id(name: str) -> bool:
    words = set(tokens(name))
    return bool(words & _IDS or (words & _PEOPLE and words <= _PEOPLE | _NUMBERS))


def names_date(name: str) -> bool:
    words = set(tokens(name))
    return bool(words & _DATES) and "birth" not in words


def names_time(name: str) -> bool:
    """Whether a name can only mean the time of the visit, unlike `prothrombin time` or `pack years`."""
    fillers = {"of", "in", "since", "from", "baseline", "bl", "entry", "study", "first"} | _NUMBERS
    words = [word for word in tokens(name) if word not in fillers]
    clocks = _TIMES | _COUNTERS
    return names_date(name) or (bool(words) and all(word in clocks or days_in(word) for word in words))


def names_test(name: str) -> bool:
    return " ".join(tokens(name)) in _TESTS


def names_result(name: str) -> bool:
    return " ".join(tokens(name)) in _RESULTS


def names_unit(name: str) -> bool:
    return tokens(name) in (["unit"], ["units"], ["uom"], ["valueuom"], ["einheit"])


def names_treatment(name: str) -> bool:
    stems = "trt|rx|arm|drug|dose|dosage|treat.*|therap.*|medicat.*|placebo|.*pressors?|ventilat.*|dialysis|statins?"
    return any(re.fullmatch(stems, word) for word in tokens(name))


def names_fate(name: str) -> bool:
    """Whether a name speaks of how follow-up ended."""
    words = tokens(name)
    stems = "death|dead|died|deceased|expired?|mortality|surviv.*|cens|censor.*|futime|followup|dropout|discharge.*|los"
    whole = ("status", "vital status", "event", "outcome", "alive", "length of stay")
    return " ".join(words) in whole or "follow" in words or any(re.fullmatch(stems, word) for word in words)


def match(name: str, known: Iterable[str]) -> str | None:
    """The known name that is meant: the same one, or else one that differs only in letter case or spacing."""
    names = list(known)
    return name if name in names else next((other for other in names if fold(other) == fold(name)), None)


def find(name: str, known: Iterable[str], purpose: str) -> str:
    names = list(known)
    if (found := match(name, names)) is None:
        raise InputError(f"The table has no column {quoted([name])} ({purpose}). {hint(name, names)}")
    return found
