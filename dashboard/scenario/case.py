"""One patient under one model, and the engine's answers about them."""

from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.schema import Schema
from ctp_engine.model import Model
from ctp_engine.whatif.answers import Answer, Array, Sweep
from ctp_engine.whatif.interventions import Intervention

from ..study import Study
from .question import Question, Step

POINTS = 41


@dataclass(frozen=True)
class Case:
    study: Study
    patient: str
    hidden: int = 0

    @property
    def schema(self) -> Schema:
        schema: Schema = self.study.model.schema
        return schema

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
    def entry(self) -> float:
        return float(self.visits.times[0])

    @property
    def now(self) -> float:
        return float(self.seen.times[-1])

    def measured(self, name: str) -> Array:
        """A column at every visit, the hidden ones too."""
        return self.schema.columns[name].coded(self.visits)

    def latest(self, name: str) -> float | None:
        values = self.measured(name)[: len(self.seen.times)]
        known = values[~np.isnan(values)]
        return float(known[-1]) if len(known) else None

    def do(self, steps: tuple[Step, ...]) -> list[Intervention]:
        return [step.intervention(self.now, self._level(step) if step.how == "ramp" else 0.0) for step in steps]

    def sweep(self, times: Array, scenarios: list[tuple[Step, ...]], curves: bool = False) -> Sweep:
        key = ("sweep", self.patient, self.hidden, times.tobytes(), tuple(scenarios), curves)
        return self.study.memo.get(
            key, lambda: self.study.model.sweep(self.seen, times, [self.do(each) for each in scenarios], curves=curves)
        )

    def _level(self, step: Step) -> float:
        """Where a ramp sets out: the untreated course at its start, or the dose recorded by then."""
        start = max(self.now + step.delay, self.entry)
        if step.feature in self.schema.treatments:
            doses = self.measured(step.feature)[self.visits.times <= min(start, self.now)]
            return float([0.0, *doses[~np.isnan(doses)]][-1])
        untreated = self.sweep(np.array([start]), [()]).untreated
        return float(untreated.mean[0, untreated.features.index(step.feature)])


@dataclass(frozen=True)
class Outlook:
    """A question answered at every stop of its slider, in one batch."""

    case: Case
    question: Question

    @cached_property
    def stops(self) -> tuple[float, ...]:
        return self.question.step.stops(self.case.schema.columns[self.question.step.feature])

    @cached_property
    def chosen(self) -> int:
        return self.stops.index(self.question.step.value)

    @property
    def asked(self) -> float:
        return self.case.now + self.question.ahead

    @cached_property
    def times(self) -> Array:
        """Even times, and those at which a curve may jump or is read."""
        case, steps = self.case, [step for steps in (self.question.steps, *self.question.pins) for step in steps]
        end = max(self.asked, case.visits.times[-1])
        jumps = np.array([case.now + step.delay + wait for step in steps for wait in (0.0, step.length or 0.0)])
        hidden = case.visits.times[len(case.seen.times) :]
        marked = [case.now, self.asked, *jumps, *(jumps - (end - case.entry) / 2000), *hidden]
        return np.unique(np.clip([*np.linspace(case.entry, end, POINTS), *marked], case.entry, end))

    @cached_property
    def row(self) -> int:
        return int(np.searchsorted(self.times, self.asked))

    @cached_property
    def sweep(self) -> Sweep:
        return self.case.sweep(self.times, [self.question.at_value(value).steps for value in self.stops])

    @cached_property
    def pinned(self) -> Sweep | None:
        return self.case.sweep(self.times, list(self.question.pins)) if self.question.pins else None

    @property
    def members(self) -> Answer:
        """The chosen scenario with each member's own curve."""
        return self.case.sweep(self.times, [self.question.steps], curves=True).treated[0]

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.sweep.untreated.features)}

    @cached_property
    def treated(self) -> list[str]:
        return list(dict.fromkeys(step.feature for step in self.question.steps))

    @cached_property
    def affected(self) -> list[str]:
        """The features that the treatments reach: the outcome, then the others by how far they can be moved."""
        reached = reach(self.case.study.model.graph, self.treated) - set(self.treated)
        moves = np.max([np.abs(effect.mean[self.row]) for effect in self.sweep.effects], axis=0)
        columns = self.case.schema.columns
        return sorted(
            reached & set(self.places),
            key=lambda name: (name != self.question.outcome, -moves[self.places[name]] / columns[name].sd, name),
        )

    @property
    def outcome(self) -> str:
        """The chosen outcome or, if that is itself being set, the feature that moves most."""
        return self.affected[0] if self.question.outcome in self.treated and self.affected else self.question.outcome


def from_last_visits(model: Model, cohort: Cohort, scenarios: list[tuple[Step, ...]], ahead: float) -> Sweep:
    """Scenarios without a ramp for many patients, each timed from their own last visit. A row per patient."""
    last = dict(zip(cohort.patients, cohort.times[cohort.starts[1:] - 1].tolist(), strict=True))
    times = {patient: [time + ahead] for patient, time in last.items()}
    return model.sweep(cohort, times, [[step.intervention(last) for step in steps] for steps in scenarios])


def reach(graph: nx.DiGraph, names: list[str]) -> set[str]:
    """The nodes themselves and all that a path leads to from them."""
    return set(names).union(*(nx.descendants(graph, name) for name in names))
