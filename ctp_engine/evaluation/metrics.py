"""Measures of forecasts and risks, for both kinds of model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from ctp_engine.evaluation.card import Errors, Validation

Guess = Float[np.ndarray, " n"] | float

_BOOTSTRAPS = 200


def rmse(errors: Float[np.ndarray, "*batch"]) -> float:
    """The root mean square, without the errors that are NaN."""
    return float(np.sqrt(np.nanmean(errors**2)))


def forecast_errors(truth: Float[np.ndarray, " n"], forecast: Guess, last_value: Guess, population: Guess) -> Errors:
    """A forecast's RMSE, beside those of carrying the last value forward and of the population mean."""
    return {
        "rmse": rmse(forecast - truth),
        "last_value_rmse": rmse(last_value - truth),
        "population_rmse": rmse(population - truth),
    }


def auc(
    truth: Float[np.ndarray, " n"], score: Float[np.ndarray, " n"], weight: Float[np.ndarray, " n"] | float = 1.0
) -> float | None:
    """The area under the ROC curve: how often a 1 outscores a 0, with ties as half. None unless both have weight."""
    rank = np.unique(score, return_inverse=True)[1]
    yes, no = np.bincount(rank, weight * (truth == 1)), np.bincount(rank, weight * (truth == 0))
    return float(yes @ (no.cumsum() - no / 2) / (yes.sum() * no.sum())) if yes.any() and no.any() else None


def patient_bootstrap(patient: Int[np.ndarray, " row"]) -> Iterator[Int[np.ndarray, " row"]]:
    """How often each row counts, in each of the same resamples of the patients."""
    distinct, cluster = np.unique(patient, return_inverse=True)
    rng = np.random.default_rng(0)
    for _ in range(_BOOTSTRAPS):
        yield np.bincount(rng.integers(len(distinct), size=len(distinct)), minlength=len(distinct))[cluster]


def percentile_interval(resampled: Float[np.ndarray, " resample *figure"]) -> Float[np.ndarray, " 2 *figure"]:
    """95%, from the resamples that have the figure."""
    ordered, count = np.sort(resampled, axis=0), (~np.isnan(resampled)).sum(0)
    return np.take_along_axis(ordered, np.multiply.outer([0.025, 0.975], count - 1).round().astype(np.int64), axis=0)


def censoring_weights(
    time: Float[np.ndarray, " n"], is_censored: Bool[np.ndarray, " n"], horizon: float
) -> Float[np.ndarray, " n"]:
    """Inverse probability of censoring weights, by Kaplan-Meier: 0 for a patient whose fate at `horizon` is unknown.

    With them, a mean of "had this event by then" is the Aalen-Johansen estimate of its cumulative incidence.
    """
    from scipy.stats import CensoredData, ecdf  # slow to import, and no question needs it

    just_before = np.nextafter(time, -np.inf)  # of two that end at one time, the event comes first
    followed = ecdf(CensoredData(uncensored=time[is_censored], right=just_before[~is_censored])).sf
    chance = followed.evaluate(np.minimum(just_before, horizon))
    return np.where(is_censored & (time <= horizon), 0.0, 1 / chance.clip(min=1e-12))


@dataclass(frozen=True)
class ErrorRatio:
    """A forecast's RMSE over that of the last value, with its 95% interval."""

    estimate: float
    low: float
    high: float

    def validation(self, opening: str) -> Validation:
        """The verdict, as a sentence that goes on from `opening`."""
        if self.high < 1:
            finding = f"the forecasts erred {1 - self.estimate:.0%} less than carrying the last value forward"
            finding += f" (95% interval {1 - self.high:.0%} to {1 - self.low:.0%})"
        else:
            finding = "the model does not beat" if self.low >= 1 else "we cannot tell whether the model beats"
            finding += f" carrying the last value forward: its error is {self.estimate:.2f} times as large"
            finding += f" (95% interval {self.low:.2f} to {self.high:.2f})"
        return {
            "beats_last_value": self.high < 1,
            "interval": [self.low, self.high],
            "verdict": f"{opening}, {finding}.",
        }


def error_ratio(
    errors: Float[np.ndarray, " row *column"],
    last_value_errors: Float[np.ndarray, " row *column"],
    patient: Int[np.ndarray, " row"],
) -> ErrorRatio:
    """The interval is by the delta method on the logarithm, with a cluster per patient. NaN errors are left out."""
    from scipy.special import stdtrit  # slow to import, and no question needs it

    cluster = np.unique(patient, return_inverse=True)[1]
    own, other = (
        np.bincount(cluster, np.nansum(each.reshape(len(each), -1) ** 2, axis=1)) + 1e-18
        for each in (errors, last_value_errors)
    )
    estimate, freedom = float(np.sqrt(own.sum() / other.sum())), len(own) - 1
    influence = (own / own.sum() - other / other.sum()) / 2
    # One patient says nothing about the others, for which a hundredfold interval stands.
    margin = stdtrit(freedom, 0.975) * np.sqrt(influence @ influence * len(own) / freedom) if freedom else np.log(100)
    return ErrorRatio(estimate, estimate * float(np.exp(-margin)), estimate * float(np.exp(margin)))
