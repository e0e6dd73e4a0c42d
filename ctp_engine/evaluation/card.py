"""A model's card: where it came from and how well it forecasts. It is plain JSON, and holds no patient's rows."""

from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, Required, TypedDict

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.version import __version__


class Errors(TypedDict):
    """Root mean square errors, in the column's own unit."""

    rmse: float
    last_value_rmse: float
    population_rmse: float


class Validation(TypedDict):
    """Figures on patients whom the model was not trained on."""

    beats_last_value: bool  # beyond doubt
    interval: NotRequired[list[float]]  # 95%, of the RMSE over the last value's. Format 1 has none
    verdict: str


class CohortSummary(TypedDict):
    patients: int
    visits: int
    time_unit: str


class FitOptions(TypedDict):
    effort: float


class CardHeader(TypedDict):
    """What the cards of both kinds of model begin with."""

    version: str  # of CTP
    seed: int
    source: dict[str, Any]  # as given to the fit: a title, a description, a credit and so on
    notes: list[str]


class FeatureValidation(TypedDict, total=False):
    """A yes/no feature has the AUCs. Any other has the `Errors` and the coverage, if it was measured."""

    measurements: Required[int]
    rmse: float
    last_value_rmse: float
    population_rmse: float
    coverage: float
    auc: float | None
    last_value_auc: float | None


class CalibrationPoint(TypedDict):
    """The coverage that a prediction interval promises, and the one that it had."""

    nominal: float
    observed: float


class RiskGroup(TypedDict):
    """Some patients' mean predicted risk, and their Aalen-Johansen (for one event, Kaplan-Meier) estimate."""

    expected: float
    observed: float


class RiskFigures(RiskGroup):
    """Of one event's risk within `horizon` after a landmark, weighted for censoring."""

    horizon: float
    cases: int
    auc: float
    auc_interval: list[float]  # 95%
    brier: float
    brier_interval: list[float]
    kaplan_meier_brier: float  # that of giving everyone the `observed` risk
    calibration: list[RiskGroup]  # by rising risk


class EventValidation(TypedDict):
    cases: int
    verdict: str
    horizons: list[RiskFigures]  # those with enough cases


class ForecastValidation(Validation):
    patients: int
    rmse_vs_last_value: float
    coverage: float
    features: dict[str, FeatureValidation]
    calibration: list[CalibrationPoint]
    events: NotRequired[dict[str, EventValidation]]
    notes: NotRequired[list[str]]  # of `Model.evaluate`: what looks wrong in the table


class FollowUpSummary(CohortSummary):
    follow_up: float  # the median time from a first visit to the last
    horizon: float  # the longest time after a first visit that the cohort covers


class ModelOptions(FitOptions):
    """The arguments of `fit`, and the fields of its `Settings`."""

    members: int
    feedback: bool
    state: str
    units: int
    constants: bool
    clock: bool
    likelihood: bool
    penalty: str
    sparsity: float
    identify: bool
    threshold: float
    voters: int
    hidden: NotRequired[int]
    push: float


class Card(CardHeader):
    """The card of a `Model`."""

    settings: ModelOptions
    knowledge: dict[str, list[list[str]]]
    cohort: FollowUpSummary
    limits: dict[str, list[float | None]]  # by feature; None is no limit
    spread: NotRequired[float]  # format 1 only
    validation: ForecastValidation


def card_header(seed: int, source: Mapping[str, Any] | None, notes: Iterable[str]) -> CardHeader:
    return {"version": __version__, "seed": seed, "source": dict(source or {}), "notes": list(notes)}


def cohort_summary(cohort: Cohort) -> CohortSummary:
    return {"patients": len(cohort.patients), "visits": len(cohort.times), "time_unit": cohort.time_unit}
