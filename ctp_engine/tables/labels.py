"""Visits that go by labels, such as `baseline`, `6_month_arm_1` or `V02`."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctp_engine.tables.ambiguity import UntimedVisits
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.words import as_number, days_in
from ctp_engine.text import fold, quoted

_UNITS = {
    "years": "years?|yrs?|y",
    "months": "months?|mths?|mon|mos?|m",
    "weeks": "weeks?|wks?|w",
    "days": "days?|d",
    "hours": "hours?|hrs?|h",
    "minutes": "minutes?|mins?",
}
_UNIT, _NUMBER = "|".join(_UNITS.values()), r"\d+(?:\.\d+)?"
BASELINE = "baseline|base|bl"
TIMED = rf"{_NUMBER}[ _-]?(?:{_UNIT})|(?:{_UNIT})(?:[ _]-|[ _.-]?){_NUMBER}"


def label_time(label: str) -> tuple[float, str] | None:
    """The time that a label carries, and its unit. Baseline is 0 in any unit."""
    text = re.sub(r"_arm_\d+\w?$", "", fold(label))
    found = re.findall(rf"(?<![^\W_])(?:{TIMED})(?![^\W_])", text)
    if len(found) != 1:
        return (0.0, "") if not found and re.fullmatch(rf"(visit.?\d*\W*)?({BASELINE})(.visit|\))?", text) else None
    number, word = float(re.findall(_NUMBER, found[0])[0]), re.findall("[a-z]+", found[0])[0]
    is_before = bool(re.search(r"(^|[ _])-\d", text))
    return -number if is_before else number, next(unit for unit, words in _UNITS.items() if re.fullmatch(words, word))


def label_times(name: str, labels: Sequence[str], settings: TableSettings) -> tuple[NDArray[np.float64], str | None]:
    """Each label's time, or NaN for one that the settings leave out; and the unit."""
    given = {fold(label): as_number(time) for label, time in settings.visits.items()}
    carried = [label_time(label) for label in labels]
    units = Counter(sorted(each[1] for each in carried if each and each[1]))
    unit = settings.time_unit if days_in(settings.time_unit or "") else max(units, key=units.__getitem__, default=None)
    times: dict[str, float | None] = {}
    for label, own in zip(labels, carried, strict=True):
        if fold(label) in given or own is None:
            number = as_number(label)
            times[label] = given.get(fold(label), number if np.isfinite(number) else None)
        else:
            times[label] = own[0] * ((days_in(own[1]) or 1) / (days_in(unit or "") or 1) if own[1] != unit else 1)
    if untimed := [label for label, time in times.items() if time is None]:
        raise UntimedVisits.asking(
            f"The visits {quoted(untimed)} in '{name}' carry no time. When were they{f', in {unit}' if unit else ''}?",
            f'Give their times in `visits`, such as {{"{untimed[0][:60]}" = 6}}, or "none" to leave one out.',
            "visits",
            times,
        )
    return np.array(list(times.values()), dtype=np.float64), unit
