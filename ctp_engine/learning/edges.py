"""The strength and sign of each edge, from the Jacobian at the states that patients are really in."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.kalman import kalman_filter
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.posterior import posterior_draws
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.knowledge import EdgeConstraints, Edges


@dataclass(frozen=True)
class EdgeFrequencies:
    """The share of the voters that have each edge, and its strength and slope averaged over all voters."""

    support: Float[np.ndarray, "effect cause"]
    strength: Float[np.ndarray, "effect cause"]
    slope: Float[np.ndarray, "effect cause"]


@torch.no_grad()
def states_at_visits(
    model: NeuralODE, dataset: Dataset, patients: int
) -> tuple[Float[Tensor, "model point augmented"], Float[Tensor, "model point exogenous"]]:
    """The estimated augmented states, and the exogenous inputs, at the knots of so many patients."""
    batch = dataset.evenly_spaced(patients, model.n_models)
    if model.estimator == "filter":
        steps = kalman_filter(model.vector_field, model.noise, batch, keep_steps=True)[1]
        return torch.cat([step.updated.mean for step in steps], 1), torch.cat([step.exogenous for step in steps], 1)
    first = model.with_weights({name: weight[:1] for name, weight in model.weights.items()})
    at_mean = model.mask.new_zeros(1, model.space.state_index.n_augmented)
    posterior = posterior_draws(first, dataset.evenly_spaced(patients), at_mean)
    random_effects = posterior.random_effects[0, :, None].expand(-1, len(batch.n_active), -1)
    states, exogenous = (
        torch.cat([part[:active, knot] for knot, active in enumerate(batch.n_active)])
        for part in (torch.cat([posterior.states[0], random_effects], dim=-1), posterior.exogenous)
    )
    return states.expand(model.n_models, -1, -1), exogenous.expand(model.n_models, -1, -1)


def inputs_at_visits(model: NeuralODE, dataset: Dataset, patients: int) -> Float[Tensor, "model point input"]:
    states, exogenous = states_at_visits(model, dataset, patients)
    return model.vector_field.inputs(states[..., model.space.state_index.states], exogenous)


@torch.no_grad()
def measure_edges(
    model: NeuralODE, inputs: Float[Tensor, "model point input"]
) -> tuple[Float[np.ndarray, "model effect cause"], Float[np.ndarray, "model effect cause"]]:
    """The strength and the mean slope of each edge.

    The strength is the root mean square change in the effect's derivative when the cause is one standard deviation
    higher, in the effect's standard deviations per unit of model time. A treatment's feedthrough counts too.
    """
    space, field = model.space, model.vector_field
    slopes = field.input_jacobian(inputs)
    slopes[..., space.input_index.exposures] += field.feedthrough[:, None]
    slopes = slopes * inputs.std(1)[:, None, None]
    sum_by_node = (space.node_of_input[:, None] == np.arange(len(space.nodes))).astype(float)
    squares, means = (part.mean(1).cpu().numpy() @ sum_by_node for part in (slopes.square(), slopes))
    return np.sqrt(squares), means


def edge_table(
    model: NeuralODE,
    inputs: Float[Tensor, "1 point input"],
    frequencies: EdgeFrequencies,
    constraints: EdgeConstraints,
    kept: Edges,
) -> pd.DataFrame:
    """`Model.votes`. A kept edge is measured on the final model, and any other on the voters."""
    nodes, allowed = np.array(model.space.nodes, dtype=object), constraints.allowed
    strength, slope = (part[0] for part in measure_edges(model, inputs))
    effect, cause = np.nonzero(allowed)
    columns = {
        "support": frequencies.support,
        "strength": np.where(kept, strength, frequencies.strength).round(4),
        "sign": np.where(np.where(kept, slope, frequencies.slope) < 0, -1, 1),
        "kept": kept,
        "origin": np.select([constraints.required, constraints.fixed], ["required", "treatment"], "learned"),
    }
    return pd.DataFrame({"cause": nodes[cause], "effect": nodes[effect]} | {k: v[allowed] for k, v in columns.items()})
