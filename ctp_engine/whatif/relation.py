"""The shape of what a model has learned about one edge."""

import numpy as np
import pandas as pd
import torch

from ctp_engine.dynamics.layout import HIDDEN, steps_of
from ctp_engine.errors import InputError
from ctp_engine.whatif.ensemble import Ensemble

_POINTS = 41


@torch.no_grad()
def relation(ensemble: Ensemble, cause: str, effect: str) -> pd.DataFrame:
    """How much faster `effect` changes, per unit of time, at each value of `cause` than at a typical one.

    Everything else is at the cohort's mean. A treatment is compared with none, and its shift of the level counts as
    the pull that would hold the feature there.
    """
    layout, field, readout = ensemble.layout, ensemble.members.field, ensemble.readout
    if (
        not {cause, effect} <= set(layout.nodes)
        or not ensemble.edges[layout.nodes.index(cause), layout.nodes.index(effect)]
    ):
        raise InputError(f"The graph has no edge from '{cause}' to '{effect}'. Choose one of model.graph.edges.")
    source, target = layout.nodes.index(cause), layout.nodes.index(effect)
    typical = torch.tensor([column.mean for column in layout.columns], dtype=torch.float64, device=ensemble.device)
    column = layout.schema.columns.get(cause)
    if column is None:
        assert cause == HIDDEN
        values = np.linspace(-2, 2, _POINTS)
    else:
        values = np.linspace(*column.usual, _POINTS) if column.kind == "number" else steps_of(column)

    states = torch.nn.functional.pad(readout.standard(typical), (0, 1)) * torch.tensor(
        ~layout.yes_no, device=ensemble.device
    )
    inputs = torch.nn.functional.pad(states, (0, len(layout.node_of_input) - layout.states)).repeat(len(values) + 1, 1)
    varied = torch.tensor(values, device=ensemble.device)[:, None]
    if source >= layout.states:
        varied = torch.tensor(layout.inputs(cause, values), device=ensemble.device)
    elif layout.yes_no[source]:
        varied = 2 * varied - 1
    elif column is not None:
        varied = readout.standard(varied.repeat(1, len(typical)))[:, [source]]
    inputs[1:, layout.node_of_input == source] = varied.float()
    drive = field.drive(inputs.expand(field.models, -1, -1)) + field.decay * field.level(inputs[:, layout.dose_inputs])

    ends = readout.natural(states[:-1] + torch.tensor([[-0.25], [0.25]], device=ensemble.device))
    per_state = 2 * (ends[1, target] - ends[0, target]) / layout.clock.unit
    rates = ((drive[:, 1:, target] - drive[:, :1, target]) * per_state).double().cpu().numpy()
    return pd.DataFrame({"value": values, "mean": rates.mean(0), "min": rates.min(0), "max": rates.max(0)})
