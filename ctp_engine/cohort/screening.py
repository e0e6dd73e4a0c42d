"""Decide which of a cohort's columns a model can learn from, and in which role."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctp_engine.cohort.bookkeeping import bookkeeping
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Role, factors
from ctp_engine.cohort.rare import FEWEST_PATIENTS, patients_with, storable_levels
from ctp_engine.cohort.visits import changes, numbers_or_codes
from ctp_engine.tables.names import is_date_name, is_endpoint_name, is_id_name, is_time_name, is_treatment_name
from ctp_engine.tables.words import days_in, tokens
from ctp_engine.text import fold

MAX_LEVELS = 30
_MAX_CODES = 6  # of a status
_MIN_MARKED = 8  # last visits, too many for chance
_EVENT = "it seems to mark an event that ends follow-up, and is no measurement"
_UNORDERED = "it holds words in no known order (list its levels to use it)"


@dataclass(frozen=True)
class RoleDecision:
    """A column's role, or None to set it aside. The reason is empty if the role is the one that was given."""

    role: Role | None
    reason: str = ""
    tells_future: bool = False


def screen(cohort: Cohort) -> dict[str, RoleDecision]:
    """A decision on each column. Roles that the user named are never changed. The reasons quote no patient's values."""
    given: dict[Role, tuple[str, ...]] = {
        "treatment": cohort.treatments,
        "static": cohort.static,
        "feature": cohort.features,
    }
    decisions: dict[str, RoleDecision] = {}
    originals: dict[bytes, str] = {}
    for role, names in given.items():
        for name in names:
            numbers, worded = _numbers(cohort, name)
            original = originals.setdefault(blake2b(np.nan_to_num(numbers, nan=np.inf).tobytes()).digest(), name)
            if reason := unusable(cohort, name, role):
                decisions[name] = RoleDecision(None, reason)
            elif original != name:
                decisions[name] = RoleDecision(None, f"it duplicates '{original}'")
            elif role == "feature" and not cohort.features_named:
                decisions[name] = _leftover(cohort, name, numbers, worded)
            else:
                decisions[name] = RoleDecision(role)
    if not cohort.features_named:
        decisions |= _events(cohort, decisions)
    return decisions


def unnamed_treatments(cohort: Cohort, decisions: Mapping[str, RoleDecision]) -> list[str]:
    """The usable columns that were given no role, and whose names suggest a treatment."""
    leftover = () if cohort.features_named else cohort.features
    usable = [name for name in leftover if decisions[name].role or decisions[name].reason == _UNORDERED]
    return [name for name in usable if is_treatment_name(name)]


def likely_ending(cohort: Cohort, decisions: Mapping[str, RoleDecision]) -> dict[str, str]:
    """The columns that seem to be the `end` and the `status`, or a `status` of each visit alone. Empty if none does."""
    future = [name for name, decision in decisions.items() if decision.tells_future]
    if per_visit := [name for name in future if decisions[name].reason == _EVENT]:
        return {"status": per_visit[0]}
    ends, statuses = [], []
    for name in (name for name, decision in decisions.items() if decision.role is None):
        numbers, worded = _numbers(cohort, name)
        if changes(numbers, cohort.patient_index).any():
            continue
        own = cohort.first(numbers)
        if 1 < len(np.unique(own[~np.isnan(own)])) <= _MAX_CODES:
            statuses += [name] * (name in future)
        elif worded:
            ends += [name] * (is_date_name(name) or is_endpoint_name(name))
        elif name in future:
            ends += [name] * bool(np.mean(own < cohort.last_times) < 0.5 or days_in(name))
    return {"end": ends[0], "status": statuses[0]} if ends and statuses else {}


