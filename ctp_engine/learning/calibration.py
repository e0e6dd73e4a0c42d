"""Fitting the prediction intervals and the bias correction to backtests."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import torch
from jaxtyping import Bool, Float

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.dynamics.histories import Histories
from ctp_engine.ensemble.bias_correction import N_BIAS_REGRESSORS, bias_regressors
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.evaluation.backtest import Backtest, HistorySplit
from ctp_engine.evaluation.validation import NOMINAL_COVERAGE
from ctp_engine.questions.times import QueryTimes

_PRIOR_COUNT = 60  # measurements' worth of belief that a feature's residuals are like all the features'
_OPTIMISM = 11.0  # over the number of training patients: the share by which errors grow out of sample
_SHARES_SHOWN = (0.3, 0.5, 0.7)  # of a history, in the backtests for the bias correction
_RIDGE = 60.0  # measurements' worth of belief in no bias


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


def calibration_factor(
    held_out: Backtest,
    quantiles: Float[np.ndarray, "2 feature"],
    is_pooled: Bool[np.ndarray, " feature"],
    n_training: int,
) -> float:
    """The factor on in-sample `quantiles` that gives held-out patients the nominal coverage, as in split conformal
    prediction. With few measurements it is shrunk towards the optimism to be expected from `n_training` patients."""
    expected = 1 + min(_OPTIMISM / n_training, 0.5)
    scores = np.maximum(held_out.below / quantiles[0], held_out.above / quantiles[1])[:, is_pooled]
    scores = scores[~np.isnan(scores)]
    if not len(scores):
        return expected
    weight = len(scores) / (len(scores) + 10 * _PRIOR_COUNT)
    return float(np.quantile(scores, NOMINAL_COVERAGE).clip(0.7, 2.0) ** weight * expected ** (1 - weight))


def with_bias_correction(ensemble: Ensemble, histories: Histories, cohort: Cohort) -> Ensemble:
    """The ensemble with the bias coefficients that best forecast `histories`, which are a selection from `cohort`.

    Each feature has a ridge regression in its own units, with James-Stein shrinkage by a Wald statistic that treats
    each patient as a cluster.
    """
    space, device, n_regressors = ensemble.space, ensemble.device, N_BIAS_REGRESSORS
    ensemble = replace(ensemble, bias_coefficients=torch.zeros_like(ensemble.bias_coefficients))
    n_features, sd = len(space.features), np.array([column.sd for column in space.feature_columns])
    measured = np.full((len(histories.time), n_features), np.nan)
    measured[histories.is_visit] = space.schema.numbers(cohort, space.features)
    gram = np.zeros((n_features, n_regressors, n_regressors))
    scores = np.zeros((len(histories), n_features, n_regressors))
    for share in _SHARES_SHOWN:
        split = HistorySplit.of(histories, share)
        # Each patient's last shown visit is asked for too, since the regressors start from it.
        knots = np.insert(split.later, split.n_later.cumsum() - split.n_later, split.last_shown)
        query = QueryTimes(histories.time[knots], split.n_later + 1)
        for chunk, trajectories in split.forecasts(ensemble, query):
            states, mean = trajectories.states[:, 0], trajectories.values[:, 0].mean(0)
            elapsed = torch.tensor((chunk.times - chunk.times[:, :1]) / space.time_scale.unit, device=device)[..., None]
            value_per_state = (ensemble.readout.expected_values(states + 0.1).mean(0) - mean) / 0.1
            regressors = bias_regressors(states.mean(0)[:, :1], states.mean(0), elapsed.float())
            error = (measured[knots[chunk.rows]] - mean.cpu().numpy()[chunk.is_asked]) / sd
            design = (value_per_state[..., None] * regressors).cpu().numpy()[chunk.is_asked]
            design = design * (~np.isnan(error) / sd)[..., None]
            gram += np.einsum("rfi,rfj->fij", design, design)
            np.add.at(scores, query.patient_index[chunk.rows], design * np.nan_to_num(error)[..., None])
    score = scores.sum(0)[..., None]
    score_covariance = np.einsum("pfi,pfj->fij", scores, scores) + 1e-9 * np.eye(n_regressors)
    wald = (score * np.linalg.solve(score_covariance, score)).sum(1)
    ridge = np.linalg.solve(gram + _RIDGE * np.eye(n_regressors), score)[..., 0]
    coefficients = np.zeros(ensemble.bias_coefficients.shape)
    coefficients[space.state_index.features] = ridge * (1 - n_regressors / wald.clip(min=n_regressors))
    return replace(ensemble, bias_coefficients=torch.tensor(coefficients).to(ensemble.bias_coefficients))
