"""The members' votes on each edge, and their consensus graph."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.learning.edges import InputEffects
from ctp_engine.learning.knowledge import EdgeConstraints, Edges
from ctp_engine.questions.relation import edge_relation, with_directions

_CONTESTED = 0.15  # the support from which the reverse of an edge is worth a note
_MAX_NAMED = 3  # such edges in the note


@dataclass(frozen=True)
class Votes:
    """Strengths and slopes are means over the members that have the edge."""

    support: Float[np.ndarray, "effect cause"]
    strength: Float[np.ndarray, "effect cause"]
    slope: Float[np.ndarray, "effect cause"]
    consensus: Edges
    constraints: EdgeConstraints

    def table(self, ensemble: Ensemble) -> pd.DataFrame:
        """`Model.votes`. The sign of a kept edge is that of its `edge_relation`, which is what users are shown."""
        nodes, allowed = np.array(ensemble.space.nodes, dtype=object), self.constraints.allowed
        slope = self.slope.copy()
        for effect, cause in np.argwhere(self.consensus):
            curve = edge_relation(ensemble, nodes[cause], nodes[effect])["mean"].to_numpy()
            slope[effect, cause] = curve[-1] - curve[0]
        columns = {
            "support": self.support,
            "strength": self.strength.round(4),
            "sign": np.where(slope < 0, -1, 1),
            "kept": self.consensus,
            "origin": np.select(
                [self.constraints.required, self.constraints.fixed], ["required", "treatment"], "learned"
            ),
        }
        effect, cause = np.nonzero(allowed)
        edges = {"cause": nodes[cause], "effect": nodes[effect]}
        return with_directions(pd.DataFrame(edges | {name: each[allowed] for name, each in columns.items()}), ensemble)


def count_votes(
    members: NeuralODE,
    effects: InputEffects,
    evidence: Float[np.ndarray, "member effect cause"],
    constraints: EdgeConstraints,
) -> Votes:
    """An edge's support is the share of the members that have it or, if all must, their mean `evidence` for it."""
    space = members.space
    has_edge = space.by_edge(members.mask.cpu().numpy()) > 0
    voters = np.maximum(has_edge.sum(0), 1)
    share, evidence, strength, slope = (
        np.pad(each, ((0, 1), (0, 0)))  # the hidden node has no causes
        for each in (
            has_edge.mean(0),
            evidence.mean(0),
            space.edge_strength(effects.strength).sum(0) / voters,
            space.by_edge(effects.mean).sum(0) / voters,
        )
    )
    consensus = constraints.completed(share > 0.5, share + 1e-3 * np.tanh(strength))
    return Votes(np.where(constraints.fixed, evidence.round(4), share), strength, slope, consensus, constraints)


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
