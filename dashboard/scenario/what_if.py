"""One patient under one model, and the engine's answers about them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import networkx as nx
import numpy as np

from ctp_engine import Answer, Cohort, Intervention, PatientState, Schema, Sweep

from ..study import Study
from .question import Question, Treatment

POINTS = 41


@dataclass(frozen=True)
class PatientCase:
    study: Study
    patient: str
    hidden: int = 0

    @property
    def schema(self) -> Schema:
        return self.study.model.schema

    @cached_property
    def visits(self) -> Cohort:
        assert self.study.patients is not None
        return self.study.patients.select(self.patient)

    @cached_property
    def seen(self) -> Cohort:
        """The visits that the model is shown."""
        count = len(self.visits.times)
        return self.visits.take(np.arange(count) < max(count - self.hidden, 1)) if self.hidden else self.visits

    @property
    def state(self) -> PatientState:
        """What to give the model in place of `seen`."""
        return self.study.cached(
            ("state", self.patient, self.hidden), lambda: self.study.model.patient_state(self.seen)
        )

    @property
    def entry(self) -> float:
        return float(self.visits.times[0])

    @property
    def now(self) -> float:
        return float(self.seen.times[-1])

    def measured(self, name: str) -> np.ndarray:
        """A column at every visit, the hidden ones too. No visit measures a risk."""
        column = self.schema.columns.get(name)
        return column.coded(self.visits) if column else np.full(len(self.visits.times), np.nan)

    def latest(self, name: str) -> float | None:
        values = self.measured(name)[: len(self.seen.times)]
        known = values[~np.isnan(values)]
        return float(known[-1]) if len(known) else None

    def possible(self, question: Question) -> Question:
        """With each start that lies before the first visit moved to it, as the engine does."""
        earliest = self.entry - self.now

        def moved(each: Treatment) -> Treatment:
            length = each.length and each.length + each.delay - earliest
            is_over = length is not None and length <= 0
            return each if each.delay >= earliest or is_over else replace(each, delay=earliest, length=length)

        pins = tuple(tuple(map(moved, pin)) for pin in question.pins)
        return replace(question, treatments=tuple(map(moved, question.treatments)), pins=pins)

    def do(self, treatments: tuple[Treatment, ...]) -> list[Intervention]:
        return [treatment.intervention(self.seen) for treatment in treatments]

    def sweep(self, times: np.ndarray, scenarios: list[tuple[Treatment, ...]], curves: bool = False) -> Sweep:
        """With the events' risks among the features."""
        key = ("sweep", self.patient, self.hidden, times.tobytes(), tuple(scenarios), curves)
        return self.study.cached(
            key,
            lambda: self.study.model.sweep(
                self.state, times, [self.do(each) for each in scenarios], curves
            ).with_risks(),
        )


@dataclass(frozen=True)
class WhatIf:
    """A question answered at every stop of its slider, in one batch."""

    case: PatientCase
    question: Question

    @cached_property
    def stops(self) -> tuple[float, ...]:
        return self.question.treatment.stops(self.case.schema.variables[self.question.treatment.feature])

    @cached_property
    def chosen(self) -> int:
        return self.stops.index(self.question.treatment.value)

    @property
    def asked(self) -> float:
        return self.case.now + self.question.ahead

    @cached_property
    def times(self) -> np.ndarray:
        """Even times, and those at which a curve may jump or is read."""
        case, treatments = (
            self.case,
            [treatment for treatments in (self.question.treatments, *self.question.pins) for treatment in treatments],
        )
        end = max(self.asked, case.visits.times[-1])
        jumps = np.array(
            [case.now + treatment.delay + wait for treatment in treatments for wait in (0.0, treatment.length or 0.0)]
        )
        hidden = case.visits.times[len(case.seen.times) :]
        marked = [case.now, self.asked, *jumps, *(jumps - (end - case.entry) / 2000), *hidden]
        return np.unique(np.clip([*np.linspace(case.entry, end, POINTS), *marked], case.entry, end))

    @cached_property
    def row(self) -> int:
        return int(np.searchsorted(self.times, self.asked))

    @cached_property
    def sweep(self) -> Sweep:
        return self.case.sweep(self.times, [self.question.at_value(value).treatments for value in self.stops])

    @cached_property
    def pinned(self) -> Sweep | None:
        return self.case.sweep(self.times, list(self.question.pins)) if self.question.pins else None

    @property
    def members(self) -> Answer:
        """The chosen scenario with each member's own curve."""
        return self.case.sweep(self.times, [self.question.treatments], curves=True).treated[0]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.sweep.untreated.features)}

    @cached_property
    def treated(self) -> list[str]:
        return list(dict.fromkeys(treatment.feature for treatment in self.question.treatments))

    @cached_property
    def affected(self) -> list[str]:
        """The features that the treatments may move: the outcome, then the others by how far they can be moved."""
        reached = self.moved(self.treated, self.sweep.effects) - set(self.treated)
        changes = [effect.mean[self.row] for effect in self.sweep.effects]
        moves = np.abs(changes).max(axis=0)
        columns = self.case.schema.variables
        return sorted(
            reached & set(self.positions),
            key=lambda name: (name != self.question.outcome, -moves[self.positions[name]] / columns[name].sd, name),
        )

    @property
    def is_about_event(self) -> bool:
        return self.outcome in self.case.schema.events

    def moved(self, treated: list[str], effects: Sequence[Answer]) -> set[str]:
        """What the graph leads to from the treated features, and what else shows some sign of these effects."""
        has_sign = np.any([effect.finding != "no sign" for effect in effects], axis=(0, 1))
        return with_descendants(self.case.study.model.graph, treated) | set(compress(self.positions, has_sign))

    @property
    def outcome(self) -> str:
        """The chosen outcome or, if that is itself being set, the feature that moves most."""
        return self.affected[0] if self.question.outcome in self.treated and self.affected else self.question.outcome


def with_descendants(graph: nx.DiGraph, names: list[str]) -> set[str]:
    """The nodes themselves and all that a path leads to from them."""
    return set(names).union(*(nx.descendants(graph, name) for name in names))
