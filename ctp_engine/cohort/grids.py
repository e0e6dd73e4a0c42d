"""Round values to try for a column, as a slider or a search offers them."""

import math

from ctp_engine.cohort.column import Column

_ROUND_STEPS = (1, 2, 2.5, 5, 10)
_ROUND_RATIOS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)


def round_values(low: float, high: float, most: int = 25) -> tuple[float, ...]:
    """Evenly spaced round numbers that cover `low` to `high`, about `most` of them at the most."""
    finest = (high - low or 1.0) / (most - 1)
    decade = 10.0 ** math.floor(math.log10(finest))
    step = next(size * decade for size in _ROUND_STEPS if size * decade >= finest * (1 - 1e-9))
    counts = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return tuple(_tidy(count * step) for count in counts)


def trial_values(column: Column, most: int = 25) -> tuple[float, ...]:
    """Values worth trying: a column's levels, or round numbers over its usual range, closer where patients crowd."""
    if column.kind != "number":
        return column.level_values
    low, high = column.usual
    if 0 < 8 * low < high and column.mean - low < (high - low) / 4:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        ladder = [_tidy(ratio * 10.0**power) for power in powers for ratio in _ROUND_RATIOS]
        rungs = [value for value in ladder if low / 1.15 <= value <= high * 1.15]
        values = tuple(rungs[:: math.ceil(len(rungs) / most)])
    else:
        values = round_values(low, high, most)
    return tuple(sorted({min(max(value, column.limits[0]), column.limits[1]) for value in values}))


def _tidy(value: float) -> float:
    """Without the last bits of rounding error: 0.3, not 0.30000000000000004."""
    return float(f"{value:.12g}")
