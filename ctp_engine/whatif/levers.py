"""Questions that search over treatments: the response to a range of values, the best lever, a value for a target."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column
from ctp_engine.cohort.words import hint
from ctp_engine.errors import InputError
from ctp_engine.whatif.answers import Sweep
from ctp_engine.whatif.interventions import Hold, Intervention

if TYPE_CHECKING:
    from ctp_engine.model import Model

Scenario = Callable[[float], Sequence[Intervention]]  # the treatment at one value, such as [Hold("bili", value, 2.0)]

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
        return column.grades or tuple(float(code) for code in range(len(column.levels)))
    low, high = column.usual
    if 0 < 8 * low < high and column.mean - low < (high - low) / 4:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        ladder = [_tidy(ratio * 10.0**power) for power in powers for ratio in _ROUND_RATIOS]
        rungs = [value for value in ladder if low / 1.15 <= value <= high * 1.15]
        values = tuple(rungs[:: math.ceil(len(rungs) / most)])
    else:
        values = round_values(low, high, most)
    return tuple(sorted({min(max(value, column.limits[0]), column.limits[1]) for value in values}))


def dose_response(
    model: "Model", patient: Cohort, outcome: str, time: float, scenario: Scenario, values: Sequence[float]
) -> pd.DataFrame:
    """The outcome at `time` for each value, computed in one batch.

    Columns: `value`, `untreated`, the treated `mean`, `min` and `max`, `effect`, `effect_min`, `effect_max`,
    `agreeing` and `supported`.
    """
    table = _outcomes(model, patient, outcome, time, [scenario(value) for value in values])
    table.insert(0, "value", np.asarray(values, dtype=float))
    return table


def rank_levers(
    model: "Model", patient: Cohort, outcome: str, start: float, time: float, lower_is_better: bool = True
) -> pd.DataFrame:
    """Each modifiable column with a path to the outcome, at the held value that helps most; the best comes first.

    Only values that the cohort supports compete. A lever with none is given at its best value anyway, marked as not
    supported, after all the others. The columns are `feature` and those of `dose_response`.
    """
    _check(model, patient, outcome)
    levers = [model.schema.columns.get(name) for name in sorted(nx.ancestors(model.graph, outcome))]
    trials = [(lever.name, value) for lever in levers if lever and lever.modifiable for value in trial_values(lever)]
    table = _outcomes(model, patient, outcome, time, [[Hold(name, value, start)] for name, value in trials])
    table = pd.DataFrame(trials, columns=["feature", "value"]).join(table)
    ranked = table.sort_values(["supported", "effect"], ascending=[False, lower_is_better], kind="stable")
    return ranked.drop_duplicates("feature").reset_index(drop=True)


@dataclass(frozen=True)
class Target:
    """What a search for a target found. Rows are those of `dose_response`."""

    untreated: float
    already_met: bool  # the untreated course reaches the target
    reaching: "pd.Series | None"  # the supported value that reaches it with the smallest effect
    closest: "pd.Series | None"  # the supported value that does best; None if none is supported


def find_target(
    model: "Model",
    patient: Cohort,
    outcome: str,
    time: float,
    scenario: Scenario,
    values: Sequence[float],
    target: float,
    lower_is_better: bool = True,
    between: bool = True,
) -> Target:
    """The mildest supported value that brings the mean outcome to `target` or better.

    With `between`, the gap to a neighbouring value that falls short is searched too; levels have nothing between them.
    """
    if not math.isfinite(target):
        raise InputError(f"The target for '{outcome}' is {target}. Give a finite number.")
    sign = 1 if lower_is_better else -1

    def reaches(table: pd.DataFrame) -> pd.Series:
        return table["supported"] & (sign * table["mean"] <= sign * target)

    def mildest(table: pd.DataFrame) -> int:
        return int(np.where(reaches(table), sign * table["mean"], -np.inf).argmax())

    table = dose_response(model, patient, outcome, time, scenario, sorted(values))
    untreated = float(table["untreated"].iloc[0])
    covered = table[table["supported"]]
    closest = covered.iloc[int((sign * covered["mean"]).argmin())] if len(covered) else None
    already_met = sign * untreated <= sign * target
    if already_met or not reaches(table).any():
        return Target(untreated, already_met, None, closest)
    best = mildest(table)
    around = table.iloc[max(best - 1, 0) : best + 2]
    short = around[sign * around["mean"] > sign * target]
    if between and len(short):
        low, high = sorted([table["value"].iloc[best], short["value"].iloc[0]])
        finer = [value for value in round_values(low, high) if low < value < high]
        table = pd.concat([table, dose_response(model, patient, outcome, time, scenario, finer)], ignore_index=True)
    return Target(untreated, False, table.iloc[mildest(table)], closest)


def responses(sweep: Sweep, outcome: str, row: int = 0) -> pd.DataFrame:
    """One row of a sweep's answers about the outcome, for each scenario. The columns are those of `dose_response`."""
    cell = (row, sweep.untreated.features.index(outcome))
    sources = {
        "mean": (sweep.treated, "mean"),
        "min": (sweep.treated, "min"),
        "max": (sweep.treated, "max"),
        "effect": (sweep.effects, "mean"),
        "effect_min": (sweep.effects, "min"),
        "effect_max": (sweep.effects, "max"),
        "agreeing": (sweep.effects, "agreeing"),
        "supported": (sweep.effects, "supported"),
    }
    columns = {name: [getattr(one, field)[cell] for one in answers] for name, (answers, field) in sources.items()}
    return pd.DataFrame({"untreated": sweep.untreated.mean[cell], **columns})


def _outcomes(
    model: "Model", patient: Cohort, outcome: str, time: float, scenarios: Sequence[Sequence[Intervention]]
) -> pd.DataFrame:
    _check(model, patient, outcome)
    return responses(model.sweep(patient, [time], scenarios or [()]), outcome).iloc[: len(scenarios)]


def _check(model: "Model", patient: Cohort, outcome: str) -> None:
    if len(patient.patients) != 1:
        raise InputError(f"This question is about one patient, not {len(patient.patients)}. Use cohort.select(id).")
    if outcome not in model.schema.features:
        raise InputError(f"The model has no feature '{outcome}'. {hint(outcome, model.schema.features)}")


def _tidy(value: float) -> float:
    """Without the last bits of rounding error: 0.3, not 0.30000000000000004."""
    return float(f"{value:.12g}")
