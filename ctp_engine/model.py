"""A fitted CTP model: the public face of an `Ensemble`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.cohort.schema import HIDDEN, Schema
from ctp_engine.dynamics.solver import Solver
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.format_1 import from_format_1
from ctp_engine.ensemble.storage import ensemble_contents, restore_ensemble
from ctp_engine.errors import InputError
from ctp_engine.evaluation.backtest import IntervalQuantiles
from ctp_engine.evaluation.card import Card, ForecastValidation
from ctp_engine.evaluation.cautions import fit_cautions, method_limitations
from ctp_engine.evaluation.held_out import HeldOut
from ctp_engine.evaluation.report import ValidationReport
from ctp_engine.fitted import FittedModel
from ctp_engine.questions.answering import AnswerKind, answer_question, sweep_scenarios
from ctp_engine.questions.answers import Answer, RiskAnswer, Sweep
from ctp_engine.questions.benefit import Benefit, cohort_benefit
from ctp_engine.questions.contrast import compare_strategies
from ctp_engine.questions.interventions import Do, PatientTime
from ctp_engine.questions.levels import Level
from ctp_engine.questions.patient_state import Patients, PatientState, state_of
from ctp_engine.questions.relation import edge_relation, with_directions
from ctp_engine.questions.searches import OutcomeSearch, Scenario, Target
from ctp_engine.questions.times import Times
from ctp_engine.store.folder import ModelKind


@dataclass(frozen=True, eq=False, repr=False)
class Model(FittedModel):
    """What `fit` returns. Times and values, asked and answered, are in the table's own units."""

    kind: ClassVar[ModelKind] = "ctp"

    ensemble: Ensemble
    votes: pd.DataFrame
    """Every candidate edge: cause, effect, support, strength, sign, kept, origin and direction."""
    interval_quantiles: IntervalQuantiles
    card: Card

    def __repr__(self) -> str:
        return f"Model({len(self.schema.features)} features, {len(self.graph.edges)} edges, {self.members} members)"

    @property
    def schema(self) -> Schema:
        return self.ensemble.space.schema

    @property
    def members(self) -> int:
        return self.ensemble.members.n_models

    @property
    def device(self) -> torch.device:
        return self.ensemble.device

    @property
    def cautions(self) -> tuple[str, ...]:
        return fit_cautions(self.card["settings"], self.card["validation"])

    @property
    def limitations(self) -> tuple[str, ...]:
        """What the method cannot know, however good the fit."""
        return method_limitations(self.card)

    @property
    def time_span(self) -> tuple[float, float]:
        return self.ensemble.space.time_scale.first, self.ensemble.space.time_scale.last

    @property
    def event_counts(self) -> dict[str, int]:
        """How many of the cohort's patients had each event."""
        baseline = self.ensemble.space.baseline
        return dict(zip(self.schema.events, baseline.counts if baseline else (), strict=True))

    @cached_property
    def graph(self) -> nx.DiGraph:
        """The consensus of the members' graphs: the edges that most of them have, and those that all must."""
        graph: nx.DiGraph = nx.DiGraph()
        graph.add_nodes_from(
            (name, {"role": column.role, "label": column.label}) for name, column in self.schema.variables.items()
        )
        graph.add_node(HIDDEN, role="hidden", label="Hidden cause")
        for edge in self.votes[self.votes["kept"]].to_dict("records"):
            attributes = {name: edge[name] for name in ("support", "strength", "sign", "origin", "direction")}
            graph.add_edge(edge["cause"], edge["effect"], **attributes)
        return graph

    def reachable(self, causes: Iterable[str]) -> set[str]:
        """These columns, and the features and events that a path leads to from them in any member's graph. No other
        can change when they are set."""
        names, space = set(causes), self.ensemble.space
        paths = self.ensemble.graphs.possible_outcomes[np.isin(space.nodes, list(names))]
        return names | {space.schema.outcomes[position] for position in np.flatnonzero(paths.any(0))}

    def patient_state(self, patients: Cohort) -> PatientState:
        """Give it in place of these `patients` to ask several questions, and their states are inferred only once."""
        return state_of(patients, self.ensemble)

    def predict(self, patients: Patients, times: Times, do: Do = (), *, solver: Solver = "rk4") -> Answer:
        """The patients' features at `times` (one sequence, or one per patient id) under the interventions `do`."""
        return answer_question(self.ensemble, patients, times, [do], ["treated"], solver=solver)["treated"][0]

    def effect(self, patients: Patients, times: Times, do: Do = (), *, solver: Solver = "rk4") -> Answer:
        """Treated minus untreated, paired member by member."""
        return answer_question(self.ensemble, patients, times, [do], ["effects"], solver=solver)["effects"][0]

    def risk(
        self, patients: Patients, times: Times, do: Do = (), event_free_at: PatientTime | None = None
    ) -> RiskAnswer:
        """Each event's cumulative incidence by `times`, for patients who are known to be free of all the events at
        `event_free_at`. By default that is their last visit."""
        return self._risks("treated", patients, times, do, event_free_at)

    def risk_effect(
        self, patients: Patients, times: Times, do: Do = (), event_free_at: PatientTime | None = None
    ) -> RiskAnswer:
        """The treated risk minus the untreated one, paired member by member."""
        return self._risks("effects", patients, times, do, event_free_at)

    def _risks(self, kind: AnswerKind, patients: Patients, times: Times, do: Do, event_free_at: object) -> RiskAnswer:
        if not self.schema.events:
            raise InputError("This model has no events. Fit one on a table that is read with a `status`.")
        answers = answer_question(self.ensemble, patients, times, [do], [kind], event_free_at=event_free_at)
        return cast(RiskAnswer, answers[kind][0].risks)

    def crossing(
        self,
        patients: Patients,
        times: Times,
        feature: str,
        above: float | None = None,
        below: float | None = None,
        do: Do = (),
    ) -> Answer:
        """The chance that the feature's course has been beyond the level at any time from the last visit on."""
        level = Level.of(self.schema, feature, above, below)
        if self.ensemble.space.feature_columns[level.position].is_nominal:
            raise InputError(f"'{feature}' is yes or no, so it has no level to pass. `predict` gives its chance.")
        return answer_question(self.ensemble, patients, times, [do], ["treated"], level=level)["treated"][0]

    def compare(
        self,
        patients: Cohort,
        times: Times,
        do: Do,
        versus: Do = (),
        by: str | None = None,
        event_free_at: PatientTime | None = None,
    ) -> pd.DataFrame:
        """The average of `do` minus `versus`, with a 95% interval, for each subgroup `by` a column, time and outcome.

        Only the visits up to `event_free_at` are read, by default the earliest start, and only patients who are still
        followed then count. `attrs` has the `notes` and, if a recorded treatment is set, a sentence on `confounding`
        for each row.
        """
        return compare_strategies(self.ensemble, patients, times, do, versus, by, event_free_at)

    def sweep(self, patients: Patients, times: Times, scenarios: Sequence[Do], curves: bool = False) -> Sweep:
        """Forecasts and effects of several scenarios in one batch. With `curves`, each member's own are kept too."""
        return sweep_scenarios(self.ensemble, patients, times, list(scenarios), curves)

    def benefit(
        self, patients: Patients, outcome: str, time: PatientTime, do: Do, lower_is_better: bool = True, versus: Do = ()
    ) -> Benefit:
        """Each patient's effect on one outcome at one time, against usual care or `versus`, and how many gain."""
        return cohort_benefit(self.ensemble, patients, outcome, time, do, versus, lower_is_better)

    def dose_response(
        self, patient: Patients, outcome: str, time: float, scenario: Scenario, values: Sequence[float]
    ) -> pd.DataFrame:
        """One patient's outcome at `time` under `scenario(value)`, with a row for each of the values.

        The columns are `value`, `untreated`, the treated `mean`, `min` and `max`, `effect`, `effect_min`, `effect_max`,
        `agreeing`, `finding` and `supported`.
        """
        return OutcomeSearch(state_of(patient, self.ensemble), outcome, time).dose_response(scenario, values)

    def rank_levers(
        self, patient: Patients, outcome: str, start: float, time: float, lower_is_better: bool = True
    ) -> pd.DataFrame:
        """Each modifiable ancestor of the outcome, held from `start` at the value that helps most; the best first.

        Only values that the cohort supports compete. A lever with none is given at its best value anyway, marked as not
        supported, after all the others. The columns are `feature` and those of `dose_response`.
        """
        return OutcomeSearch(state_of(patient, self.ensemble), outcome, time).rank_levers(start, lower_is_better)

    def find_target(
        self,
        patient: Patients,
        outcome: str,
        time: float,
        scenario: Scenario,
        values: Sequence[float],
        target: float,
        lower_is_better: bool = True,
        between: bool = True,
        alongside: Do = (),
    ) -> Target:
        """The mildest supported value at which `scenario` brings the mean outcome to `target` or better.

        With `between`, the gap to a neighbouring value that falls short is searched too. Levels have no such gap.
        The treatments `alongside` are given at every value, and may already be enough.
        """
        search = OutcomeSearch(state_of(patient, self.ensemble), outcome, time)
        return search.find_target(scenario, values, target, lower_is_better, between, alongside)

    def relation(self, cause: str, effect: str) -> pd.DataFrame:
        """For each `value` of the cause, how much faster the effect changes than at a typical one: mean, min, max.
        For an event, that is the hazard ratio."""
        return edge_relation(self.ensemble, cause, effect)

    def evaluate(self, patients: Cohort) -> ForecastValidation:
        """The card's validation figures on other patients, whose later visits are forecast from the earlier half.
        Risks are judged too if the patients were read with a `status`."""
        patients = require_cohort(patients).while_at_risk()
        return self._held_out(patients).summary(self.ensemble.space, self.review(patients))

    def validate(self, patients: Cohort) -> ValidationReport:
        """The report of `cross_validate`, for this model on other patients. The mixed model that it is set against is
        fitted on one half of them for the other."""
        patients = require_cohort(patients).while_at_risk()
        halves, notes = np.arange(len(patients.patients)) % 2, self.review(patients)
        return ValidationReport.of(self._held_out(patients), patients, self.ensemble.space, halves, notes, None)

    def _held_out(self, patients: Cohort) -> HeldOut:
        everyone = np.ones(len(patients.patients), dtype=np.bool_)
        quantiles, features = self.interval_quantiles, self.schema.features
        return self.ensemble.run(
            lambda placed: HeldOut.of(placed, quantiles, patients, features, everyone), len(everyone)
        )

    def _to(self, device: torch.device, is_auto: bool) -> Self:
        return replace(self, ensemble=replace(self.ensemble.to(device), is_auto=is_auto))

    def _contents(self) -> tuple[dict[str, Any], Mapping[str, Tensor]]:
        ensemble, tensors = ensemble_contents(self.ensemble)
        description = {
            "card": self.card,
            "ensemble": ensemble,
            "votes": self.votes.to_dict("list"),
            "interval_quantiles": [[level, each.tolist()] for level, each in self.interval_quantiles.items()],
        }
        return description, tensors

    @classmethod
    def _restore(cls, description: Mapping[str, Any], tensors: Mapping[str, Tensor], version: int) -> Self:
        if version == 1:
            description, tensors = from_format_1(description, tensors)
        quantiles = {level: np.array(each) for level, each in description["interval_quantiles"]}
        ensemble = restore_ensemble(description["ensemble"], tensors)
        votes = pd.DataFrame(description["votes"])
        return cls(
            ensemble,
            with_directions(votes, ensemble, keep_signs=True) if version == 1 else votes,
            quantiles,
            description["card"],
        )
