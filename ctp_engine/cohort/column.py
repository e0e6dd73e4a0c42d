"""One column as a model knows it: its role, kind, levels and limits."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.rare import POOLED, storable_levels
from ctp_engine.errors import InputError
from ctp_engine.tables.cells import Values
from ctp_engine.tables.settings import ColumnKind
from ctp_engine.tables.words import as_number, level_key
from ctp_engine.text import quoted

Role = Literal["feature", "static", "treatment", "event"]
NO_YES = ("no", "yes")
MAX_GRADES = 6
MOST_LEVELS = 100
_RANGES = ("limits", "accepted")


@dataclass(frozen=True)
class Column:
    name: str
    label: str
    unit: str = ""
    role: Role = "feature"
    kind: ColumnKind = "number"
    modifiable: bool = True
    levels: tuple[str, ...] = ()
    """The words of a yes/no column (no first), a category or a worded grade. They are coded 0, 1, ..."""
    grades: tuple[float, ...] = ()
    """The ordered values of a grade."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    mean: float = 0.0
    sd: float = 1.0
    usual: tuple[float, float] = (0.0, 1.0)
    """The 1st and 99th percentiles, rounded."""
    missing: tuple[str | float, ...] = ()
    """The codes that were declared to mean "missing". They mean the same in new tables."""
    accepted: tuple[float, float] = (-math.inf, math.inf)
    """Values outside were no measurement in the model's own table, and so are none in a new one."""

    @cached_property
    def _codes(self) -> dict[str, float]:
        false = {"f": 0.0} if self.levels == NO_YES else {}
        return false | {level_key(level): float(code) for code, level in enumerate(self.levels)}

    @property
    def is_nominal(self) -> bool:
        """Whether it is yes/no or a category, so that no value lies between its levels."""
        return self.kind in ("yes_no", "category")

    @property
    def is_chance(self) -> bool:
        """Whether its answers are probabilities."""
        return self.kind == "yes_no" and self.role in ("feature", "event")

    @property
    def factor(self) -> int:
        """From an answer to the number that pages and charts show."""
        return 100 if self.is_chance else 1

    @property
    def level_values(self) -> tuple[float, ...]:
        """The numbers that stand for its levels, in order. A number has none."""
        return self.grades or tuple(float(code) for code in range(len(self.levels)))

    def number(self, value: float | str | bool) -> float:
        """A user's value as its number or code. A level may be given by its word or by its code."""
        key = level_key(value)
        if key in self._codes:
            return self._codes[key]
        number = as_number(value)
        if self.levels and number not in range(len(self.levels)):
            raise InputError(f"'{self.name}' cannot be {quoted([value])}. Choose from {quoted(self.levels)}.")
        if not math.isfinite(number):
            raise InputError(f"The value {quoted([value])} for '{self.name}' is not a number. Give a finite number.")
        if not self.limits[0] <= number <= self.limits[1]:
            raise InputError(f"'{self.name}' cannot be {number:g}. Give a value {self.possible}.")
        return number

    @property
    def possible(self) -> str:
        """The limits in words, to follow "a value"."""
        low, high = self.limits
        if math.isinf(high):
            return "of any size" if math.isinf(low) else f"of at least {low:g}"
        return f"of at most {high:g}" if math.isinf(low) else f"from {low:g} to {high:g}"

    def refused(self, cohort: Cohort) -> NDArray[np.bool_]:
        """The visits whose value is not `accepted`."""
        values = cohort.as_read(self.name)
        if not isinstance(values, np.ndarray):
            return np.zeros(len(cohort.times), dtype=np.bool_)
        return (values < self.accepted[0]) | (values > self.accepted[1])

    def coded(self, cohort: Cohort) -> NDArray[np.float64]:
        """This column in a cohort, as numbers or codes; all NaN if the cohort lacks it."""
        values = cohort.as_read(self.name)
        if isinstance(values, np.ndarray) and self.accepted != Column.accepted:
            values = np.where(self.refused(cohort), np.nan, values)
        if values is None:
            return np.full(len(cohort.times), np.nan)
        if isinstance(values, np.ndarray) and self.missing:
            values = np.where(np.isin(values, [as_number(code) for code in self.missing]), np.nan, values)
        if isinstance(values, np.ndarray) and (not self.levels or (self.levels == NO_YES and _binary(values))):
            return values
        codes, words = factors(values)
        keys, missing = [level_key(word) for word in words], {level_key(code) for code in self.missing}
        meanings = [
            self._codes.get(key, self._codes.get(POOLED, np.nan)) if self.levels else as_number(key) for key in keys
        ]
        numbers = np.array([*meanings, np.nan])[codes]
        is_empty = np.array([*(key in missing for key in keys), True])[codes]
        numbers[is_empty] = np.nan
        if len(unknown := np.flatnonzero(~np.isfinite(numbers) & ~is_empty)):
            row = unknown[0]
            expected = f"one of {quoted(self.levels)}" if self.levels else "a number"
            raise InputError(
                f"Column '{self.name}' holds {quoted([words[codes[row]]])} for patient "
                f"'{cohort.patients[cohort.patient_index[row]]}' at time {cohort.times[row]:g}, where {expected} is "
                "expected. Correct or empty that cell."
            )
        return numbers

    def to_json(self) -> dict[str, Any]:
        lists = {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}
        return lists | {key: [None if math.isinf(end) else end for end in lists[key]] for key in _RANGES}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Column:
        fields: dict[str, Any] = {key: tuple(item) if isinstance(item, list) else item for key, item in stored.items()}
        for key in _RANGES:
            low, high = stored.get(key, (None, None))
            fields[key] = (-math.inf if low is None else low, math.inf if high is None else high)
        return cls(**fields)

    @classmethod
    def of_event(cls, name: str, label: str) -> Column:
        """An event as an outcome: the chance that it has happened. Ten points of risk count as one sd."""
        return cls(name, label, role="event", kind="yes_no", modifiable=False, levels=NO_YES, limits=(0, 1), sd=0.1)

    @classmethod
    def infer(cls, cohort: Cohort, name: str, role: Role) -> Column:
        """Describe a column that is not empty. What the settings declare overrides what the values suggest."""
        declared, values = cohort.declared.get(name, {}), cohort.values(name)
        assert values is not None
        kind, levels, grades = _kind(name, values, role, declared, cohort.patient_index)
        low, high = (
            cohort.set_aside[name].accepted if name in cohort.set_aside else declared.get("limits", cls.accepted)
        )
        accepted = (float(low), float(high)) if isinstance(values, np.ndarray) and kind != "category" else cls.accepted
        numbers = cls(name, name, levels=levels, accepted=accepted).coded(cohort)
        if levels or grades:
            limits = (grades[0], grades[-1]) if grades else (0.0, len(levels) - 1.0)
        else:
            limits = _limits(
                numbers, cohort.patient_index, role, may_have_ceiling=not (cohort.censoring_of(name) > 0).any()
            )
        if "limits" in declared and not levels:
            limits = (float(declared["limits"][0]), float(declared["limits"][1]))
        numbers = cohort.first(numbers) if role == "static" else numbers
        known = numbers[~np.isnan(numbers)]
        return cls(
            name=name,
            label=declared.get("label", name),
            unit=declared.get("unit", ""),
            role=role,
            kind=kind,
            modifiable=role != "static" and declared.get("modifiable", True),
            levels=levels,
            grades=grades,
            limits=limits,
            mean=float(known.mean()),
            sd=float(known.std()),
            accepted=accepted,
            missing=tuple(declared.get("missing", ())),
            usual=_usual(known, limits) if kind == "number" else (float(known.min()), float(known.max())),
        )


