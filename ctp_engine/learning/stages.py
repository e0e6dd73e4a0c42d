"""The stages of a fit, in their order. Each begins by naming itself and its share of the fit's time."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.ensemble.bias_correction import N_BIAS_REGRESSORS
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.evidence import Evidence
from ctp_engine.ensemble.support import Support
from ctp_engine.errors import FitError
from ctp_engine.evaluation.backtest import Backtest, IntervalQuantiles
from ctp_engine.evaluation.card import ForecastValidation
from ctp_engine.evaluation.validation import validate_forecasts
from ctp_engine.learning.calibration import Calibration, cross_fitted_forecasts
from ctp_engine.learning.context import FitContext
from ctp_engine.learning.descent import Budget
from ctp_engine.learning.edges import inputs_at_visits
from ctp_engine.learning.fast_links import with_other_orders
from ctp_engine.learning.hazards import with_posterior_hazards
from ctp_engine.learning.laplace import PosteriorMembers, posterior_members
from ctp_engine.learning.members import diverse_members
from ctp_engine.learning.recalibration import recalibrate_hazards
from ctp_engine.learning.starts import Start
from ctp_engine.learning.votes import count_event_votes, count_votes
from ctp_engine.questions.plausible import cohort_range
from ctp_engine.questions.relation import with_directions

_MAX_CALIBRATION_PATIENTS = 600
_AMPLE_PATIENTS = 250


def learn_starts(context: FitContext) -> NeuralODE:
    """Algorithms 1 and 2: independent models with every allowed edge, under the penalties that choose among them."""
    context.progress.begin("Learning the dynamics", 0.35)
    starts = context.training.untrained(context.space, context.generator)
    return context.training.learn_sparse(starts, Budget(context.steps(300), batch_size=20, learning_rate=0.025))


def refit_on_graphs(context: FitContext, starts: NeuralODE) -> NeuralODE:
    """Each start on its own graph, without the penalty on its edges."""
    context.progress.begin("Refitting on each graph", 0.45)
    effects, inputs = context.input_effects(starts), inputs_at_visits(starts.select([0]), context.visited, 48)[0]
    starts = with_other_orders(context.training.cut(starts, effects.strength), effects.decay, inputs, context.training)
    length = min(max(len(context.fold) / _AMPLE_PATIENTS, 0.6), 1.0)  # further passes over a small cohort fit its noise
    budget = Budget(context.steps(round(350 * length)), batch_size=round(32 * length), learning_rate=0.015)
    starts = context.training.refit(starts, budget)
    _require_finite(*starts.weights.values())
    return starts


def draw_members(context: FitContext, starts: NeuralODE) -> tuple[NeuralODE, Float[np.ndarray, "member outcome cause"]]:
    """The members, and each one's evidence for the edges that all of them simulate."""
    context.progress.begin("Drawing the members", 0.1)
    training, settings, start_of_member = context.training, context.training.settings, context.start_of_member
    pushed = None
    if settings.state == "encoder" or not settings.identify:
        resamples = [training.resamples[start] for start in start_of_member]
        budget = Budget(context.steps(50), batch_size=12, learning_rate=0.006)
        members = diverse_members(training.trainer, starts.select(start_of_member), resamples, budget, settings.push)
        strength = context.space.edge_strength(context.input_effects(members).strength)
        pushed = PosteriorMembers(members, (strength >= settings.threshold).astype(float))

    def tasks() -> Iterator[tuple[Start, int, PosteriorMembers | None]]:
        for position, start in enumerate(context.one_by_one(starts)):
            own = np.flatnonzero(start_of_member == position)
            yield start, len(own), pushed and PosteriorMembers(pushed.members.select(own), pushed.evidence[own])

    drawn = []
    for each in context.workers.map(_members_of, tasks()):
        drawn.append(each)
        context.progress.advance(0.0 if pushed else 1 / starts.n_models)
    members = NeuralODE.concatenate([each.members for each in drawn])
    _require_finite(*members.weights.values())
    return members, np.concatenate([each.evidence for each in drawn])


