"""What a column's name says about it, and finding a column by name."""

import re
from collections.abc import Iterable

from ctp_engine.errors import InputError
from ctp_engine.tables.words import days_in, tokens
from ctp_engine.text import hint, match_name, quoted

_PEOPLE = {"patient", "subject", "participant", "person", "pat", "pt", "case"}
_IDS = {"id", "rid", "pid", "ptid", "mrn", "patientid", "patid", "subjid", "usubjid", "eid"}
_NUMBERS = {"no", "nr", "num", "number", "code"}
_DATES = {"date", "datum", "fecha", "datetime", "timestamp", "examdate", "visitdate", "charttime"}
_TIMES = {"time", "zeit", "t"}
_COUNTERS = {"visit", "viscode", "step", "wave"}
_TESTS = {"test", "test name", "lab test", "analyte", "parameter", "variable", "marker", "feature", "measurement"}
_RESULTS = {"value", "result", "test value", "test result", "valuenum", "wert"}


def is_id_name(name: str) -> bool:
    words = set(tokens(name))
    return bool(words & _IDS or (words & _PEOPLE and words <= _PEOPLE | _NUMBERS))


def is_date_name(name: str) -> bool:
    words = set(tokens(name))
    return bool(words & _DATES) and "birth" not in words


def is_time_name(name: str) -> bool:
    """Whether a name can only mean the time of the visit, unlike `prothrombin time` or `pack years`."""
    fillers = {"of", "in", "since", "from", "baseline", "bl", "entry", "study", "first"} | _NUMBERS
    words = [word for word in tokens(name) if word not in fillers]
    clocks = _TIMES | _COUNTERS
    return is_date_name(name) or (bool(words) and all(word in clocks or days_in(word) for word in words))


def is_test_name(name: str) -> bool:
    return " ".join(tokens(name)) in _TESTS


def is_result_name(name: str) -> bool:
    return " ".join(tokens(name)) in _RESULTS


def is_unit_name(name: str) -> bool:
    return tokens(name) in (["unit"], ["units"], ["uom"], ["valueuom"], ["einheit"])


def is_treatment_name(name: str) -> bool:
    stems = "trt|rx|arm|drug|dose|dosage|treat.*|therap.*|medicat.*|placebo|.*pressors?|ventilat.*|dialysis|statins?"
    return any(re.fullmatch(stems, word) for word in tokens(name))


def is_endpoint_name(name: str) -> bool:
    """Whether a name speaks of how or when follow-up ended."""
    words = tokens(name)
    stems = "death|dead|died|deceased|expired?|mortality|surviv.*|cens|censor.*|futime|followup|dropout|discharge.*|los"
    whole = ("status", "vital status", "event", "outcome", "alive", "length of stay")
    return " ".join(words) in whole or "follow" in words or any(re.fullmatch(stems, word) for word in words)


def find(name: str, known: Iterable[str], purpose: str) -> str:
    names = list(known)
    if (found := match_name(name, names)) is None:
        raise InputError(f"The table has no column {quoted([name])} ({purpose}). {hint(name, names)}")
    return found
