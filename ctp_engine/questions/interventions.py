"""The treatments that a question can apply, in the table's own units.

A start or an end is one time for everyone, or a mapping from patient id to a time.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

PatientTime = float | Mapping[str, float]


@dataclass(frozen=True)
class Hold:
    """Keep a feature, or a recorded treatment, at `value` from `start` until `end`."""

    feature: str
    value: float | str | bool
    start: PatientTime
    end: PatientTime | None = None


@dataclass(frozen=True)
class Shift:
    """Keep a feature `by` above its untreated course (below, if negative), within its limits."""

    feature: str
    by: float
    start: PatientTime
    end: PatientTime | None = None


@dataclass(frozen=True)
class Ramp:
    """Take a feature in a straight line from its untreated value at `start` to `to` at `end`, and then keep it there.

    A recorded treatment starts from the dose last recorded by then.
    """

    feature: str
    to: float
    start: PatientTime
    end: PatientTime


@dataclass(frozen=True)
class Schedule:
    """Take a feature through `values` at `times` in straight lines, and then keep the last value.

    A yes/no column or a category changes in steps.
    """

    feature: str
    times: Sequence[float]
    values: Sequence[float | str | bool]


@dataclass(frozen=True)
class Cap:
    """Keep a feature or a dose within a limit, from `start` until `end`. Within it, a feature is left alone."""

    feature: str
    start: PatientTime
    end: PatientTime | None = None
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None


@dataclass(frozen=True)
class When:
    """Apply `then` from the first moment, at or after its start, at which a member's feature is beyond a level.

    It keeps its own times, and overrides whatever else sets the same column.
    """

    feature: str
    _: KW_ONLY
    then: Hold | Shift | Ramp | Schedule | Cap
    above: float | None = None
    below: float | None = None


Intervention = Hold | Shift | Ramp | Schedule | Cap | When
Do = Intervention | Iterable[Intervention] | None  # one scenario
