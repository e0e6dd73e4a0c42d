"""Numbers that are no measurement of their column's kind: codes for "missing", and values in a second unit.

Both lie beyond a wide gap. So may a real extreme, which is why a gap alone is never enough.
"""

import math
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_HIGH_CODE = re.compile(r"[789]|77|88|9[5-9]|7{3,}|8{3,}|99+\d|88+\.8+|99+\.9+")
_LOW_CODE = re.compile(r"-([1-9]|77+|88+|99*\d|99*\.9+)")
_LEAST = 10  # ordinary values, without which there is no scale to lie off
_FAR = 1.8  # times the nearest ordinary value


@dataclass(frozen=True)
class OffScale:
    """The numbers outside `accepted`. If they are not `is_sure` to be wrong, they stay and are only pointed out."""

    accepted: tuple[float, float]
    looks_like: str
    is_sure: bool = True

    def among(self, numbers: Numbers) -> NDArray[np.bool_]:
        return (numbers < self.accepted[0]) | (numbers > self.accepted[1])


def off_scale(numbers: Numbers, patient: NDArray[np.int64], time: Numbers, is_dose: bool) -> list[OffScale]:
    """Doses differ widely by design, so among them only long and negative codes count."""
    ordered, found = np.sort(numbers[~np.isnan(numbers)]), []
    for finding in (_low_codes, lambda rest: _high_codes(rest, is_dose)):
        if len(ordered) and (codes := finding(ordered)):
            found.append(codes)
            ordered = ordered[~codes.among(ordered)]
    if not is_dose and (second := _second_unit(ordered[ordered > 0], numbers, patient, time)):
        found.append(second)
    return found


def _codes_at_end(ordered: Numbers, form: re.Pattern[str]) -> list[float]:
    """The distinct values from the last one back, as long as they have a code's form."""
    codes, end = [], len(ordered)
    while end and form.fullmatch(f"{ordered[end - 1]:.15g}"):
        codes.append(float(ordered[end - 1]))
        end = int((ordered[:end] == codes[-1]).argmax())
    return codes


def _low_codes(ordered: Numbers) -> OffScale | None:
    codes = _codes_at_end(ordered[::-1], _LOW_CODE)
    rest = ordered[ordered > max(codes, default=math.inf)]
    if not len(rest):
        return None
    if rest[0] < 0:  # a scale with both signs
        codes = [code for code in codes if code < min(-50, -3 * np.abs(rest).max())]
    elif codes[-1] == rest[0] - 1 and (len(codes) > 1 or (ordered[-1] <= 5)):  # it counts on below 0
        codes = [code for code in codes if code < -50]
    if not codes:
        return None
    is_next = codes[-1] == rest[0] - 1
    is_evident = rest[0] - codes[-1] > np.ptp(rest) or (ordered <= codes[-1]).sum() > 1
    accepted = (max(codes[-1] / 2, codes[-1] + 0.5) if codes[-1] < -9 else codes[-1] + 0.5, math.inf)
    return OffScale(accepted, "a code for a missing value", bool(len(rest) >= _LEAST and is_evident and not is_next))


def _high_codes(ordered: Numbers, is_dose: bool) -> OffScale | None:
    for code in reversed(_codes_at_end(ordered, _HIGH_CODE)):
        rest = ordered[ordered < code]
        if 2 * len(rest) < len(ordered) or code < _FAR * rest[-1] or (is_dose and code < 500):
            continue
        is_scale = not (rest % 0.5).any() and (rest == rest[-1]).sum() >= 3 and rest[-1] > 0
        if code < 10 and not (is_scale and ordered[-1] >= 9):
            continue
        has_no_tail = rest[-1] < 3 * np.median(rest) or code > 10 * rest[-1]
        is_evident = is_scale or has_no_tail or len(ordered) - len(rest) >= 3
        return OffScale((-math.inf, code - 0.5), "a code for a missing value", bool(len(rest) >= _LEAST and is_evident))
    return None


def _second_unit(positive: Numbers, numbers: Numbers, patient: NDArray[np.int64], time: Numbers) -> OffScale | None:
    """A second unit gives a copy of the values' spread, further from them than they are wide. A disease that moves
    patients across that gap for good gives the same, so such courses are only pointed out."""
    if len(positive) < _LEAST + 2:
        return None
    cut = int((positive[1:] / positive[:-1]).argmax()) + 1
    below, above = positive[:cut], positive[cut:]
    (few, most), gap = sorted((below, above), key=len), above[0] / below[-1]
    if gap < _FAR or len(few) < 2 or len(most) < _LEAST:
        return None
    width, levels = most[-1] / most[0], len(np.unique(most))
    if gap < width or few[-1] / few[0] > 1.1 * width**2 or levels <= (2 if (most % 1).any() else 6):
        return None
    middle = float(f"{math.sqrt(above[0] * below[-1]):.2g}")
    rows = np.flatnonzero((numbers >= positive[0]) & (numbers <= positive[-1]))
    rows = rows[np.lexsort((numbers[rows], time[rows], patient[rows]))]
    is_few, whose = (numbers[rows] > middle) == (few is above), patient[rows]
    crossings = np.bincount(whose[1:], (np.diff(whose) == 0) & np.diff(is_few), whose.max() + 1)
    is_course = (crossings[np.unique(whose[is_few])] == 1).mean() >= 0.7
    if (few is below and (numbers <= 0).any()) or (is_course and len(few) == len(np.unique(whose[is_few]))):
        return None
    accepted = (-math.inf, middle) if few is above else (middle, math.inf)
    return OffScale(accepted, "another unit", bool(not is_course and 2 * len(few) <= len(most)))
