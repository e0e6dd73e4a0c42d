"""A fitted CTP model."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch

from ctp_engine.card import evaluate
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.schema import Schema
from ctp_engine.dynamics.layout import HIDDEN, Array, Layout
from ctp_engine.dynamics.solver import Solver
from ctp_engine.folder import write_folder
from ctp_engine.whatif.answers import Answer, Sweep
from ctp_engine.whatif.asking import ask
from ctp_engine.whatif.ensemble import Ensemble
from ctp_engine.whatif.interventions import Intervention
from ctp_engine.whatif.question import Times
from ctp_engine.whatif.relation import relation

Do = Intervention | Iterable[Intervention] | None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` and `load` return. It holds no patient's rows, and nothing about any question."""

    ensemble: Ensemble
    votes: pd.DataFrame
    """Every candidate edge: cause, effect, support, strength, sign, kept and origin."""
    ranges: Mapping[float, Array]
    """The ensemble's `ranges` for several nominal coverages."""
    card: dict[str, Any]

    def __repr__(self) -> str:
        return f"Model({len(self.schema.features)} features, {len(self.graph.edges)} edges, {self.members} members)"

    @property
    def schema(self) -> Schema:
        return self.ensemble.layout.schema

    @property
    def members(self) -> int:
        return self.ensemble.members.models

    @property
    def device(self) -> torch.device:
        return self.ensemble.device

    @cached_property
    def graph(self) -> "nx.DiGraph[str]":
        """The graph that every member simulates."""
        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from((name, {"role": column.role}) for name, column in self.schema.columns.items())
        graph.add_node(HIDDEN, role="hidden")
        for edge in self.votes[self.votes["kept"]].to_dict("records"):
            graph.add_edge(
                edge["cause"], edge["effect"], **{k: edge[k] for k in ("support", "strength", "sign", "origin")}
            )
        return graph

    def predict(self, patients: Cohort, times: Times, do: Do = (), *, solver: Solver = "rk4") -> Answer:
        """The patients' features at `times` (one sequence, or one per patient id) under the interventions `do`."""
        return ask(self.ensemble, patients, times, [do], ["treated"], solver=solver)["treated"][0]

    def effect(self, patients: Cohort, times: Times, do: Do = (), *, solver: Solver = "rk4") -> Answer:
        """Treated minus untreated, paired member by member."""
        return ask(self.ensemble, patients, times, [do], ["effects"], solver=solver)["effects"][0]

    def sweep(self, patients: Cohort, times: Times, scenarios: Sequence[Do], curves: bool = False) -> Sweep:
        """Forecasts and effects of several scenarios in one batch. With `curves`, each member's own are kept too."""
        answers = ask(self.ensemble, patients, times, list(scenarios), ["untreated", "treated", "effects"], curves)
        return Sweep(answers["untreated"][0], tuple(answers["treated"]), tuple(answers["effects"]))

    def relation(self, cause: str, effect: str) -> pd.DataFrame:
        """For each `value` of the cause, how much faster the effect changes than at a typical one: mean, min, max."""
        return relation(self.ensemble, cause, effect)

    def evaluate(self, patients: Cohort) -> dict[str, Any]:
        """The card's validation figures, on other patients."""
        return evaluate(self.ensemble, patients, self.ranges)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        description = {
            "card": self.card,
            "layout": self.ensemble.layout.to_json(),
            "votes": self.votes.to_dict("list"),
            "ranges": [[level, ends.tolist()] for level, ends in self.ranges.items()],
        }
        write_folder(path, "ctp", description, self.ensemble.tensors(), overwrite)

    @classmethod
    def restore(cls, description: dict[str, Any], tensors: dict[str, torch.Tensor], device: torch.device) -> "Model":
        card, layout = description["card"], Layout.from_json(description["layout"])
        ensemble = Ensemble.restore(layout, tensors, card["settings"]["constants"], card["cohort"]["horizon"], device)
        ranges = {level: np.array(ends) for level, ends in description["ranges"]}
        return cls(ensemble, pd.DataFrame(description["votes"]), ranges, card)