def _binary(values: NDArray[np.float64]) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def factors(values: Values) -> tuple[NDArray[Any], list[str]]:
    """Each cell's position among the column's distinct values (-1 if missing), and those values as words."""
    if isinstance(values, pd.Categorical):
        return values.codes, values.categories.tolist()
    codes, distinct = pd.factorize(values, sort=True)
    return codes, [level_key(number) for number in distinct]


def _kind(
    name: str, values: Values, role: Role, declared: Mapping[str, Any], patient_index: NDArray[np.int64]
) -> tuple[ColumnKind, tuple[str, ...], tuple[float, ...]]:
    """The kind, levels and grades of a column."""
    kind, levels = declared.get("kind"), tuple(declared.get("levels", ()))
    if isinstance(values, np.ndarray) and kind != "category" and not any(isinstance(level, str) for level in levels):
        known = values[~np.isnan(values)]
        distinct = np.unique(known)
        if kind in (None, "yes_no") and len(levels) < 3 and _binary(distinct):
            return "yes_no", NO_YES, ()
        few = len(distinct) <= min(MAX_GRADES, len(known) / 5) and not (distinct % 0.5).any()
        if kind == "grade" or (kind is None and (levels or (few and role == "feature"))):
            return "grade", (), tuple(sorted(float(grade) for grade in levels or distinct))
        if kind != "yes_no":
            return "number", (), ()
    if kind == "number" or (kind == "grade" and not levels):
        raise InputError(f"Column '{name}' holds words but is declared a {kind}. List its levels, in order.")
    if not levels:
        levels = storable_levels(*factors(values), patient_index)
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"Column '{name}' has {len(levels):,} levels, and a fit can learn from {MOST_LEVELS}. "
            "Group them, or leave it out."
        )
    levels = tuple(str(level) for level in levels)
    if kind == "yes_no" and len(levels) != 2:
        raise InputError(f"Column '{name}' is declared yes_no but has the levels {quoted(levels)}. Keep two of them.")
    if len(levels) == 2 and kind != "grade":
        return "yes_no", levels, ()
    if kind == "grade" or (kind is None and role == "feature" and "levels" in declared):
        return "grade", levels, tuple(float(code) for code in range(len(levels)))
    return "category", levels, ()


def _limits(
    numbers: NDArray[np.float64], patient_index: NDArray[np.int64], role: Role, may_have_ceiling: bool
) -> tuple[float, float]:
    """Never negative if no value is; a ceiling only where many patients' values pile up on the highest one, and that
    is not just the end of an assay's range."""
    known = numbers[~np.isnan(numbers)]
    top = known.max()
    at_top, below = np.count_nonzero(known == top), known[known < top]
    piled = (
        role == "feature"
        and may_have_ceiling
        and len(np.unique(patient_index[numbers == top])) >= 10
        and at_top >= 0.01 * len(known)
        and at_top >= 0.25 * np.count_nonzero(below == below.max(initial=-math.inf))
    )
    return 0.0 if known.min() >= 0 else -math.inf, float(top) if piled else math.inf


def _usual(known: NDArray[np.float64], limits: tuple[float, float]) -> tuple[float, float]:
    low, high = np.percentile(known, [1, 99])
    if low == high:
        low, high = known.min(), known.max()
    digits = 2 - math.floor(math.log10(high - low or 1))
    low, high = np.clip([round(float(end), digits) for end in (low, high)], *limits)
    return float(low), float(high)
