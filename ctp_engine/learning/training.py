"""Gradient descent on a batch of models, each with its own sample of patients."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ctp_engine.dynamics.histories import Batch, Batches, Histories, Indices
from ctp_engine.dynamics.network import Network
from ctp_engine.learning.objective import prior_precisions

Term = Callable[[Network, int], Tensor]  # of the models and the step: a further loss per model

WINDOW = 32  # the most nodes of one history that a step reads
_CPU_WORK = 6_000  # squared features times nodes, per patient
_CHECK = 25  # steps between looks at the validation patients
_PATIENCE = 3


@dataclass(frozen=True)
class Sample:
    """Patients to learn from, or to check on."""

    batches: Batches
    patient: Indices  # of each window

    @classmethod
    def of(cls, histories: Histories, device: torch.device) -> "Sample":
        # Where long histories are rare, they are cut to the others' length, or every step would wait for them.
        short = histories.length[histories.length <= WINDOW]
        windows, patient = histories.windows(max(short.max(), 8) if len(short) >= 0.9 * len(histories) else WINDOW)
        return cls(windows.on(device), patient)

    def __len__(self) -> int:
        return len(self.patient)

    @property
    def affordable(self) -> float:
        """The share of the usual batch to take. A step's cost grows with the square of the features and beyond, and
        on a wide table many small batches learn more than a few large ones."""
        histories = self.batches.histories
        work = histories.lower.shape[1] ** 2 * histories.length.mean()
        return float(np.clip((_CPU_WORK if self.batches.device.type == "cpu" else 50 * _CPU_WORK) / work, 0.3, 1.0))

    def resampled(self, models: int, rng: np.random.Generator) -> list[Indices]:
        """For each model, the windows of patients drawn with replacement."""
        count = self.patient[-1] + 1
        times = rng.multinomial(count, np.full(count, 1 / count), size=models)
        return [np.repeat(np.arange(len(self)), row[self.patient]) for row in times]

    def some(self, count: int, models: int = 1) -> Batch:
        """The same evenly spaced windows for each model."""
        chosen = np.unique(np.linspace(0, len(self) - 1, count).round().astype(np.int64))
        return self.batches.gather(*self.batches.plan(np.tile(chosen, (1, models, 1)))[0])


@dataclass(frozen=True)
class Trainer:
    sample: Sample
    validation: Sample
    rng: np.random.Generator
    generator: torch.Generator
    likelihood: bool
    tick: Callable[[float], None]  # told each step's share of its run
    ahead: bool = False  # see `Network.cost`

    def run(
        self,
        network: Network,
        steps: int,
        size: int,
        rate: float,
        term: Term | None = None,
        pools: list[Indices] | None = None,
        only: Collection[str] | None = None,
        stop_early: bool = False,
    ) -> Network:
        """`steps` of Adam on batches of `size`, drawn for each model from its pool. `only` these weights move."""
        names = [name for name in network.weights if only is None or name in only]
        shapes = [network.weights[name].shape for name in names]
        widths = [math.prod(shape[1:]) for shape in shapes]
        flat = torch.cat([network.weights[name].flatten(1) for name in names], dim=1).requires_grad_()
        precisions = prior_precisions(network)
        precision = torch.cat([precisions[name].flatten() for name in names]) / len(self.sample)

        def having(values: Tensor) -> Network:
            parts = zip(names, values.split(widths, dim=1), shapes, strict=True)
            return network.having({name: part.reshape(shape) for name, part, shape in parts})

        optimiser = torch.optim.Adam([flat], betas=(0.9, 0.97))
        usual = flat.new_full((network.models, 1), torch.inf)
        stopper = _Stopper(self) if stop_early else None
        for step, planned in enumerate(self._plan(pools or [np.arange(len(self.sample))], steps, size)):
            current = having(flat)
            batch = self.sample.batches.gather(*planned)
            loss = current.cost(batch, self.generator, self.likelihood, self.ahead).mean(1)
            if term:
                loss = loss + term(current, step)
            gradient = torch.autograd.grad(loss.sum(), flat)[0]
            # One strange patient must not throw a model off: each model's gradient is held near its usual length.
            length = gradient.norm(dim=1, keepdim=True)
            allowed = torch.minimum(length, 2 * usual)
            sound = length.isfinite() & (length > 0)
            flat.grad = torch.where(sound, gradient * (allowed / length), 0.0) + precision * flat.detach()
            usual = torch.where(sound, torch.minimum(0.9 * usual + 0.1 * allowed, 4 * allowed), usual)
            optimiser.param_groups[0]["lr"] = rate * _schedule((step + 0.5) / steps)
            optimiser.step()
            self.tick(1 / steps)
            if stopper and (steps - 1 - step) % _CHECK == 0 and stopper.enough(having(flat.detach().clone())):
                self.tick(1 - (step + 1) / steps)
                break
        return stopper.best if stopper and stopper.best else having(flat.detach())

    @torch.no_grad()
    def held_out(self, network: Network, count: int = 256) -> Tensor:
        """The cost of the validation patients [model, patient], with the same random draws at every call."""
        generator = torch.Generator(self.generator.device).manual_seed(0)
        return network.cost(self.validation.some(count, network.models), generator, self.likelihood)

    def _plan(self, pools: list[Indices], steps: int, size: int) -> list[tuple[Tensor, list[int]]]:
        size = min(math.ceil(size * self.sample.affordable), len(self.sample))
        orders = [
            self.rng.permuted(np.tile(pool, (-(-steps * size // len(pool)), 1)), axis=1).ravel()[: steps * size]
            for pool in pools
        ]
        return self.sample.batches.plan(np.stack(orders).reshape(-1, steps, size).swapaxes(0, 1))


def _schedule(done: float) -> float:
    return min(done / 0.08, 1.0) * min(1.0, 0.01 + (1 - done) / 0.6)


class _Stopper:
    """Early stopping. A later model replaces the best one unless it is clearly worse on the validation patients."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._lowest: Tensor | None = None
        self._strikes = 0
        self.best: Network | None = None

    def enough(self, network: Network) -> bool:
        costs = self._trainer.held_out(network)[0]
        if self._lowest is None or costs.mean() < self._lowest.mean():
            self._lowest = costs
        excess = costs - self._lowest
        if excess.mean() <= 2 * excess.std(correction=0) / len(excess) ** 0.5:
            self.best, self._strikes = network, 0
        else:
            self._strikes += 1
        return self._strikes >= _PATIENCE
