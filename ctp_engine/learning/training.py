"""Training independent models, each on its own sample of patients: in groups on the workers, or together on a GPU."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Int

from ctp_engine.dynamics.batches import BatchLoader, active_counts
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.learning.cost import starts_per_group
from ctp_engine.learning.cuda_graph import replayed
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.descent import Budget, Descent, Regulariser
from ctp_engine.learning.workers import Workers

_ROUND = 15  # steps that a worker takes between two reports of the progress

Resamples = list[Int[np.ndarray, " _"]]  # of windows, one per model


@dataclass(frozen=True)
class Trainer:
    dataset: Dataset
    rng: np.random.Generator
    likelihood: bool  # goes to `NeuralODE.loss`
    on_progress: Callable[[float], None]  # is given each further share of a run
    workers: Workers

    def run(
        self,
        models: NeuralODE,
        budget: Budget,
        resamples: Resamples,
        regulariser_of: Callable[[NeuralODE], Regulariser],
    ) -> NeuralODE:
        """`regulariser_of` is called once for each group of the models."""
        loader = self.dataset.loader
        windows = self.dataset.shuffled(resamples, budget.steps, budget.batch_size, self.rng)
        size = models.n_models
        if loader.device.type == "cpu":
            size = starts_per_group(models.space.state_index.n_states, loader.length.mean(), *windows.shape)
        groups = np.array_split(np.arange(models.n_models), -(-models.n_models // size))
        descents = [
            self.descent(group, budget, resamples, regulariser_of(group)) for group in map(models.select, groups)
        ]
        if loader.device.type == "cuda" and models.estimator == "filter":  # the encoder draws numbers on the host
            ordered, longest = loader.longest_first(windows)
            n_active = active_counts(longest.max(0))
            for _ in replayed(lambda patients: descents[0].step(loader.gather(patients, n_active)), ordered):
                self.on_progress(1 / budget.steps)
            return descents[0].model
        workers = self.workers if len(groups) > 1 else Workers()
        for of_round in np.split(windows, range(_ROUND, budget.steps, _ROUND)):
            tasks = [(each, *_only(loader, of_round[:, group])) for each, group in zip(descents, groups, strict=True)]
            descents = list(workers.map(_advanced, tasks))
            self.on_progress(len(of_round) / budget.steps)
        return NeuralODE.concatenate([each.model for each in descents])

    def descent(
        self,
        models: NeuralODE,
        budget: Budget,
        resamples: Resamples,
        regulariser: Regulariser | None,
        trainable: Collection[str] | None = None,
    ) -> Descent:
        loss = partial(NeuralODE.loss, generator=torch_generator(self.rng), likelihood=self.likelihood)
        return Descent(models, budget, mean_size(resamples), loss, regulariser, trainable)


def torch_generator(rng: np.random.Generator) -> torch.Generator:
    """An independent one. It is on the CPU, so that the numbers do not depend on the device."""
    return torch.Generator().manual_seed(int(rng.spawn(1)[0].integers(2**63)))


def mean_size(resamples: Resamples) -> float:
    return sum(map(len, resamples)) / len(resamples)


def _only(
    loader: BatchLoader, windows: Int[np.ndarray, "step model window"]
) -> tuple[BatchLoader, Int[np.ndarray, "step model window"]]:
    """The loader of just these windows, and their numbers in it."""
    used, numbers = np.unique(windows, return_inverse=True)
    return loader.select(used), numbers.reshape(windows.shape)


def _advanced(descent: Descent, loader: BatchLoader, windows: Int[np.ndarray, "step model window"]) -> Descent:
    for batch in loader.batches(windows):
        descent.step(batch)
    return descent
