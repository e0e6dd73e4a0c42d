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

_VALIDATION_INTERVAL = 25  # steps
_PATIENCE = 3


@dataclass(frozen=True)
class Budget:
    """Of one run of the optimiser."""

    steps: int
    batch_size: int
    learning_rate: float


@dataclass(frozen=True)
class Trainer:
    dataset: Dataset
    validation: Dataset
    rng: np.random.Generator
    generator: torch.Generator | None
    likelihood: bool  # this and `forecasting` go to `NeuralODE.loss`
    on_step: Callable[[float], None]  # is given each step's share of its run
    forecasting: bool = False

    def run(
        self,
        model: NeuralODE,
        budget: Budget,
        regulariser: Regulariser | None = None,
        resamples: list[Int[np.ndarray, " _"]] | None = None,
        trainable: Collection[str] | None = None,
        early_stopping: bool = False,
    ) -> NeuralODE:
        """Maximum a posteriori estimation with Adam, on one flat row of weights per model."""
        names = [name for name in model.weights if trainable is None or name in trainable]
        shapes = [model.weights[name].shape for name in names]
        widths = [math.prod(shape[1:]) for shape in shapes]
        flat = torch.cat([model.weights[name].flatten(1) for name in names], dim=1).requires_grad_()
        precisions = prior_precisions(model)
        precision = torch.cat([precisions[name].flatten() for name in names]) / len(self.dataset)

        def unflatten(values: Tensor) -> NeuralODE:
            parts = zip(names, values.split(widths, dim=1), shapes, strict=True)
            return model.with_weights({name: part.reshape(shape) for name, part, shape in parts})

        optimiser, clip = torch.optim.Adam([flat], betas=(0.9, 0.97)), _AdaptiveClipping(flat)
        stopping, steps = _EarlyStopping(self) if early_stopping else None, budget.steps
        for step, batch in enumerate(self.dataset.shuffled(resamples, steps, budget.batch_size, self.rng)):
            current = unflatten(flat)
            loss = current.loss(batch, self.generator, self.likelihood, self.forecasting).mean(1)
            if regulariser:
                loss = loss + regulariser(current, step)
            flat.grad = clip(torch.autograd.grad(loss.sum(), flat)[0]) + precision * flat.detach()
            optimiser.param_groups[0]["lr"] = budget.learning_rate * _schedule((step + 0.5) / steps)
            optimiser.step()
            self.on_step(1 / steps)
            is_due = (steps - 1 - step) % _VALIDATION_INTERVAL == 0
            if stopping and is_due and stopping.should_stop(unflatten(flat.detach().clone())):
                self.on_step(1 - (step + 1) / steps)
                break
        return stopping.best if stopping and stopping.best else unflatten(flat.detach())

    @torch.no_grad()
    def validation_loss(self, model: NeuralODE, patients: int = 256) -> Float[Tensor, "model patient"]:
        """With the same patients and random draws at every call."""
        generator = torch.Generator(self.validation.loader.device).manual_seed(0)
        return model.loss(self.validation.evenly_spaced(patients, model.n_models), generator, self.likelihood)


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


class _EarlyStopping:
    """A later model replaces the best one unless its validation loss is two standard errors above the lowest."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._lowest: Tensor | None = None
        self._failures = 0
        self.best: NeuralODE | None = None

    def should_stop(self, model: NeuralODE) -> bool:
        losses = self._trainer.validation_loss(model)[0]
        if self._lowest is None or losses.mean() < self._lowest.mean():
            self._lowest = losses
        excess = losses - self._lowest
        if excess.mean() <= 2 * excess.std(correction=0) / len(excess) ** 0.5:
            self.best, self._failures = model, 0
        else:
            self._failures += 1
        return self._failures >= _PATIENCE
