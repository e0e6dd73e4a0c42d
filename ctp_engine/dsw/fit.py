"""`fit_effects`: from a cohort to a DSW ensemble with its checks."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, astuple
from functools import partial
from typing import Any

import numpy as np
import torch

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.cohort.schema import Schema
from ctp_engine.device import Device, run_on
from ctp_engine.dsw.card import EffectCard
from ctp_engine.dsw.checks import run_checks, validate_outcomes
from ctp_engine.dsw.encoding import DecisionEncoding
from ctp_engine.dsw.estimand import Estimand, check_estimand
from ctp_engine.dsw.model import EffectModel
from ctp_engine.dsw.network import DSWNetwork
from ctp_engine.dsw.pilot import weight_powers
from ctp_engine.dsw.settings import EffectSettings
from ctp_engine.dsw.support import covered_times
from ctp_engine.dsw.training import Folds, cross_fitted, train
from ctp_engine.errors import FitError, InputError
from ctp_engine.evaluation.card import card_header, cohort_summary
from ctp_engine.learning.arguments import MAX_MEMBERS, FitArguments
from ctp_engine.learning.progress import Progress, reporting
from ctp_engine.learning.workers import one_thread

_WIDE = 18  # features, from which a second thread speeds a fit up


def fit_effects(
    cohort: Cohort,
    treatment: str,
    outcome: str,
    horizon: int = 1,
    seed: int = 0,
    members: int = 16,
    device: Device = "auto",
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
    arguments = FitArguments(seed, members, effort)
    if arguments.members < 2:  # each patient needs a member that did not train on them
        raise InputError(f"members cannot be {members}. Give a whole number from 2 to {MAX_MEMBERS}.")
    estimand, schema = check_estimand(require_cohort(cohort), treatment, outcome, horizon)
    fit_on = partial(_fitted, cohort, schema, estimand, arguments, settings or EffectSettings(), source, progress)
    return run_on(device, fit_on, is_large=True).placed(device)


def _fitted(
    cohort: Cohort,
    schema: Schema,
    estimand: Estimand,
    arguments: FitArguments,
    settings: EffectSettings,
    source: Mapping[str, Any] | None,
    progress: Progress | None,
    chosen: torch.device,
) -> EffectModel:
    seed, members, effort = astuple(arguments)
    with reporting(progress) as report, nullcontext() if len(schema.features) >= _WIDE else one_thread():
        report(0.0, "Reading the histories")
        encoding, rng = DecisionEncoding.fit(cohort, schema, estimand), np.random.default_rng(seed)
        tensors, folds = encoding.tensors(cohort, chosen), Folds.draw(len(cohort.patients), members, rng)
        network = DSWNetwork(members, *encoding.sizes, settings, seed).to(chosen)
        decisions, pilot = estimand.decisions(cohort, schema), 0.25 * (settings.weighting == "auto")
        powers = weight_powers(
            tensors, decisions, folds, settings, effort, seed, lambda done: report(pilot * done, "Trying the weights")
        )
        for done in train(network, tensors, folds, settings, effort, rng, powers):
            report(pilot + (0.95 - pilot) * done, "Learning the effects")

        report(0.95, "Checking overlap and balance")
        predicted = cross_fitted(network.requires_grad_(False), tensors, folds).cpu().numpy()
        if not np.isfinite(predicted).all():
            raise FitError("The fit diverged, so there is no model. Look for extreme values, or try another seed.")
        # Each member is corrected on the patients of the other folds, so its own still judge the model that is saved.
        fold = folds.patient[cohort.patient_index]
        network.shift_effect(
            np.array([encoding.outcome.effect_correction(decisions, predicted, fold != own) for own in folds.member])
        )
        predicted = cross_fitted(network, tensors, folds).cpu().numpy()
        checks = run_checks(decisions, predicted, encoding.covariates(cohort))
        report(1.0, "Checking overlap and balance")

    card: EffectCard = {
        **card_header(seed, source, schema.notes),
        "members": members,
        "settings": {"effort": effort, "network": asdict(settings)},
        "question": asdict(estimand),
        "cohort": {
            **cohort_summary(cohort),
            "decisions": int(decisions.has_outcome.sum()),
            "usual_gap": encoding.typical_gap,
            "times": covered_times(cohort),
        },
        "weight_power": float(powers.mean()),
        "validation": validate_outcomes(decisions, predicted),
        "checks": checks,
    }
    return EffectModel(encoding, network, card)
