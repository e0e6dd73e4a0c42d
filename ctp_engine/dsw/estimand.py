"""The estimand (a treatment, an outcome and a horizon), and whether a cohort can identify it."""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import NO_YES, Column
from ctp_engine.cohort.schema import Schema, require_enough
from ctp_engine.cohort.screening import unusable
from ctp_engine.errors import InputError
from ctp_engine.text import counted, hint, match_name, quoted

MIN_ARM_DECISIONS = 10  # in each arm
MIN_ARM_PATIENTS = 5  # in each arm


@dataclass(frozen=True)
class Decisions:
    """A value per visit, NaN where there is none."""

    treatment: Float[np.ndarray, " visit"]  # 1 or 0; an empty cell keeps the value recorded before it
    last_outcome: Float[np.ndarray, " visit"]  # the outcome as last measured
    outcome: Float[np.ndarray, " visit"]  # the outcome at the horizon
    patient: Int[np.ndarray, " visit"]

    @property
    def has_outcome(self) -> Bool[np.ndarray, " visit"]:
        """The decisions whose outcome is known."""
        return ~np.isnan(self.treatment + self.outcome)

    def factual(self, predicted: Float[np.ndarray, "visit 3"]) -> Float[np.ndarray, " visit"]:
        """The outcome predicted under the choice that was made, from the propensity and both potential outcomes."""
        return np.where(self.treatment == 1, predicted[:, 2], predicted[:, 1])

    def too_few(self, among: Bool[np.ndarray, " visit"], arm: int) -> str | None:
        """The size of an arm in words, if it is too small to compare."""
        patients = self.patient[among & (self.treatment == arm)]
        distinct = len(np.unique(patients))
        enough = len(patients) >= MIN_ARM_DECISIONS and distinct >= MIN_ARM_PATIENTS
        return None if enough else f"{counted(len(patients), 'visit')} of {counted(distinct, 'patient')}"


@dataclass(frozen=True)
class Estimand:
    """The effect of giving the treatment at a visit, with usual care afterwards, on the outcome `horizon` later."""

    treatment: str
    outcome: str
    horizon: int  # in visits

    def decisions(self, cohort: Cohort, schema: Schema) -> Decisions:
        both = pd.DataFrame(schema.numbers(cohort, [self.treatment, self.outcome])).groupby(cohort.patient_index)
        given, latest = both.ffill().to_numpy().T
        return Decisions(given, latest, both.shift(-self.horizon)[1].to_numpy(), cohort.patient_index)


def check_estimand(cohort: Cohort, treatment: str, outcome: str, horizon: int) -> tuple[Estimand, Schema]:
    """The estimand and the schema, if the cohort can answer it. The treatment may have been read in any role."""
    treatment, outcome = _found(cohort, treatment, "treatment"), _found(cohort, outcome, "outcome")
    if treatment == outcome:
        raise InputError(f"'{outcome}' is both the treatment and the outcome. Choose two different columns.")
    longest = int(np.diff(cohort.starts).max())
    if isinstance(horizon, bool) or not isinstance(horizon, Integral) or horizon < 1:
        raise InputError(f"The horizon is {horizon!r}. Give a whole number of visits, 1 or more.")
    if outcome not in cohort.features:
        role = "static" if outcome in cohort.static else "a treatment"
        raise InputError(
            f"The outcome '{outcome}' was read as {role}. Read it as a feature, or choose another outcome."
        )
    _require_yes_no(cohort, treatment)
    if reason := unusable(cohort, outcome, "feature"):
        raise InputError(f"'{outcome}' cannot be the outcome: {reason}. Choose a measurement that varies.")
    require_enough(cohort)
    if horizon >= longest:
        raise InputError(
            f"The horizon is {counted(int(horizon), 'visit')}, but the longest history has only {longest}. "
            "The horizon counts visits, not time: give a shorter one."
        )

    others = [name for name in cohort.features if name not in (treatment, outcome)]
    schema = Schema.infer(
        replace(
            cohort,
            features=(outcome, *others),
            static=tuple(name for name in cohort.static if name != treatment),
            treatments=tuple(dict.fromkeys([treatment, *cohort.treatments])),
        )
    )
    if outcome not in schema.features:
        why = [note for note in schema.notes if f"'{outcome}'" in note]
        raise InputError(" ".join([f"'{outcome}' cannot be the outcome.", *why, "Choose a measurement that changes."]))
    estimand = Estimand(treatment, outcome, int(horizon))
    decisions = estimand.decisions(cohort, schema)
    for arm, level in enumerate(schema.columns[treatment].levels):
        if size := decisions.too_few(decisions.has_outcome, arm):
            raise InputError(
                f"'{treatment}' is '{level}', with '{outcome}' measured {counted(estimand.horizon, 'visit')} later, at "
                f"only {size}. Each arm needs {MIN_ARM_DECISIONS} such visits of {MIN_ARM_PATIENTS} patients. "
                "Add patients, or choose a shorter horizon."
            )
    return estimand, schema


def _found(cohort: Cohort, name: str, purpose: str) -> str:
    known = (*cohort.treatments, *cohort.features, *cohort.static)
    if (column := match_name(str(name), known)) is not None:
        return column
    raise InputError(f"The cohort has no column {quoted([name])} to use as the {purpose}. {hint(str(name), known)}")


def _require_yes_no(cohort: Cohort, treatment: str) -> None:
    values = sorted(cohort.visits[treatment].dropna().unique())
    if len(values) < 2:
        raise InputError(
            f"The treatment '{treatment}' {'never varies' if values else 'is empty'}, so there is nothing to compare. "
            "Give a cohort with treated and untreated visits; write 0 or 'no' for the latter, not an empty cell."
        )
    remedy = "Recode it as 1 (given) and 0 (not given). For doses or several arms, use `fit` and a what-if."
    if len(values) == 2:
        # The alphabet would call 'placebo' the treatment and 'drug' the control, and turn every effect around.
        column = Column.infer(cohort, treatment, "treatment")
        if column.kind == "yes_no" and (column.levels == NO_YES or "levels" in cohort.declared.get(treatment, {})):
            return
        remedy = (
            "Recode it as 1 (given) and 0 (not given), or list its levels in the settings, the untreated one first."
        )
    shown = quoted([f"{value:g}" if isinstance(value, float) else value for value in values[:5]])
    raise InputError(
        f"The treatment '{treatment}' is not yes/no: it has {len(values):,} values, such as {shown}. {remedy}"
    )
