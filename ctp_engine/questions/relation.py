"""The partial dependence of one state's derivative on one of its causes."""

import numpy as np
import pandas as pd
import torch

from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.errors import InputError

_POINTS = 41


@torch.no_grad()
def edge_relation(ensemble: Ensemble, cause: str, effect: str) -> pd.DataFrame:
    """How much faster `effect` changes, per unit of time, at each value of `cause` than at a typical one.

    Everything else is at the cohort's mean. A treatment is compared with none, and its feedthrough counts as the
    derivative that would hold the feature at that level.
    """
    space, field, readout, device = ensemble.space, ensemble.members.vector_field, ensemble.readout, ensemble.device
    if (
        not {cause, effect} <= set(space.nodes)
        or not ensemble.adjacency[tuple(map(space.nodes.index, (cause, effect)))]
    ):
        raise InputError(f"The graph has no edge from '{cause}' to '{effect}'. Choose one of model.graph.edges.")
    source, target, features = space.nodes.index(cause), space.nodes.index(effect), space.state_index.features
    means = torch.tensor([column.mean for column in space.feature_columns], dtype=torch.float64, device=device)
    typical = readout.states_of(means) * torch.tensor(~space.is_binary[features], device=device)

    if cause == HIDDEN:
        values = np.linspace(-2, 2, _POINTS)
        varied = torch.tensor(values, device=device)[:, None]
    else:
        column = space.schema.columns[cause]
        values = np.linspace(*column.usual, _POINTS) if column.kind == "number" else np.array(column.level_values)
        varied = torch.tensor(values, device=device)[:, None]
        if column.role != "feature":
            varied = torch.tensor(space.exogenous_input(cause, values), device=device)
        elif column.kind == "yes_no":
            varied = 2 * varied - 1
        else:
            varied = readout.states_of(varied.repeat(1, len(means)))[:, [source]]

    inputs = typical.new_zeros(1 + len(values), space.input_index.n_inputs)  # the first row is the reference
    inputs[:, features] = typical
    inputs[1:, space.node_of_input == source] = varied.float()
    feedthrough = field.feedthrough_of(inputs[:, space.input_index.exposures])
    derivatives = (field.networks(inputs.expand(field.n_models, -1, -1)) + field.decay * feedthrough)[..., target]

    # A central difference converts from states to the effect's own unit.
    below, above = readout.expected_values(typical + torch.tensor([[-0.25], [0.25]], device=device))[:, target]
    conversion = 2 * (above - below) / space.time_scale.unit
    rates = ((derivatives[:, 1:] - derivatives[:, :1]) * conversion).double().cpu().numpy()
    return pd.DataFrame({"value": values, "mean": rates.mean(0), "min": rates.min(0), "max": rates.max(0)})
