"""How each patient's follow-up ended: with one of several competing events, or by censoring."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctp_engine.cohort.visits import Visits
from ctp_engine.errors import InputError
from ctp_engine.tables.cells import without_missing_words
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.table import as_text, factorise
from ctp_engine.tables.words import level_key
from ctp_engine.text import counted, quoted

CENSORED = -1
MAX_EVENTS = 8  # kinds
MIN_EVENTS = 10  # cases of one kind, below which its risk is not supported
_ROUNDING = 1e-9  # of a time, which converting its unit may change by as much


@dataclass(frozen=True)
class Endings:
    """A value per patient of the cohort. Only a fit and an evaluation read them."""

    events: tuple[str, ...]  # sorted
    time: NDArray[np.float64]
    event: NDArray[np.int64]  # a position in `events`, or CENSORED

    @classmethod
    def event_free(cls, times: NDArray[np.float64]) -> Endings:
        """Of patients who are only known to have had no event by these times."""
        return cls((), times, np.full(len(times), CENSORED))

    def select(self, patients: NDArray[np.int64]) -> Endings:
        return replace(self, time=self.time[patients], event=self.event[patients])


def events_by_code(status: pa.Array, settings: TableSettings) -> dict[str, str]:
    """Each code that a status column holds, with the name of its event, or "" if it is none."""
    spellings = _status_codes(status)[1]
    named = {level_key(code): name for name, codes in _named_codes(settings, spellings).items() for code in codes}
    return {word: named.get(key, "") for key, word in sorted(spellings.items())}


def _named_codes(settings: TableSettings, spellings: Mapping[str, str]) -> dict[str, list[Any]]:
    """A yes/no status needs no `events`: its own name is the event's."""
    if not settings.events:
        return {str(settings.status): [1]} if spellings.keys() <= {"0", "1"} else {}
    return {name: codes if isinstance(codes, list) else [codes] for name, codes in settings.events.items()}


def _status_codes(cells: pa.Array) -> tuple[NDArray[np.int64], dict[str, str]]:
    """Each row's position among the distinct codes (-1 if empty), and those codes' spellings by their `level_key`."""
    rows, distinct = factorise(as_text(without_missing_words(cells)))
    spellings = {level_key(word): word for word in distinct.to_pylist()}
    positions = {key: position for position, key in enumerate(spellings)}
    return np.array([*(positions[level_key(word)] for word in distinct.to_pylist()), -1])[rows], spellings


def read_endings(
    status: pa.Array, ends: NDArray[np.float64] | None, visits: Visits, ids: pa.Array, settings: TableSettings
) -> tuple[Endings, list[str]]:
    """From each row's `status` and its end, with notes. Without `ends`, an event is at its first visit."""
    code_of_row, spellings = _status_codes(status)
    missing = {level_key(code) for code in settings.missing}
    events, event_of_key = _event_codes(settings, {key: word for key, word in spellings.items() if key not in missing})
    is_known = np.array([*(key not in missing for key in spellings), False])[code_of_row]
    event_of_row = np.array([*(event_of_key.get(key, CENSORED) for key in spellings), CENSORED])[code_of_row]
    patient, times = visits.patient_index[visits.of_row], visits.times[visits.of_row]

    def span(values: NDArray[Any], counts: NDArray[np.bool_] | bool = True) -> NDArray[np.float64]:
        """Each patient's lowest and highest value among the rows that count; NaN for a patient without any."""
        found, chosen = np.full((2, len(ids)), np.nan), np.where(counts, values, np.nan)
        np.fmin.at(found[0], patient, chosen)
        np.fmax.at(found[1], patient, chosen)
        return found

    def refuse(is_wrong: NDArray[np.bool_], problem: str, remedy: str) -> None:
        if is_wrong.any():
            names = quoted(ids.filter(is_wrong).to_pylist(), 3)
            raise InputError(f"{problem} for patient{'s' * int(is_wrong.sum() > 1)} {names}. {remedy}")

    (first_visit, last_visit), notes = span(times), []
    if ends is None:
        end = np.fmin(span(times, event_of_row != CENSORED)[0], last_visit)
        is_known &= (event_of_row != CENSORED) & (times == end[patient])
        remedy = "Keep the event that came first."
    else:
        earliest, end = span(ends)
        refuse(earliest < end, f"Column '{settings.end}' holds different ends", "Give each patient one.")
        is_early = end < last_visit - _ROUNDING * np.abs(last_visit)
        remedy = "Correct the end, or remove the visits after it."
        refuse(is_early, f"The end in column '{settings.end}' lies before the last visit", remedy)
        remedy = "Give each patient one code. If the code belongs to a visit, leave out `end`."
    lowest, highest = span(event_of_row, is_known)
    refuse(lowest < highest, f"Column '{settings.status}' holds codes that conflict", remedy)
    event = np.nan_to_num(highest, nan=CENSORED).astype(np.int64)
    refuse(np.isnan(end) & (event != CENSORED), f"Column '{settings.end}' has no time of the event", "Fill it in.")

    if count := int(np.isnan(end).sum()):
        notes.append(f"Column '{settings.end}' is empty for {counted(count, 'patient')}; the last visit is the end.")
    end = np.fmax(end, last_visit) if ends is not None else end
    is_prevalent = (event != CENSORED) & (end == first_visit)
    if ends is None and is_prevalent.sum() == (event != CENSORED).sum() > 1 and (last_visit > end).any():
        raise InputError(
            f"Column '{settings.status}' shows every event from the patient's first visit on, so it does not say when "
            "they happened. Name that column as `end`."
        )
    if count := int(is_prevalent.sum()):
        notes.append(f"An event at the first visit was not counted, for {counted(count, 'patient')} never at risk.")
    if count := int((visits.times > end[visits.patient_index]).sum()):
        notes.append(f"A fit leaves out the {counted(count, 'visit')} after an event.")
    event = np.where(is_prevalent, CENSORED, event)
    counts = ", ".join(f"{(event == position).sum():,} with '{name}'" for position, name in enumerate(events))
    others = [word for key, word in spellings.items() if key not in event_of_key]
    codes = f" (column '{settings.status}' is {quoted(others)})" if others else ""
    notes.append(f"Follow-up ended for {counts}, and {(event == CENSORED).sum():,} without an event{codes}.")
    return Endings(events, end, event), notes


def _event_codes(settings: TableSettings, spellings: Mapping[str, str]) -> tuple[tuple[str, ...], dict[str, int]]:
    """The events' names, and the position of each code's event."""
    if not (given := _named_codes(settings, spellings)):
        raise InputError(
            f"Column '{settings.status}' holds the codes {quoted(sorted(spellings.values()))}. Say in `events` which "
            "of them are events, such as death = 2. Any other code means that follow-up ended without one."
        )
    if len(given) > MAX_EVENTS:
        raise InputError(f"There are {len(given)} events, and at most {MAX_EVENTS} can be modelled. Join some.")
    events, event_of_key = tuple(sorted(given)), dict[str, int]()
    for position, name in enumerate(events):
        for code in given[name]:
            if event_of_key.setdefault(level_key(code), position) != position:
                raise InputError(f"The code {quoted([code])} stands for two events. Give each its own.")
    return events, event_of_key
