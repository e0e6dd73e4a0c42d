"""Posterior draws of a patient's latent states and random effects, given all their visits."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.batches import Batch
from ctp_engine.dynamics.encoder import decode, encode, exogenous_at_knots, initial_state
from ctp_engine.dynamics.kalman import kalman_filter, rts_smoother
from ctp_engine.dynamics.neural_ode import NeuralODE


@dataclass(frozen=True)
class PosteriorDraws:
    states: Float[Tensor, "draw patient knot state"]
    random_effects: Float[Tensor, "draw patient random_effect"]  # unconstrained, for `RandomEffects.of`
    exogenous: Float[Tensor, "patient knot exogenous"]
    offset_variance_explained: Float[Tensor, "patient state"]  # 1 - posterior variance / prior variance


@torch.no_grad()
def posterior_draws(model: NeuralODE, batch: Batch, standard_normal: Float[Tensor, "draw augmented"]) -> PosteriorDraws:
    """Reparametrised draws, `mean + cholesky @ standard_normal`, under one model.

    A draw uses the same standard normal vector at every knot, so it is as smooth as the posterior mean.
    """
    draw = _encoder_draws if model.estimator == "encoder" else _smoother_draws
    return draw(model, batch, standard_normal)


def _smoother_draws(model: NeuralODE, batch: Batch, standard_normal: Float[Tensor, "draw augmented"]) -> PosteriorDraws:
    index = model.space.state_index
    steps = kalman_filter(model.vector_field, model.noise, batch, keep_steps=True)[1]
    smoothed = rts_smoother(steps, index)
    means = torch.cat([each.mean[..., index.states] for each in smoothed])
    covariances = torch.cat([each.covariance[..., index.states, index.states] for each in smoothed])
    states = means[..., None] + _cholesky(covariances) @ standard_normal[:, index.states].T

    mean, covariance = smoothed[-1].mean[0], smoothed[-1].covariance[0]
    effects = index.random_effects
    random_effects = mean[:, effects, None] + _cholesky(covariance)[:, effects] @ standard_normal.T
    variance_ratio = covariance.diagonal(dim1=-2, dim2=-1) / (model.noise.initial_cholesky[0] ** 2).sum(-1)
    return PosteriorDraws(
        states.permute(3, 1, 0, 2),
        random_effects.permute(2, 0, 1),
        torch.cat([step.exogenous for step in steps]).transpose(0, 1),
        1 - variance_ratio[:, index.offsets],
    )


def _encoder_draws(model: NeuralODE, batch: Batch, standard_normal: Float[Tensor, "draw augmented"]) -> PosteriorDraws:
    index = model.space.state_index
    mean, sd = encode(model.weights, batch)
    draws, patients = len(standard_normal), mean.shape[1]
    initial = torch.cat([initial_state(model.noise, batch, mean + sd * draw) for draw in standard_normal], dim=1)
    exogenous = exogenous_at_knots(model.vector_field, batch)
    states = decode(
        model.vector_field, index, initial, *(part.repeat(1, 1, draws, 1) for part in (exogenous, batch.dt))
    )
    return PosteriorDraws(
        states[:, 0].unflatten(1, (draws, patients)).permute(1, 2, 0, 3),
        initial[0, :, index.random_effects].unflatten(0, (draws, patients)),
        exogenous[:, 0].transpose(0, 1),
        (1 - sd[0, :, index.offsets] ** 2).clamp(0, 1),
    )


def _cholesky(covariance: Float[Tensor, "*batch n n"]) -> Float[Tensor, "*batch n n"]:
    jitter = torch.diag_embed(1e-5 * covariance.diagonal(dim1=-2, dim2=-1) + 1e-9)
    return torch.linalg.cholesky_ex(covariance + jitter).L
