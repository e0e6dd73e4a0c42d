"""Independent starts (Algorithms 1 and 2): models that each learn a graph from their own weights and patients."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float

from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.dynamics.batches import BatchLoader
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.learning.descent import Budget
from ctp_engine.learning.edges import InputEffects
from ctp_engine.learning.knowledge import EdgeConstraints, Edges
from ctp_engine.learning.matching import Points
from ctp_engine.learning.objective import AugmentedLagrangian, GraphPenalty
from ctp_engine.learning.settings import Settings
from ctp_engine.learning.training import Resamples, Trainer, mean_size


@dataclass(frozen=True)
class StartTraining:
    trainer: Trainer
    resamples: Resamples
    settings: Settings
    constraints: EdgeConstraints

    def untrained(self, space: StateSpace, generator: torch.Generator) -> NeuralODE:
        """Each start with every allowed edge."""
        settings, device = self.settings, self.trainer.dataset.loader.device
        allowed = space.input_mask(self.constraints.allowed, settings.clock)
        mask = torch.tensor(allowed, dtype=torch.float32, device=device).repeat(len(self.resamples), 1, 1)
        hazard_mask = None
        if events := self.constraints.events:
            hazard_mask = torch.tensor(space.by_input(events.allowed, reads_time=True)).repeat(len(mask), 1, 1)
        return NeuralODE.untrained(
            space, mask, settings.units, settings.state, settings.constants, generator, hazard_mask
        )

    def learn_sparse(self, starts: NeuralODE, budget: Budget) -> NeuralODE:
        """Algorithm 1. The sparsity penalty grows over the first half, so that an edge is judged only once it has had
        time to form. The acyclicity constraint holds in the second.

        Links from hidden causes are free: where one explains the data as well as an edge does, it should win.
        """
        edges = self.constraints.allowed & ~self.constraints.required
        edges[:, starts.space.nodes.index(HIDDEN)] = False
        penalty, feedback = replace(self._penalty(starts, edges), warm_up=budget.steps / 2), self.constraints.feedback
        return self.trainer.run(
            starts,
            budget,
            self.resamples,
            lambda group: replace(penalty, lagrangian=None if feedback else AugmentedLagrangian(group)),
        )

    def cut(self, starts: NeuralODE, strength: Float[np.ndarray, "model state input"]) -> NeuralODE:
        """Each start with its own graph: the edges that reach the threshold, less the weakest of any cycle."""
        space, constraints, masks = starts.space, self.constraints, []
        features, hidden = space.state_index.features, space.state_index.hidden
        for of_inputs in np.nan_to_num(strength):
            of_edges = np.pad(space.edge_strength(of_inputs), ((0, 1), (0, 0)))  # the hidden node has no causes
            graph = constraints.completed(of_edges >= self.settings.threshold, of_edges)
            graph[:, space.nodes.index(HIDDEN)] = constraints.allowed[:, space.nodes.index(HIDDEN)]
            masks.append(space.input_mask(graph, self.settings.clock))
            # A hidden cause stays or goes with all its links. One that moves a single feature confounds nothing.
            n_moved = (of_inputs[features, hidden] >= self.settings.threshold).sum(0)
            is_needed = n_moved >= min(2, len(space.features))
            masks[-1][features, hidden] &= is_needed | constraints.required[features, space.nodes.index(HIDDEN), None]
        mask, hazard_mask = torch.tensor(np.array(masks)).to(starts.mask), starts.hazard_mask.clone()
        if constraints.events and not constraints.events.required[:, space.nodes.index(HIDDEN)].any():
            hazard_mask[..., hidden] *= mask[:, features, hidden].amax(1, keepdim=True)
        return replace(starts, mask=mask, hazard_mask=hazard_mask)

    def refit(self, starts: NeuralODE, budget: Budget) -> NeuralODE:
        """On fixed graphs. Only the inputs that no cut has judged, time and treatments, keep their penalty."""
        penalty = self._penalty(starts, self.constraints.fixed & ~self.constraints.required)
        return self.trainer.run(starts, budget, self.resamples, lambda _: penalty)

    def _penalty(self, starts: NeuralODE, edges: Edges) -> GraphPenalty:
        """On these edges and on time. Self-loops are free."""
        mask = starts.space.input_mask(edges, self.settings.clock)
        penalised = torch.tensor(mask & ~np.eye(*mask.shape, dtype=np.bool_)).to(starts.mask)[None]
        return GraphPenalty(self.settings, penalised, mean_size(self.resamples))


@dataclass(frozen=True)
class Start:
    """One trained start, with all that a worker needs to draw members around it."""

    model: NeuralODE
    effects: InputEffects
    points: Points  # that patients are in
    loader: BatchLoader  # of the windows that it was trained on
    share: float  # of the usual number of samples of the Fisher information
    settings: Settings
    constraints: EdgeConstraints
    rng: np.random.Generator
