"""Reasons why an answer is not supported, beside the extrapolation of its states, and sentences for all of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column
from ctp_engine.cohort.endings import MIN_EVENTS
from ctp_engine.cohort.review import name_patients
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.patient_state import Memory
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.risks import FEW_LEFT
from ctp_engine.questions.times import QueryTimes
from ctp_engine.text import counted, quoted

_MAX_NAMED = 3  # features that get a sentence of their own


@dataclass(frozen=True)
class Caveat:
    notes: tuple[str, ...]
    cells: Bool[np.ndarray, "#row #feature"]  # of the answer, which it leaves unsupported


def patient_caveats(
    ensemble: Ensemble,
    cohort: Cohort,
    query: QueryTimes,
    is_discounted: Bool[np.ndarray, "patient feature"],
    memory: Memory,
) -> list[Caveat]:
    """Those that hold with or without a treatment."""
    space, patient, paths = ensemble.space, query.patient_index, ensemble.graphs.likely_paths
    descendants, times = paths[space.state_index.features], query.times[:, None]
    notes, is_suspect = memory("review", lambda: space.schema.review(cohort))
    caveats = [Caveat(notes, (is_suspect @ descendants)[patient])]
    is_late = ensemble.time_out_of_support(query.times, cohort.first_times[patient]) > 0
    if is_late.any():
        caveats.append(Caveat((_time_note(ensemble),), is_late[:, None]))
    for position in np.flatnonzero((is_discounted & ~is_suspect).any(0)):
        column, chosen = space.feature_columns[position], is_discounted[:, position]
        measured_at = cohort.last(np.where(np.isnan(column.coded(cohort)), np.nan, cohort.times))
        note = (
            f"The latest {column.label} of {name_patients(cohort, chosen)} is so far from the earlier course that the "
            "models partly discount it as an error. If it is real, they understate the change."
        )
        caveats.append(
            Caveat((note,), (np.where(chosen, measured_at, np.inf)[patient, None] <= times) & descendants[position])
        )
    if sparse := ensemble.evidence.sparse_features:
        note = f"The cohort measured {_labels(ensemble, sparse)} too rarely to show how it changes."
        caveats.append(Caveat((note,), descendants[np.isin(space.features, sparse)].max(0, keepdims=True)))
    for column in (space.schema.columns[name] for name in space.schema.treatments):
        is_rare = ensemble.evidence.is_rare_dose(column, np.nan_to_num(cohort.carried_forward(column.coded(cohort))))
        since = cohort.first(np.where(is_rare, cohort.times, np.nan))[patient, None]
        if (since < times).any():
            caveats.append(Caveat((_dose_note(column),), (since < times) & paths[space.nodes.index(column.name)]))
    return caveats


def scenario_caveats(ensemble: Ensemble, query: QueryTimes, plan: InterventionPlan, scenario: int) -> list[Caveat]:
    """Those that one scenario's interventions bring."""
    space, evidence, paths, caveats = ensemble.space, ensemble.evidence, ensemble.graphs.possible_paths, []
    is_fast = np.isin(space.features, evidence.fast_features)
    own = np.arange(*np.searchsorted(plan.scenario, [scenario, scenario + 1]))
    for node in sorted(set(plan.node[own].tolist())):
        column = space.schema.columns[space.nodes[node]]
        pieces = own[plan.node[own] == node]
        if column.role == "treatment":
            is_rare = (
                evidence.is_rare_dose(column, plan.value[pieces]) & ~(plan.is_relative | plan.is_cap)[pieces, None]
            )
            is_on = np.where(is_rare, plan.start[pieces], np.inf).min(0)[query.patient_index] < query.times
            if is_on.any():
                caveats.append(Caveat((_dose_note(column),), is_on[:, None] & paths[node]))
        elif column.name in evidence.sparse_features:
            caveats.append(
                Caveat((), (plan.start[pieces].min(0)[query.patient_index] < query.times)[:, None] & paths[node])
            )
        if (settling := is_fast & paths[node] & (np.arange(len(is_fast)) != node)).any():
            # Two typical gaps after a change, such a feature has settled at any speed that the visits allow.
            changes = np.stack([plan.start[pieces].min(0), plan.end[pieces].max(0)])[:, query.patient_index]
            is_soon = ((changes < query.times) & (query.times < changes + space.time_scale.unit)).any(0)
            if is_soon.any():
                names = _labels(ensemble, np.array(space.features)[settling])
                note = f"{names} can settle between two of the cohort's visits, so it may respond sooner than shown."
                downstream = ensemble.graphs.likely_paths[space.state_index.features][settling].any(0) & paths[node]
                caveats.append(Caveat((note,), is_soon[:, None] & downstream))
    return caveats


