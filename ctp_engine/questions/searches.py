"""Searches over treatments for one patient: a dose-response curve, the best lever, and the value for a target.

`Model` has the documented methods.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctp_engine.cohort.grids import round_values, trial_values
from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.errors import InputError
from ctp_engine.questions.answering import sweep_scenarios
from ctp_engine.questions.interventions import Do, Hold
from ctp_engine.questions.patient_state import PatientState
from ctp_engine.questions.pieces import as_interventions

Scenario = Callable[[float], Do]  # the treatment at one value, such as `lambda value: Hold("bili", value, 2.0)`


@dataclass(frozen=True)
class Target:
    """What a search for a target found. The rows are those of `Model.dose_response`."""

    untreated: float  # with only the treatments `alongside`
    already_met: bool  # that reaches the target
    reaching: pd.Series | None  # the supported value that reaches it with the smallest effect
    closest: pd.Series | None  # the supported value that does best; None if none is supported


@dataclass(frozen=True)
class OutcomeSearch:
    """One patient's outcome at one time, as a function of the treatment."""

    patient: PatientState
    outcome: str
    time: float

    def __post_init__(self) -> None:
        if (count := len(self.patient.cohort.patients)) != 1:
            raise InputError(f"This question is about one patient, not {count}. Use cohort.select(id).")
        self.ensemble.space.schema.outcome_position(self.outcome)

    @property
    def ensemble(self) -> Ensemble:
        return self.patient.ensemble

    def dose_response(self, scenario: Scenario, values: Sequence[float]) -> pd.DataFrame:
        table = self._responses([scenario(value) for value in values])
        table.insert(0, "value", np.asarray(values, dtype=float))
        return table

    def rank_levers(self, start: float, lower_is_better: bool) -> pd.DataFrame:
        space = self.ensemble.space
        leads_there = self.ensemble.graphs.possible_outcomes[:, space.schema.outcome_position(self.outcome)]
        ancestors = {space.nodes[node] for node in np.flatnonzero(leads_there)} - {self.outcome, HIDDEN}
        levers = [column for name in sorted(ancestors) if (column := space.schema.columns[name]).modifiable]
        trials = [(lever.name, value) for lever in levers for value in trial_values(lever)]
        responses = self._responses([Hold(name, value, start) for name, value in trials])
        table = pd.DataFrame(trials, columns=["feature", "value"]).join(responses)
        ranked = table.sort_values(["supported", "effect"], ascending=[False, lower_is_better], kind="stable")
        return ranked.drop_duplicates("feature").reset_index(drop=True)

    def find_target(
        self,
        scenario: Scenario,
        values: Sequence[float],
        target: float,
        lower_is_better: bool,
        between: bool,
        alongside: Do,
    ) -> Target:
        if not math.isfinite(target):
            raise InputError(f"The target for '{self.outcome}' is {target}. Give a finite number.")
        if not len(values):
            raise InputError("There is no value to try. Give at least one.")
        sign = 1 if lower_is_better else -1

        def reaches(table: pd.DataFrame) -> pd.Series:
            return table["supported"] & (sign * table["mean"] <= sign * target)

        def mildest(table: pd.DataFrame) -> int:
            return int(np.where(reaches(table), sign * table["mean"], -np.inf).argmax())

        def combined(value: float) -> Do:
            return [*others, *as_interventions(scenario(value))]

        others = as_interventions(alongside)
        table = self.dose_response(combined, sorted(values))
        untreated = float(self._responses([others])["mean"].iloc[0] if others else table["untreated"].iloc[0])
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
            table = pd.concat([table, self.dose_response(combined, finer)], ignore_index=True)
        return Target(untreated, False, table.iloc[mildest(table)], closest)

    def _responses(self, scenarios: Sequence[Do]) -> pd.DataFrame:
        sweep = sweep_scenarios(self.ensemble, self.patient, [self.time], scenarios or [()])
        return sweep.responses(self.outcome).iloc[: len(scenarios)]
