"""From a cohort and a question to answers: the one way that every forecast, effect and sweep takes."""

from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import Solver
from ctp_engine.errors import InputError
from ctp_engine.whatif.answers import Answer
from ctp_engine.whatif.batches import split
from ctp_engine.whatif.ensemble import Ensemble
from ctp_engine.whatif.forecast import effect_summary, forecast, summary
from ctp_engine.whatif.question import Asked, Plan, Times

Kind = Literal["untreated", "treated", "effects"]

_NAMED = 3  # features that get a sentence of their own


def ask(
    ensemble: Ensemble,
    cohort: Cohort,
    times: Times,
    scenarios: Sequence[Any],
    kinds: Collection[Kind],
    curves: bool = False,
    solver: Solver = "rk4",
) -> dict[Kind, list[Answer]]:
    """The answers of each kind, one per scenario (and one untreated)."""
    if not isinstance(cohort, Cohort):
        raise InputError(f"The patients cannot be a {type(cohort).__name__}. Read them with read_cohort first.")
    if solver not in ("rk4", "dopri5"):
        raise InputError(f"There is no solver {solver!r}. Use 'rk4' or 'dopri5'.")
    layout = ensemble.layout
    asked, plan = Asked.of(times, cohort, layout), Plan.of(scenarios, cohort, layout)
    tables: dict[Kind, dict[str, NDArray[Any]]] = {kind: {} for kind in kinds}
    strayed = np.zeros((len(scenarios) + 1, len(layout.features)), dtype=bool)
    for part in split(ensemble, Histories.of(cohort, layout), asked, plan):
        untreated, treated = forecast(ensemble, part.histories, part.times, part.plan, solver)
        strayed[:1] |= untreated.strayed.flatten(1, 2).any(1).cpu().numpy()
        strayed[1:] |= treated.strayed.flatten(1, 2).any(1).cpu().numpy()
        for kind, table in tables.items():
            courses = untreated if kind == "untreated" else treated
            columns = effect_summary(untreated, treated) if kind == "effects" else summary(ensemble, courses)
            _keep(table, columns, part.real, part.rows, len(asked.times), curves)

    owner = np.repeat(np.arange(len(asked.count)), asked.count)
    patient = np.array(cohort.patients, dtype=object)[owner]
    notes, suspect = layout.schema.review(cohort)
    trusted = ~(suspect @ ensemble.reach[: len(layout.features)] > 0)[owner]
    if ensemble.uncovered_time(asked.times, cohort.times[cohort.starts[:-1]][owner]).any():
        notes += (_time_note(ensemble),)

    def answer(table: dict[str, NDArray[Any]], scenario: int, left: NDArray[np.bool_]) -> Answer:
        # Scenarios without any intervention share the untreated table.
        own = {name: values[..., min(scenario, values.shape[-3] - 1), :, :] for name, values in table.items()}
        own["supported"] = own["supported"] & trusted
        return Answer(patient, asked.times, layout.features, notes=notes + _state_notes(ensemble, left), **own)

    return {
        kind: [answer(table, *case) for case in enumerate(strayed[:1] if kind == "untreated" else strayed[1:])]
        for kind, table in tables.items()
    }


def _keep(
    table: dict[str, NDArray[Any]],
    columns: dict[str, torch.Tensor],
    real: NDArray[np.bool_],
    rows: NDArray[np.int64],
    total: int,
    curves: bool,
) -> None:
    for name, column in columns.items():
        if name != "curves" or curves:
            values = column.cpu().numpy()[..., real, :]
            if name not in table:
                table[name] = np.empty((*values.shape[:-2], total, values.shape[-1]), dtype=values.dtype)
            table[name][..., rows, :] = values


def _time_note(ensemble: Ensemble) -> str:
    unit, clock = ensemble.layout.schema.time_unit, ensemble.layout.clock
    return (
        f"The cohort does not cover this time: it followed patients for up to {ensemble.horizon:.4g} after their first "
        f"visit, and saw them between {clock.first:.4g} and {clock.last:.4g} ({unit})."
    )


def _state_notes(ensemble: Ensemble, strayed: NDArray[np.bool_]) -> tuple[str, ...]:
    """A sentence for each feature that left the cohort's states, the furthest upstream first."""
    layout, notes = ensemble.layout, []
    features = sorted(np.flatnonzero(strayed), key=lambda feature: ensemble.reach[:, feature].sum())
    for feature in features[:_NAMED]:
        causes = [layout.nodes[node] for node in np.flatnonzero(ensemble.edges[:, feature])]
        labels = [layout.schema.columns[name].label for name in causes if name in layout.schema.columns]
        together = f" together with such values of {', '.join(labels)}" if labels else ""
        notes.append(f"Hardly any patient in the cohort had such a value of {layout.columns[feature].label}{together}.")
    if len(features) > _NAMED:
        notes.append(f"The same holds for {len(features) - _NAMED} more of the features.")
    return tuple(notes)
