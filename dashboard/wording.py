"""Values as a clinician reads them: own units, sensible digits, chances as percentages. All results are plain text."""

import math
from collections.abc import Sequence

from ctp_engine import Column

NOTICE = "A research tool, not a medical device."
TIME_UNITS = {"years", "months", "weeks", "days", "hours", "minutes", "seconds", "visits", "stages"}


def unit(column: Column) -> str:
    return "% risk" if column.role == "event" else "% chance" if column.is_chance else column.unit


def file_unit(column: Column) -> str:
    """A file has chances as they are, not as percentages."""
    return "probability" if column.is_chance else column.unit


def titled(column: Column) -> str:
    return f"{column.label} ({unit(column)})" if unit(column) else column.label


def digits(column: Column, difference: float = 0.0) -> int:
    """Decimals that resolve a tenth of the cohort's spread, and up to two more to show a smaller `difference`."""
    usual = 0 if column.is_chance else _decimals(column.sd)
    return min(max(usual, _decimals(abs(difference) * column.factor)), usual + 2)


def number(value: float, decimals: int, signed: bool = False) -> str:
    rounded = round(float(value), decimals) + 0.0
    return f"{rounded:{'+' if signed and rounded else ''},.{decimals}f}".replace("-", "−")


def rounded_outwards(low: float, high: float, factor: int = 1, decimals: int = 0) -> tuple[float, float]:
    """Bounds times `factor`, so that they still contain what they did."""
    scale = 10**decimals * factor
    return math.floor(low * scale + 1e-9) / 10**decimals, math.ceil(high * scale - 1e-9) / 10**decimals


def exact(value: float) -> str:
    """A number that the user chose, without padding zeros."""
    return f"{value + 0.0:,.10g}".replace("-", "−")


def decimals_of(value: float) -> int:
    """As many as the user typed."""
    return len(f"{value:.8f}".rstrip("0").partition(".")[2])


def amount(column: Column, value: float, decimals: int | None = None) -> str:
    """A predicted value with its unit: "2.4 mg/dL", "35%"."""
    shown = number(value * column.factor, digits(column) if decimals is None else decimals)
    return f"{shown}%" if column.is_chance else f"{shown} {column.unit}".rstrip()


def setting(column: Column, value: float) -> str:
    """A recorded or chosen value: "2.45 mg/dL", "yes", "prednisone"."""
    if column.is_nominal:
        return column.levels[round(value)]
    if column.levels and value in column.grades:
        return column.levels[column.grades.index(value)]
    return f"{exact(value)} {column.unit}".rstrip()


def one(time_unit: str) -> str:
    return time_unit[:-1] if time_unit.lower() in TIME_UNITS else time_unit


def moment(time: float, time_unit: str) -> str:
    """A point on the table's clock: "year 4.5", "age 71"."""
    return f"{one(time_unit)} {exact(round(time, max(2, _decimals(abs(time)))))}"


def span(length: float, time_unit: str) -> str:
    """A length of time: "3 years"."""
    shown = exact(round(length, _decimals(length) + 2))
    if time_unit.lower() not in TIME_UNITS:
        return f"{shown} units of {time_unit}"
    return f"{shown} {time_unit[:-1] if shown == '1' else time_unit}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Names in running text: "a, b and c", or "a, b, c and 5 more"."""
    shown = list(names) if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _decimals(size: float) -> int:
    """Decimals that give `size` two significant digits."""
    return max(0, 1 - math.floor(math.log10(size))) if 0 < size < math.inf else 0
