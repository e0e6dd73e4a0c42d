"""A batch of CTP models: their weights, their causal masks, and their state estimator."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.dynamics.batches import Batch
from ctp_engine.dynamics.encoder import encoder_loss, initial_encoder_weights
from ctp_engine.dynamics.kalman import kalman_filter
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
    has_random_effects: bool

    @classmethod
    def untrained(
        cls,
        space: StateSpace,
        mask: Float[Tensor, "1 state input"],
        units: int,
        estimator: StateEstimator,
        has_random_effects: bool,
        seed: int,
    ) -> Self:
        """One model with random weights, on the device of `mask`."""
        generator = torch.Generator().manual_seed(seed)
        weights = initial_field_weights(space, units, generator) | initial_noise_weights(space)
        if estimator == "encoder":
            weights |= initial_encoder_weights(space, generator)
        return cls.of(space, weights, mask, has_random_effects)

    @classmethod
    def of(
        cls, space: StateSpace, weights: Weights, mask: Float[Tensor, "model state input"], has_random_effects: bool
    ) -> Self:
        """With the weights moved to the device and dtype of `mask`."""
        is_binary = torch.tensor(space.is_binary, device=mask.device) if space.is_binary.any() else None
        weights = {name: weight.to(mask) for name, weight in weights.items()}
        return cls(space, weights, mask, is_binary, has_random_effects)

    @property
    def n_models(self) -> int:
        return len(self.weights["intercept"])

    @property
    def estimator(self) -> StateEstimator:
        return "encoder" if "lstm_weight" in self.weights else "filter"

    @cached_property
    def vector_field(self) -> VectorField:
        return VectorField(self.weights, self.mask, self.is_binary, self.space.input_index)

    @cached_property
    def noise(self) -> NoiseModel:
        return NoiseModel(self.weights, self.space.state_index, self.is_binary, self.has_random_effects)

    def repeated(self, count: int) -> Self:
        """This one model, `count` times."""
        return self.with_weights({name: each.expand(count, *each.shape[1:]) for name, each in self.weights.items()})

    def with_weights(self, weights: Weights) -> Self:
        """With these weights replaced, and the others kept."""
        return replace(self, weights=self.weights | weights)

    def loss(
        self, batch: Batch, generator: torch.Generator | None, likelihood: bool = True, forecasting: bool = False
    ) -> Float[Tensor, "model patient"]:
        """The negative log likelihood of each history, or the encoder's `encoder_loss`.

        With `forecasting`, the filter too must forecast a history from a random prefix, as the encoder always must.
        """
        if self.estimator == "encoder":
            return encoder_loss(self.weights, self.vector_field, self.noise, batch, generator, likelihood)
        assimilate = batch.random_prefixes(generator) if forecasting else None
        return kalman_filter(self.vector_field, self.noise, batch, assimilate=assimilate)[0]
