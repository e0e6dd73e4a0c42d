"""The usual alternative: a linear mixed model for each feature, fitted by statsmodels."""

import warnings

import numpy as np
import torch
from jaxtyping import Float, Int

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.evaluation.backtest import Backtest

_MAX_PATIENTS = 250  # of one fit, whose few parameters they settle


def mixed_model_forecasts(
    cohort: Cohort, space: StateSpace, backtest: Backtest, fold: Int[np.ndarray, " patient"]
) -> Float[np.ndarray, "row feature"]:
    """For the backtest's rows, each by a model of the other folds. NaN for a feature that none could be fitted to.

    On the feature's even scale, it has a random intercept and slope in time. The fixed effects are the time, the static
    columns, and each treatment's last dose and cumulative dose. Later doses are taken to stay as last shown.
    """
    histories, patient = Histories.of(cohort, space), cohort.patient_index
    time = (cohort.times - cohort.first_times[patient]) / space.time_scale.sd
    dose = histories.dose[histories.is_visit]
    before = np.where(cohort.visit_number[:, None] > 0, np.roll(dose, 1, axis=0), 0.0)
    total = (before * np.diff(time, prepend=0.0)[:, None]).cumsum(0)
    total -= total[cohort.starts[patient]]
    entry = (cohort.first_times[patient] - space.time_scale.mean) / space.time_scale.sd
    design = np.column_stack([np.ones(len(time)), time, entry, histories.static[patient], before, total])
    last, asked = backtest.last_shown, design[backtest.visit]
    asked[:, design.shape[1] - 2 * dose.shape[1] :] = np.hstack(
        [dose[last], total[last] + dose[last] * (time[backtest.visit] - time[last])[:, None]]
    )
    shown_until = np.zeros(len(fold), dtype=np.int64)
    shown_until[backtest.patient] = last
    is_shown = np.arange(len(time)) <= shown_until[patient]

    scale = space.encoding.feature_scale()
    values, forecasts = (
        scale.transform(space.schema.numbers(cohort, space.features)),
        np.full(backtest.actual.shape, np.nan),
    )
    for own in np.unique(fold[backtest.patient]):
        others, rows = np.flatnonzero(fold != own), fold[backtest.patient] == own
        is_training = np.isin(patient, np.random.default_rng(0).permutation(others)[:_MAX_PATIENTS])
        for feature, measured in enumerate(values.T):
            known = ~np.isnan(measured)
            if fitted := _fit(measured[known & is_training], design[known & is_training], patient[known & is_training]):
                fixed, covariance = fitted
                # The best linear unbiased prediction of each patient's intercept and slope, from the visits shown.
                basis = design[:, :2] * (known & is_shown)[:, None]
                information = np.add.reduceat(basis[:, :, None] * basis[:, None], cohort.starts[:-1])
                score = np.add.reduceat(basis * np.nan_to_num(measured - design @ fixed)[:, None], cohort.starts[:-1])
                random = np.linalg.solve(np.eye(2) + covariance @ information, covariance @ score[..., None])[..., 0]
                forecasts[rows, feature] = (asked @ fixed + (asked[:, :2] * random[backtest.patient]).sum(1))[rows]
    return scale.inverse(torch.tensor(forecasts)).numpy().clip(*space.limits)


def _fit(
    values: Float[np.ndarray, " visit"],
    design: Float[np.ndarray, "visit regressor"],
    patient: Int[np.ndarray, " visit"],
) -> tuple[Float[np.ndarray, " regressor"], Float[np.ndarray, "2 2"]] | None:
    """The fixed effects, and the covariance of the random ones over the residual variance."""
    from scipy.linalg import orth
    from statsmodels.regression.mixed_linear_model import MixedLM  # slow to import, and only a validation needs it

    if len(values) < len(np.unique(patient)) + design.shape[1] + 2:
        return None
    basis = orth(design.T)  # a category's levels add up to the intercept, and patients may all enter at one time
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a variance on its boundary is a valid fit
        try:
            fitted = MixedLM(values, design @ basis, patient, design[:, :2]).fit(method="bfgs", maxiter=30, gtol=1e-3)
        except np.linalg.LinAlgError:
            return None
    return basis @ fitted.fe_params, np.asarray(fitted.cov_re) / fitted.scale
