"""The members' votes on each edge, and their consensus graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.learning.edges import InputEffects
from ctp_engine.learning.knowledge import EdgeConstraints, Edges

_CONTESTED = 0.15  # the support from which the reverse of an edge is worth a note
_MAX_NAMED = 3  # such edges in the note


@dataclass(frozen=True)
class Votes:
    """Strengths and slopes are means over the members that have the edge."""

    effects: tuple[str, ...]
    support: Float[np.ndarray, "effect cause"]
    strength: Float[np.ndarray, "effect cause"]
    slope: Float[np.ndarray, "effect cause"]
    consensus: Edges
    constraints: EdgeConstraints

    @classmethod
    def count(
        cls,
        effects: tuple[str, ...],
        has_edge: Bool[np.ndarray, "member effect cause"],
        strength: Float[np.ndarray, "member effect cause"],
        slope: Float[np.ndarray, "member effect cause"],
        evidence: Float[np.ndarray, "member effect cause"],
        constraints: EdgeConstraints,
    ) -> Self:
        """An edge's support is the share of the members that have it or, if all must, their mean `evidence` for it."""
        voters = np.maximum(has_edge.sum(0), 1)
        share, evidence, strength, slope = (
            np.pad(each, ((0, len(effects) - len(each)), (0, 0)))  # the hidden node has no causes
            for each in (has_edge.mean(0), evidence.mean(0), strength.sum(0) / voters, slope.sum(0) / voters)
        )
        consensus = constraints.completed(share > 0.5, share + 1e-3 * np.tanh(strength))
        return cls(
            effects, np.where(constraints.fixed, evidence.round(4), share), strength, slope, consensus, constraints
        )

    def table(self, space: StateSpace) -> pd.DataFrame:
        """The rows of `Model.votes`, before `with_directions`."""
        allowed, origins = self.constraints.allowed, [self.constraints.required, self.constraints.fixed]
        columns = {
            "support": self.support,
            "strength": self.strength.round(4),
            "sign": np.where(self.slope < 0, -1, 1),
            "kept": self.consensus,
            "origin": np.select(origins, ["required", "treatment"], "learned"),
        }
        effect, cause = np.nonzero(allowed)
        edges = {
            "cause": np.array(space.nodes, dtype=object)[cause],
            "effect": np.array(self.effects, dtype=object)[effect],
        }
        return pd.DataFrame(edges | {name: each[allowed] for name, each in columns.items()})


def count_votes(
    members: NeuralODE,
    effects: InputEffects,
    evidence: Float[np.ndarray, "member effect cause"],
    constraints: EdgeConstraints,
) -> Votes:
    """On the edges into the features."""
    space = members.space
    has_edge, strength = space.by_edge(members.mask.cpu().numpy()) > 0, space.edge_strength(effects.strength)
    return Votes.count(
        (*space.features, HIDDEN), has_edge, strength, space.by_edge(effects.mean), evidence, constraints
    )


def count_event_votes(
    members: NeuralODE,
    inputs: Float[Tensor, "point input"],
    evidence: Float[np.ndarray, "member event cause"],
    constraints: EdgeConstraints,
) -> Votes:
    """On the edges into the events. A strength is the log hazard ratio for one standard deviation of the cause."""
    space, sd = members.space, inputs.std(0)
    sd[space.state_index.hidden] = 1  # each member has hidden causes of its own, on this scale
    has_edge, slopes = members.hazard_mask.cpu().numpy(), (members.weights["hazard_weight"] * sd).cpu().numpy()
    strength = np.sqrt(space.by_node(slopes**2))
    return Votes.count(
        space.events, space.by_node(has_edge) > 0, strength, space.by_node(slopes), evidence, constraints
    )


def direction_notes(votes: pd.DataFrame, feedback: bool) -> list[str]:
    """A note for the card if the members disagree on the direction of a link that most of them have."""
    learned = votes[votes["origin"] == "learned"]
    support = dict(zip(zip(learned["cause"], learned["effect"], strict=True), learned["support"], strict=True))
    pairs = [
        f"'{cause}' and '{effect}'"
        for (cause, effect), share in support.items()
        if cause < effect
        and min(share, reverse := support.get((effect, cause), 0)) > _CONTESTED
        and share + reverse > 0.5
    ]
    if feedback or not pairs:
        return []
    more = f", and of {len(pairs) - _MAX_NAMED} more" * (len(pairs) > _MAX_NAMED)
    return [
        f"The cohort does not settle the direction of the link between {'; '.join(pairs[:_MAX_NAMED])}{more}. "
        "Say what is known about it, or allow feedback."
    ]
