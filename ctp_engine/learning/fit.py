"""From a cohort to a model, stage by stage."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, cast

import numpy as np
import torch

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.device import CPU, Device, run_on
from ctp_engine.evaluation.card import Card, ModelOptions, card_header, cohort_summary
from ctp_engine.learning import stages
from ctp_engine.learning.arguments import FitArguments
from ctp_engine.learning.context import FitContext
from ctp_engine.learning.cost import fit_cost
from ctp_engine.learning.knowledge import KnowledgeSource
from ctp_engine.learning.progress import Progress, reporting
from ctp_engine.learning.settings import Settings
from ctp_engine.learning.votes import direction_notes
from ctp_engine.learning.workers import Workers, one_thread
from ctp_engine.model import Model

_GPU_WORTHY = 30.0  # seconds on one core


def fit(
    cohort: Cohort,
    seed: int = 0,
    members: int = 32,
    feedback: bool = False,
    knowledge: KnowledgeSource | None = None,
    device: Device = "auto",
    *,
    effort: float = 1.0,
    source: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    settings: Settings | None = None,
    workers: int | None = None,
) -> Model:
    """Learn the graph, the dynamics and an ensemble of `members` from a cohort.

    `feedback` allows loops in the graph. `knowledge` replaces what the cohort's settings say about edges. `effort`
    scales the number of steps. `source` (a title, a credit and so on) is kept in the card. `progress` is called with
    the share that is done and the current stage. `workers` is the number of processes on a CPU, which
    does not change the model. Raises `FitError` if the fit diverges.
    """
    arguments, settings = FitArguments(seed, members, effort), settings or Settings()
    cost = fit_cost(cohort, arguments.effort)
    pool = Workers.of(workers, cost, min(settings.voters, arguments.members))

    def fit_on(chosen: torch.device) -> Model:
        with reporting(progress) as report, one_thread():
            on_cpu = pool if chosen == CPU else Workers()
            return _fitted(
                FitContext.prepare(cohort, arguments, settings, knowledge, bool(feedback), chosen, on_cpu, report),
                source,
            )

    return run_on(device, fit_on, cost.seconds > _GPU_WORTHY).placed(device)


def _fitted(context: FitContext, source: Mapping[str, Any] | None) -> Model:
    starts = stages.learn_starts(context)
    starts = stages.refit_on_graphs(context, starts)
    drawn, evidence = stages.draw_members(context, starts)
    ensemble, votes = stages.assemble(context, starts, drawn, evidence)
    ensemble, quantiles, validation = stages.calibrate(context, ensemble)

    arguments, settings, feedback = context.arguments, context.training.settings, context.training.constraints.feedback
    notes = [*context.space.schema.notes, *direction_notes(votes, feedback)]
    options = asdict(settings) | {"members": arguments.members, "feedback": feedback, "effort": arguments.effort}
    card: Card = {
        **card_header(arguments.seed, source, notes),
        "settings": cast(ModelOptions, options),
        "knowledge": context.knowledge.to_json(),
        "cohort": {
            **cohort_summary(context.cohort),
            "follow_up": float(np.median(context.cohort.follow_up)),
            "horizon": ensemble.horizon,
        },
        "limits": {column.name: column.to_json()["limits"] for column in context.space.feature_columns},
        "validation": validation,
    }
    return Model(ensemble, votes, quantiles, card)
