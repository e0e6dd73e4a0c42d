"""`fit_effects`: from a cohort to a DSW ensemble with its checks."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ctp_engine import __version__
from ctp_engine.arguments import check_fit_arguments
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.device import choose_device, threads_for
from ctp_engine.dsw.checks import run_checks, validate
from ctp_engine.dsw.encoding import Encoding
from ctp_engine.dsw.model import EffectModel
from ctp_engine.dsw.network import Network
from ctp_engine.dsw.question import pose
from ctp_engine.dsw.settings import EffectSettings
from ctp_engine.dsw.training import Folds, cross_fitted, train
from ctp_engine.errors import FitError
from ctp_engine.learning.progress import Progress, reporting


def fit_effects(
    cohort: Cohort,
    treatment: str,
    outcome: str,
    horizon: int = 1,
    seed: int = 0,
    members: int = 16,
    device: str | torch.device = "auto",
    *,
    effort: float = 1.0,
    source: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    settings: EffectSettings | None = None,
) -> EffectModel:
    """Learn what giving a yes/no `treatment` at a visit does to `outcome`, `horizon` visits later.

    `effort` scales the training steps, `source` describes the data on the card, and `progress` is told the share
    done and the stage, and may raise `Cancelled`.
    """
    check_fit_arguments(cohort, seed, members, effort, fewest_members=2)
    seed, members, chosen, settings = int(seed), int(members), choose_device(device), settings or EffectSettings()
    question, schema = pose(cohort, treatment, outcome, horizon)
    with reporting(progress) as report, threads_for(len(schema.features)):
        report(0.0, "Reading the histories")
        encoding, random = Encoding.fit(cohort, schema, question), np.random.default_rng(seed)
        histories, folds = encoding.histories(cohort, chosen), Folds.draw(len(cohort.patients), members, random)
        network = Network(members, *encoding.sizes, settings, seed).to(chosen)
        for done in train(network, histories, folds, settings, effort, random):
            report(0.95 * done, "Learning the effects")

        report(0.95, "Checking overlap and balance")
        predicted = cross_fitted(network.requires_grad_(False), histories, folds).cpu().numpy()
        if not np.isfinite(predicted).all():
            raise FitError("The fit diverged, so there is no model. Look for extreme values, or try another seed.")
        decisions = question.decisions(cohort, schema)
        checks = run_checks(decisions, predicted, encoding.covariates(cohort))
        network.raise_effect(encoding.outcome.missed_effect(decisions, predicted))
        report(1.0, "Checking overlap and balance")

    card = {
        "version": __version__,
        "seed": seed,
        "members": members,
        "settings": {"effort": float(effort), "network": asdict(settings)},
        "source": dict(source or {}),
        "notes": list(schema.notes),
        "question": asdict(question),
        "cohort": {
            "patients": len(cohort.patients),
            "visits": len(cohort.times),
            "decisions": int(decisions.judged.sum()),
            "usual_gap": encoding.usual_gap,
            "time_unit": schema.time_unit,
        },
        "validation": validate(decisions, predicted),
        "checks": checks,
    }
    return EffectModel(encoding, network, card)
