"""Cause-specific hazards of competing events, for a batch of models at once.

    log hazard_e = log baseline_e(time) + (weight_e * mask_e) @ inputs + (curvature_e * mask_e) @ sqrt(1 + features²)

The inputs are those of the vector field: the states, hidden ones too, the static columns, the exposures and the time.
The last term lets a feature matter more on one side of its mean, or on both, and stays linear far out.
"""

from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.dynamics.vector_field import Weights

_MEAN_HYPERBOLA = 1.35  # of a standard normal feature
_MAX_LOG_HAZARD = 6.0  # per unit of model time: the event then comes at once


def initial_hazard_weights(space: StateSpace) -> Weights:
    """Everyone has the cohort's crude rates."""
    if space.baseline is None:
        return {}
    events = len(space.events)
    return {
        "hazard_weight": torch.zeros(1, events, space.input_index.n_inputs),
        "hazard_curvature": torch.zeros(1, events, space.state_index.n_features),
        "hazard_baseline": torch.zeros(1, events, len(space.baseline.knots) - 1),
        "hazard_intercept": torch.zeros(1, events),
    }


@dataclass(frozen=True)
class Hazard:
    coefficients: Float[Tensor, "model event regressor"]
    log_rates: Float[Tensor, " event"]
    knots: Float[Tensor, " knot"]
    n_features: int

    @classmethod
    def of(cls, weights: Weights, mask: Float[Tensor, "model event input"], log_rates: Tensor, knots: Tensor) -> Self:
        n_features = weights["hazard_curvature"].shape[-1]
        parts = [weights["hazard_weight"] * mask, weights["hazard_curvature"] * mask[..., :n_features]]
        parts += [weights["hazard_baseline"], weights["hazard_intercept"][..., None]]
        return cls(torch.cat(parts, dim=-1), log_rates, knots, n_features)

    def regressors(self, inputs: Float[Tensor, "*batch input"]) -> Float[Tensor, "*batch regressor"]:
        """The inputs, the features' hyperbolas, a ramp from -1/2 to 1/2 for each piece of the baseline, and 1."""
        time = inputs[..., -1:]
        ramps = ((time - self.knots[:-1]) / self.knots.diff()).clamp(0, 1) - 0.5
        hyperbolas = (1 + inputs[..., : self.n_features] ** 2).sqrt() - _MEAN_HYPERBOLA
        return torch.cat([inputs, hyperbolas, ramps, torch.ones_like(time)], dim=-1)

    def hyperbola_slopes(self, inputs: Float[Tensor, "*batch input"]) -> Float[Tensor, "*batch feature"]:
        features = inputs[..., : self.n_features]
        return features * (1 + features**2).rsqrt()

    def jacobian(self, inputs: Float[Tensor, "model batch input"]) -> Float[Tensor, "model batch event input"]:
        """Of the log hazard, without that of the baseline."""
        n_inputs, coefficients = inputs.shape[-1], self.coefficients[:, None]
        curved = coefficients[..., n_inputs : n_inputs + self.n_features] * self.hyperbola_slopes(inputs)[:, :, None]
        return coefficients[..., :n_inputs] + torch.nn.functional.pad(curved, (0, n_inputs - self.n_features))

    def log_hazard(
        self, inputs: Float[Tensor, "model batch input"], shift: Float[Tensor, "model batch event"] | float = 0.0
    ) -> Float[Tensor, "model batch event"]:
        """Per unit of model time."""
        log_hazard = torch.baddbmm(self.log_rates, self.regressors(inputs), self.coefficients.mT) + shift
        return log_hazard.clamp(max=_MAX_LOG_HAZARD)
