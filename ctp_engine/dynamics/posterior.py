"""Posterior draws of a patient's latent states and random effects, given all their visits."""

from dataclasses import dataclass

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
    steps: list[FilterStep] = []
    index, residual = model.space.state_index, torch.zeros_like(batch.lower[0])
    for knot, step in enumerate(model.filter(batch)):
        steps = [*steps, step] if with_past else [step]
        residual = _latest_residual(model, batch, knot, step.updated.mean[..., index.states], step.exogenous, residual)
    states = [
        _draw(
            each.mean[..., index.states],
            each.covariance[..., index.states, index.states],
            standard_normal[..., index.states],
        )
        for each in rts_smoother(steps, model.noise)
    ]
    last = _draw(steps[-1].updated.mean, steps[-1].updated.covariance, standard_normal)
    exogenous = torch.stack([step.exogenous for step in steps], dim=2)
    return PosteriorDraws(torch.stack(states[::-1], dim=2), exogenous, last[..., index.random_effects], residual)


def _encoder_draws(
    model: NeuralODE, batch: Batch, standard_normal: Float[Tensor, "model 1 augmented"], with_past: bool
) -> PosteriorDraws:
    index, residual = model.space.state_index, torch.zeros_like(batch.lower[0])
    mean, sd = encode(model.weights, batch)
    initial = initial_state(model.noise, batch, mean + sd * standard_normal)
    exogenous = exogenous_inputs(model.vector_field, batch)[0]
    states = decode(model.vector_field, index, initial, exogenous, batch.dt)
    for knot in range(len(states)):
        residual = _latest_residual(model, batch, knot, states[knot], exogenous[knot], residual)
    kept = slice(None) if with_past else slice(-1, None)
    return PosteriorDraws(
        states[kept].movedim(0, 2), exogenous[kept].movedim(0, 2), initial[..., index.random_effects], residual
    )


def _latest_residual(
    model: NeuralODE,
    batch: Batch,
    knot: int,
    states: Float[Tensor, "model patient state"],
    exogenous: Float[Tensor, "model patient exogenous"],
    before: Float[Tensor, "model patient feature"],
) -> Float[Tensor, "model patient feature"]:
    expected = model.vector_field.output(states, exogenous)[..., model.space.state_index.features]
    residual = (batch.lower[knot] - expected) / model.noise.measurement_sd(expected)
    return torch.where(batch.is_number[knot] > 0, residual, before * (1 - batch.is_interval[knot]))


def _draw(
    mean: Float[Tensor, "model patient n"],
    covariance: Float[Tensor, "model patient n n"],
    standard_normal: Float[Tensor, "model 1 n"],
) -> Float[Tensor, "model patient n"]:
    jitter = torch.diag_embed(1e-5 * covariance.diagonal(dim1=-2, dim2=-1) + 1e-9)
    return mean + (torch.linalg.cholesky_ex(covariance + jitter).L * standard_normal[:, :, None]).sum(-1)
