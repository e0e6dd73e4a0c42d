"""The strength and sign of each edge, from the Jacobian at the states that patients are really in."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.posterior import posterior_draws
from ctp_engine.learning.dataset import Dataset


@torch.no_grad()
def states_at_visits(
    model: NeuralODE, dataset: Dataset, patients: int
) -> tuple[Float[Tensor, "model point augmented"], Float[Tensor, "model point exogenous"]]:
    """The estimated augmented states, and the exogenous inputs, at the knots of so many patients."""
    batch = dataset.evenly_spaced(patients, model.n_models)
    if model.estimator == "filter":
        knots = [(step.updated.mean, step.exogenous) for step in model.filter(batch)]
    else:
        at_mean = posterior_draws(
            model, batch, model.mask.new_zeros(model.n_models, model.space.state_index.n_augmented)
        )
        knots = [
            (
                torch.cat([at_mean.states[:, :, knot], at_mean.random_effects], -1)[:, :active],
                at_mean.exogenous[:, :active, knot],
            )
            for knot, active in enumerate(batch.n_active)
        ]
    states, exogenous = zip(*knots, strict=True)
    return torch.cat(states, 1), torch.cat(exogenous, 1)


def inputs_at_visits(model: NeuralODE, dataset: Dataset, patients: int) -> Float[Tensor, "model point input"]:
    states, exogenous = states_at_visits(model, dataset, patients)
    return model.vector_field.inputs(states[..., model.space.state_index.states], exogenous)


@dataclass(frozen=True)
class InputEffects:
    """How far each state would move within the follow-up if an input stayed one standard deviation higher.

    That is in the state's standard deviations, so it depends neither on the unit of time nor on how often patients
    are seen.
    """

    strength: Float[np.ndarray, "model state input"]  # the root mean square over the patients' states
    mean: Float[np.ndarray, "model state input"]
    per_slope: Float[np.ndarray, "model state input"]  # the strength of a linear weight of 1
    decay: Float[np.ndarray, "model state"]  # the rate at which each state forgets, per unit of model time

    @classmethod
    @torch.no_grad()
    def of(cls, model: NeuralODE, inputs: Float[Tensor, "model point input"], follow_up: float) -> Self:
        """`follow_up` is in model time."""
        field, sd = model.vector_field, inputs.std(1)[:, None]
        jacobian = field.input_jacobian(inputs)
        decay = field.decay[:, 0] - jacobian.mean(1).diagonal(dim1=-2, dim2=-1)
        rate = decay.clamp(min=1e-3)[..., None]
        per_slope = -torch.expm1(-rate * follow_up) / rate * sd
        effects = jacobian * per_slope[:, None]
        effects[..., field.index.exposures] += (field.feedthrough * sd[..., field.index.exposures])[:, None]
        parts = (effects.square().mean(1).sqrt(), effects.mean(1), per_slope, decay)
        return cls(*(part.cpu().double().numpy() for part in parts))

    def of_model(self, position: int) -> Self:
        return type(self)(*(each[position, None] for each in vars(self).values()))
