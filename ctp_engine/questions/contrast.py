"""One strategy against another, averaged over a cohort or its subgroups."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.cohort.endings import CENSORED
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.errors import InputError
from ctp_engine.questions.answering import answer_question
from ctp_engine.questions.answers import Answer
from ctp_engine.questions.pieces import as_interventions
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.sensitivity import confounding_sentence
from ctp_engine.questions.subgroups import subgroups
from ctp_engine.questions.times import QueryTimes, finite_numbers, time_per_patient

_MOSTLY = 0.8  # of a group's patients must be supported for their average to be
_ROWS_AT_ONCE = 10_000


def compare_strategies(
    ensemble: Ensemble,
    patients: object,
    times: object,
    do: object,
    versus: object,
    by: str | None,
    event_free_at: object,
) -> pd.DataFrame:
    """See `Model.compare`.

    A member has the same draws for every patient, so their part of its error would not average out. Each member
    therefore also answers with its draws mirrored. The mean of its two answers gives the variance of the model, and
    half their difference that of each patient's own state, which shrinks with the number of patients.
    """
    from scipy.special import stdtrit  # slow to import, and no other question needs it

    cohort, schema, scenarios = (
        require_cohort(patients),
        ensemble.space.schema,
        [as_interventions(do), as_interventions(versus)],
    )
    plan = InterventionPlan.of(scenarios, cohort, schema, lambda _, at: 0 * at)
    if not len(plan.node):
        raise InputError("There is nothing to compare. Give at least one intervention in `do` or `versus`.")
    landmark = (
        plan.start.min(0) if event_free_at is None else time_per_patient(event_free_at, cohort, "event-free time")
    )
    landmark = np.maximum(landmark, cohort.first_times)
    seen = cohort.take(cohort.times <= landmark[cohort.patient_index])
    asked = _times_by_patient(times, cohort, ensemble)
    is_counted = np.isfinite(asked) & _is_followed(cohort, landmark)[:, None]
    if not is_counted.any():
        raise InputError("No patient is followed at the start and has entered by these times. Choose other ones.")

    groups, outcomes, members = subgroups(seen, schema, by), schema.outcomes, ensemble.members.n_models
    shape = (len(groups.categories), asked.shape[1], len(outcomes))
    of_members, sums, notes = np.zeros((*shape, members)), np.zeros((6, *shape)), list[str]()
    for is_asked, (treated, control), mirrored in _answers(ensemble, seen, asked, is_counted, landmark, scenarios):
        patient, time = np.nonzero(is_asked)
        cells, differences = (groups.codes[patient], time), np.asarray(treated.minus(control).curves)
        own_part = (differences - mirrored) / 2
        np.add.at(of_members, cells, np.moveaxis(differences - own_part, 0, -1))
        terms: tuple[Any, ...] = (
            1,
            asked[is_asked][:, None],
            treated.supported & control.supported,
            control.mean,
            differences.mean(0),
            (own_part**2).mean(0),
        )
        for total, term in zip(sums, terms, strict=True):
            np.add.at(total, cells, term)
        notes += [*treated.notes, *control.notes]

    count, present = sums[0].clip(min=1), sums[0] > 0
    time, supported, baseline, mean, own_variance = sums[1:] / count
    averages = of_members / count[..., None]
    variance = averages.var(-1) * members / max(members - 1, 1) + own_variance / count
    margin = stdtrit(max(members - 1, 1), 0.975) * np.sqrt(variance)
    # Where only some members have a link, their answers are far from normal, and their own range says more.
    low, high = np.minimum(mean - margin, averages.min(-1)), np.maximum(mean + margin, averages.max(-1))
    group, position, outcome = np.nonzero(present)
    shared = np.nanmax(asked, axis=0, initial=-np.inf)[position]
    frame = pd.DataFrame(
        {
            "group": groups.categories[group],
            "time": time[present] if isinstance(times, Mapping) else shared,
            "outcome": np.array(outcomes)[outcome],
            "patients": count[present].astype(np.int64),
            "mean": mean[present],
            "low": low[present],
            "high": high[present],
            "supported": supported[present] >= _MOSTLY,
        }
    )
    frame.attrs = {"notes": tuple(dict.fromkeys(notes)), "columns": {name: schema.variables[name] for name in outcomes}}
    if (plan.node > len(schema.features)).any():
        figures = zip(frame["outcome"], baseline[present], frame["mean"], frame["low"], frame["high"], strict=True)
        frame.attrs["confounding"] = tuple(
            confounding_sentence(schema.variables[name], *rest) for name, *rest in figures
        )
    return frame


def _is_followed(cohort: Cohort, landmark: Float[np.ndarray, " patient"]) -> Bool[np.ndarray, " patient"]:
    """A table without endings is one of current patients, who all count."""
    if (endings := cohort.endings) is None:
        return np.isfinite(landmark)
    return (endings.time > landmark) | ((endings.time == landmark) & (endings.event == CENSORED))


def _times_by_patient(times: object, cohort: Cohort, ensemble: Ensemble) -> Float[np.ndarray, "patient time"]:
    """NaN for a patient whom a mapping leaves out, or who enters after one of the times that are everyone's."""
    if not isinstance(times, Mapping):
        shared = finite_numbers(times, "time")
        has_entered = shared >= cohort.first_times[:, None]
        return np.where(has_entered, shared, np.nan)
    query = QueryTimes.of(times, cohort, ensemble.space.time_scale)
    if len(np.unique(query.count[query.count > 0])) > 1:
        raise InputError("The patients have different numbers of times, so they cannot be averaged. Give each as many.")
    asked = np.full((len(query.count), query.count.max()), np.nan)
    asked[query.count > 0] = query.times.reshape(-1, asked.shape[1])
    return asked


def _answers(
    ensemble: Ensemble,
    seen: Cohort,
    asked: Float[np.ndarray, "patient time"],
    is_counted: Bool[np.ndarray, "patient time"],
    landmark: Float[np.ndarray, " patient"],
    scenarios: list[Any],
) -> Iterator[tuple[np.ndarray, list[Answer], np.ndarray]]:
    """For each block of patients: the times that it has, both strategies' answers, and the mirrored differences."""
    mirrored = replace(ensemble, draws=MemberDraws(-ensemble.draws.values))
    block = is_counted.sum(1).cumsum() // _ROWS_AT_ONCE
    for number in np.unique(block[is_counted.any(1)]):
        is_asked = is_counted & (block == number)[:, None]
        chosen = np.flatnonzero(is_asked.any(1))
        times = {seen.patients[patient]: asked[patient, is_asked[patient]] for patient in chosen}
        origin = {seen.patients[patient]: landmark[patient] for patient in chosen}
        plain, other = (
            [
                answer.with_risks()
                for answer in answer_question(each, seen, times, scenarios, ["treated"], True, event_free_at=origin)[
                    "treated"
                ]
            ]
            for each in (ensemble, mirrored)
        )
        yield is_asked, plain, np.asarray(Answer.minus(*other).curves)
