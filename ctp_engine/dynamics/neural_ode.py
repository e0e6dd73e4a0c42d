"""A batch of CTP models: their weights, their causal masks, and their state estimator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from ctp_engine.dynamics.batches import Batch
from ctp_engine.dynamics.encoder import encoder_loss, initial_encoder_weights
from ctp_engine.dynamics.hazard import Hazard, initial_hazard_weights
from ctp_engine.dynamics.kalman import FilterStep, kalman_filter, marginal_nll
from ctp_engine.dynamics.noise import NoiseModel, initial_noise_weights
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.dynamics.vector_field import VectorField, Weights, initial_field_weights

StateEstimator = Literal["filter", "encoder"]


@dataclass(frozen=True)
class NeuralODE:
    space: StateSpace
    weights: Weights
    mask: Float[Tensor, "model state input"]  # 1 where an edge or a self-loop lets a state read an input
    is_binary: Bool[Tensor, " state"] | None  # None if no feature is yes/no
    typical_dose: Float[Tensor, " exposure"]
    has_random_effects: bool
    hazard_mask: Float[Tensor, "model event input"]  # the same as `mask`, for the events' hazards
    baseline: tuple[Tensor, Tensor] | None  # its log rates and its knots, if there are events

    @classmethod
    def untrained(
        cls,
        space: StateSpace,
        mask: Float[Tensor, "model state input"],
        units: int,
        estimator: StateEstimator,
        has_random_effects: bool,
        generator: torch.Generator,
        hazard_mask: Bool[Tensor, "model event input"] | None = None,
    ) -> Self:
        """Models with independent random weights, on the device of `mask`."""
        models = []
        for _ in mask:
            weights = initial_field_weights(space, units, generator) | initial_noise_weights(space)
            weights |= initial_hazard_weights(space)
            models.append(weights | (initial_encoder_weights(space, generator) if estimator == "encoder" else {}))
        weights = {name: torch.cat([each[name] for each in models]) for name in models[0]}
        return cls.of(space, weights, mask, has_random_effects, hazard_mask)

    @classmethod
    def of(
        cls,
        space: StateSpace,
        weights: Weights,
        mask: Float[Tensor, "model state input"],
        has_random_effects: bool,
        hazard_mask: Tensor | None = None,
    ) -> Self:
        """With the weights moved to the device and dtype of `mask`."""
        is_binary = torch.tensor(space.is_binary, device=mask.device) if space.is_binary.any() else None
        weights = {name: weight.to(mask) for name, weight in weights.items()}
        hazard_mask = mask[:, :0] if hazard_mask is None else hazard_mask.to(mask)
        typical_dose, baseline = mask.new_tensor(space.typical_dose), space.baseline
        constants = (mask.new_tensor(baseline.log_rates), mask.new_tensor(baseline.knots)) if baseline else None
        return cls(space, weights, mask, is_binary, typical_dose, has_random_effects, hazard_mask, constants)

    @property
    def n_models(self) -> int:
        return len(self.weights["intercept"])

    @property
    def estimator(self) -> StateEstimator:
        return "encoder" if "lstm_weight" in self.weights else "filter"

    @cached_property
    def vector_field(self) -> VectorField:
        return VectorField(self.weights, self.mask, self.is_binary, self.space.input_index, self.typical_dose)

    @cached_property
    def noise(self) -> NoiseModel:
        return NoiseModel(self.weights, self.space.state_index, self.is_binary, self.has_random_effects)

    @cached_property
    def hazard(self) -> Hazard | None:
        return Hazard.of(self.weights, self.hazard_mask, *self.baseline) if self.baseline else None

    def filter(self, batch: Batch) -> Iterator[FilterStep]:
        return kalman_filter(self.vector_field, self.noise, batch, self.hazard)

    def to(self, target: torch.device | torch.dtype) -> Self:
        return self.of(self.space, self.weights, self.mask.to(target), self.has_random_effects, self.hazard_mask)

    def select(self, models: Sequence[int] | Int[np.ndarray, " chosen"]) -> Self:
        """These models, which may repeat."""
        index = torch.tensor(models, device=self.mask.device)
        weights = {name: each[index] for name, each in self.weights.items()}
        return replace(self, weights=weights, mask=self.mask[index], hazard_mask=self.hazard_mask[index])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        weights = {name: torch.cat([each.weights[name] for each in parts]) for name in parts[0].weights}
        mask, hazard_mask = torch.cat([each.mask for each in parts]), torch.cat([each.hazard_mask for each in parts])
        return replace(parts[0], weights=weights, mask=mask, hazard_mask=hazard_mask)

    def with_gains(self, gains: Float[Tensor, "model state input"]) -> Self:
        """With all the weights by which a state reads an input multiplied by that gain."""
        weights = self.weights
        return self.with_weights(
            {
                "input_weight": weights["input_weight"] * gains[:, :, None],
                "linear": weights["linear"] * gains,
                "interaction": weights["interaction"] * gains,
                "feedthrough": weights["feedthrough"] * gains[:, :, self.space.input_index.exposures],
            }
        )

    def with_weights(self, weights: Weights) -> Self:
        """With these weights replaced, and the others kept."""
        return replace(self, weights=self.weights | weights)

    def loss(
        self, batch: Batch, generator: torch.Generator | None, likelihood: bool = True
    ) -> Float[Tensor, "model patient"]:
        """The negative log likelihood of each history, or the encoder's `encoder_loss`."""
        if self.estimator == "encoder":
            return encoder_loss(self.weights, self.vector_field, self.noise, batch, generator, likelihood)
        return marginal_nll(self.filter(batch), self.noise, batch)
