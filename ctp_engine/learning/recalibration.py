"""Fitting the correction of the hazards to what followed the landmarks, and judging the risks that result."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.ensemble.bias_correction import N_BIAS_REGRESSORS
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.evaluation.card import EventValidation
from ctp_engine.evaluation.landmarks import LandmarkHazards, step_knots
from ctp_engine.learning.context import FitContext

_PRIOR_SD = 0.5  # of each coefficient
_ITERATIONS = 4


def recalibrate_hazards(
    context: FitContext, ensemble: Ensemble, patients: Int[np.ndarray, " chosen"]
) -> tuple[Ensemble, dict[str, EventValidation]]:
    """The ensemble with its correction, and the card's figures, in which each fold has that of the other folds."""
    folds, knots = np.unique(context.fold[patients]).tolist(), step_knots(ensemble)
    tasks = [_out_of_bag(context, ensemble, patients[context.fold[patients] == fold]) for fold in folds]
    rows = LandmarkHazards.concatenate(list(context.workers.map(LandmarkHazards.of, tasks)))
    coefficients, fold_of_row = hazard_coefficients(rows, knots), context.fold[rows.patient]
    judged = LandmarkHazards.concatenate(
        [
            rows.rows(fold_of_row == fold).corrected(hazard_coefficients(rows.rows(fold_of_row != fold), knots))
            for fold in folds
        ]
    )
    ensemble = replace(ensemble, hazard_coefficients=torch.tensor(coefficients).to(ensemble.hazard_coefficients))
    return ensemble, judged.risks(ensemble).validation(context.space.schema)


def hazard_coefficients(
    rows: LandmarkHazards, knots: Float[np.ndarray, " knot"]
) -> Float[np.ndarray, "event regressor"]:
    """A ridge Poisson regression by Fisher scoring, with the hazard of the members' mixture as its offset.

    A patient's landmarks share one event, so all of them together count as one patient.
    """
    n_events, step = rows.hazard.shape[-1], np.float32(knots[1])
    at_risk = (rows.time[:, None] - knots[:-1]).clip(0, step)[..., None]
    is_last = (knots[:-1] < rows.time[:, None]) & (rows.time[:, None] <= knots[1:])
    happened = is_last[..., None] & (rows.event[:, None, None] == np.arange(n_events))
    precision = len(rows.patient) / max(len(np.unique(rows.patient)), 1) / _PRIOR_SD**2
    coefficients = np.zeros((n_events, N_BIAS_REGRESSORS))
    for _ in range(_ITERATIONS * bool(len(rows.patient))):
        hazard = rows.corrected(coefficients).hazard
        total = hazard.sum(-1, keepdims=True) * step
        survival = np.exp(total / 2 - total.cumsum(2)) + np.float32(1e-20)
        expected = at_risk * (survival * hazard).sum(1) / survival.sum(1)
        score = np.einsum("pse,pser->er", happened - expected, rows.regressors) - precision * coefficients
        information = np.einsum("pser,pseq->erq", expected[..., None] * rows.regressors, rows.regressors)
        coefficients += np.linalg.solve(information + precision * np.eye(N_BIAS_REGRESSORS), score[..., None])[..., 0]
    return coefficients


def _out_of_bag(
    context: FitContext, ensemble: Ensemble, patients: Int[np.ndarray, " chosen"]
) -> tuple[Ensemble, Cohort, Bool[np.ndarray, " patient"]]:
    """The arguments of `LandmarkHazards.of` for one fold. A risk is far from linear in the state, so the members that
    left it out share all the draws."""
    own = np.flatnonzero(context.is_unseen[:, patients[0]])
    members = ensemble.members.select(np.sort(np.resize(own, ensemble.members.n_models)))
    return replace(ensemble, members=members), context.cohort, np.isin(np.arange(len(context.fold)), patients)
