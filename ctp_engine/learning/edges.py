"""How strongly, and in which direction, each cause drives each feature in the states that patients are really in."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ctp_engine.dynamics.filter import run_filter
from ctp_engine.dynamics.layout import Array
from ctp_engine.dynamics.network import Network
from ctp_engine.dynamics.state import infer_past
from ctp_engine.learning.knowledge import Edges
from ctp_engine.learning.training import Sample


@dataclass(frozen=True)
class Ballot:
    """[effect, cause]: the share of the voters who found each edge, and its mean strength and slope among them."""

    support: Array
    strength: Array
    slope: Array


@torch.no_grad()
def typical_states(network: Network, sample: Sample, patients: int) -> tuple[Tensor, Tensor]:
    """Some patients' vectors and outside inputs at their nodes: [model, node, ...]."""
    batch = sample.some(patients, network.models)
    if network.reader == "filter":
        stops = run_filter(network.field, network.noise, batch, keep=True)[1]
        return torch.cat([stop.after.mean for stop in stops], 1), torch.cat([stop.outside for stop in stops], 1)
    first = network.having({name: weight[:1] for name, weight in network.weights.items()})
    past = infer_past(first, sample.some(patients), network.mask.new_zeros(1, 3 * network.layout.states))
    vectors = torch.cat([past.states[0], past.constants[0, :, None].expand(-1, len(batch.active), -1)], dim=-1)
    vectors, outside = (
        torch.cat([part[:count, node] for node, count in enumerate(batch.active)]) for part in (vectors, past.outside)
    )
    return vectors.expand(network.models, -1, -1), outside.expand(network.models, -1, -1)


def typical_inputs(network: Network, sample: Sample, patients: int) -> Tensor:
    vectors, outside = typical_states(network, sample, patients)
    return network.field.inputs(vectors[..., : network.layout.states], outside)


@torch.no_grad()
def measure_edges(network: Network, inputs: Tensor) -> tuple[Array, Array]:
    """The strength and the mean slope of each edge: [model, effect, cause].

    The strength is the root mean square change in the effect's rate when the cause is one standard deviation higher,
    in the effect's standard deviations per unit of the model's time. A treatment's shift of the level counts too.
    """
    layout, field = network.layout, network.field
    slopes = field.sensitivity(inputs)
    slopes[..., layout.dose_inputs] += field.levels[:, None]
    slopes = slopes * inputs.std(1)[:, None, None]
    of_node = np.eye(len(layout.nodes) + 1)[layout.node_of_input, :-1]
    squares, means = (part.mean(1).cpu().numpy() @ of_node for part in (slopes.square(), slopes))
    return np.sqrt(squares), means


def edge_table(
    network: Network, inputs: Tensor, ballot: Ballot, allowed: Edges, kept: Edges, required: Edges
) -> pd.DataFrame:
    """A row for every candidate edge. A kept edge is measured on the final model, and any other on the voters."""
    layout = network.layout
    nodes = np.array(layout.nodes, dtype=object)
    strength, slope = (part[0] for part in measure_edges(network, inputs))
    origin = np.where(required, "required", np.where(np.isin(nodes, layout.schema.treatments), "treatment", "learned"))
    effect, cause = np.nonzero(allowed)
    columns = {
        "support": ballot.support,
        "strength": np.where(kept, strength, ballot.strength).round(4),
        "sign": np.where(np.where(kept, slope, ballot.slope) < 0, -1, 1),
        "kept": kept,
        "origin": origin,
    }
    return pd.DataFrame({"cause": nodes[cause], "effect": nodes[effect]} | {k: v[allowed] for k, v in columns.items()})