def survival_caveats(event_free: Float[np.ndarray, "row 1"]) -> list[Caveat]:
    """That of a course which few patients would live to have."""
    note = (
        f"Fewer than {FEW_LEFT:.0%} of such patients would still be free of any event by then. The course is the one "
        "that the markers would take if none came first."
    )
    return [Caveat((note,), event_free < FEW_LEFT)] if (event_free < FEW_LEFT).any() else []


def risk_caveats(ensemble: Ensemble, of_features: list[Caveat]) -> list[Caveat]:
    """The features' caveats, where they touch one that the hazards read, and those of the rare events."""
    space, is_read, caveats = ensemble.space, ensemble.graphs.risk_factors, []
    for caveat in of_features:
        cells = (caveat.cells & is_read).any(1, keepdims=True) | caveat.cells.all(1, keepdims=True)
        if cells.any() or not caveat.cells.any():
            caveats.append(Caveat(caveat.notes, cells))
    assert space.baseline is not None
    for position, (event, count) in enumerate(zip(space.schema.events.values(), space.baseline.counts, strict=True)):
        if count < MIN_EVENTS:
            note = f"The cohort has only {counted(count, 'case')} of {event.label}, too few to tell who is at risk."
            caveats.append(Caveat((note,), np.arange(len(space.events))[None] == position))
    return caveats


def _labels(ensemble: Ensemble, names: Iterable[str]) -> str:
    return quoted((ensemble.space.schema.columns[name].label for name in names), _MAX_NAMED)


def _dose_note(column: Column) -> str:
    return f"Too few patients of the cohort were on this {'level' if column.is_nominal else 'dose'} of {column.label}."


def _time_note(ensemble: Ensemble) -> str:
    unit, scale = ensemble.space.schema.time_unit, ensemble.space.time_scale
    return (
        f"The cohort does not cover this time: it followed patients for up to {ensemble.horizon:.4g} after their first "
        f"visit, and saw them between {scale.first:.4g} and {scale.last:.4g} ({unit})."
    )


def state_notes(ensemble: Ensemble, out_of_support: Bool[np.ndarray, " feature"]) -> tuple[str, ...]:
    """A sentence for each feature that left the cohort's support, the furthest upstream first."""
    space, columns, notes = ensemble.space, ensemble.space.schema.columns, []
    features = sorted(
        np.flatnonzero(out_of_support), key=lambda feature: ensemble.graphs.likely_paths[:, feature].sum()
    )
    for feature in features[:_MAX_NAMED]:
        parents = [space.nodes[node] for node in np.flatnonzero(ensemble.graphs.edges[:, :, feature].mean(0) > 0.5)]
        labels = [columns[name].label for name in parents if name in columns]
        together = f" together with such values of {', '.join(labels)}" if labels else ""
        label = space.feature_columns[feature].label
        notes.append(f"Hardly any patient in the cohort had such a value of {label}{together}.")
    if len(features) > _MAX_NAMED:
        notes.append(f"The same holds for {len(features) - _MAX_NAMED} more of the features.")
    return tuple(notes)
