"""Everything that a fit produces and a question needs, as tensors on one device."""

from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from ctp_engine.dynamics.field import FIELD_WEIGHTS
from ctp_engine.dynamics.layout import Array, Layout
from ctp_engine.dynamics.network import Network
from ctp_engine.whatif.readout import Readout
from ctp_engine.whatif.support import Support

_SHARED = ("draws", "ranges", "correction")


@dataclass(frozen=True)
class Ensemble:
    centre: Network  # the identified model, which reads the histories
    members: Network
    draws: Tensor  # see `member_draws`
    support: Support
    ranges: Tensor  # [2, feature]: how many predicted standard deviations `low` and `high` lie out
    correction: Tensor  # [state, term]: the weights of `correction_terms`
    horizon: float  # the longest time after a first visit that the cohort covers

    @property
    def layout(self) -> Layout:
        return self.centre.layout

    @property
    def device(self) -> torch.device:
        return self.draws.device

    @cached_property
    def reader(self) -> Network:
        """The identified model in double precision, in which a long history's covariance stays positive."""
        return Network.of(self.layout, self.centre.weights, self.centre.mask.double(), self.centre.constants)

    @cached_property
    def readout(self) -> Readout:
        return Readout.of(self.layout, self.centre.noise, self.device)

    @cached_property
    def edges(self) -> Array:
        """[cause, effect] over the nodes: what the members simulate, read from their mask."""
        layout = self.layout
        edges = np.zeros((len(layout.nodes) + 1, len(layout.nodes)))
        edges[layout.node_of_input, : layout.states] = self.centre.mask[0].T.cpu().numpy()
        return edges[:-1] * (1 - np.eye(len(layout.nodes)))

    @cached_property
    def reach(self) -> Array:
        """[node, feature]: 1 where a path leads from the node to the feature, or they are the same."""
        closure = nx.transitive_closure(nx.from_numpy_array(self.edges, create_using=nx.DiGraph), reflexive=True)
        return nx.to_numpy_array(closure, range(len(self.edges)))[:, : len(self.layout.features)]

    @cached_property
    def downstream(self) -> Tensor:
        """`reach` among the features, on the device."""
        return torch.tensor(self.reach[: len(self.layout.features)], dtype=torch.float32, device=self.device)

    def uncovered_time(self, times: Array, entry: Array) -> Array:
        """How far `times` lie outside the cohort's, for patients whose first visit was at `entry`."""
        clock, slack = self.layout.clock, 0.05 * self.horizon
        latest = np.minimum(entry + self.horizon, clock.last + slack)
        return np.maximum(times - latest, clock.first - slack - times).clip(min=0)

    def tensors(self) -> dict[str, Tensor]:
        groups = {
            "centre": self.centre.weights,
            "members": {name: self.members.weights[name] for name in FIELD_WEIGHTS},
            "support": self.support.tensors(),
            "shared": {"mask": self.centre.mask} | {name: getattr(self, name) for name in _SHARED},
        }
        return {f"{group}.{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}

    @classmethod
    def restore(
        cls, layout: Layout, tensors: dict[str, Tensor], constants: bool, horizon: float, device: torch.device
    ) -> "Ensemble":
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, name = key.split(".")
            groups.setdefault(group, {})[name] = tensor.to(device)
        shared = groups["shared"]
        centre = Network.of(layout, groups["centre"], shared["mask"], constants)
        members = centre.copies(len(shared["draws"])).having(groups["members"])
        own = {name: shared[name] for name in _SHARED}
        return cls(centre, members, support=Support(**groups["support"]), horizon=horizon, **own)
