"""The members' graphs, and the paths in them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool


@dataclass(frozen=True)
class MemberGraphs:
    edges: Bool[np.ndarray, "member node feature"]  # a row per cause, a column per effect
    paths: Bool[np.ndarray, "member node feature"]  # whether a directed path leads there, or the two are the same
    event_edges: Bool[np.ndarray, "member node event"]
    event_paths: Bool[np.ndarray, "member node event"]

    @classmethod
    def of(
        cls, has_edge: Bool[np.ndarray, "member feature node"], has_event_edge: Bool[np.ndarray, "member event node"]
    ) -> Self:
        edges, features = has_edge.swapaxes(1, 2), has_edge.shape[1]
        paths = (edges | np.eye(*edges.shape[1:], dtype=np.bool_)).astype(np.float32)
        for _ in range(features.bit_length()):  # each squaring doubles the length of the paths that are found
            paths = np.minimum(paths @ paths[:, :features], 1)
        event_edges = has_event_edge.swapaxes(1, 2)
        return cls(edges, paths > 0, event_edges, event_edges | (paths @ event_edges[:, :features] > 0))

    @cached_property
    def possible_paths(self) -> Bool[np.ndarray, "node feature"]:
        """Those that any member has."""
        return self.paths.max(0)

    @cached_property
    def likely_paths(self) -> Bool[np.ndarray, "node feature"]:
        """Those that most members have."""
        return self.paths.mean(0) > 0.5

    @cached_property
    def possible_outcomes(self) -> Bool[np.ndarray, "node outcome"]:
        """The features and events that a node can change in any member. A path to one event changes all their risks."""
        has_path = self.event_paths.max((0, 2), initial=False)[:, None]
        return np.hstack([self.possible_paths, has_path.repeat(self.event_paths.shape[2], axis=1)])

    @cached_property
    def risk_factors(self) -> Bool[np.ndarray, " feature"]:
        """The features that some event's hazard reads in most members."""
        return (self.event_edges.mean(0) > 0.5).max(1)[: self.paths.shape[2]]