def _members_of(start: Start, count: int, pushed: PosteriorMembers | None) -> PosteriorMembers:
    """With their dynamics from the posterior, unless Algorithm 3 has `pushed` them apart."""
    drawn = pushed or posterior_members(start, count)
    if not start.model.space.events:
        return drawn
    members, of_events = with_posterior_hazards(drawn.members, start)
    return PosteriorMembers(members, np.concatenate([drawn.evidence, of_events], axis=1))


def assemble(
    context: FitContext, starts: NeuralODE, members: NeuralODE, evidence: Float[np.ndarray, "member outcome cause"]
) -> tuple[Ensemble, pd.DataFrame]:
    """The uncalibrated ensemble with the consensus of its graphs and the cohort's support, and the table of votes."""
    context.progress.begin("Calibrating the ranges", 0.1)
    space, index, device = context.space, context.space.state_index, context.device
    effects = context.input_effects(members, patients=24)
    constraints = context.training.constraints
    votes = count_votes(members, effects, evidence[:, index.features], constraints)
    inputs = inputs_at_visits(starts.select([0]), context.visited, _MAX_CALIBRATION_PATIENTS)[0]
    _require_finite(inputs)
    ensemble = Ensemble(
        members,
        MemberDraws.sample(members.n_models, index.n_states, context.generator, device),
        Support.fit(space, votes.consensus, inputs, context.generator),
        Evidence.of(context.cohort, space, np.median(effects.decay, axis=0)),
        cohort_range(space, inputs),
        interval_quantiles=torch.ones(2, index.n_features, device=device),
        bias_coefficients=torch.zeros(index.n_features, N_BIAS_REGRESSORS, device=device),
        horizon=context.horizon,
        hazard_coefficients=torch.zeros(len(space.events), N_BIAS_REGRESSORS, device=device),
    )
    tables = [votes.table(space)]
    if constraints.events:
        tables.append(
            count_event_votes(members, inputs, evidence[:, index.n_features :], constraints.events).table(space)
        )
    return ensemble, with_directions(pd.concat(tables, ignore_index=True), ensemble)


def calibrate(context: FitContext, ensemble: Ensemble) -> tuple[Ensemble, IntervalQuantiles, ForecastValidation]:
    """The bias correction, the prediction intervals and the card's figures, all from out-of-bag forecasts: each patient
    is forecast by the members whose start left them out."""
    rng, space = context.training.trainer.rng, context.space
    patients = rng.permutation(np.flatnonzero(context.is_unseen.any(0) & (context.cohort.follow_up > 0)))
    most = math.ceil(_MAX_CALIBRATION_PATIENTS * context.dataset.batch_factor)
    is_chosen = np.isin(np.arange(len(context.fold)), patients[:most])
    cohort, backtests = context.cohort.take(is_chosen[context.cohort.patient_index]), []
    histories, is_unseen = Histories.of(cohort, space), context.is_unseen[:, is_chosen]
    shares = (0.5, rng.uniform(0.0, 0.8, len(histories)))
    for backtest in context.workers.map(
        Backtest.of, [(ensemble, cohort, histories, each, is_unseen) for each in shares]
    ):
        backtests.append(backtest)
        context.progress.advance(0.5)
    _require_finite(*(torch.tensor(backtest.mean) for backtest in backtests))
    calibration = Calibration.fit(backtests, space)
    validation = validate_forecasts(*cross_fitted_forecasts(backtests, space), space)
    ensemble = calibration.applied(ensemble)
    if space.events:
        # Patients with a single visit count here: they are often those whose event came first.
        patients = rng.permutation(np.flatnonzero(context.is_unseen.any(0)))[:most]
        ensemble, validation["events"] = recalibrate_hazards(context, ensemble, patients)
    context.progress.finish()
    return ensemble, calibration.quantiles, validation


def _require_finite(*tensors: Tensor) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise FitError("The fit diverged, so there is no model. Look for extreme values or times, or try another seed.")
