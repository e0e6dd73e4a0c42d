"""The card of a DSW model. It extends the shared one with the checks of overlap and balance."""

from typing import Any, NotRequired, TypedDict

from ctp_engine.evaluation.card import CardHeader, CohortSummary, Errors, FitOptions, Validation


class Overlap(TypedDict):
    limits: list[float]  # the propensities between which the arms overlap
    share: float  # of the decisions
    untreated: list[int]  # a histogram of the propensities, from 0 to 1
    treated: list[int]


class ArmSize(TypedDict):
    decisions: int
    effective: float


class Balance(TypedDict):
    """A covariate's standardised mean difference, before and after weighting."""

    covariate: str
    before: float
    after: float | None


class AverageEffect(TypedDict):
    """With its 95% interval."""

    estimate: float
    low: float
    high: float
    standard_error: float


class Checks(TypedDict):
    overlap: Overlap
    sample: dict[str, ArmSize]  # "untreated" and "treated"
    balance: list[Balance]
    naive_difference: float
    average_effect: AverageEffect | None  # None without enough overlap


class OutcomeValidation(Validation, Errors):
    """Of the outcome under the treatment that was really given."""


class DecisionSummary(CohortSummary):
    decisions: int
    usual_gap: float
    times: NotRequired[list[float]]  # see `covered_times`. Format 1 has none


class EffectOptions(FitOptions):
    network: dict[str, Any]  # the fields of `EffectSettings`


class EffectCard(CardHeader):
    """The card of an `EffectModel`."""

    members: int
    settings: EffectOptions
    question: dict[str, Any]  # the fields of `Estimand`
    cohort: DecisionSummary
    validation: OutcomeValidation
    checks: Checks
    weight_power: NotRequired[float]  # the members' mean: 0 is no weighting, and 1 the paper's
