"""Structure learning (Algorithms 1 and 2): a sparse fit, and then stability selection over bootstrap resamples."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.learning.edges import EdgeFrequencies, inputs_at_visits, measure_edges
from ctp_engine.learning.knowledge import EdgeConstraints, Edges
from ctp_engine.learning.objective import AugmentedLagrangian, sparsity_penalty
from ctp_engine.learning.settings import Settings
from ctp_engine.learning.training import Budget, Regulariser, Trainer

_DECISIVE = 0.85  # a share of the votes, for or against, that settles an edge
_FADED = 0.75  # of the threshold
_MAX_NAMED = 3  # undecided directions in a note
_MULTIPLIER_INTERVAL = 15  # steps between updates of the augmented Lagrangian


@dataclass(frozen=True)
class GraphSearch:
    trainer: Trainer
    settings: Settings
    constraints: EdgeConstraints

    def learn_sparse(self, model: NeuralODE, budget: Budget) -> NeuralODE:
        """Algorithm 1. The penalties come in slowly, so that an edge is judged only once it has had time to form."""
        return self.trainer.run(model, budget, self._regulariser(model, self.constraints.allowed, budget.steps / 2))

    def vote(self, model: NeuralODE, rounds: list[Budget]) -> tuple[NeuralODE, EdgeFrequencies]:
        """Algorithm 2, and the voters' mean model. An edge keeps the votes of the round that settled it."""
        voters, fixed = model.repeated(self.settings.voters), self.constraints.fixed
        resamples = self.trainer.dataset.bootstrap(voters.n_models, self.trainer.rng)
        undecided, candidates = self.constraints.allowed.copy(), self.constraints.allowed.copy()
        frequencies = EdgeFrequencies(*np.zeros((3, *candidates.shape)))
        for budget in rounds:
            if not undecided.any():
                self.trainer.on_step(1.0)
                continue
            voters = self.masked(voters, candidates)
            voters = self.trainer.run(voters, budget, self._regulariser(voters, candidates), resamples)
            frequencies = EdgeFrequencies(
                *np.where(undecided, astuple(self.edge_frequencies(voters)), astuple(frequencies))
            )
            candidates &= fixed | (frequencies.support > 1 - _DECISIVE)
            undecided &= candidates & (frequencies.support < _DECISIVE) & ~fixed
        mean = {name: weight.mean(0, keepdim=True) for name, weight in voters.weights.items()}
        return model.with_weights(mean), frequencies

    def refit(self, trainer: Trainer, model: NeuralODE, budget: Budget, early_stopping: bool) -> NeuralODE:
        """On a fixed graph. Only the inputs that no vote has judged, time and treatments, keep their penalty."""
        penalised = self._penalised_inputs(model, self.constraints.fixed)

        def regulariser(models: NeuralODE, _: int) -> Tensor:
            return sparsity_penalty(models, self.settings, penalised, len(trainer.dataset))

        return trainer.run(model, budget, regulariser, early_stopping=early_stopping)

    def edge_frequencies(self, voters: NeuralODE) -> EdgeFrequencies:
        """A voter has an edge if its strength reaches the threshold. Voters that diverged are left out."""
        strength, slope = measure_edges(voters, inputs_at_visits(voters, self.trainer.dataset, 48))
        is_finite = np.isfinite(strength).all((1, 2))
        is_finite |= not is_finite.any()
        strength, slope = np.nan_to_num(strength[is_finite]), np.nan_to_num(slope[is_finite])
        votes = ((strength >= self.settings.threshold) & self.constraints.allowed).astype(float)
        if not self.constraints.feedback:
            # A voter that has both directions of an edge divides one vote between them, by their strengths.
            states = voters.space.state_index.states
            weights = (votes * strength)[..., states] + 1e-12
            votes[..., states] *= (weights / (weights + weights.swapaxes(1, 2))).round(3)
        return EdgeFrequencies(votes.mean(0), strength.mean(0), slope.mean(0))

    def majority_graph(self, frequencies: EdgeFrequencies) -> Edges:
        """The fixed edges, and then those with a majority from the surest down, leaving out any that closes a cycle."""
        fixed = self.constraints.fixed
        graph = fixed | (self.constraints.allowed & (frequencies.support > 0.5))
        if self.constraints.feedback:
            return graph
        has_path = np.eye(len(graph), dtype=bool)  # from the row to the column
        effects, causes = np.nonzero(graph[:, : len(graph)])
        priorities = (frequencies.strength, frequencies.support, fixed)
        order = np.lexsort([-priority[effects, causes].astype(float) for priority in priorities])
        for effect, cause in zip(effects[order], causes[order], strict=True):
            if has_path[effect, cause]:
                graph[effect, cause] = False
            else:
                has_path |= np.outer(has_path[:, cause], has_path[effect])
        return graph

    def pruned(self, model: NeuralODE, graph: Edges) -> Edges:
        """The graph without the edges that faded once the model was refitted on it."""
        strength = measure_edges(model, inputs_at_visits(model, self.trainer.dataset, 96))[0][0]
        return graph & (self.constraints.fixed | (strength >= _FADED * self.settings.threshold))

    def direction_notes(self, nodes: Sequence[str], frequencies: EdgeFrequencies, graph: Edges) -> list[str]:
        """A note for the card if the graph has an edge whose reverse the votes did not rule out."""
        states = slice(len(graph))
        is_contested = (graph & ~self.constraints.fixed)[:, states] & (frequencies.support[:, states].T > 1 - _DECISIVE)
        pairs = [f"'{nodes[cause]}' and '{nodes[effect]}'" for effect, cause in np.argwhere(is_contested)]
        if self.constraints.feedback or not pairs:
            return []
        more = f", and of {len(pairs) - _MAX_NAMED} more" * (len(pairs) > _MAX_NAMED)
        return [
            f"The cohort does not settle the direction of the link between {'; '.join(pairs[:_MAX_NAMED])}{more}. "
            "Say what is known about it, or allow feedback."
        ]

    def masked(self, model: NeuralODE, graph: Edges) -> NeuralODE:
        return replace(model, mask=input_mask(model.space, graph, self.settings.clock).to(model.mask))

    def _penalised_inputs(self, model: NeuralODE, edges: Edges) -> Float[Tensor, "state input"]:
        """Time and these edges, unless they are required. Self-loops are free."""
        mask = self.masked(model, edges & ~self.constraints.required).mask[0]
        return mask - torch.eye(*mask.shape, device=mask.device)

    def _regulariser(self, model: NeuralODE, candidates: Edges, warm_up: float = 0.0) -> Regulariser:
        """The sparsity penalty, which grows over `warm_up` steps, and from then on the acyclicity constraint."""
        penalised = self._penalised_inputs(model, candidates)
        lagrangian = None if self.constraints.feedback else AugmentedLagrangian(model)

        def regulariser(models: NeuralODE, step: int) -> Tensor:
            weight = min(1.0, step / warm_up) if warm_up else 1.0
            penalty = weight * sparsity_penalty(models, self.settings, penalised, len(self.trainer.dataset))
            if lagrangian and step >= warm_up:
                penalty = penalty + lagrangian(models, update=step % _MULTIPLIER_INTERVAL == 0)
            return penalty

        return regulariser


def input_mask(space: StateSpace, graph: Edges, reads_time: bool) -> Float[Tensor, "1 state input"]:
    """Eq. 4's mask for a graph. Every state also reads itself."""
    readable = np.hstack([graph | np.eye(*graph.shape, dtype=np.bool_), np.full((len(graph), 1), reads_time)])
    return torch.tensor(readable[None][..., space.node_of_input], dtype=torch.float32)
