"""A backtest's figures for the card, beside the simplest alternatives."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.errors import InputError
from ctp_engine.evaluation.backtest import Backtest
from ctp_engine.evaluation.card import FeatureValidation, ForecastValidation
from ctp_engine.evaluation.metrics import auc, forecast_errors, rmse

NOMINAL_COVERAGE = 0.9  # of `low` to `high`
COVERAGE_LEVELS = (0.5, 0.6, 0.7, 0.8, NOMINAL_COVERAGE, 0.95)

IntervalQuantiles = Mapping[float, Float[np.ndarray, "2 feature"]]  # by nominal coverage


def validate_forecasts(
    backtest: Backtest, cohort: Cohort, space: StateSpace, quantiles: IntervalQuantiles
) -> ForecastValidation:
    """`backtest` is of some or all of the patients in `Histories.of(cohort, space)`."""
    split, values = backtest.split, space.schema.numbers(cohort, space.features)
    visit_of_knot = np.cumsum(split.histories.is_visit) - 1
    actual = values[visit_of_knot[split.later]]
    if np.isnan(actual).all():
        raise InputError("There is no later measurement to check a forecast on. Give patients with two or more visits.")
    population = np.array([column.mean for column in space.feature_columns])
    last = cohort.carried_forward(values)[visit_of_knot[np.repeat(split.last_shown, split.n_later)]]
    last = np.where(np.isnan(last), population, last)
    is_covered = backtest.is_covered(quantiles[NOMINAL_COVERAGE])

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
    error, last_value_error = (rmse(((guess - actual) / sd)[:, pooled]) for guess in (backtest.mean, last))
    ratio = error / max(last_value_error, 1e-9)
    coverage = {level: float(np.nanmean(backtest.is_covered(each)[:, pooled])) for level, each in quantiles.items()}
    patients, beats_last_value = int(np.count_nonzero(split.n_later)), bool(ratio < 0.995)
    comparison = (
        f"the forecasts erred {1 - ratio:.0%} less than carrying the last value forward."
        if beats_last_value
        else f"the model does not beat carrying the last value forward: its error is {ratio:.2f} times as large."
    )
    return {
        "patients": patients,
        "rmse_vs_last_value": ratio,
        "beats_last_value": beats_last_value,
        "coverage": coverage[NOMINAL_COVERAGE],
        "features": features,
        "calibration": [{"nominal": level, "observed": share} for level, share in coverage.items()],
        "verdict": f"On the later visits of {patients:,} patients, {comparison}",
    }
