"""The interventions of several scenarios, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, pairwise
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.schema import Schema
from ctp_engine.dynamics.solver import count_up_to
from ctp_engine.questions.levels import Level
from ctp_engine.questions.pieces import Piece, UntreatedValue, scenario_pieces

_LINES = ("start", "end", "value", "slope", "origin")
ALWAYS = -1  # the `trigger` of a piece that waits for none


class Assignment(NamedTuple):
    """The bounds within which a plan keeps some nodes: equal for one that is set, and infinite for one that is free."""

    bounds: Float[np.ndarray, "2 member scenario patient time node"]
    is_relative: Bool[np.ndarray, "member scenario patient time node"]  # they are added to the untreated value


@dataclass(frozen=True)
class InterventionPlan:
    """Scenarios as linear pieces. While `onset <= t < end`, a piece keeps its node, in the table's units, within

        is_relative * (the untreated value) + value + slope * (t - origin) + room

    Only a cap has `room`. The members' axes have length 1 while all members are treated alike.
    """

    n_scenarios: int
    scenario: Int[np.ndarray, " piece"]
    intervention: Int[np.ndarray, " piece"]  # rising; the pieces of one follow one another in time
    node: Int[np.ndarray, " piece"]  # the position in `StateSpace.nodes`
    is_relative: Bool[np.ndarray, " piece"]
    room: Float[np.ndarray, "piece 2"]
    trigger: Int[np.ndarray, " piece"]  # the position in `levels` of the one that it waits for, or ALWAYS
    levels: tuple[Level, ...]
    passed_at: Float[np.ndarray, "#member level patient"]  # infinite until a forecast has found it
    binds_at: Float[np.ndarray, "#member piece patient"]  # when a cap first matters; minus infinity if not known
    start: Float[np.ndarray, "piece patient"]
    end: Float[np.ndarray, "piece patient"]
    value: Float[np.ndarray, "piece patient"]
    slope: Float[np.ndarray, "piece patient"]
    origin: Float[np.ndarray, "piece patient"]

    @classmethod
    def of(cls, scenarios: Sequence[object], cohort: Cohort, schema: Schema, untreated_value: UntreatedValue) -> Self:
        """Each scenario is a `do`. A start before a patient's first visit acts from that visit."""
        rows, levels, numbers = [], list[Level](), count()
        for scenario, do in enumerate(scenarios):
            for level, pieces in scenario_pieces(do, cohort, schema, untreated_value):
                shared = (scenario, next(numbers), len(levels) if level else ALWAYS)
                rows += [(*shared, piece) for piece in pieces]
                levels += [level] if level else []
        plan, first_visit = cls._stacked(len(scenarios), rows, levels, len(cohort.patients)), cohort.first_times
        return replace(plan, start=np.maximum(plan.start, first_visit), end=np.maximum(plan.end, first_visit))

    @classmethod
    def empty(cls, n_patients: int) -> Self:
        return cls._stacked(0, [], [], n_patients)

    @classmethod
    def _stacked(
        cls, n_scenarios: int, rows: list[tuple[int, int, int, Piece]], levels: list[Level], n_patients: int
    ) -> Self:
        """Each row is a scenario, an intervention, a trigger and a piece."""
        pieces, lines = [piece for *_, piece in rows], np.empty((len(_LINES), len(rows), n_patients))
        for row, piece in enumerate(pieces):
            for line, name in zip(lines, _LINES, strict=True):
                line[row] = getattr(piece, name)
        scenario, intervention, trigger = np.array([row[:3] for row in rows], dtype=np.int64).reshape(-1, 3).T
        return cls(
            n_scenarios,
            scenario,
            intervention,
            np.array([piece.node for piece in pieces], dtype=np.int64),
            np.array([piece.is_relative for piece in pieces], dtype=bool),
            np.array([piece.room for piece in pieces]).reshape(-1, 2),
            trigger,
            tuple(levels),
            np.full((1, len(levels), n_patients), np.inf),
            np.full((1, len(rows), n_patients), -np.inf),
            *lines,
        )

    def select(self, patients: Int[np.ndarray, " chosen"]) -> Self:
        return replace(
            self, **{name: getattr(self, name)[..., patients] for name in (*_LINES, "passed_at", "binds_at")}
        )

    def of_scenarios(self, first: int, stop: int) -> Self:
        """With only these, numbered from 0."""
        if (first, stop) == (0, self.n_scenarios):
            return self
        pieces = slice(*np.searchsorted(self.scenario, [first, stop]))
        own = {name: getattr(self, name)[pieces] for name in ("intervention", "node", "is_relative", "room", *_LINES)}
        trigger = self.trigger[pieces]
        levels = np.unique(trigger[trigger != ALWAYS])
        return replace(
            self,
            n_scenarios=stop - first,
            scenario=self.scenario[pieces] - first,
            trigger=np.where(trigger == ALWAYS, ALWAYS, np.searchsorted(levels, trigger)),
            levels=tuple(self.levels[level] for level in levels),
            passed_at=self.passed_at[:, levels],
            binds_at=self.binds_at[:, pieces],
            **own,
        )

    @cached_property
    def is_cap(self) -> Bool[np.ndarray, " piece"]:
        return self.room.max(1, initial=0) > self.room.min(1, initial=0)

    @cached_property
    def onset(self) -> Float[np.ndarray, "#member piece patient"]:
        """Each piece's start or, if it waits for a level, the later moment at which a member passes it."""
        if not self.levels:
            return self.start[None]
        passed_at = np.pad(self.passed_at, ((0, 0), (0, 1), (0, 0)), constant_values=-np.inf)
        return np.maximum(self.start, passed_at[:, self.trigger])

    def switches(self, pieces: Bool[np.ndarray, " piece"] | bool = True) -> Float[np.ndarray, "patient switch"]:
        """The times at which one of these pieces starts or ends in any member."""
        chosen = np.broadcast_to(pieces, self.node.shape)
        passed_at = self.passed_at[:, np.unique(self.trigger[chosen & (self.trigger != ALWAYS)])]
        return np.vstack([self.start[chosen], self.end[chosen], *passed_at]).T

    def assignment(
        self,
        nodes: Int[np.ndarray, " node"],
        active_at: Float[np.ndarray, "patient time"],
        times: Float[np.ndarray, "patient time"],
    ) -> Assignment:
        """The pieces that are in force at `active_at`, evaluated at `times`. The two differ at a step's ends."""
        position = dict(zip(nodes.tolist(), count()))
        firsts = np.flatnonzero(self.intervention != np.append(-1, self.intervention[:-1])).tolist()
        spans = [(first, stop) for first, stop in pairwise([*firsts, len(self.node)]) if self.node[first] in position]
        onset = self.onset if any(self.trigger[first] != ALWAYS for first, _ in spans) else self.start[None]
        is_relative = np.zeros((len(onset), self.n_scenarios, *times.shape, len(nodes)), dtype=np.bool_)
        bounds, patient = np.full((2, *is_relative.shape), np.inf), np.arange(len(times))[:, None]
        bounds[0] = -np.inf
        for first, stop in spans:
            later = count_up_to(self.start[first + 1 : stop].T, active_at) if stop > first + 1 else 0
            here = (..., first + later, patient)
            is_active = (onset[here] <= active_at) & (active_at < self.end[here])
            value = self.value[here] + self.slope[here] * (times - self.origin[here])
            cells = (..., self.scenario[first], slice(None), slice(None), position[self.node[first]])
            np.copyto(bounds[cells], value + self.room[first, :, None, None, None], where=is_active)
            np.copyto(is_relative[cells], self.is_relative[first], where=is_active)
        return Assignment(bounds, is_relative)

    def earliest_starts(
        self, paths: Bool[np.ndarray, "member node outcome"]
    ) -> Float[np.ndarray, "member scenario patient outcome"]:
        """In each member: when an intervention first acts on an outcome, or on one of its ancestors."""
        onset, (nodes, position) = np.maximum(self.onset, self.binds_at), np.unique(self.node, return_inverse=True)
        by_node = np.full((len(nodes), self.n_scenarios, *onset[:, 0].shape), np.inf)
        np.minimum.at(by_node, (position, self.scenario), np.where(onset < self.end, onset, np.inf).swapaxes(0, 1))
        earliest = np.full((len(paths), self.n_scenarios, onset.shape[2], paths.shape[2]), np.inf)
        for node, starts in zip(nodes, by_node.swapaxes(1, 2), strict=True):
            has_path, start = paths[:, node, None, None], starts[..., None]
            reached_at = np.where(has_path, start, np.inf)
            earliest = np.minimum(earliest, reached_at)
        return earliest
