"""From a cohort and a question to answers: the one way that every forecast, effect and sweep takes."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, Literal, cast, get_args

import numpy as np
from jaxtyping import Bool
from torch import Tensor

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.cohort.column import Column
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import Solver
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.format_1 import MIGRATION_NOTE
from ctp_engine.errors import InputError
from ctp_engine.questions.answers import Answer, Sweep, findings
from ctp_engine.questions.caveats import Caveat, patient_caveats, scenario_caveats, state_notes
from ctp_engine.questions.chunks import Chunk, split_into_chunks
from ctp_engine.questions.forecast import Trajectories, forecast
from ctp_engine.questions.plan import InterventionPlan, PerPatient, UntreatedValue
from ctp_engine.questions.summaries import effect_columns, forecast_columns
from ctp_engine.questions.times import QueryTimes

AnswerKind = Literal["untreated", "treated", "effects"]


def answer_question(
    ensemble: Ensemble,
    patients: object,
    times: object,
    scenarios: Sequence[object],
    kinds: Collection[AnswerKind],
    curves: bool = False,
    solver: str = "rk4",
) -> dict[AnswerKind, list[Answer]]:
    """The answers of each kind: one untreated, and a treated one and an effect per scenario. It checks the user's
    arguments, which are those of `Model.sweep`."""
    cohort, space = require_cohort(patients), ensemble.space
    if solver not in get_args(Solver):
        raise InputError(f"There is no solver {solver!r}. Use 'rk4' or 'dopri5'.")
    query = QueryTimes.of(times, cohort, space.time_scale)
    plan = InterventionPlan.of(scenarios, cohort, space.schema, _untreated_value(ensemble, cohort))

    results = {kind: _Results(len(query.times)) for kind in kinds}
    is_discounted = np.zeros((len(cohort.patients), len(space.features)), dtype=np.bool_)
    for chunk in split_into_chunks(ensemble, Histories.of(cohort, space), query, plan):
        untreated, treated = forecast(ensemble, chunk.histories, chunk.times, chunk.plan, cast(Solver, solver))
        is_discounted[chunk.patients] = untreated.is_discounted.cpu().numpy()
        for kind, result in results.items():
            own = untreated if kind == "untreated" else treated
            columns = effect_columns(untreated, treated) if kind == "effects" else forecast_columns(ensemble, own)
            result.add(chunk, {name: each for name, each in columns.items() if curves or name != "curves"}, own)

    ids = np.array(cohort.patients, dtype=object)[query.patient_index]
    of_patients = patient_caveats(ensemble, cohort, query, is_discounted)
    of_scenarios = [scenario_caveats(ensemble, query, plan, scenario) for scenario in range(len(scenarios))]

    def answer(result: _Results, scenario: int, caveats: list[Caveat]) -> Answer:
        columns, out_of_support = result.of_scenario(scenario)
        if "agreeing" in columns:
            sd = np.array([column.sd for column in space.feature_columns])
            columns["finding"] = findings(columns["min"], columns["max"], sd)
        for caveat in caveats:
            columns["supported"] = columns["supported"] & ~caveat.cells
        notes = (
            *(note for caveat in caveats for note in caveat.notes),
            *state_notes(ensemble, out_of_support),
            *[MIGRATION_NOTE] * ensemble.is_migrated,
        )
        return Answer(ids, query.times, space.features, notes=notes, **columns)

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


class _Results:
    """The columns of one kind of answer on the host, filled chunk by chunk. Their last axes are scenario, row and
    feature."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows
        self._columns: dict[str, np.ndarray] = {}
        self._out_of_support: list[np.ndarray] = []

    def add(self, chunk: Chunk, columns: dict[str, Tensor], trajectories: Trajectories) -> None:
        for name, column in columns.items():
            values = column.cpu().numpy()[..., chunk.is_asked, :]
            if name not in self._columns:
                self._columns[name] = np.empty((*values.shape[:-2], self._n_rows, values.shape[-1]), values.dtype)
            self._columns[name][..., chunk.rows, :] = values
        self._out_of_support.append(trajectories.out_of_support.flatten(1, 2).any(1).cpu().numpy())

    def of_scenario(self, scenario: int) -> tuple[dict[str, Any], Bool[np.ndarray, " feature"]]:
        """Its columns, and the features that left the support for any patient."""
        scenario = min(scenario, len(self._out_of_support[0]) - 1)  # without any intervention, one serves for all
        columns = {name: values[..., scenario, :, :] for name, values in self._columns.items()}
        return columns, np.any([chunk[scenario] for chunk in self._out_of_support], axis=0)


def _untreated_value(ensemble: Ensemble, cohort: Cohort) -> UntreatedValue:
    """Where a ramp starts from: a feature's mean untreated forecast, or the dose last recorded by then."""

    @cache  # the ramps of a sweep mostly start together
    def forecast_at(times: tuple[float, ...]) -> Answer:
        by_patient = dict(zip(cohort.patients, times, strict=True))
        return answer_question(ensemble, cohort, by_patient, [], ["untreated"])["untreated"][0]

    def value(column: Column, times: PerPatient) -> PerPatient:
        if column.role == "treatment":
            recorded = np.where(cohort.times <= times[cohort.patient_index], column.coded(cohort), np.nan)
            return np.nan_to_num(cohort.last(recorded))
        return forecast_at(tuple(times)).mean[:, ensemble.space.features.index(column.name)]

    return value
