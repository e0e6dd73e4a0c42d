"""From a cohort to a model, stage by stage."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, cast

import numpy as np
import torch

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.device import choose_device, threads_for
from ctp_engine.evaluation.card import Card, ModelOptions, card_header, cohort_summary
from ctp_engine.learning import stages
from ctp_engine.learning.arguments import FitArguments
from ctp_engine.learning.context import FitContext
from ctp_engine.learning.knowledge import KnowledgeSource
from ctp_engine.learning.progress import Progress, reporting
from ctp_engine.learning.settings import Settings
from ctp_engine.learning.votes import direction_notes
from ctp_engine.model import Model


def fit(
    cohort: Cohort,
    seed: int = 0,
    members: int = 32,
    feedback: bool = False,
    knowledge: KnowledgeSource | None = None,
    device: str | torch.device = "auto",
    *,
    effort: float = 1.0,
    source: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    settings: Settings | None = None,
) -> Model:
    """Learn the graph, the dynamics and an ensemble of `members` from a cohort.

    `feedback` allows loops in the graph. `knowledge` replaces what the cohort's settings say about edges. `effort`
    scales the number of steps. `source` (a title, a credit and so on) is kept in the card. `progress` is called with
    the share that is done and the current stage. Raises `FitError` if the fit diverges.
    """
    arguments, settings = FitArguments(seed, members, effort), settings or Settings()
    with reporting(progress) as report, threads_for(len(require_cohort(cohort).features)):
        context = FitContext.prepare(
            cohort, arguments, settings, knowledge, bool(feedback), choose_device(device), report
        )

        starts = stages.learn_starts(context)
        starts = stages.refit_on_graphs(context, starts)
        drawn, evidence = stages.draw_members(context, starts)
        ensemble, votes = stages.assemble(context, starts, drawn, evidence)
        ensemble, quantiles, validation = stages.calibrate(context, ensemble)

    notes = [*context.space.schema.notes, *direction_notes(votes, bool(feedback))]
    options = asdict(settings) | {"members": arguments.members, "feedback": bool(feedback), "effort": arguments.effort}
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
