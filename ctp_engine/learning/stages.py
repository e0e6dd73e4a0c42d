"""The stages of a fit, in their order. Each begins by naming itself and its share of the fit's time."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.ensemble.bias_correction import N_BIAS_REGRESSORS
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.support import Support
from ctp_engine.errors import FitError
from ctp_engine.evaluation.backtest import Backtest
from ctp_engine.evaluation.card import ForecastValidation
from ctp_engine.evaluation.validation import COVERAGE_LEVELS, NOMINAL_COVERAGE, IntervalQuantiles, validate_forecasts
from ctp_engine.learning.calibration import calibration_factor, residual_quantiles, with_bias_correction
from ctp_engine.learning.context import FitContext
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.edges import EdgeFrequencies, inputs_at_visits
from ctp_engine.learning.identification import input_mask
from ctp_engine.learning.knowledge import Edges
from ctp_engine.learning.members import diverse_members, recentred, tolerated_spread
from ctp_engine.learning.training import Budget

_MAX_CALIBRATION_PATIENTS = 600


def learn_dynamics(context: FitContext) -> NeuralODE:
    """Algorithm 1: one model with every allowed edge, under the sparsity penalty and the acyclicity constraint."""
    context.progress.begin("Learning the dynamics", 0.24)
    search, settings, seed = context.search, context.search.settings, context.arguments.seed
    mask = input_mask(context.space, search.constraints.allowed, settings.clock).to(context.device)
    model = NeuralODE.untrained(context.space, mask, settings.units, settings.state, settings.constants, seed)
    return search.learn_sparse(model, Budget(context.steps(300), batch_size=64, learning_rate=0.025))


def vote_on_edges(context: FitContext, model: NeuralODE) -> tuple[NeuralODE, EdgeFrequencies]:
    """Algorithm 2: how often each edge survives in copies of the model that go on with bootstrap resamples."""
    context.progress.begin("Voting on the edges", 0.125)
    if not context.search.settings.identify:
        return model, context.search.edge_frequencies(model)
    rounds = [Budget(context.steps(steps), batch_size=24, learning_rate=0.012) for steps in (100, 50)]
    return context.search.vote(model, rounds)


def refit_on_graph(context: FitContext, model: NeuralODE, frequencies: EdgeFrequencies) -> tuple[NeuralODE, Edges]:
    """The point estimate on the majority's graph, and that graph without the edges that then fade."""
    context.progress.begin("Refitting on the graph", 0.21)
    search, graph = context.search, context.search.majority_graph(frequencies)
    budget = Budget(context.steps(250), batch_size=64, learning_rate=0.015)
    model = search.refit(context.trainer, search.masked(model, graph), budget, early_stopping=True)
    _require_finite(context.trainer.validation_loss(model), *model.weights.values())
    graph = search.pruned(model, graph)
    return search.masked(model, graph), graph


def spread_members(context: FitContext, point_estimate: NeuralODE) -> tuple[Ensemble, float]:
    """Algorithm 3: the uncalibrated ensemble, and the factor by which its members' spread was scaled."""
    context.progress.begin("Spreading the members", 0.15)
    trainer, index, count = context.trainer, context.space.state_index, context.arguments.members
    budget = Budget(context.steps(50), batch_size=12, learning_rate=0.006)
    members = diverse_members(trainer, point_estimate, count, budget, context.search.settings.push)
    spread = tolerated_spread(trainer, point_estimate, members)
    members = recentred(members, point_estimate, spread)
    inputs = inputs_at_visits(point_estimate, trainer.dataset, _MAX_CALIBRATION_PATIENTS)
    _require_finite(inputs, *members.weights.values())
    follow_up = context.cohort.follow_up
    ensemble = Ensemble(
        point_estimate,
        members,
        MemberDraws.sample(count, index.n_states, context.generator, context.device),
        Support.fit(context.space, point_estimate.mask, inputs[0], context.generator),
        interval_quantiles=torch.ones(2, index.n_features, device=context.device),
        bias_coefficients=torch.zeros(index.n_states, N_BIAS_REGRESSORS, device=context.device),
        horizon=float(np.quantile(follow_up[follow_up > 0], 0.98)),
    )
    return ensemble, spread


def calibrate(context: FitContext, ensemble: Ensemble) -> tuple[Ensemble, IntervalQuantiles, ForecastValidation]:
    """The bias correction and the prediction intervals from the training patients, checked on the held-out ones."""
    context.progress.begin("Calibrating the ranges", 0.08)
    space, histories = context.space, context.histories.select(context.training[:_MAX_CALIBRATION_PATIENTS])
    ensemble = with_bias_correction(ensemble, histories, context.cohort)
    in_sample = Backtest.of(ensemble, histories, share=context.trainer.rng.uniform(0.2, 0.8, len(histories)))
    is_pooled = ~space.is_binary[space.state_index.features]
    quantiles = {level: residual_quantiles(in_sample, is_pooled, level) for level in COVERAGE_LEVELS}

    # The card gives the coverage of the intervals before the held-out patients rescale them.
    held_out = Backtest.of(ensemble, context.histories.select(np.sort(context.held_out)))
    validation = validate_forecasts(held_out, context.cohort, space, quantiles)
    _require_finite(torch.tensor(validation["rmse_vs_last_value"]))
    context.progress.advance(1.0)
    factor = calibration_factor(held_out, quantiles[NOMINAL_COVERAGE], is_pooled, len(context.training))
    quantiles = {level: each * factor for level, each in quantiles.items()}
    nominal = torch.tensor(quantiles[NOMINAL_COVERAGE], dtype=torch.float32, device=context.device)
    return replace(ensemble, interval_quantiles=nominal), quantiles, validation


def learn_from_everyone(context: FitContext, ensemble: Ensemble) -> tuple[Ensemble, Float[Tensor, "1 point input"]]:
    """The ensemble after its point estimate has learned to forecast all patients, and the inputs at their visits.

    That is another model on more patients, so it gets a support and a bias correction of its own.
    """
    context.progress.begin("Learning from the held-out patients", 0.13)
    trainer = replace(context.trainer, dataset=Dataset.of(context.histories, context.device), forecasting=True)
    budget = Budget(context.steps(100), batch_size=96, learning_rate=0.008)
    point_estimate = context.search.refit(trainer, ensemble.point_estimate, budget, early_stopping=False)
    _require_finite(trainer.validation_loss(point_estimate), *point_estimate.weights.values())
    inputs = inputs_at_visits(point_estimate, trainer.dataset, _MAX_CALIBRATION_PATIENTS)
    ensemble = replace(
        ensemble,
        point_estimate=point_estimate,
        members=recentred(ensemble.members, point_estimate),
        support=Support.fit(context.space, point_estimate.mask, inputs[0], context.generator),
    )
    patients = trainer.rng.permutation(len(context.histories))[:_MAX_CALIBRATION_PATIENTS]
    ensemble = with_bias_correction(ensemble, context.histories.select(patients), context.cohort)
    context.progress.finish()
    return ensemble, inputs


def _require_finite(*tensors: Tensor) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise FitError("The fit diverged, so there is no model. Look for extreme values or times, or try another seed.")
