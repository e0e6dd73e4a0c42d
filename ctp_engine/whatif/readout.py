"""From the members' states to values in the table's own units."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ctp_engine.cohort.scales import Scale
from ctp_engine.dynamics.layout import CERTAIN, OPEN, Layout, steps_of
from ctp_engine.dynamics.noise import LOGISTIC, Noise


@dataclass(frozen=True)
class Readout:
    """Tensors here have the features along their last axis."""

    noise: Noise
    scale: Scale
    limits: Tensor  # [2, feature]
    levelled: Tensor  # the yes/no features and the grades
    cuts: Tensor  # [levelled, cut], padded
    rises: Tensor  # by how much the value rises at each cut
    centres: Tensor  # [levelled, cut + 1]: the state that stands for each level

    @classmethod
    def of(cls, layout: Layout, noise: Noise, device: torch.device) -> "Readout":
        most = max(map(len, layout.cuts.values()), default=0)
        cuts, rises = np.full((len(layout.cuts), most), OPEN), np.zeros((len(layout.cuts), most))
        centres = np.zeros((len(layout.cuts), most + 1))
        for row, (name, own) in enumerate(layout.cuts.items()):
            beyond = CERTAIN if len(own) == 1 else 0.6
            cuts[row, : len(own)], rises[row, : len(own)] = own, np.diff(steps_of(layout.schema.columns[name]))
            centres[row] = own[-1] + beyond
            centres[row, : len(own)] = [own[0] - beyond, *np.add(own[1:], own[:-1]) / 2]
        levelled = np.array([layout.features.index(name) for name in layout.cuts], dtype=np.int64)
        tensors = [torch.tensor(part, device=device) for part in (layout.limits, levelled, cuts, rises, centres)]
        return cls(noise, Scale.stack([layout.scales[name] for name in layout.features], device), *tensors)

    def natural(self, states: Tensor) -> Tensor:
        """The value that each state stands for: for a yes/no feature its probability, for a grade its expectation."""
        return self._values(
            states, LOGISTIC / self.scatter(states)[..., self.levelled, None] if len(self.cuts) else 0.0
        )

    def measured(self, states: Tensor) -> Tensor:
        """What a measurement shows that falls, noise included, at each state."""
        return self._values(states, 1e12)

    def standard(self, values: Tensor) -> Tensor:
        """The state that stands for each value."""
        states = self.scale.standard(values)
        if len(self.cuts):
            above = (values - self.limits[0])[..., self.levelled, None] - (self.rises.cumsum(-1) - self.rises)
            climbed = (above / self.rises.clamp(min=1e-12)).clamp(0, 1)
            states[..., self.levelled] = self.centres[:, 0] + (climbed * self.centres.diff()).sum(-1)
        return states.clamp(-10, 10).float()

    def scatter(self, states: Tensor) -> Tensor:
        """The standard deviation of a measurement."""
        own, shared = self.noise.scatter(states.flatten(0, -2)[None].float())
        return torch.hypot(own, shared).view(states.shape)

    def _values(self, states: Tensor, sharpness: Tensor | float) -> Tensor:
        values = self.scale.natural(states)
        if len(self.cuts):
            passed = ((states[..., self.levelled, None] - self.cuts) * sharpness).sigmoid()
            values[..., self.levelled] = self.limits[0, self.levelled] + (passed * self.rises).sum(-1)
        return values.clamp(self.limits[0], self.limits[1])
