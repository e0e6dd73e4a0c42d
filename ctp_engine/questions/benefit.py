"""How the effect of one treatment on one outcome is distributed over a cohort's patients."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.schema import Schema
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.answering import sweep_scenarios
from ctp_engine.questions.interventions import PatientTime
from ctp_engine.questions.patient_state import Patients, cohort_and_memory
from ctp_engine.questions.pieces import as_interventions
from ctp_engine.questions.times import time_per_patient

_MIN_DISTINCT = 5  # values, for a rank correlation
_MIN_CORRELATION, _MIN_Z = 0.3, 2.5


@dataclass(frozen=True, eq=False)
class EffectModifier:
    """A column whose last measured value goes with the gain. That is an association, not a cause."""

    name: str
    values: pd.Series  # by the rows of `Benefit.table`
    correlation: float  # Spearman's, with the gain


@dataclass(frozen=True, eq=False)
class Benefit:
    """A summary of individual effects. Only supported patients count, unless there is none."""

    table: pd.DataFrame
    """A row per patient, with at least `patient`, `effect`, its `min` and `max`, and `supported`."""
    lower_is_better: bool

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()

    @property
    def gain(self) -> pd.Series:
        """The effect, signed so that more is better."""
        return -self.table["effect"] if self.lower_is_better else self.table["effect"]

    @property
    def is_supported(self) -> bool:
        return bool(self.table["supported"].any())

    @property
    def n_unsupported(self) -> int:
        return int((~self.table["supported"]).sum())

    @cached_property
    def counted(self) -> pd.DataFrame:
        """The rows that the figures are about."""
        return self.table[self.table["supported"]] if self.is_supported else self.table

    @property
    def n_gaining(self) -> int:
        return int((self.gain[self.counted.index] > 0).sum())

    @property
    def n_gaining_in_all_members(self) -> int:
        return int((self.counted["max"] < 0 if self.lower_is_better else self.counted["min"] > 0).sum())

    @property
    def quartiles(self) -> tuple[float, float, float]:
        """Of the effect."""
        lower, median, upper = self.counted["effect"].quantile([0.25, 0.5, 0.75])
        return lower, median, upper

    def ranked(self) -> pd.DataFrame:
        """The table with the largest gains first, and the unsupported patients last."""
        return self.table.sort_values(["supported", "effect"], ascending=[False, self.lower_is_better], kind="stable")

    def modifier(self, patients: Cohort, schema: Schema) -> EffectModifier | None:
        """The numeric column that correlates most with the gain; None if chance could explain that much."""
        gain, names = self.gain[self.counted.index], [n for n, each in schema.columns.items() if each.kind == "number"]
        latest = pd.DataFrame(patients.last(schema.numbers(patients, names)), list(patients.patients), names)
        latest = latest.loc[self.table["patient"]].set_axis(self.table.index)
        usable = latest.loc[gain.index].loc[:, lambda frame: frame.nunique() >= _MIN_DISTINCT]
        if usable.empty or gain.nunique() < _MIN_DISTINCT:
            return None
        with np.errstate(all="ignore"):
            correlations = usable.rank().corrwith(gain.rank()).fillna(0)
        name = str(correlations.abs().idxmax())
        # The largest of many is large by chance alone, so it must pass a bar that rises as patients get fewer.
        if abs(correlations[name]) < max(_MIN_CORRELATION, _MIN_Z / np.sqrt(len(gain))):
            return None
        return EffectModifier(name, latest[name], float(correlations[name]))


def cohort_benefit(
    ensemble: Ensemble,
    patients: Patients,
    outcome: str,
    time: PatientTime,
    do: object,
    versus: object,
    lower_is_better: bool,
) -> Benefit:
    position = ensemble.space.schema.outcome_position(outcome)
    cohort = cohort_and_memory(patients, ensemble)[0]
    times = time_per_patient(time, cohort, "time").tolist()
    asked = {patient: own for patient, own in zip(cohort.patients, times, strict=True) if math.isfinite(own)}
    other = as_interventions(versus)
    sweep = sweep_scenarios(ensemble, patients, asked, [do, other] if other else [do], curves=bool(other)).with_risks()
    treated, control = sweep.treated[0], sweep.treated[1] if other else sweep.untreated
    effect = treated.minus(control) if other else sweep.effects[0]
    columns = {"untreated": control.mean, "treated": treated.mean, "effect": effect.mean}
    columns |= {name: getattr(effect, name) for name in ("min", "max", "agreeing", "finding", "supported")}
    of_outcome = {name: values[:, position] for name, values in columns.items()}
    return Benefit(pd.DataFrame({"patient": effect.patient, "time": effect.time, **of_outcome}), lower_is_better)
