"""Gradient descent on a batch of models, each with its own sample of patients."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.objective import prior_precisions

Regulariser = Callable[[NeuralODE, int], Tensor]  # of the models and the step: a further loss per model


@dataclass(frozen=True)
class Budget:
    """Of one run of the optimiser."""

    steps: int
    batch_size: int
    learning_rate: float


@dataclass(frozen=True)
class Trainer:
    dataset: Dataset
    rng: np.random.Generator
    generator: torch.Generator | None
    likelihood: bool  # goes to `NeuralODE.loss`
    on_step: Callable[[float], None]  # is given each step's share of its run

    def run(
        self,
        model: NeuralODE,
        budget: Budget,
        resamples: list[Int[np.ndarray, " _"]],
        regulariser: Regulariser | None = None,
        trainable: Collection[str] | None = None,
    ) -> NeuralODE:
        """Maximum a posteriori estimation with Adam, on a flat row of weights and a resample of windows per model."""
        names = [name for name in model.weights if trainable is None or name in trainable]
        shapes = [model.weights[name].shape for name in names]
        widths = [math.prod(shape[1:]) for shape in shapes]
        flat = torch.cat([model.weights[name].flatten(1) for name in names], dim=1).requires_grad_()
        precisions = prior_precisions(model)
        precision = torch.cat([precisions[name].flatten() for name in names]) / mean_size(resamples)

        def unflatten(values: Tensor) -> NeuralODE:
            parts = zip(names, values.split(widths, dim=1), shapes, strict=True)
            return model.with_weights({name: part.reshape(shape) for name, part, shape in parts})

        optimiser, clip = torch.optim.Adam([flat], betas=(0.9, 0.97)), _AdaptiveClipping(flat)
        steps = budget.steps
        for step, batch in enumerate(self.dataset.shuffled(resamples, steps, budget.batch_size, self.rng)):
            current = unflatten(flat)
            loss = current.loss(batch, self.generator, self.likelihood).mean(1)
            if regulariser:
                loss = loss + regulariser(current, step)
            flat.grad = clip(torch.autograd.grad(loss.sum(), flat)[0]) + precision * flat.detach()
            optimiser.param_groups[0]["lr"] = budget.learning_rate * _schedule((step + 0.5) / steps)
            optimiser.step()
            self.on_step(1 / steps)
        return unflatten(flat.detach())


def mean_size(resamples: list[Int[np.ndarray, " _"]]) -> float:
    return sum(map(len, resamples)) / len(resamples)


def _schedule(done: float) -> float:
    """The factor on the learning rate: a linear warm-up, a plateau and a linear decay."""
    return min(done / 0.08, 1.0) * min(1.0, 0.01 + (1 - done) / 0.6)


class _AdaptiveClipping:
    """Clips each model's gradient at twice its running norm, so that one outlying patient cannot throw it off.
    A gradient that is not finite becomes 0."""

    def __init__(self, weights: Float[Tensor, "model weight"]) -> None:
        self._running_norm = weights.new_full((len(weights), 1), torch.inf)

    def __call__(self, gradient: Float[Tensor, "model weight"]) -> Float[Tensor, "model weight"]:
        norm, running = gradient.norm(dim=1, keepdim=True), self._running_norm
        clipped, is_usable = torch.minimum(norm, 2 * running), norm.isfinite() & (norm > 0)
        self._running_norm = torch.where(is_usable, torch.minimum(0.9 * running + 0.1 * clipped, 4 * clipped), running)
        return torch.where(is_usable, gradient * (clipped / norm), 0.0)
