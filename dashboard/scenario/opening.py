"""Sensible first choices: the example that a model opens on, and the value that a new treatment starts from."""

import threading
from weakref import WeakKeyDictionary

import networkx as nx
import numpy as np
from cachetools import cached

from ctp_engine import Column
from ctp_engine.cohort import rises_over_time, round_values, trial_values

from ..study import Study
from .question import Condition, Question, Treatment
from .what_if import PatientCase

PATIENTS_TRIED = 24
LEVERS_TRIED = 4


def source(study: Study) -> dict:
    return study.model.card["source"]


def levers(study: Study) -> list[Column]:
    """What can be set: recorded treatments, then features."""
    schema = study.model.schema
    columns = [schema.variables[name] for name in (*schema.treatments, *schema.features)]
    return [column for column in columns if column.modifiable] or columns


def usual_ahead(study: Study) -> float:
    """A round time, short enough for the cohort to cover it in a patient halfway through follow-up."""
    return round_values(0, 0.55 * study.model.card["cohort"]["horizon"], 7)[-2]


def lower_is_better(study: Study, outcome: str) -> bool:
    """As the model's source says. Otherwise a guess: the way in which patients drift is the way of the disease."""
    if outcome in study.model.schema.events:
        return source(study).get("better", {}).get(outcome) != "higher"
    if stated := source(study).get("better", {}).get(outcome):
        return bool(stated == "lower")
    assert study.patients is not None
    return rises_over_time(study.patients, study.model.schema.variables[outcome])


def first_treatment(case: PatientCase, column: Column) -> Treatment:
    """A hold some way from the patient's own level, on the better side where there is one."""
    values = np.array(trial_values(column))
    latest = case.latest(column.name)
    here = int(np.abs(values - (column.mean if latest is None else latest)).argmin())
    better = -1 if column.role == "feature" and lower_is_better(case.study, column.name) else 1
    stride = max(len(values) // 4, 1) * (better if 0 <= here + better < len(values) else -better)
    return Treatment(column.name, float(values[np.clip(here + stride, 0, len(values) - 1)]))


def watchable(study: Study) -> list[str]:
    """The features that have levels to pass."""
    return [name for name in study.model.schema.features if not study.model.schema.columns[name].is_nominal]


def first_condition(case: PatientCase, question: Question) -> Condition:
    """The outcome, the treated feature or else any, some way to the worse side of the patient's own level."""
    names = watchable(case.study)
    column = case.schema.columns[
        next(name for name in (question.outcome, question.treatment.feature, *names) if name in names)
    ]
    values, latest, rises = (
        np.array(trial_values(column)),
        case.latest(column.name),
        lower_is_better(case.study, column.name),
    )
    here = int(np.abs(values - (column.mean if latest is None else latest)).argmin())
    there = np.clip(here + max(len(values) // 8, 1) * (1 if rises else -1), 0, len(values) - 1)
    return Condition(column.name, "above" if rises else "below", float(values[there]))


@cached(WeakKeyDictionary(), key=lambda study: study, lock=threading.Lock())
def opening_question(study: Study) -> Question:
    """A large, well-supported benefit found in the model itself, within what its source suggests."""
    assert study.patients is not None
    model, suggested, ahead = study.model, source(study).get("example", {}), usual_ahead(study)
    features, settable = model.schema.outcomes, [column.name for column in levers(study)]
    effects = {name: nx.descendants(model.graph, name) for name in settable}

    def influence(name: str) -> float:
        return sum(edge["strength"] for *_, edge in model.graph.out_edges({name, *effects[name]}, data=True))

    names = [suggested["feature"]] if "feature" in suggested else sorted(settable, key=influence, reverse=True)
    treatments = []
    for name in names[:LEVERS_TRIED]:
        values = [suggested["value"]] if "value" in suggested else trial_values(model.schema.variables[name])
        picks = sorted({round(share * (len(values) - 1)) for share in (0.1, 0.3, 0.7, 0.9)})
        treatments += [Treatment(name, float(values[pick])) for pick in picks]
    tried = study.patients.select((study.demo and suggested.get("patient")) or _best_documented(study, ahead))
    sweep = model.sweep(
        tried, tried.after_last_visit(ahead), [treatment.intervention(tried) for treatment in treatments]
    ).with_risks()

    # [treatment, patient, feature]: the benefit in standard deviations that even the most doubtful member sees.
    lower = np.array([lower_is_better(study, name) for name in features])
    least_benefit = np.array([np.where(lower, -effect.max, effect.min) for effect in sweep.effects])
    score = np.tanh(least_benefit / [model.schema.variables[name].sd for name in features])
    is_lever = np.array([[[name == treatment.feature for name in features]] for treatment in treatments])
    # No clinician would ask about a treatment that makes the treated marker itself worse.
    sensible = ~(is_lever & (score < 0)).any(2, keepdims=True)
    score += 2 * np.array([effect.supported.all(1, keepdims=True) for effect in sweep.effects]) * (score > 0)
    score += 4 * sensible - 8 * is_lever
    score += 8 * np.array(
        [[[name in effects.get(treatment.feature, ()) for name in features]] for treatment in treatments]
    )
    score += 32 * (np.array(features) == suggested.get("outcome", ""))
    treatment, patient, outcome = np.unravel_index(score.argmax(), score.shape)
    return Question(tried.patients[patient], (treatments[treatment],), features[outcome], ahead)


def _best_documented(study: Study, ahead: float) -> list[str]:
    """The patients with most visits, among those with a history and a future that the cohort still covers."""
    assert study.patients is not None
    starts = study.patients.starts
    covered = study.patients.follow_up + ahead <= study.model.card["cohort"]["horizon"]
    suited = covered & (np.diff(starts) >= 3)
    order = np.lexsort((-np.diff(starts), ~suited))[: min(suited.sum() or PATIENTS_TRIED, PATIENTS_TRIED)]
    return [study.patients.patients[position] for position in order]
