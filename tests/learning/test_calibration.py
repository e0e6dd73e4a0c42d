"""The prediction intervals on residuals of a known distribution, and the bias correction on a planted bias."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from ctp_engine.dynamics.histories import Histories
from ctp_engine.evaluation.backtest import Backtest
from ctp_engine.learning.calibration import calibration_factor, residual_quantiles, with_bias_correction

POOLED = np.array([True, True])


def backtest(*residuals):
    above = np.column_stack(residuals)
    return Backtest(None, np.zeros_like(above), -above, above)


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


def test_held_out_patients_rescale_the_intervals_as_far_as_their_number_allows():
    quantiles, wider = np.full((2, 2), 1.645), stats.norm(scale=1.5)
    many, few, none = (
        calibration_factor(backtest(*[evenly(wider, count)] * 2), quantiles, POOLED, 1000) for count in (50_000, 20, 0)
    )
    assert many == pytest.approx(1.5, abs=0.01)
    assert 1 < none < few < 1.1
    assert np.nanmean(backtest(*[evenly(wider)] * 2).is_covered(many * quantiles)) == pytest.approx(0.9, abs=0.003)


def test_the_bias_correction_removes_a_planted_drift_and_leaves_the_other_features(planted, planted_model):
    ensemble, salt = planted_model.ensemble, planted_model.schema.features.index("salt")
    members = ensemble.members.weights["intercept"].clone()
    members[:, salt] += 0.7
    drifting = replace(
        ensemble,
        members=ensemble.members.with_weights({"intercept": members}),
        bias_coefficients=0 * ensemble.bias_coefficients,
    )
    training, unseen = planted(150, 6), Histories.of(planted(150, 7), ensemble.space)
    corrected, control = (
        with_bias_correction(each, Histories.of(training, ensemble.space), training) for each in (drifting, ensemble)
    )
    before, after = (np.nanmean(Backtest.of(each, unseen).above[:, salt]) for each in (drifting, corrected))
    assert before < -0.3
    assert abs(after) < 0.1
    others = (np.delete(each.bias_coefficients.numpy(), salt, axis=0) for each in (corrected, control))
    np.testing.assert_allclose(*others, atol=1e-4)
