"""Which states the cohort covers, from a summary that holds no patient's rows."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from ctp_engine.dynamics.layout import Layout

_CLUSTERS = 6
_POINTS_PER_CLUSTER = 150
_COVERED = 0.997
_MARGIN = 1.15
_BLUR = 0.03  # no cluster is thinner than this many standard deviations


@dataclass(frozen=True)
class Support:
    """For each feature, a few ellipsoids that cover the cohort's joint states of that feature and its causes.

    Judging each range alone would not do: where patients look alike, a hold within every range still leads to a
    combination that nobody showed.
    """

    family: Tensor  # [feature, place]: inputs, padded with places that the ellipsoids ignore
    whiten: Tensor  # [feature, place, cluster * place]
    centre: Tensor  # [feature, 1, cluster * place], whitened
    ends: Tensor  # [2, input]: each input's own range

    @classmethod
    def fit(cls, layout: Layout, mask: Tensor, inputs: Tensor, generator: torch.Generator) -> "Support":
        """From the `inputs` [point, input] that the cohort's patients had at their visits."""
        features, inputs = len(layout.features), inputs.cpu().double()
        counted = mask[0, :features].cpu().double().clone()
        counted[:, [features, -1]] = 0  # the hidden confounder and the clock
        real, family = (part[:, : int(counted.sum(1).max())] for part in counted.sort(descending=True, stable=True))
        points = inputs[:, family].transpose(0, 1) * real[:, None]
        clusters = int(np.clip(len(inputs) // _POINTS_PER_CLUSTER, 1, _CLUSTERS))
        centres = points[:, torch.randperm(len(inputs), generator=generator)[:clusters]]
        for _ in range(10):
            belongs = torch.nn.functional.one_hot(torch.cdist(points, centres).argmin(-1), clusters).double().mT
            # Each cluster also holds a little of everyone, so that none describes a single patient.
            belongs = belongs + 3 / len(inputs) * (belongs.sum(-1, keepdim=True) < 50) * 10 + 1e-4
            belongs = belongs / belongs.sum(-1, keepdim=True)
            centres = belongs @ points
        apart = points[:, None] - centres[:, :, None]
        covariance = (apart * belongs[..., None]).mT @ apart + _BLUR**2 * torch.eye(family.shape[1])
        whiten = torch.linalg.inv(torch.linalg.cholesky(covariance)).mT * real[:, None, :, None]
        radius = (apart @ whiten).norm(dim=-1).amin(1).quantile(_COVERED, dim=-1)
        whiten = whiten / (_MARGIN * radius.clamp(min=1.0))[:, None, None, None]
        ends = inputs.quantile(torch.tensor([0.001, 0.999], dtype=torch.float64), dim=0)
        ends = ((ends + torch.tensor([[-0.3], [0.3]])) * 10).round() / 10
        parts = (whiten.transpose(1, 2).flatten(2), (centres[:, :, None] @ whiten).flatten(1)[:, None], ends)
        return cls(family.to(mask.device), *(part.to(mask) for part in parts))

    def distance(self, inputs: Tensor) -> Tensor:
        """How far out `inputs` [..., input] lie for each feature [..., feature]. The cohort's edge is at 1."""
        points = inputs.flatten(0, -2)[:, self.family].transpose(0, 1)
        apart = torch.baddbmm(-self.centre, points, self.whiten).unflatten(-1, (-1, self.family.shape[1]))
        return apart.square().sum(-1).amin(-1).sqrt().T.unflatten(0, inputs.shape[:-1])

    def own_distance(self, inputs: Tensor) -> Tensor:
        """The same for each feature alone, which is all that matters for one that is held."""
        low, high = self.ends[:, : len(self.family)]
        return (2 * inputs[..., : len(self.family)] - low - high).abs() / (high - low)

    def confined(self, usual: Tensor, change: Tensor) -> Tensor:
        """A change of the features' `usual` states that levels off beyond the cohort's range."""
        low, high = (end - usual for end in self.ends[:, : len(self.family)])
        within = change.clamp(low.clamp(max=0), high.clamp(min=0))
        return within + (change - within).tanh()

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
