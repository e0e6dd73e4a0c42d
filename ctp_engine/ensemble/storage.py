"""An ensemble as the named tensors of a model folder."""

from collections.abc import Mapping

from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.dynamics.vector_field import VECTOR_FIELD_WEIGHTS, Weights
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.support import Support

# The name of each weight in format 1.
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


def ensemble_tensors(ensemble: Ensemble) -> dict[str, Tensor]:
    return {
        **{f"centre.{_STORED_NAMES[name]}": weight for name, weight in ensemble.point_estimate.weights.items()},
        **{f"members.{_STORED_NAMES[name]}": ensemble.members.weights[name] for name in VECTOR_FIELD_WEIGHTS},
        **{f"support.{stored}": getattr(ensemble.support, name) for name, stored in _STORED_SUPPORT.items()},
        "shared.mask": ensemble.point_estimate.mask,
        "shared.draws": ensemble.draws.values,
        "shared.ranges": ensemble.interval_quantiles,
        "shared.correction": ensemble.bias_coefficients,
    }


def restore_ensemble(
    space: StateSpace, tensors: Mapping[str, Tensor], has_random_effects: bool, horizon: float
) -> Ensemble:
    """The inverse of `ensemble_tensors`, on the tensors' device."""

    def weights(group: str) -> Weights:
        keys = {name: f"{group}.{stored}" for name, stored in _STORED_NAMES.items()}
        return {name: tensors[key] for name, key in keys.items() if key in tensors}

    point_estimate = NeuralODE.of(space, weights("centre"), tensors["shared.mask"], has_random_effects)
    return Ensemble(
        point_estimate,
        point_estimate.repeated(len(tensors["shared.draws"])).with_weights(weights("members")),
        MemberDraws(tensors["shared.draws"]),
        Support(**{name: tensors[f"support.{stored}"] for name, stored in _STORED_SUPPORT.items()}),
        tensors["shared.ranges"],
        tensors["shared.correction"],
        horizon,
    )
