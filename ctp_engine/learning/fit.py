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
from ctp_engine.learning.edges import edge_table
from ctp_engine.learning.knowledge import KnowledgeSource
from ctp_engine.learning.progress import Progress, reporting
from ctp_engine.learning.settings import Settings
from ctp_engine.model import Model


def fit(
    cohort: Cohort,
    seed: int = 0,
    members: int = 16,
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

        point_estimate = stages.learn_dynamics(context)
        point_estimate, frequencies = stages.vote_on_edges(context, point_estimate)
        point_estimate, graph = stages.refit_on_graph(context, point_estimate, frequencies)
        ensemble, spread = stages.spread_members(context, point_estimate)
        ensemble, quantiles, validation = stages.calibrate(context, ensemble)
        ensemble, inputs = stages.learn_from_everyone(context, ensemble)

    votes = edge_table(ensemble.point_estimate, inputs, frequencies, context.search.constraints, graph)
    notes = [*context.space.schema.notes, *context.search.direction_notes(context.space.nodes, frequencies, graph)]
    options = asdict(settings) | {"members": arguments.members, "feedback": bool(feedback), "effort": arguments.effort}
    card: Card = {
        **card_header(arguments.seed, source, notes),
        "settings": cast(ModelOptions, options),
        "knowledge": context.knowledge.to_json(),
        "cohort": {
            **cohort_summary(cohort),
            "follow_up": float(np.median(cohort.follow_up)),
            "horizon": ensemble.horizon,
        },
        "limits": {column.name: column.to_json()["limits"] for column in context.space.feature_columns},
        "spread": spread,
        "validation": validation,
    }
    return Model(ensemble, votes, quantiles, card)
