"""An ensemble as the contents of a model folder."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.evidence import Evidence
from ctp_engine.ensemble.support import Support


def ensemble_contents(ensemble: Ensemble) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A description as JSON, and tensors. A weight that the members of one start share is stored once."""
    description = {
        "space": ensemble.space.to_json(),
        "has_random_effects": ensemble.members.has_random_effects,
        "evidence": asdict(ensemble.evidence),
        "horizon": ensemble.horizon,
        "is_migrated": ensemble.is_migrated,
    }
    tensors = {
        "mask": ensemble.members.mask.bool(),
        "hazard_mask": ensemble.members.hazard_mask.bool(),
        "draws": ensemble.draws.values,
        "plausible_range": ensemble.plausible_range,
        "interval_quantiles": ensemble.interval_quantiles,
        "bias_coefficients": ensemble.bias_coefficients,
        "hazard_coefficients": ensemble.hazard_coefficients,
        **{f"support.{name}": tensor for name, tensor in vars(ensemble.support).items()},
    }
    for name, weight in ensemble.members.weights.items():
        is_new = torch.nn.functional.pad((weight[1:] != weight[:-1]).flatten(1).any(1), (1, 0), value=True)
        tensors |= {f"weights.{name}": weight[is_new], f"rows.{name}": is_new.cumsum(0) - 1}
    return description, tensors


def restore_ensemble(description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Ensemble:
    """The inverse of `ensemble_contents`, on the tensors' device."""

    def group(prefix: str) -> dict[str, Tensor]:
        return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}

    weights = {name: weight[tensors[f"rows.{name}"]] for name, weight in group("weights.").items()}
    space = StateSpace.from_json(description["space"])
    return Ensemble(
        NeuralODE.of(
            space, weights, tensors["mask"].float(), description["has_random_effects"], tensors["hazard_mask"]
        ),
        MemberDraws(tensors["draws"]),
        Support(**group("support.")),
        Evidence(**description["evidence"]),
        tensors["plausible_range"],
        tensors["interval_quantiles"],
        tensors["bias_coefficients"],
        description["horizon"],
        tensors["hazard_coefficients"],
        description["is_migrated"],
    )
