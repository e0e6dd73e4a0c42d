"""Sensible first choices: the example that a model opens on, and the value that a new treatment starts from."""

import networkx as nx
import numpy as np

from ctp_engine.cohort.column import Column
from ctp_engine.whatif.levers import round_values, trial_values

from ..study import Study
from .case import Case, from_last_visits
from .question import Question, Step

PATIENTS_TRIED = 24
LEVERS_TRIED = 4


def source(study: Study) -> dict:
    return study.model.card.get("source") or {}


def levers(study: Study) -> list[Column]:
    """What can be set: recorded treatments, then features."""
    schema = study.model.schema
    columns = [schema.columns[name] for name in (*schema.treatments, *schema.features)]
    return [column for column in columns if column.modifiable] or columns


def usual_ahead(study: Study) -> float:
    """A round time, short enough for the cohort to cover it in a patient halfway through follow-up."""
    return round_values(0, 0.55 * study.model.card["cohort"]["horizon"], 7)[-2]


def lower_is_better(study: Study, outcome: str) -> bool:
    """As the model's source says. Otherwise a guess: the way in which patients drift is the way of the disease."""
    if stated := source(study).get("better", {}).get(outcome):
        return bool(stated == "lower")
    patients = study.patients
    assert patients is not None
    values = study.model.schema.columns[outcome].coded(patients)
    return bool(np.nansum(values - patients.first(values)[patients.owners]) >= 0)


def first_step(case: Case, column: Column) -> Step:
    """A hold some way from the patient's own level, on the better side where there is one."""
    values = np.array(trial_values(column))
    latest = case.latest(column.name)
    here = int(np.abs(values - (column.mean if latest is None else latest)).argmin())
    better = -1 if column.role == "feature" and lower_is_better(case.study, column.name) else 1
    stride = max(len(values) // 4, 1) * (better if 0 <= here + better < len(values) else -better)
    return Step(column.name, float(values[np.clip(here + stride, 0, len(values) - 1)]))


def opening_question(study: Study) -> Question:
    """A large, well-supported benefit found in the model itself, within what its source suggests."""
    return study.memo.keep("opening", lambda: _example(study))


def _example(study: Study) -> Question:
    assert study.patients is not None
    model, suggested, ahead = study.model, source(study).get("example", {}), usual_ahead(study)
    features, settable = model.schema.features, [column.name for column in levers(study)]
    effects = {name: nx.descendants(model.graph, name) for name in settable}

    def influence(name: str) -> float:
        return sum(strength for *_, strength in model.graph.out_edges({name, *effects[name]}, data="strength"))

    names = [suggested["feature"]] if "feature" in suggested else sorted(settable, key=influence, reverse=True)
    steps = []
    for name in names[:LEVERS_TRIED]:
        values = [suggested["value"]] if "value" in suggested else trial_values(model.schema.columns[name])
        picks = sorted({round(share * (len(values) - 1)) for share in (0.1, 0.3, 0.7, 0.9)})
        steps += [Step(name, float(values[pick])) for pick in picks]
    tried = study.patients.select((study.demo and suggested.get("patient")) or _roomy(study, ahead))
    sweep = from_last_visits(model, tried, [(step,) for step in steps], ahead)

    # [step, patient, feature]: the benefit in standard deviations that even the most doubtful member sees.
    lower = np.array([lower_is_better(study, name) for name in features])
    sure = np.array([np.where(lower, -effect.max, effect.min) for effect in sweep.effects])
    merit = np.tanh(sure / [model.schema.columns[name].sd for name in features])
    is_lever = np.array([[[name == step.feature for name in features]] for step in steps])
    # No clinician would ask about a treatment that makes the treated marker itself worse.
    sensible = ~(is_lever & (merit < 0)).any(2, keepdims=True)
    merit += 2 * np.array([effect.supported.all(1, keepdims=True) for effect in sweep.effects]) * (merit > 0)
    merit += 4 * sensible - 8 * is_lever
    merit += 8 * np.array([[[name in effects.get(step.feature, ()) for name in features]] for step in steps])
    merit += 32 * (np.array(features) == suggested.get("outcome", ""))
    step, patient, outcome = np.unravel_index(merit.argmax(), merit.shape)
    return Question(tried.patients[patient], (steps[step],), features[outcome], ahead)


def _roomy(study: Study, ahead: float) -> list[str]:
    """The patients with most visits, among those with a history and a future that the cohort still covers."""
    assert study.patients is not None
    starts, times = study.patients.starts, study.patients.times
    covered = times[starts[1:] - 1] - times[starts[:-1]] + ahead <= study.model.card["cohort"]["horizon"]
    suited = covered & (np.diff(starts) >= 3)
    order = np.lexsort((-np.diff(starts), ~suited))[: min(suited.sum() or PATIENTS_TRIED, PATIENTS_TRIED)]
    return [study.patients.patients[place] for place in order]
