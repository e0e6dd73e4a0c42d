"""Making a drawn member's dynamics those that the Gaussian approximation assumed for it.

The approximation takes the vector field to be linear in its coordinates. Where features can stand in for one another, a
draw goes far along a direction in which their changes cancel, and what is not linear in them does not cancel.
On data with next to no noise the approximation itself can be far off, so the exact likelihood has the last word.
"""

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.dynamics.batches import BatchLoader
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.vector_field import RandomEffects
from ctp_engine.learning.objective import prior_precisions

Points = tuple[Float[Tensor, "1 point state"], Float[Tensor, "1 point exogenous"]]

_SHARES = (1.0, 0.3, 0.1, 0.03, 0.0)  # of the way from the start's rates to a draw's
_MAX_MISFIT = 0.5  # nats per measurement, which is what an error as large as the noise itself costs
_CHECKED = 16  # windows


def derivatives_at(models: NeuralODE, points: Points) -> Float[Tensor, "model point state"]:
    """Of a patient without random effects."""
    states, exogenous = (each.to(models.mask).expand(models.n_models, -1, -1) for each in points)
    return models.vector_field(states, RandomEffects(states.new_zeros(1), states.new_ones(1)), exogenous)


def matched(
    members: NeuralODE, target: Float[Tensor, "model point state"], points: Points, information: Float[Tensor, " state"]
) -> NeuralODE:
    """With the weights that the field is linear in moved until it is near the `target` at the cohort's `points`. It is
    a ridge regression under their priors, in which all the points together have a state's `information`."""
    field, precisions = members.vector_field, prior_precisions(members)
    terms = field.linear_terms(field.inputs(*(each.to(target).expand(members.n_models, -1, -1) for each in points)))
    design, widths = torch.cat(list(terms.values()), dim=-1), [each.shape[-1] for each in terms.values()]
    prior = torch.cat([precisions[name].view(field.n_states, -1) for name in terms], dim=1)
    weighted = design.mT * information[:, None, None] / target.shape[1]
    residual = (target - derivatives_at(members, points)).mT[..., None]
    changes = torch.linalg.solve(weighted @ design + torch.diag_embed(prior), weighted @ residual)[..., 0].split(
        widths, -1
    )
    weights = members.weights
    return members.with_weights(
        {name: weights[name] + change.reshape(weights[name].shape) for name, change in zip(terms, changes, strict=True)}
    )


def matched_within_noise(
    members: NeuralODE,
    target: Float[Tensor, "model point state"],
    start: NeuralODE,
    points: Points,
    information: Float[Tensor, " state"],
    loader: BatchLoader,
) -> NeuralODE:
    """`matched`, but a member that then misfits the visits goes only so far from the `start`'s rates towards its
    `target` as the noise allows, or else as far as fits best. It keeps its graph, so where features can stand in for
    one another, the members still disagree about effects."""
    origin, allowed = derivatives_at(start, points), _misfit(start, loader) + _MAX_MISFIT
    chosen, least = members, allowed.new_full((members.n_models,), torch.inf)
    for share in _SHARES:
        tried = matched(members, origin.lerp(target, share), points, information)
        misfit = _misfit(tried, loader).nan_to_num(torch.finfo(least.dtype).max)
        is_taken = (least > allowed) & (misfit < least)
        chosen, least = _where(is_taken, tried, chosen), torch.where(is_taken, misfit, least)
        if (least <= allowed).all():
            break
    return chosen


def _where(condition: Bool[Tensor, " model"], one: NeuralODE, other: NeuralODE) -> NeuralODE:
    return one.with_weights(
        {
            name: torch.where(condition.view(-1, *[1] * (each.dim() - 1)), each, other.weights[name])
            for name, each in one.weights.items()
        }
    )


@torch.no_grad()
def _misfit(models: NeuralODE, loader: BatchLoader) -> Float[Tensor, " model"]:
    """The negative log likelihood per measurement, in some evenly spaced windows."""
    windows = np.linspace(0, len(loader) - 1, min(_CHECKED, len(loader))).astype(int)
    batch = next(loader.batches(np.tile(windows, (1, models.n_models, 1))))
    measurements = (batch.is_number + batch.is_interval).sum((0, 2, 3))
    return models.to(torch.float32).loss(batch, None).sum(1) / measurements.clamp(min=1)
