"""Fitting the prediction intervals and the bias correction to backtests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float

from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.ensemble.bias_correction import N_BIAS_REGRESSORS
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.evaluation.backtest import Backtest, Coverage, IntervalQuantiles
from ctp_engine.evaluation.validation import COVERAGE_LEVELS
from ctp_engine.questions.summaries import NOMINAL_COVERAGE

_PRIOR_COUNT = 60  # measurements' worth of belief that a feature's residuals are like all the features'
_FOLDS = 5
_RIDGE = 60.0  # measurements' worth of belief in no bias
_MAX_SLOPE_RATIO = 100.0  # between the two ends of a feature's scale


@dataclass(frozen=True)
class Calibration:
    bias_coefficients: Float[np.ndarray, "feature regressor"]
    quantiles: IntervalQuantiles

    @classmethod
    def fit(cls, backtests: Sequence[Backtest], space: StateSpace) -> Self:
        rows = Backtest.concatenate(backtests)
        coefficients = bias_coefficients(rows, np.array([column.sd for column in space.feature_columns]))
        corrected, is_pooled = rows.corrected(coefficients), ~space.is_binary[space.state_index.features]
        return cls(coefficients, {level: residual_quantiles(corrected, is_pooled, level) for level in COVERAGE_LEVELS})

    def applied(self, ensemble: Ensemble) -> Ensemble:
        like = ensemble.interval_quantiles
        quantiles, coefficients = (
            torch.tensor(each).to(like) for each in (self.quantiles[NOMINAL_COVERAGE], self.bias_coefficients)
        )
        return replace(ensemble, interval_quantiles=quantiles, bias_coefficients=coefficients)


def cross_fitted_forecasts(backtests: Sequence[Backtest], space: StateSpace) -> tuple[Backtest, Coverage]:
    """The first backtest and its coverage, with each patient calibrated on other patients alone."""
    parts, covered = [], []
    for fold in range(_FOLDS):
        calibration = Calibration.fit([each.rows(each.patient % _FOLDS != fold) for each in backtests], space)
        parts.append(backtests[0].rows(backtests[0].patient % _FOLDS == fold).corrected(calibration.bias_coefficients))
        covered.append(parts[-1].coverage(calibration.quantiles))
    return Backtest.concatenate(parts), {
        level: np.concatenate([each[level] for each in covered]) for level in COVERAGE_LEVELS
    }


def residual_quantiles(
    backtest: Backtest, is_pooled: Bool[np.ndarray, " feature"], coverage: float
) -> Float[np.ndarray, "2 feature"]:
    """How many predictive sds below and above the forecast an equal-tailed interval of this `coverage` must end.

    Each feature's empirical quantile is shrunk towards that of the pooled features, or of a normal distribution.
    """
    level, quantiles = (1 + coverage) / 2, np.empty((2, len(is_pooled)))
    pooled = np.concatenate([backtest.below[:, is_pooled].ravel(), backtest.above[:, is_pooled].ravel()])
    pooled = pooled[~np.isnan(pooled)]
    prior = np.quantile(pooled, level) if len(pooled) > _PRIOR_COUNT else NormalDist().inv_cdf(level)
    for side, residuals in enumerate((backtest.below, backtest.above)):
        count = (~np.isnan(residuals)).sum(0)
        own = np.nanquantile(np.where(count > 0, residuals, prior), level, axis=0) if len(residuals) else prior
        quantiles[side] = (count * own + _PRIOR_COUNT * prior) / (count + _PRIOR_COUNT)
    return quantiles.clip(min=0.1)


def bias_coefficients(backtest: Backtest, sd: Float[np.ndarray, " feature"]) -> Float[np.ndarray, "feature regressor"]:
    """For each feature, a ridge regression of the errors in its own units, with James-Stein shrinkage by a Wald
    statistic that treats each patient as a cluster."""
    error, count = (backtest.actual - backtest.mean) / sd, N_BIAS_REGRESSORS
    design = backtest.regressors * (backtest.value_per_state * ~np.isnan(error) / sd)[..., None]
    scores = np.zeros((backtest.patient.max(initial=0) + 1, len(sd), count))
    np.add.at(scores, backtest.patient, design * np.nan_to_num(error)[..., None])
    score = scores.sum(0)[..., None]
    wald = (score * np.linalg.solve(np.einsum("pfi,pfj->fij", scores, scores) + 1e-9 * np.eye(count), score)).sum(1)
    ridge = np.linalg.solve(np.einsum("rfi,rfj->fij", design, design) + _RIDGE * np.eye(count), score)[..., 0]
    return ridge * (1 - count / wald.clip(min=count)) * _is_correctable(backtest)[:, None]


def _is_correctable(backtest: Backtest) -> Bool[np.ndarray, " feature"]:
    """Errors in a feature's own units mislead if some of its values are censored, since only the others have one, or if
    it spans orders of magnitude, since only the largest then count."""
    is_censored = (np.isnan(backtest.actual) & ~np.isnan(backtest.below)).any(0)
    if not len(backtest.patient):
        return ~is_censored
    flat, steep = np.quantile(backtest.value_per_state, [0.05, 0.95], axis=0)
    is_number = (np.nan_to_num(backtest.below + backtest.above) == 0).all(0)
    return ~is_censored & ~(is_number & (steep > _MAX_SLOPE_RATIO * flat))
