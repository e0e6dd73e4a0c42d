"""The partial dependence of one state's derivative, or one event's hazard, on one of its causes."""

from typing import Literal

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float

from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.errors import InputError

_POINTS = 41


Direction = Literal["raises", "lowers", "changes", "unclear"]

_AGREEMENT = 0.9  # of the members that have an edge, on its direction
_REVERSAL = 0.25  # a curve changes direction if it moves back by this share of its way forward


def edge_relation(ensemble: Ensemble, cause: str, effect: str) -> pd.DataFrame:
    """The mean and the envelope of the members' curves. Those without the edge have a flat one. An event's curves are
    hazard ratios, with their geometric mean."""
    values, rates = _member_curves(ensemble, cause, effect)
    curves = pd.DataFrame({"mean": rates.mean(0), "min": rates.min(0), "max": rates.max(0)})
    return pd.DataFrame({"value": values}).join(curves.apply(np.exp) if effect in ensemble.space.events else curves)


def with_directions(votes: pd.DataFrame, ensemble: Ensemble, keep_signs: bool = False) -> pd.DataFrame:
    """`Model.votes` with the sign of each kept edge's `edge_relation`, which is what users are shown, and its word. An
    edge that few members have, or that is always simulated but lacks evidence, has no clear word."""
    signs, directions = votes["sign"].to_numpy(copy=True), np.full(len(votes), "unclear", dtype=object)
    for row in np.flatnonzero(votes["kept"]):
        cause, effect, support = votes.iloc[row][["cause", "effect", "support"]]
        rates = _member_curves(ensemble, cause, effect)[1]
        signs[row] = -1 if (rates[:, -1] - rates[:, 0]).mean() < 0 else 1
        directions[row] = _direction(ensemble, cause, rates) if support > 0.5 else "unclear"
    return votes.assign(sign=votes["sign"] if keep_signs else signs, direction=directions.tolist())


def _direction(ensemble: Ensemble, cause: str, rates: Float[np.ndarray, "member value"]) -> Direction:
    """A hidden cause has no unit, and a category of several levels no order, so theirs is unclear."""
    column = ensemble.space.schema.columns.get(cause)
    if column is None or (column.kind == "category" and len(column.levels) > 2):
        return "unclear"
    steps, net = np.diff(rates.mean(0)), rates[:, -1] - rates[:, 0]
    up, down = steps.clip(min=0).sum(), -steps.clip(max=0).sum()
    if min(up, down) > _REVERSAL * max(up, down):
        return "changes"
    if np.count_nonzero(net > 0 if up > down else net < 0) < max(_AGREEMENT * np.count_nonzero(net), 1):
        return "unclear"
    return "raises" if up > down else "lowers"


@torch.no_grad()
def _member_curves(
    ensemble: Ensemble, cause: str, effect: str
) -> tuple[Float[np.ndarray, " value"], Float[np.ndarray, "member value"]]:
    """How much faster `effect` changes, per unit of time, at each value of `cause` than at a typical one.
    For an event it is the log hazard ratio.

    Everything else is at the cohort's mean. A treatment is compared with none, and its feedthrough counts as the
    derivative that would hold the feature at that level.
    """
    space, field, readout, device = ensemble.space, ensemble.members.vector_field, ensemble.readout, ensemble.device
    edges, outcomes = np.dstack([ensemble.graphs.edges, ensemble.graphs.event_edges]), space.schema.outcomes
    if (
        cause not in space.nodes
        or effect not in outcomes
        or not edges[:, space.nodes.index(cause), outcomes.index(effect)].any()
    ):
        raise InputError(f"The members have no edge from '{cause}' to '{effect}'. Choose one of model.graph.edges.")
    source, target, features = space.nodes.index(cause), outcomes.index(effect), space.state_index.features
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

    index = space.input_index
    inputs = typical.new_zeros(field.n_models, 1 + len(values), index.n_inputs)  # the first row is the reference
    inputs[..., features] = typical
    inputs[:, 1:, space.node_of_input == source] = varied.float()
    inputs[..., index.exposures] = field.effective_dose(inputs[..., index.exposures])
    if effect in space.events:
        assert ensemble.members.hazard is not None
        log_hazard = ensemble.members.hazard.log_hazard(inputs)[..., space.events.index(effect)]
        return values, (log_hazard[:, 1:] - log_hazard[:, :1]).double().cpu().numpy()
    feedthrough = field.feedthrough_of(inputs[..., index.exposures])
    derivatives = (field.networks(inputs) + field.decay * feedthrough)[..., target]

    # A central difference converts from states to the effect's own unit.
    around = typical + torch.tensor([[-0.25], [0.25]], device=device)
    below, above = readout.expected_values(around.expand(field.n_models, -1, -1))[..., target].mean(0)
    conversion = 2 * (above - below) / space.time_scale.unit
    rates = ((derivatives[:, 1:] - derivatives[:, :1]) * conversion).double().cpu().numpy()
    return values, rates * ensemble.graphs.edges[:, source, target, None]
