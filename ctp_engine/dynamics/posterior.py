"""Posterior draws of a patient's latent states and random effects, given all their visits."""

from dataclasses import dataclass
from itertools import islice

import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.batches import Batch
from ctp_engine.dynamics.encoder import decode, encode, initial_state
from ctp_engine.dynamics.kalman import FilterStep, exogenous_inputs, rts_smoother
from ctp_engine.dynamics.neural_ode import NeuralODE


@dataclass(frozen=True)
class PosteriorDraws:
    """One draw per model, at every knot or at the last one alone."""

    states: Float[Tensor, "model patient knot state"]
    exogenous: Float[Tensor, "model patient knot exogenous"]
    random_effects: Float[Tensor, "model patient random_effect"]  # unconstrained, for `RandomEffects.of`
    last_residual: Float[Tensor, "model patient feature"]
    """Each feature's latest measured number minus its estimate then, in sds of the measurement noise."""


@torch.no_grad()
def posterior_draws(
    model: NeuralODE, batch: Batch, standard_normal: Float[Tensor, "model augmented"], with_past: bool = True
) -> PosteriorDraws:
    """Reparametrised draws, `mean + cholesky @ standard_normal`. Each model estimates the states itself.

    A draw uses the same standard normal vector at every knot, so it is as smooth as the posterior mean. Without
    `with_past`, only the last knot is kept, which needs no smoother.
    """
    draw = _encoder_draws if model.estimator == "encoder" else _filter_draws
    return draw(model, batch, standard_normal[:, None], with_past)


def _filter_draws(
    model: NeuralODE, batch: Batch, standard_normal: Float[Tensor, "model 1 augmented"], with_past: bool
) -> PosteriorDraws:
    index, steps, filtered, exogenous = model.space.state_index, list[FilterStep](), [], []
    for step in model.filter(batch):
        steps = [*steps, step] if with_past else [step]
        filtered.append(step.updated.mean[..., index.states])
        exogenous.append(step.exogenous)
    last, own = _draw(steps[-1].updated.mean, steps[-1].updated.covariance, standard_normal), index.states
    earlier = [
        _draw(each.mean[..., own], each.covariance[..., own, own], standard_normal[..., own])
        for each in islice(rts_smoother(steps, model.noise), 1, None)
    ]
    states, at_knots = torch.stack([*earlier[::-1], last[..., own]], dim=2), torch.stack(exogenous, dim=2)
    residual = _latest_residual(model, batch, torch.stack(filtered, dim=2), at_knots)
    return PosteriorDraws(states, at_knots[:, :, -len(steps) :], last[..., index.random_effects], residual)


def _encoder_draws(
    model: NeuralODE, batch: Batch, standard_normal: Float[Tensor, "model 1 augmented"], with_past: bool
) -> PosteriorDraws:
    index = model.space.state_index
    mean, sd = encode(model.weights, batch)
    initial = initial_state(model.noise, batch, mean + sd * standard_normal)
    exogenous = exogenous_inputs(model.vector_field, batch)[0]
    states, exogenous = (
        decode(model.vector_field, index, initial, exogenous, batch.dt).movedim(0, 2),
        exogenous.movedim(0, 2),
    )
    kept, residual = slice(None if with_past else -1, None), _latest_residual(model, batch, states, exogenous)
    return PosteriorDraws(states[:, :, kept], exogenous[:, :, kept], initial[..., index.random_effects], residual)


def _latest_residual(
    model: NeuralODE,
    batch: Batch,
    states: Float[Tensor, "model patient knot state"],
    exogenous: Float[Tensor, "model patient knot exogenous"],
) -> Float[Tensor, "model patient feature"]:
    """0 where the latest measurement is an interval, or there is none."""
    outputs = model.vector_field.output(states.flatten(1, 2), exogenous.flatten(1, 2)).view(states.shape)
    latest = (batch.is_number + batch.is_interval).cumsum(0).argmax(0, keepdim=True)
    expected, measured, is_number = (
        each.take_along_dim(latest, dim=0)[0]
        for each in (outputs[..., model.space.state_index.features].movedim(2, 0), batch.lower, batch.is_number)
    )
    return is_number * (measured - expected) / model.noise.measurement_sd(expected)


def _draw(
    mean: Float[Tensor, "model patient n"],
    covariance: Float[Tensor, "model patient n n"],
    standard_normal: Float[Tensor, "model 1 n"],
) -> Float[Tensor, "model patient n"]:
    jittered = covariance.clone()
    jittered.diagonal(dim1=-2, dim2=-1).mul_(1 + 1e-5).add_(1e-9)
    return mean + (standard_normal[:, :, None] @ torch.linalg.cholesky_ex(jittered).L.mT)[:, :, 0]