def unusable(cohort: Cohort, name: str, role: Role) -> str | None:
    """Why nothing can be learned from a column in this role, if that is so."""
    numbers, worded = _numbers(cohort, name)
    used = cohort.first(numbers) if role == "static" else numbers
    known = used[~np.isnan(used)]
    if not len(known):
        return "it is empty"
    if known.min() == known.max():
        return "it is constant"
    # A model keeps its levels, so words that are nearly one per patient, such as names, must never become levels.
    most = min(MAX_LEVELS, max(4, len(cohort.patients) // 3))
    if worded and "levels" not in cohort.declared.get(name, {}) and len(np.unique(known)) > most:
        return f"it holds dates or free text (more than {most} different words)"
    if len(cohort.patients) < FEWEST_PATIENTS:  # no fit takes so few, and its refusal says more than "too rare"
        return None
    if patients_with(~np.isnan(numbers), cohort.patient_index) < FEWEST_PATIENTS:
        return f"fewer than {FEWEST_PATIENTS} patients have it"
    declared, values = cohort.declared.get(name, {}), cohort.values(name)
    has_own_levels = "levels" not in declared and (worded or declared.get("kind") == "category")
    if values is not None and has_own_levels and len(storable_levels(*factors(values), cohort.patient_index)) < 2:
        return f"fewer than {FEWEST_PATIENTS} patients have each of its values"
    return None


def _numbers(cohort: Cohort, name: str) -> tuple[NDArray[np.float64], bool]:
    values = cohort.values(name)
    assert values is not None
    return numbers_or_codes(values), isinstance(values, pd.Categorical)


def _leftover(cohort: Cohort, name: str, numbers: NDArray[np.float64], worded: bool) -> RoleDecision:
    """The role of a column that is a feature only because nobody named it."""
    if is_id_name(name):
        return RoleDecision(None, "it is an identifier")
    repeated = np.bincount(cohort.patient_index[~np.isnan(numbers)]).max() > 1
    if not changes(numbers, cohort.patient_index).any():
        if is_endpoint_name(name):
            return RoleDecision(
                None, "it seems to tell the future, namely how or when follow-up ended", tells_future=True
            )
        own = cohort.first(numbers)
        if not worded and (_tracks_follow_up(cohort, own) or _ends_follow_up(cohort, name, own)):
            return RoleDecision(
                None, "it seems to tell the future, as it tracks the length of follow-up", tells_future=True
            )
        at_entry = np.isnan(np.delete(numbers, cohort.starts[:-1])).all()
        if repeated or at_entry:
            return RoleDecision("static", "it never changes within a patient")
    if reason := bookkeeping(cohort, name):
        return RoleDecision(None, reason)
    if _is_event(cohort, name, numbers):
        return RoleDecision(None, _EVENT, tells_future=True)
    if worded:
        declared = cohort.declared.get(name, {})
        if "levels" not in declared and len(np.unique(numbers[~np.isnan(numbers)])) > 2:
            return RoleDecision(None, _UNORDERED)
        return RoleDecision("feature")
    words = tokens(name)
    if is_time_name(name) or "age" in words or "time" in words or days_in(name):
        correlation = _correlation_with_time(cohort, numbers)
        if correlation < -0.99:
            return RoleDecision(None, "it seems to tell the future, as it counts down to an event", tells_future=True)
        if correlation > 0.9 and "age" in words:
            return RoleDecision("static", "it only follows the clock, so its first value says it all")
        if correlation > 0.99 or (correlation > 0.7 and is_time_name(name)):
            return RoleDecision(None, "it is another measure of time")
    return RoleDecision("feature")


def _is_event(cohort: Cohort, name: str, numbers: NDArray[np.float64]) -> bool:
    """Whether a column of a few codes marks an event at a visit. Either all patients keep one code until their very
    last visit, or the name speaks of an event and no patient returns to the usual code."""
    known = ~np.isnan(numbers)
    codes, counts = np.unique(numbers[known], return_counts=True)
    if len(codes) > _MAX_CODES:
        return False
    is_marked, patient = numbers[known] != codes[counts.argmax()], cohort.patient_index[known]
    is_followed = np.diff(patient, append=-1) == 0
    if is_endpoint_name(name):
        return not (is_marked & is_followed & ~np.roll(is_marked, -1)).any()
    is_last = np.diff(cohort.patient_index, append=-1)[known] != 0
    return bool(is_marked.sum() >= _MIN_MARKED and is_last[is_marked].all() and is_followed.mean() > 0.5)


def _tracks_follow_up(cohort: Cohort, values: NDArray[np.float64]) -> bool:
    """Whether one value per patient ranks the patients as the length of their follow-up does."""
    known = ~np.isnan(values)
    first, last = cohort.first_times[known], cohort.last_times[known]
    values, length = values[known], last - first
    if len(values) < 15:
        return False
    # Where time is age, an age at the last contact shows itself once the age at entry is taken off.
    on_same_clock = np.median(np.abs(values - last)) <= np.median(length)
    ranks = pd.DataFrame({"values": values - first if on_same_clock else values, "length": length}).rank().to_numpy()
    return _correlation(*(ranks - ranks.mean(axis=0)).T) > 0.75


def _ends_follow_up(cohort: Cohort, name: str, values: NDArray[np.float64]) -> bool:
    """Whether one value per patient is a time that hardly any visit passes. Either its name is only a time's, or the
    patients who leave early do so just before it. Visits often stop long before the follow-up does."""
    known, have, want = ~np.isnan(values), days_in(name), days_in(cohort.time_unit)
    if known.sum() < 15:
        return False
    last, values = cohort.last_times[known], values[known] * (have / want if have and want else 1)
    gap = cohort.follow_up.sum() / max(len(cohort.times) - len(cohort.patients), 1)
    if np.mean(values >= last - gap / 10) < 0.95:
        return False
    is_early = last < np.quantile(last, 0.75) - gap / 2
    is_close = is_early.sum() >= 5 and np.median((values - last)[is_early]) <= 1.5 * gap
    return is_time_name(name) or bool(is_close and np.median(values[~is_early]) > np.median(values[is_early]) + gap)


def _correlation_with_time(cohort: Cohort, numbers: NDArray[np.float64]) -> float:
    """The correlation of a column with time, within patients."""
    known = ~np.isnan(numbers)
    patient_index = cohort.patient_index[known]
    counts = np.bincount(patient_index)[patient_index]
    return _correlation(
        *(x - np.bincount(patient_index, x)[patient_index] / counts for x in (numbers[known], cohort.times[known]))
    )


def _correlation(x: NDArray[np.float64], y: NDArray[np.float64]) -> float:
    """Of two centred series; 0 if either is constant."""
    return float(x @ y / (np.linalg.norm(x) * np.linalg.norm(y) or 1))


def _events(cohort: Cohort, decisions: dict[str, RoleDecision]) -> dict[str, RoleDecision]:
    """A yes/no column named within a follow-up time's name (`stroke`, `age_at_stroke`) is that time's event."""
    times = [name for name, decision in decisions.items() if decision.tells_future]
    events = {}
    for name in cohort.features:
        partner = next((time for time in times if len(name) >= 3 and fold(name) in fold(time)), None)
        if partner and decisions[name].role == "static" and cohort.visits[name].nunique() == 2:
            events[name] = RoleDecision(
                None, f"it seems to tell the future, as the event of '{partner}'", tells_future=True
            )
    return events
