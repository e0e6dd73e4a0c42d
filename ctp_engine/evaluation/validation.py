"""A backtest's figures for the card, beside the simplest alternatives."""

import numpy as np

from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.errors import InputError
from ctp_engine.evaluation.backtest import Backtest, Coverage
from ctp_engine.evaluation.card import FeatureValidation, ForecastValidation
from ctp_engine.evaluation.metrics import auc, error_ratio, forecast_errors
from ctp_engine.questions.summaries import NOMINAL_COVERAGE
from ctp_engine.text import counted, quoted

COVERAGE_LEVELS = (0.5, 0.6, 0.7, 0.8, NOMINAL_COVERAGE, 0.95)


def validate_forecasts(backtest: Backtest, coverage: Coverage, space: StateSpace) -> ForecastValidation:
    actual, last, is_covered = backtest.actual, backtest.last_value, coverage[NOMINAL_COVERAGE]
    if np.isnan(actual).all():
        raise InputError("There is no later measurement to check a forecast on. Give patients with two or more visits.")

    features: dict[str, FeatureValidation] = {}
    for k, column in enumerate(space.feature_columns):
        measured = ~np.isnan(actual[:, k])
        truth, mean, last_value = (each[measured, k] for each in (actual, backtest.mean, last))
        figures: FeatureValidation = {"measurements": len(truth)}
        if column.kind == "yes_no":
            figures = {**figures, "auc": auc(truth, mean), "last_value_auc": auc(truth, last_value)}
        elif len(truth):
            errors = forecast_errors(truth, mean, last_value, column.mean)
            figures = {"measurements": len(truth), **errors, "coverage": float(is_covered[measured, k].mean())}
        features[column.name] = figures

    # Yes/no features have their AUC, and join the pooled figures only if no other feature was measured.
    pooled = ~space.is_binary[space.state_index.features] & ~np.isnan(actual).all(0)
    pooled |= not pooled.any()
    sd = np.array([column.sd for column in space.feature_columns])
    errors, last_value_errors = (((guess - actual) / sd)[:, pooled] for guess in (backtest.mean, last))
    ratio = error_ratio(errors, last_value_errors, backtest.patient)
    observed = {level: float(np.nanmean(each[:, pooled])) for level, each in coverage.items()}
    patients = len(np.unique(backtest.patient))
    verdict = ratio.validation(f"On the later visits of {counted(patients, 'patient')}")
    if unscored := [column.label for column in space.feature_columns if not features[column.name]["measurements"]]:
        verdict["verdict"] += f" That leaves out {quoted(unscored)}, for lack of measurements to check."
    return {
        "patients": patients,
        "rmse_vs_last_value": ratio.estimate,
        **verdict,
        "coverage": observed[NOMINAL_COVERAGE],
        "features": features,
        "calibration": [{"nominal": level, "observed": share} for level, share in observed.items()],
    }
