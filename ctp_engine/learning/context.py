"""What all the stages of one fit share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.schema import Schema, require_enough
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.errors import InputError
from ctp_engine.learning.arguments import FitArguments
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.edges import InputEffects, states_at_visits
from ctp_engine.learning.knowledge import Knowledge, KnowledgeSource
from ctp_engine.learning.progress import Progress, StageProgress
from ctp_engine.learning.settings import Settings
from ctp_engine.learning.starts import Start, StartTraining
from ctp_engine.learning.training import Trainer
from ctp_engine.learning.workers import Workers

FOLDS = 8  # each start leaves one out
_FULL_POSTERIOR = 0.1  # the effort below which the starts are too rough to be worth it
_PATIENTS = 48  # whose states stand for the cohort's


@dataclass(frozen=True)
class FitContext:
    cohort: Cohort
    space: StateSpace
    histories: Histories  # up to the last visits
    fold: Int[np.ndarray, " patient"]
    arguments: FitArguments
    knowledge: Knowledge
    training: StartTraining
    generator: torch.Generator  # on the CPU, so that what is stored with the model does not depend on the device
    progress: StageProgress

    @classmethod
    def prepare(
        cls,
        cohort: Cohort,
        arguments: FitArguments,
        settings: Settings,
        knowledge: KnowledgeSource | None,
        feedback: bool,
        device: torch.device,
        workers: Workers,
        report: Progress,
    ) -> Self:
        """Check the cohort and the knowledge, encode the visits, and give each start its patients."""
        cohort = cohort.while_at_risk()
        require_enough(cohort)
        if cohort.endings and settings.state == "encoder":
            raise InputError("Events need the filter to read the states. Leave out `status`, or use state='filter'.")
        space = StateSpace.fit(cohort, Schema.infer(cohort), settings.hidden)
        known = Knowledge.of(cohort.knowledge if knowledge is None else knowledge)
        constraints, progress = known.constraints(space.schema, feedback), StageProgress(report)
        histories, rng = Histories.of(cohort, space), np.random.default_rng(arguments.seed)
        fold, dataset = (
            draw_folds(cohort, space, FOLDS, rng),
            Dataset.of(Histories.of(cohort, space, cohort.endings), device),
        )
        starts = range(min(settings.voters, arguments.members))
        resamples = [dataset.windows_of(np.flatnonzero(fold != start % FOLDS)) for start in starts]
        trainer = Trainer(dataset, rng, settings.likelihood, progress.advance, workers)
        training, generator = (
            StartTraining(trainer, resamples, settings, constraints),
            torch.Generator().manual_seed(arguments.seed),
        )
        return cls(cohort, space, histories, fold, arguments, known, training, generator, progress)

    @property
    def dataset(self) -> Dataset:
        return self.training.trainer.dataset

    @property
    def workers(self) -> Workers:
        return self.training.trainer.workers

    @cached_property
    def visited(self) -> Dataset:
        """Without the time from the last visits to the ends, in which nobody saw the patients' states."""
        return Dataset.of(self.histories, self.device) if self.space.events else self.dataset

    @property
    def device(self) -> torch.device:
        return self.dataset.loader.device

    @property
    def start_of_member(self) -> Int[np.ndarray, " member"]:
        """Rising, so that neighbouring members mostly share their start."""
        return np.arange(self.arguments.members) * len(self.training.resamples) // self.arguments.members

    @property
    def is_unseen(self) -> Bool[np.ndarray, "member patient"]:
        """Whether a member's start left the patient out."""
        return self.start_of_member[:, None] % FOLDS == self.fold

    @cached_property
    def horizon(self) -> float:
        """The longest time after a first visit that the cohort covers."""
        follow_up = self.cohort.follow_up
        return float(np.quantile(follow_up[follow_up > 0], 0.98))

    def input_effects(self, models: NeuralODE, patients: int = _PATIENTS) -> InputEffects:
        return self._effects_at(models, *self._points(models, patients))

    def _points(self, models: NeuralODE, patients: int) -> tuple[Tensor, Tensor]:
        """Each model's states and exogenous inputs at the knots of about so many patients."""
        augmented, exogenous = states_at_visits(models, self.visited, math.ceil(patients * self.dataset.batch_factor))
        return augmented[..., self.space.state_index.states], exogenous

    def _effects_at(self, models: NeuralODE, states: Tensor, exogenous: Tensor) -> InputEffects:
        inputs = models.vector_field.inputs(states, exogenous)
        return InputEffects.of(models, inputs, self.horizon / self.space.time_scale.unit)

    def one_by_one(self, starts: NeuralODE) -> Iterator[Start]:
        training, (states, exogenous) = self.training, self._points(starts, _PATIENTS)
        effects = self._effects_at(starts, states, exogenous)
        rngs = training.trainer.rng.spawn(starts.n_models)
        share = self.dataset.batch_factor * min(self.arguments.effort / _FULL_POSTERIOR, 1.0)
        for position, (windows, rng) in enumerate(zip(training.resamples, rngs, strict=True)):
            model, loader = starts.select([position]), self.dataset.loader.select(windows)
            points = states[position, None].clone(), exogenous[position, None].clone()
            yield Start(
                model, effects.of_model(position), points, loader, share, training.settings, training.constraints, rng
            )

    def steps(self, default: int) -> int:
        """A stage's number of steps. Large cohorts can resolve more, but need no more passes over the data.
        The budget is one of knots, so those between the last visits and the ends are paid for with fewer steps."""
        share_visited = float(self.visited.loader.length.sum() / self.dataset.loader.length.sum())
        return math.ceil(
            default * self.arguments.effort * share_visited * min(max(len(self.fold) / 1000, 1.0) ** 0.25, 2.0)
        )


def draw_folds(cohort: Cohort, space: StateSpace, folds: int, rng: np.random.Generator) -> Int[np.ndarray, " patient"]:
    """Random, but with the patients who have a measurement in the later half of their visits spread evenly."""
    is_measured = ~np.isnan(space.schema.numbers(cohort, space.features)).all(axis=1)
    is_later = cohort.visit_number >= (np.diff(cohort.starts)[cohort.patient_index] + 1) // 2
    is_followed = np.bincount(cohort.patient_index, is_measured & is_later) > 0
    if is_followed.sum() < folds:
        raise InputError("Too few patients have measurements in the later half of their visits. Remove empty visits.")
    return np.argsort(np.lexsort((rng.random(len(is_followed)), ~is_followed))) % folds
