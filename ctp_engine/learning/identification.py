"""Finding the graph (Algorithms 1 and 2): one model explores, and voters on resampled patients settle each edge."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ctp_engine.dynamics.layout import Layout
from ctp_engine.dynamics.network import Network
from ctp_engine.learning.edges import Ballot, measure_edges, typical_inputs
from ctp_engine.learning.knowledge import Edges
from ctp_engine.learning.objective import Lagrangian, sparsity
from ctp_engine.learning.settings import Settings
from ctp_engine.learning.training import Term, Trainer

_ACCEPT = 0.85  # a share of the votes that settles an edge
_FADED = 0.75  # of the threshold
_NAMED = 3  # doubtful links in a note
_UPDATE = 15  # steps between updates of the multipliers


@dataclass(frozen=True)
class Search:
    trainer: Trainer
    settings: Settings
    allowed: Edges
    required: Edges
    given: Edges  # required, or from a treatment: never pruned
    feedback: bool

    def explore(self, network: Network, steps: int, size: int) -> Network:
        """Algorithm 1. The penalties come in slowly, so that an edge is judged only once it has had time to form."""
        return self.trainer.run(network, steps, size, 0.025, self._penalties(network, self.allowed, steps, 0.25))

    def vote(self, network: Network, rounds: list[int], size: int) -> tuple[Network, Ballot]:
        """Algorithm 2, for at most `rounds` (their steps). An edge keeps the votes of the round that settled it."""
        voters = network.copies(self.settings.voters)
        pools = self.trainer.sample.resampled(voters.models, self.trainer.rng)
        undecided, alive = self.allowed.copy(), self.allowed.copy()
        tally = np.zeros((3, *alive.shape))
        for steps in rounds:
            if not undecided.any():
                self.trainer.tick(1.0)
                continue
            voters = replace(voters, mask=self.mask(network, alive))
            voters = self.trainer.run(voters, steps, size, 0.012, self._penalties(voters, alive, steps, 0.0), pools)
            ballot = self.count(voters)
            tally = np.where(undecided, [ballot.support, ballot.strength, ballot.slope], tally)
            alive &= self.given | (tally[0] > 1 - _ACCEPT)
            undecided &= alive & (tally[0] < _ACCEPT) & ~self.given
        average = {name: weight.mean(0, keepdim=True) for name, weight in voters.weights.items()}
        return network.having(average), Ballot(*tally)

    def refit(
        self, trainer: Trainer, network: Network, steps: int, size: int, rate: float, stop_early: bool
    ) -> Network:
        """On a fixed graph. Only the inputs that no vote has judged, the clock and treatments, keep their penalty."""
        unjudged = self.mask(network, self.given & ~self.required)[0] - _own(network)

        def term(models: Network, _: int) -> Tensor:
            return sparsity(models, self.settings, unjudged, len(trainer.sample))

        return trainer.run(network, steps, size, rate, term, stop_early=stop_early)

    def count(self, voters: Network) -> Ballot:
        strength, slope = measure_edges(voters, typical_inputs(voters, self.trainer.sample, 48))
        sound = np.isfinite(strength).all((1, 2))
        sound |= not sound.any()
        strength, slope = np.nan_to_num(strength[sound]), np.nan_to_num(slope[sound])
        votes = ((strength >= self.settings.threshold) & self.allowed).astype(float)
        if not self.feedback:
            # A voter who cannot give up either direction of a link divides one vote between them.
            states = len(self.allowed)
            claims = (votes * strength)[..., :states] + 1e-12
            votes[..., :states] *= (claims / (claims + claims.swapaxes(1, 2))).round(3)
        return Ballot(votes.mean(0), strength.mean(0), slope.mean(0))

    def graph(self, ballot: Ballot) -> Edges:
        """The given edges, and then those with a majority from the surest down, leaving out any that closes a loop."""
        wanted = self.given | (self.allowed & (ballot.support > 0.5))
        if self.feedback:
            return wanted
        states = len(wanted)
        reaches = np.eye(states, dtype=bool)  # [cause, effect]
        effects, causes = np.nonzero(wanted[:, :states])
        order = np.lexsort(
            [-part[effects, causes].astype(float) for part in (ballot.strength, ballot.support, self.given)]
        )
        for effect, cause in zip(effects[order], causes[order], strict=True):
            if reaches[effect, cause]:
                wanted[effect, cause] = False
            else:
                reaches |= np.outer(reaches[:, cause], reaches[effect])
        return wanted

    def lasting(self, network: Network, graph: Edges) -> Edges:
        """The graph without the edges that faded once the model was refitted on it."""
        strength = measure_edges(network, typical_inputs(network, self.trainer.sample, 96))[0][0]
        return graph & (self.given | (strength >= _FADED * self.settings.threshold))

    def doubts(self, layout: Layout, ballot: Ballot, graph: Edges) -> list[str]:
        """A note for the card if the graph had to take a side that the votes did not."""
        states = len(graph)
        opposed = graph[:, :states] & ~self.given[:, :states] & (ballot.support[:, :states].T > 1 - _ACCEPT)
        pairs = [f"'{layout.nodes[cause]}' and '{layout.nodes[effect]}'" for effect, cause in np.argwhere(opposed)]
        if self.feedback or not pairs:
            return []
        more = f", and of {len(pairs) - _NAMED} more" * (len(pairs) > _NAMED)
        return [
            f"The cohort does not settle the direction of the link between {'; '.join(pairs[:_NAMED])}{more}. "
            "Say what is known about it, or allow feedback."
        ]

    def mask(self, network: Network, edges: Edges) -> Tensor:
        return input_mask(network.layout, edges, self.settings.clock).to(network.mask)

    def _penalties(self, network: Network, alive: Edges, steps: int, wait: float) -> Term:
        open_inputs = self.mask(network, alive & ~self.required)[0] - _own(network)
        lagrangian = None if self.feedback else Lagrangian(network)

        def term(models: Network, step: int) -> Tensor:
            ramp = min(1.0, step / (2 * wait * steps)) if wait else 1.0
            loss = ramp * sparsity(models, self.settings, open_inputs, len(self.trainer.sample))
            return loss + lagrangian(models, step % _UPDATE == 0) if lagrangian and step >= 2 * wait * steps else loss

        return term


def _own(network: Network) -> Tensor:
    return torch.eye(*network.mask.shape[1:], device=network.mask.device)


def input_mask(layout: Layout, edges: Edges, clock: bool) -> Tensor:
    """Eq. 4's mask [1, state, input] for a graph. Every state also reads itself."""
    readable = np.hstack([edges | np.eye(len(edges), edges.shape[1], dtype=np.bool_), np.full((len(edges), 1), clock)])
    return torch.tensor(readable[None][..., layout.node_of_input], dtype=torch.float32)
