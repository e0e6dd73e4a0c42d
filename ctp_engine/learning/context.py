"""What all the stages of one fit share."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Int

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.schema import Schema, require_enough
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.errors import InputError
from ctp_engine.learning.arguments import FitArguments
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.identification import GraphSearch
from ctp_engine.learning.knowledge import Knowledge, KnowledgeSource
from ctp_engine.learning.progress import Progress, StageProgress
from ctp_engine.learning.settings import Settings
from ctp_engine.learning.training import Trainer

_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.15, 1_000


@dataclass(frozen=True)
class FitContext:
    cohort: Cohort
    space: StateSpace
    histories: Histories
    training: Int[np.ndarray, " training"]  # positions of the patients, in random order
    held_out: Int[np.ndarray, " held_out"]
    arguments: FitArguments
    knowledge: Knowledge
    trainer: Trainer
    search: GraphSearch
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
        report: Progress,
    ) -> Self:
        """Check the cohort and the knowledge, encode the visits, and hold some patients out."""
        require_enough(cohort)
        space = StateSpace.fit(cohort, Schema.infer(cohort))
        known = Knowledge.of(cohort.knowledge if knowledge is None else knowledge)
        constraints = known.constraints(space.schema, feedback)
        histories, rng, progress = (
            Histories.of(cohort, space),
            np.random.default_rng(arguments.seed),
            StageProgress(report),
        )
        training, held_out = _split_patients(cohort, space, rng)
        trainer = Trainer(
            Dataset.of(histories.select(training), device),
            Dataset.of(histories.select(held_out), device),
            rng,
            torch.Generator(device).manual_seed(arguments.seed),
            settings.likelihood,
            progress.advance,
        )
        search, generator = GraphSearch(trainer, settings, constraints), torch.Generator().manual_seed(arguments.seed)
        return cls(cohort, space, histories, training, held_out, arguments, known, trainer, search, generator, progress)

    @property
    def device(self) -> torch.device:
        return self.trainer.dataset.loader.device

    def steps(self, default: int) -> int:
        """A stage's number of steps. Large cohorts can resolve more, but need no more passes over the data."""
        return math.ceil(default * self.arguments.effort * min(max(len(self.training) / 1000, 1.0) ** 0.25, 2.0))


def _split_patients(
    cohort: Cohort, space: StateSpace, rng: np.random.Generator
) -> tuple[Int[np.ndarray, " training"], Int[np.ndarray, " held_out"]]:
    """Those who are held out all have a measurement in the later half of their visits, to check a forecast on."""
    is_measured = ~np.isnan(space.schema.numbers(cohort, space.features)).all(axis=1)
    is_later = cohort.visit_number >= (np.diff(cohort.starts)[cohort.patient_index] + 1) // 2
    followed = np.unique(cohort.patient_index[is_measured & is_later])
    if len(followed) < 6:
        raise InputError("Too few patients have measurements in the later half of their visits. Remove empty visits.")
    held_out = rng.permutation(followed)[: min(max(round(_HELD_OUT_SHARE * len(followed)), 3), _MAX_HELD_OUT)]
    return rng.permutation(np.setdiff1d(np.arange(len(cohort.patients)), held_out)), held_out
