"""k-fold cross-validation by patient: a whole fit for each fold, judged on the patients that it left out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.cohort.schema import Schema, require_enough
from ctp_engine.device import CPU, choose_device
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.errors import InputError
from ctp_engine.evaluation.cautions import LOW_EFFORT
from ctp_engine.evaluation.held_out import HeldOut
from ctp_engine.evaluation.report import ValidationReport
from ctp_engine.learning.arguments import FitArguments
from ctp_engine.learning.context import draw_folds
from ctp_engine.learning.cost import fit_cost
from ctp_engine.learning.fit import fit
from ctp_engine.learning.progress import Progress, reporting
from ctp_engine.learning.settings import Settings
from ctp_engine.learning.workers import Workers, one_thread
from ctp_engine.model import Model
from ctp_engine.text import quoted

MAX_FOLDS = 20


def cross_validate(
    cohort: Cohort,
    folds: int = 5,
    seed: int = 0,
    *,
    progress: Progress | None = None,
    workers: int | None = None,
    **options: Any,
) -> ValidationReport:
    """Judge the method on a cohort, against the last value and a linear mixed model. `options` go to each `fit`."""
    cohort = require_cohort(cohort).while_at_risk()
    if not isinstance(folds, Integral) or not 2 <= folds <= MAX_FOLDS:
        raise InputError(f"There cannot be {folds!r} folds. Give a whole number from 2 to {MAX_FOLDS}.")
    rng = np.random.default_rng(FitArguments(seed, 1, 1).seed)
    require_enough(cohort)
    space = StateSpace.fit(cohort, schema := Schema.infer(cohort))
    cohort = _with_roles(cohort, schema)  # every fold gets those that the whole table suggests
    fold = draw_folds(cohort, space, folds, rng)
    training = [cohort.take(fold[cohort.patient_index] != own) for own in range(folds)]
    try:
        for part in training:
            require_enough(part)
    except InputError:
        raise InputError(
            f"Without one of {folds} folds, too few patients are left for a fit. Use more folds."
        ) from None

    effort = FitArguments(seed, 1, options.get("effort", 1.0)).effort
    is_on_cpu = choose_device(options.get("device", "auto")) == CPU
    pool = Workers.of(workers, fit_cost(training[0], effort), folds) if is_on_cpu else Workers()
    with reporting(progress) as report:
        models = list(_fits(training, seed, options, pool, report))
        horizon = models[0].ensemble.horizon  # it sets the risks' horizons, which the folds must share
        tasks = [
            (replace(each.ensemble, horizon=horizon), each.interval_quantiles, cohort, space.features, fold == own)
            for own, each in enumerate(models)
        ]
        report(0.9, "Forecasting the patients who were left out")
        with one_thread():
            parts = list(pool.map(HeldOut.of, tasks))
        report(0.95, "Fitting the mixed models")
        notes = (*schema.notes, *[LOW_EFFORT] * (LOW_EFFORT in models[0].cautions))
        return ValidationReport.of(HeldOut.concatenate(parts), cohort, space, fold, notes, folds)


def _fits(
    cohorts: list[Cohort], seed: int, options: dict[str, Any], pool: Workers, report: Progress
) -> Iterator[Model]:
    """Side by side if there are more workers than every fit can keep busy, and otherwise in turn."""
    folds = len(cohorts)
    if pool.count > 2:
        alone = partial(fit, progress=lambda *_: None, workers=1, **options)
        report(0.0, stage := f"Fitting {folds} folds side by side")
        for done, model in enumerate(pool.map(alone, [(part, seed) for part in cohorts]), start=1):
            report(0.9 * done / folds, stage)
            yield model
        return
    for own, part in enumerate(cohorts):

        def report_fold(done: float, stage: str, own: int = own) -> None:
            report(0.9 * (own + done) / folds, f"Fold {own + 1} of {folds}: {stage.lower()}")

        yield fit(part, seed, progress=report_fold, workers=pool.count, **options)


def cross_validate_fit(
    model: Model, cohort: Cohort, folds: int = 5, progress: Progress | None = None
) -> ValidationReport:
    """With the roles, the settings and the knowledge that this model was fitted with, on the table of that fit."""
    schema, options = model.schema, dict[str, Any](model.card["settings"])
    if tuple(schema.events) != (cohort.endings.events if cohort.endings else ()):
        raise InputError("The table was not read with the model's events. Give the same `end`, `status` and `events`.")
    if absent := [name for name in schema.columns if name not in cohort.visits]:
        raise InputError(f"The table has no column {quoted(absent)}. Give the one that the model was fitted on.")
    declared = {
        name: {"label": each.label, "unit": each.unit, **cohort.declared.get(name, {})}
        for name, each in schema.variables.items()
    }
    cohort = _with_roles(replace(cohort, declared=declared), schema)
    arguments = {name: options.pop(name) for name in ("members", "feedback", "effort")}
    arguments |= {"knowledge": model.card["knowledge"], "settings": Settings(**options)}
    arguments["device"] = "auto" if model.ensemble.is_auto else model.device
    return cross_validate(cohort, folds, model.card["seed"], progress=progress, **arguments)


def _with_roles(cohort: Cohort, schema: Schema) -> Cohort:
    return replace(
        cohort, features=schema.features, static=schema.static, treatments=schema.treatments, features_named=True
    )
