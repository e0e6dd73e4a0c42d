"""From a cohort and a question to answers: the one way that every forecast, effect and sweep takes."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any, Literal, cast, get_args

import numpy as np
import torch
from torch import Tensor

from ctp_engine.cohort.column import Column
from ctp_engine.cohort.endings import Endings
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import Solver
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.format_1 import MIGRATION_NOTE
from ctp_engine.errors import InputError
from ctp_engine.questions.answers import Answer, CrossingAnswer, RiskAnswer, Sweep, findings
from ctp_engine.questions.caveats import (
    Caveat,
    patient_caveats,
    risk_caveats,
    scenario_caveats,
    state_notes,
    survival_caveats,
)
from ctp_engine.questions.chunks import Chunk, split_into_chunks
from ctp_engine.questions.crossing import crossing_columns
from ctp_engine.questions.forecast import Forecast, Trajectories
from ctp_engine.questions.levels import Level
from ctp_engine.questions.patient_state import cohort_and_memory
from ctp_engine.questions.pieces import PerPatient, UntreatedValue
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.risks import Risks, forecast_risks
from ctp_engine.questions.summaries import effect_columns, forecast_columns, risk_columns
from ctp_engine.questions.times import QueryTimes, event_free_times

AnswerKind = Literal["untreated", "treated", "effects"]


@torch.inference_mode()
def answer_question(
    ensemble: Ensemble,
    patients: object,
    times: object,
    scenarios: Sequence[object],
    kinds: Collection[AnswerKind],
    curves: bool = False,
    solver: str = "rk4",
    event_free_at: object = None,
    level: Level | None = None,
) -> dict[AnswerKind, list[Answer]]:
    """The answers of each kind: one untreated, and a treated one and an effect per scenario. It checks the user's
    arguments, which are those of `Model.sweep` and `Model.risk`. With a `level`, the answers are the chances of having
    passed it."""
    (cohort, memory), space = cohort_and_memory(patients, ensemble), ensemble.space
    if solver not in get_args(Solver):
        raise InputError(f"There is no solver {solver!r}. Use 'rk4' or 'dopri5'.")
    query, origin = (
        QueryTimes.of(times, cohort, space.time_scale),
        event_free_times(event_free_at, cohort, space.time_scale),
    )
    plan = InterventionPlan.of(scenarios, cohort, space.schema, untreated_value_of(ensemble, patients))
    histories = memory(("histories", origin.tobytes()), lambda: Histories.of(cohort, space, Endings.event_free(origin)))
    results = {
        kind: _Results(1 if kind == "untreated" else len(scenarios), len(query.times), len(space.features), curves)
        for kind in kinds
    }
    is_discounted = np.zeros((len(cohort.patients), len(space.features)), dtype=np.bool_)

    def collect(forecast: Forecast, chunk: Chunk, own: slice, chosen: Iterable[AnswerKind]) -> None:
        trajectories = forecast.at(chunk.times)
        risks = forecast_risks(forecast, chunk.origin, chunk.times) if space.events else None
        for kind in chosen:
            cells = (slice(1) if kind == "untreated" else own, chunk)
            results[kind].add(forecast.ensemble, kind, cells, trajectories, risks)
            if level:
                results[kind].crossing.add(cells, crossing_columns(forecast, level, chunk.times))

    def solve(placed: Ensemble) -> None:
        for chunk in split_into_chunks(placed, histories, query, plan, origin):
            untreated = chunk.solve(placed, cast(Solver, solver), memory)
            is_discounted[chunk.patients] = untreated.is_discounted.cpu().numpy()
            for own, forecast in chunk.solve_scenarios(untreated, cast(Solver, solver)):
                collect(forecast, chunk, own, [kind for kind in kinds if kind != "untreated" or not own.start])
            if not scenarios and "untreated" in kinds:
                collect(untreated, chunk, slice(1), ["untreated"])

    ensemble.run(solve, len(cohort.patients) * (len(scenarios) + 1))
    ids = np.array(cohort.patients, dtype=object)[query.patient_index]
    features, unit = tuple(space.feature_columns), space.schema.time_unit
    of_patients = patient_caveats(ensemble, cohort, query, is_discounted, memory)
    of_scenarios = [scenario_caveats(ensemble, query, plan, scenario) for scenario in range(len(scenarios))]

    def answer(result: _Results, scenario: int, caveats: list[Caveat]) -> Answer:
        columns = result.features.of_scenario(scenario)
        notes = (*state_notes(ensemble, result.out_of_support[scenario]), *[MIGRATION_NOTE] * ensemble.is_migrated)
        if space.events:
            of_risks = result.risks.of_scenario(scenario)
            event_free, least = result.event_free.of_scenario(scenario).values()
            own_notes = () if of_risks["supported"].all() else notes
            of_risks = _finished(of_risks, space.schema.events.values(), risk_caveats(ensemble, caveats), own_notes)
            risks = RiskAnswer(ids, query.times, tuple(space.schema.events.values()), time_unit=unit, **of_risks)
            columns, caveats = (
                columns | {"event_free": event_free[:, 0], "risks": risks},
                caveats + survival_caveats(least),
            )
        columns = _finished(columns, space.feature_columns, caveats, notes)
        if level:
            own = slice(level.position, level.position + 1)
            chances = result.crossing.of_scenario(scenario) | {
                "supported": columns["supported"][:, own],
                "notes": columns["notes"],
            }
            return CrossingAnswer(
                ids, query.times, (level.as_outcome(features[level.position]),), time_unit=unit, **chances
            )
        return Answer(ids, query.times, features, time_unit=unit, **columns)

    return {
        kind: [answer(result, 0, of_patients)]
        if kind == "untreated"
        else [answer(result, scenario, of_patients + own) for scenario, own in enumerate(of_scenarios)]
        for kind, result in results.items()
    }


def sweep_scenarios(
    ensemble: Ensemble, patients: object, times: object, scenarios: Sequence[object], curves: bool = False
) -> Sweep:
    answers = answer_question(ensemble, patients, times, scenarios, get_args(AnswerKind), curves)
    return Sweep(answers["untreated"][0], tuple(answers["treated"]), tuple(answers["effects"]))


class _Columns:
    """Arrays on the host, filled chunk by chunk. Their last axes are scenario, row and outcome. In a chunk where no
    intervention acts, one scenario serves for all."""

    def __init__(self, n_scenarios: int, n_rows: int, curves: bool) -> None:
        self._shape, self._curves = (n_scenarios, n_rows), curves
        self._columns: dict[str, np.ndarray] = {}

    def add(self, cells: tuple[slice, Chunk], columns: dict[str, Tensor]) -> None:
        scenarios, chunk = cells
        for name, column in columns.items():
            if self._curves or name != "curves":
                values = column.cpu().numpy()[..., chunk.is_asked, :]
                if name not in self._columns:
                    self._columns[name] = np.empty((*values.shape[:-3], *self._shape, values.shape[-1]), values.dtype)
                self._columns[name][..., scenarios, chunk.rows, :] = values

    def of_scenario(self, scenario: int) -> dict[str, Any]:
        return {name: each[..., scenario, :, :] for name, each in self._columns.items()}


class _Results:
    """One kind of answer."""

    def __init__(self, n_scenarios: int, n_rows: int, n_features: int, curves: bool) -> None:
        self.features, self.risks, self.event_free, self.crossing = (
            _Columns(n_scenarios, n_rows, curves) for _ in range(4)
        )
        self.out_of_support = np.zeros((n_scenarios, n_features), dtype=np.bool_)  # for any patient

    def add(
        self,
        ensemble: Ensemble,
        kind: AnswerKind,
        cells: tuple[slice, Chunk],
        trajectories: tuple[Trajectories, Trajectories],
        risks: tuple[Risks, Risks] | None,
    ) -> None:
        """Each pair is untreated and treated."""
        own, is_effect = int(kind != "untreated"), kind == "effects"
        self.features.add(
            cells, effect_columns(*trajectories) if is_effect else forecast_columns(ensemble, trajectories[own])
        )
        self.out_of_support[cells[0]] |= trajectories[own].out_of_support.flatten(1, 2).any(1).cpu().numpy()
        if risks:
            self.risks.add(cells, effect_columns(*risks) if is_effect else risk_columns(risks[own]))
            untreated, chance = (each.event_free.mean(0)[..., None] for each in (risks[0], risks[own]))
            self.event_free.add(cells, {"own": chance, "least": chance.minimum(untreated) if is_effect else chance})


def _finished(
    columns: dict[str, Any], outcomes: Iterable[Column], caveats: list[Caveat], notes: tuple[str, ...]
) -> dict[str, Any]:
    """The fields of an `Answer`, with an effect's findings and with the caveats applied."""
    if "agreeing" in columns:
        columns["finding"] = findings(columns["min"], columns["max"], np.array([column.sd for column in outcomes]))
    for caveat in caveats:
        columns["supported"] = columns["supported"] & ~caveat.cells
    return columns | {"notes": (*(note for caveat in caveats for note in caveat.notes), *notes)}


def untreated_value_of(ensemble: Ensemble, patients: object) -> UntreatedValue:
    """Where a ramp starts from: a feature's mean untreated forecast, or the dose last recorded by then."""
    cohort = cohort_and_memory(patients, ensemble)[0]

    @cache  # the ramps of a sweep mostly start together
    def forecast_at(times: tuple[float, ...]) -> Answer:
        by_patient = dict(zip(cohort.patients, times, strict=True))
        return answer_question(ensemble, patients, by_patient, [], ["untreated"])["untreated"][0]

    def value(column: Column, times: PerPatient) -> PerPatient:
        if column.role == "treatment":
            recorded = np.where(cohort.times <= times[cohort.patient_index], column.coded(cohort), np.nan)
            return np.nan_to_num(cohort.last(recorded))
        return forecast_at(tuple(times)).mean[:, ensemble.space.features.index(column.name)]

    return value
