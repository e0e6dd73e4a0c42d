"""The prediction intervals on residuals of a known distribution, and the bias correction on a planted bias."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from ctp_engine.dynamics.histories import Histories
from ctp_engine.ensemble.bias_correction import N_BIAS_REGRESSORS
from ctp_engine.evaluation.backtest import Backtest
from ctp_engine.learning.calibration import Calibration, cross_fitted_forecasts, residual_quantiles

POOLED = np.array([True, True])


def backtest(*residuals):
    above = np.column_stack(residuals)
    zeros, ones = np.zeros_like(above), np.ones_like(above)
    regressors = np.zeros((*above.shape, N_BIAS_REGRESSORS))
    return Backtest(*[np.arange(len(above))] * 3, above, zeros, zeros, -above, above, ones, ones, regressors)


def evenly(distribution, count=20_000):
    return distribution.ppf((np.arange(count) + 0.5) / count)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_each_end_is_the_features_own_quantile(coverage):
    skewed, wide, tail = stats.gumbel_r(), stats.norm(scale=2), (1 - coverage) / 2
    found = residual_quantiles(backtest(evenly(skewed), evenly(wide)), POOLED, coverage)
    np.testing.assert_allclose(
        found, [[-each.ppf(tail) for each in (skewed, wide)], [each.isf(tail) for each in (skewed, wide)]], atol=0.02
    )


def test_a_feature_without_measurements_borrows_the_others_and_no_measurement_at_all_is_normal():
    wide = evenly(stats.norm(scale=2))
    np.testing.assert_allclose(residual_quantiles(backtest(wide, wide * np.nan), POOLED, 0.9), 2 * 1.645, atol=0.01)
    np.testing.assert_allclose(residual_quantiles(backtest([], []), POOLED, 0.9), 1.645, atol=0.001)


def test_a_patient_has_no_say_in_the_calibration_that_judges_them(planted, planted_model):
    cohort, space = planted(60, 8), planted_model.ensemble.space
    rows = Backtest.of(planted_model.ensemble, cohort, Histories.of(cohort, space))
    moved = replace(rows, actual=rows.actual + 30 * (rows.patient == 0)[:, None])
    before, after = (cross_fitted_forecasts([each], space)[0] for each in (rows, moved))
    np.testing.assert_array_equal(before.mean[before.patient == 0], after.mean[after.patient == 0])


def test_the_bias_correction_removes_a_planted_drift_and_leaves_the_other_features(planted, planted_model):
    ensemble, salt = planted_model.ensemble, planted_model.schema.features.index("salt")
    members = ensemble.members.weights["intercept"].clone()
    members[:, salt] += 0.7
    drifting = replace(
        ensemble,
        members=ensemble.members.with_weights({"intercept": members}),
        bias_coefficients=0 * ensemble.bias_coefficients,
    )

    def backtest_of(each, seed):
        cohort = planted(500, seed)
        return Backtest.of(each, cohort, Histories.of(cohort, ensemble.space))

    corrected, control = (
        Calibration.fit([backtest_of(each, 6)], ensemble.space).applied(each)
        for each in (drifting, replace(drifting, members=ensemble.members))
    )
    before, after = (np.nanmean(backtest_of(each, 7).above[:, salt]) for each in (drifting, corrected))
    assert before < -0.3
    assert abs(after) < 0.1
    others = (np.delete(each.bias_coefficients.numpy(), salt, axis=0) for each in (corrected, control))
    np.testing.assert_allclose(*others, atol=0.01)  # each member reads all the features together
