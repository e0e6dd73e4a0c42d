"""Independent starts (Algorithms 1 and 2): models that each learn a graph from their own weights and patients."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.learning.knowledge import EdgeConstraints, Edges
from ctp_engine.learning.objective import AugmentedLagrangian, sparsity_penalty
from ctp_engine.learning.settings import Settings
from ctp_engine.learning.training import Budget, Regulariser, Trainer, mean_size

_MULTIPLIER_INTERVAL = 15  # steps between updates of the augmented Lagrangian


@dataclass(frozen=True)
class StartTraining:
    trainer: Trainer
    resamples: list[Int[np.ndarray, " _"]]  # of windows, one per start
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
        penalty, warm_up = self._penalty(starts, edges), budget.steps / 2
        lagrangian = None if self.constraints.feedback else AugmentedLagrangian(starts)

        def regulariser(models: NeuralODE, step: int) -> Tensor:
            loss = min(1.0, step / warm_up) * penalty(models, step)
            if lagrangian and step >= warm_up:
                loss = loss + lagrangian(models, update=step % _MULTIPLIER_INTERVAL == 0)
            return loss

        return self.trainer.run(starts, budget, self.resamples, regulariser)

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
        return self.trainer.run(starts, budget, self.resamples, penalty)

    def _penalty(self, starts: NeuralODE, edges: Edges) -> Regulariser:
        """On these edges and on time. Self-loops are free."""
        mask = starts.space.input_mask(edges, self.settings.clock)
        penalised = torch.tensor(mask & ~np.eye(*mask.shape, dtype=np.bool_)).to(starts.mask)[None]
        return lambda models, _: sparsity_penalty(models, self.settings, penalised, mean_size(self.resamples))
