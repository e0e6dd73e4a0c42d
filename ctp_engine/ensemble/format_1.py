"""The migration of a CTP model from format 1, in which all members shared one graph and one state estimator."""

from collections.abc import Mapping
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.state_space import OPEN_END, StateSpace
from ctp_engine.dynamics.vector_field import Weights
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.evidence import Evidence
from ctp_engine.ensemble.storage import ensemble_contents
from ctp_engine.ensemble.support import Support

MIGRATION_NOTE = (
    "This model was saved by an earlier CTP, in which all members shared one graph. Their effects are scaled apart to "
    "give these bounds, which therefore show no doubt about which links exist. Fit the model again."
)
_GAIN_SPREAD = 0.55  # format 1 made each effect's band at least this share of the effect wide, to either side

_STORED_NAMES = {
    "input_weight": "first",
    "unit_bias": "bias",
    "output_weight": "second",
    "linear": "skip",
    "interaction": "cross",
    "intercept": "drift",
    "decay": "decay",
    "feedthrough": "level",
    "exposure_rate": "onset",
    "initial_mean": "entry",
    "initial_slopes": "entry_slopes",
    "initial_sd": "entry_sd",
    "initial_correlation": "entry_links",
    "process_noise": "wander",
    "process_loading": "shared_wander",
    "measurement_noise": "scatter",
    "measurement_slope": "scatter_slope",
    "measurement_loading": "shared_scatter",
    "degrees_of_freedom": "tails",
    "lstm_weight": "gates",
    "lstm_bias": "gate_bias",
    "head_weight": "head",
    "head_bias": "head_bias",
}
_STORED_SUPPORT = {"inputs": "family", "whitening": "whiten", "centres": "centre", "ranges": "ends"}


def from_format_1(
    description: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The same model's description and tensors in format 2."""
    card, layout, draws = description["card"], description["layout"], MemberDraws(tensors["shared.draws"])
    space = StateSpace.from_json(layout | {"time_scale": layout["clock"], "thresholds": layout["cuts"], "n_hidden": 1})
    features = space.state_index.features

    def weights(group: str) -> Weights:
        keys = {name: f"{group}.{stored}" for name, stored in _STORED_NAMES.items()}
        return {name: tensors[key] for name, key in keys.items() if key in tensors}

    shared = weights("centre")
    shared["jump"] = torch.full_like(shared["measurement_noise"], -20.0)  # its states never jumped
    centre = NeuralODE.of(space, shared, tensors["shared.mask"], card["settings"]["constants"])
    members = centre.select([0] * len(draws.values)).with_weights(weights("members"))
    ensemble = Ensemble(
        members,
        draws,
        Support(**{name: tensors[f"support.{stored}"] for name, stored in _STORED_SUPPORT.items()}),
        Evidence(),
        # Format 1 let untreated courses run to any value, and its answers must stay as they were.
        centre.mask.new_tensor([[-OPEN_END], [OPEN_END]]).repeat(1, len(space.features)),
        tensors["shared.ranges"],
        tensors["shared.correction"][features],
        card["cohort"]["horizon"],
        tensors["shared.correction"][:0],
        is_migrated=True,
    )
    contents, migrated = ensemble_contents(ensemble)
    return {
        "card": card,
        "ensemble": contents,
        "votes": description["votes"],
        "interval_quantiles": description["ranges"],
    }, migrated


def migrated_change(
    ensemble: Ensemble,
    change: Float[Tensor, "member scenario patient time feature"],
    untreated: Float[Tensor, "member 1 patient time feature"],
) -> Float[Tensor, "member scenario patient time feature"]:
    """What a treatment changes in a migrated model. It levels off within one standard deviation beyond the cohort's
    range, and each member has its own gain. A gain on the edges' weights would move the untreated courses too."""
    features = ensemble.space.state_index.features
    low, high = (end - untreated for end in ensemble.support.ranges[:, features])
    within = change.clamp(low.clamp(max=0), high.clamp(min=0))
    gains = 1 + _GAIN_SPREAD * ensemble.draws.extrapolation_offsets[:, None, None, None, features]
    return gains * (within + (change - within).tanh())
