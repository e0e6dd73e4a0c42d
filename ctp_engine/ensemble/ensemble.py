"""The fitted ensemble, as tensors on one device."""

from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.ensemble.readout import Readout
from ctp_engine.ensemble.support import Support


@dataclass(frozen=True)
class Ensemble:
    point_estimate: NeuralODE  # one model, at the members' mean
    members: NeuralODE  # they share its graph and its noise, and differ in the vector field
    draws: MemberDraws
    support: Support
    interval_quantiles: Float[Tensor, "2 feature"]  # how many predictive sds `low` and `high` lie from the mean
    bias_coefficients: Float[Tensor, "state regressor"]  # see `bias_regressors`
    horizon: float  # the longest time after a first visit that the cohort covers

    @property
    def space(self) -> StateSpace:
        return self.point_estimate.space

    @property
    def device(self) -> torch.device:
        return self.point_estimate.mask.device

    @cached_property
    def state_estimator(self) -> NeuralODE:
        """The point estimate in double precision, in which a long history's covariance stays positive definite."""
        model = self.point_estimate
        return NeuralODE.of(self.space, model.weights, model.mask.double(), model.has_random_effects)

    @cached_property
    def readout(self) -> Readout:
        return Readout.of(self.space, self.point_estimate.noise, self.device)

    @cached_property
    def adjacency(self) -> Float[np.ndarray, "node node"]:
        """The graph that the members simulate, read from their mask: a row per cause, a column per effect."""
        space, nodes = self.space, len(self.space.nodes)
        with_time = np.zeros((nodes + 1, nodes))
        with_time[space.node_of_input, space.state_index.states] = self.point_estimate.mask[0].T.cpu().numpy()
        return with_time[:nodes] * (1 - np.eye(nodes))

    @cached_property
    def reachable(self) -> Float[np.ndarray, "node feature"]:
        """1 where a directed path leads from the node to the feature, or they are the same."""
        closure = nx.transitive_closure(nx.from_numpy_array(self.adjacency, create_using=nx.DiGraph), reflexive=True)
        return nx.to_numpy_array(closure, range(len(self.adjacency)))[:, self.space.state_index.features]

    @cached_property
    def descendants(self) -> Float[Tensor, "feature feature"]:
        """`reachable` among the features, on the device."""
        return torch.tensor(self.reachable[self.space.state_index.features], dtype=torch.float32, device=self.device)

    def time_out_of_support(
        self, times: Float[np.ndarray, "*batch"], first_visit: Float[np.ndarray, "*#batch"]
    ) -> Float[np.ndarray, "*batch"]:
        """By how much `times` lie outside those that the cohort covers, in the table's unit."""
        scale, slack = self.space.time_scale, 0.05 * self.horizon
        latest = np.minimum(first_visit + self.horizon, scale.last + slack)
        return np.maximum(times - latest, scale.first - slack - times).clip(min=0)
