"""A fitted CTP model: the public face of an `Ensemble`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.cohort.schema import HIDDEN, Schema
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import Solver
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.storage import ensemble_tensors, restore_ensemble
from ctp_engine.evaluation.backtest import Backtest
from ctp_engine.evaluation.card import Card, ForecastValidation
from ctp_engine.evaluation.cautions import fit_cautions, method_limitations
from ctp_engine.evaluation.validation import IntervalQuantiles, validate_forecasts
from ctp_engine.fitted import FittedModel
from ctp_engine.questions.answering import answer_question, sweep_scenarios
from ctp_engine.questions.answers import Answer, Sweep
from ctp_engine.questions.benefit import Benefit, cohort_benefit
from ctp_engine.questions.interventions import Do, PatientTime
from ctp_engine.questions.relation import edge_relation
from ctp_engine.questions.searches import OutcomeSearch, Scenario, Target
from ctp_engine.questions.times import Times
from ctp_engine.store.folder import ModelKind


@dataclass(frozen=True, eq=False, repr=False)
class Model(FittedModel):
    """What `fit` returns. Times and values, asked and answered, are in the table's own units."""

    kind: ClassVar[ModelKind] = "ctp"

    ensemble: Ensemble
    votes: pd.DataFrame
    """Every candidate edge: cause, effect, support, strength, sign, kept and origin."""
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

    @cached_property
    def graph(self) -> nx.DiGraph:
        """The graph that every member simulates."""
        graph: nx.DiGraph = nx.DiGraph()
        graph.add_nodes_from((name, {"role": column.role}) for name, column in self.schema.columns.items())
        graph.add_node(HIDDEN, role="hidden")
        for edge in self.votes[self.votes["kept"]].to_dict("records"):
            graph.add_edge(
                edge["cause"], edge["effect"], **{k: edge[k] for k in ("support", "strength", "sign", "origin")}
            )
        return graph

    def predict(self, patients: Cohort, times: Times, do: Do = (), *, solver: Solver = "rk4") -> Answer:
        """The patients' features at `times` (one sequence, or one per patient id) under the interventions `do`."""
        return answer_question(self.ensemble, patients, times, [do], ["treated"], solver=solver)["treated"][0]

    def effect(self, patients: Cohort, times: Times, do: Do = (), *, solver: Solver = "rk4") -> Answer:
        """Treated minus untreated, paired member by member."""
        return answer_question(self.ensemble, patients, times, [do], ["effects"], solver=solver)["effects"][0]

    def sweep(self, patients: Cohort, times: Times, scenarios: Sequence[Do], curves: bool = False) -> Sweep:
        """Forecasts and effects of several scenarios in one batch. With `curves`, each member's own are kept too."""
        return sweep_scenarios(self.ensemble, patients, times, list(scenarios), curves)

    def benefit(
        self, patients: Cohort, outcome: str, time: PatientTime, do: Do, lower_is_better: bool = True
    ) -> Benefit:
        """Each patient's effect on one outcome at one time, and how many of them gain."""
        return cohort_benefit(self.ensemble, patients, outcome, time, do, lower_is_better)

    def dose_response(
        self, patient: Cohort, outcome: str, time: float, scenario: Scenario, values: Sequence[float]
    ) -> pd.DataFrame:
        """One patient's outcome at `time` under `scenario(value)`, with a row for each of the values.

        The columns are `value`, `untreated`, the treated `mean`, `min` and `max`, `effect`, `effect_min`, `effect_max`,
        `agreeing` and `supported`.
        """
        return OutcomeSearch(self.ensemble, patient, outcome, time).dose_response(scenario, values)

    def rank_levers(
        self, patient: Cohort, outcome: str, start: float, time: float, lower_is_better: bool = True
    ) -> pd.DataFrame:
        """Each modifiable ancestor of the outcome, held from `start` at the value that helps most; the best first.

        Only values that the cohort supports compete. A lever with none is given at its best value anyway, marked as not
        supported, after all the others. The columns are `feature` and those of `dose_response`.
        """
        return OutcomeSearch(self.ensemble, patient, outcome, time).rank_levers(start, lower_is_better)

    def find_target(
        self,
        patient: Cohort,
        outcome: str,
        time: float,
        scenario: Scenario,
        values: Sequence[float],
        target: float,
        lower_is_better: bool = True,
        between: bool = True,
    ) -> Target:
        """The mildest supported value at which `scenario` brings the mean outcome to `target` or better.

        With `between`, the gap to a neighbouring value that falls short is searched too. Levels have no such gap.
        """
        search = OutcomeSearch(self.ensemble, patient, outcome, time)
        return search.find_target(scenario, values, target, lower_is_better, between)

    def relation(self, cause: str, effect: str) -> pd.DataFrame:
        """For each `value` of the cause, how much faster the effect changes than at a typical one: mean, min, max."""
        return edge_relation(self.ensemble, cause, effect)

    def evaluate(self, patients: Cohort) -> ForecastValidation:
        """The card's validation figures on other patients, whose later visits are forecast from the earlier half."""
        space = self.ensemble.space
        backtest = Backtest.of(self.ensemble, Histories.of(require_cohort(patients), space))
        return validate_forecasts(backtest, patients, space, self.interval_quantiles)

    def _contents(self) -> tuple[dict[str, Any], Mapping[str, Tensor]]:
        description = {
            "card": self.card,
            "layout": self.ensemble.space.to_json(),
            "votes": self.votes.to_dict("list"),
            "ranges": [[level, quantiles.tolist()] for level, quantiles in self.interval_quantiles.items()],
        }
        return description, ensemble_tensors(self.ensemble)

    @classmethod
    def _restore(cls, description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        card: Card = description["card"]
        space = StateSpace.from_json(description["layout"])
        ensemble = restore_ensemble(space, tensors, card["settings"]["constants"], card["cohort"]["horizon"])
        quantiles = {level: np.array(each) for level, each in description["ranges"]}
        return cls(ensemble, pd.DataFrame(description["votes"]), quantiles, card)
