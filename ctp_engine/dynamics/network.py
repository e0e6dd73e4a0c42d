"""A batch of CTP models: their weights, their causal masks, and their way of reading a history."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from ctp_engine.dynamics.encoder import encoder_cost, encoder_weights
from ctp_engine.dynamics.field import Field, Weights, field_weights
from ctp_engine.dynamics.filter import run_filter
from ctp_engine.dynamics.histories import Batch
from ctp_engine.dynamics.layout import Layout
from ctp_engine.dynamics.noise import Noise, noise_weights

Reader = Literal["filter", "encoder"]


@dataclass(frozen=True)
class Network:
    layout: Layout
    weights: Weights
    mask: Tensor  # [model, state, input]
    yes_no: Tensor | None  # per state; None if no feature is yes/no
    constants: bool

    @classmethod
    def start(cls, layout: Layout, mask: Tensor, units: int, state: Reader, constants: bool, seed: int) -> "Network":
        """One untrained model, on the device of `mask`."""
        generator = torch.Generator().manual_seed(seed)
        weights = field_weights(layout, units, generator) | noise_weights(layout)
        if state == "encoder":
            weights |= encoder_weights(layout, generator)
        return cls.of(layout, weights, mask, constants)

    @classmethod
    def of(cls, layout: Layout, weights: Weights, mask: Tensor, constants: bool) -> "Network":
        yes_no = torch.tensor(layout.yes_no, device=mask.device) if layout.yes_no.any() else None
        return cls(layout, {name: weight.to(mask) for name, weight in weights.items()}, mask, yes_no, constants)

    @property
    def models(self) -> int:
        return len(self.weights["drift"])

    @property
    def reader(self) -> Reader:
        return "encoder" if "gates" in self.weights else "filter"

    @cached_property
    def field(self) -> Field:
        return Field(self.weights, self.mask, self.yes_no, self.layout.dose_inputs)

    @cached_property
    def noise(self) -> Noise:
        return Noise(self.weights, self.yes_no, self.constants)

    def copies(self, count: int) -> "Network":
        """This one model, `count` times."""
        return self.having({name: weight.expand(count, *weight.shape[1:]) for name, weight in self.weights.items()})

    def having(self, weights: Weights) -> "Network":
        return replace(self, weights=self.weights | weights)

    def cost(self, batch: Batch, generator: torch.Generator, likelihood: bool = True, ahead: bool = False) -> Tensor:
        """How badly each model explains each history: [model, patient].

        With `ahead`, the later visits must be forecast from the earlier ones alone, as they always must by the encoder.
        """
        if self.reader == "encoder":
            return encoder_cost(self.weights, self.field, self.noise, batch, generator, likelihood)
        return run_filter(self.field, self.noise, batch, shown=batch.beginnings(generator) if ahead else None)[0]
