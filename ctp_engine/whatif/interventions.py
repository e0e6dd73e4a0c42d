"""The treatments that a question can apply, in the table's own units.

A start or an end is one time for everyone, or a mapping from patient id to a time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

When = float | Mapping[str, float]


@dataclass(frozen=True)
class Hold:
    """Keep a feature, or a recorded treatment, at `value` from `start` until `end`."""

    feature: str
    value: float | str | bool
    start: When
    end: When | None = None


@dataclass(frozen=True)
class Shift:
    """Keep a feature `by` above its untreated course (below, if negative), within its limits."""

    feature: str
    by: float
    start: When
    end: When | None = None


@dataclass(frozen=True)
class Schedule:
    """Take a feature through `values` at `times` in straight lines, and then keep the last value.

    A yes/no column or a category changes in steps.
    """

    feature: str
    times: Sequence[float]
    values: Sequence[float | str | bool]


Intervention = Hold | Shift | Schedule
