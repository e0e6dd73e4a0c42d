"""Maximum a posteriori estimation of a batch of models with Adam."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.batches import Batch
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.learning.objective import prior_precisions

Regulariser = Callable[[NeuralODE, Tensor], Tensor]  # of the models and the number of steps so far: a loss per model

_BETAS = (0.9, 0.97)


@dataclass(frozen=True)
class Budget:
    """Of one run of the optimiser."""

    steps: int
    batch_size: int
    learning_rate: float


class Descent:
    """One run, on a flat row of weights per model. All its state is in tensors that change in place, so that it can
    go to a worker and back between steps, and a GPU can replay a step."""

    def __init__(
        self,
        model: NeuralODE,
        budget: Budget,
        patients: float,
        loss: Callable[[NeuralODE, Batch], Tensor],
        regulariser: Regulariser | None = None,
        trainable: Collection[str] | None = None,
    ) -> None:
        """The `loss` is per model and patient, and the priors are shared among so many `patients`."""
        self._model, self._budget, self._loss, self._regulariser = model, budget, loss, regulariser
        self._shapes = {name: each.shape for name, each in model.weights.items() if not trainable or name in trainable}
        self._flat = torch.cat([model.weights[name].flatten(1) for name in self._shapes], dim=1)
        precisions = prior_precisions(model)
        self._precision = torch.cat([precisions[name].flatten() for name in self._shapes]) / patients
        self._clip, self._adam = _AdaptiveClipping(self._flat), Adam(self._flat)

    @property
    def model(self) -> NeuralODE:
        return self._unflattened(self._flat)

    def step(self, batch: Batch) -> None:
        flat, steps = self._flat.detach().requires_grad_(), self._adam.steps
        model = self._unflattened(flat)
        loss = self._loss(model, batch).mean(1)
        if self._regulariser:
            loss = loss + self._regulariser(model, steps)
        gradient = self._clip(torch.autograd.grad(loss.sum(), flat)[0]) + self._precision * self._flat
        self._flat -= self._budget.learning_rate * _schedule((steps + 0.5) / self._budget.steps) * self._adam(gradient)

    def _unflattened(self, flat: Tensor) -> NeuralODE:
        parts = flat.split([math.prod(shape[1:]) for shape in self._shapes.values()], dim=1)
        return self._model.with_weights(
            {name: part.reshape(shape) for (name, shape), part in zip(self._shapes.items(), parts, strict=True)}
        )


class Adam:
    """Its direction of descent. `torch.optim` would make every worker spend seconds on importing a compiler."""

    def __init__(self, weights: Tensor) -> None:
        self.steps = weights.new_zeros(())
        self._moments = torch.zeros_like(weights), torch.zeros_like(weights)

    def __call__(self, gradient: Tensor) -> Tensor:
        self.steps += 1
        mean, square = (
            moment.lerp_(power, 1 - beta) / (1 - (self.steps * math.log(beta)).exp())
            for moment, power, beta in zip(self._moments, (gradient, gradient * gradient), _BETAS, strict=True)
        )
        return mean / (square.sqrt() + 1e-8)


def _schedule(done: Tensor) -> Tensor:
    """The factor on the learning rate: a linear warm-up, a plateau and a linear decay."""
    return (done / 0.08).clamp(max=1.0) * (0.01 + (1 - done) / 0.6).clamp(max=1.0)


class _AdaptiveClipping:
    """Clips each model's gradient at twice its running norm, so that one outlying patient cannot throw it off.
    A gradient that is not finite becomes 0."""

    def __init__(self, weights: Float[Tensor, "model weight"]) -> None:
        self._running_norm = weights.new_full((len(weights), 1), torch.inf)

    def __call__(self, gradient: Float[Tensor, "model weight"]) -> Float[Tensor, "model weight"]:
        norm, running = gradient.norm(dim=1, keepdim=True), self._running_norm
        clipped, is_usable = torch.minimum(norm, 2 * running), norm.isfinite() & (norm > 0)
        running.copy_(torch.where(is_usable, torch.minimum(0.9 * running + 0.1 * clipped, 4 * clipped), running))
        return torch.where(is_usable, gradient * (clipped / norm), 0.0)
