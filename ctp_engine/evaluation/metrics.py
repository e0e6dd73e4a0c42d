"""Measures of forecast error, for both kinds of model."""

import numpy as np
from jaxtyping import Float

from ctp_engine.evaluation.card import Errors

Guess = Float[np.ndarray, " n"] | float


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


def auc(truth: Float[np.ndarray, " n"], score: Float[np.ndarray, " n"]) -> float | None:
    """The area under the ROC curve, as the Mann-Whitney statistic. None unless `truth` has both 0 and 1."""
    from scipy.stats import mannwhitneyu  # slow to import, and no question needs it

    yes, no = score[truth == 1], score[truth == 0]
    if not len(yes) or not len(no):
        return None
    return float(mannwhitneyu(yes, no, method="asymptotic").statistic / (len(yes) * len(no)))
