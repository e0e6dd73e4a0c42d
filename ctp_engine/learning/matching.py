"""Making a drawn member's dynamics those that the Gaussian approximation assumed for it.

The approximation takes the vector field to be linear in its coordinates. Where features can stand in for one another, a
draw goes far along a direction in which their changes cancel, and what is not linear in them does not cancel.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.vector_field import RandomEffects
from ctp_engine.learning.objective import prior_precisions

Points = tuple[Float[Tensor, "1 point state"], Float[Tensor, "1 point exogenous"]]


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
