"""The support of the cohort's states (positivity), from a summary that holds no patient's rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from ctp_engine.dynamics.indices import InputIndex
from ctp_engine.dynamics.state_space import StateSpace

_MAX_CLUSTERS = 6
_POINTS_PER_CLUSTER = 150
_SMALL_CLUSTER, _PSEUDO_POINTS = 50, 30  # a cluster of fewer points is pooled with so many points' worth of the cohort
_COVERED = 0.997
_MARGIN = 1.15
_RANGE_MARGIN = 0.3
_MIN_SD = 0.03  # no ellipsoid is thinner than this many standard deviations


@dataclass(frozen=True)
class Support:
    """For each feature, a few ellipsoids that cover its joint values with its parents in the consensus graph.

    Judging each range alone would not do: where patients look alike, a hold within every range still leads to a
    combination that nobody showed.
    """

    inputs: Int[Tensor, "feature dim"]  # positions of the feature and its parents; the ellipsoids ignore the padding
    whitening: Float[Tensor, "feature dim clusters_by_dim"]
    centres: Float[Tensor, "feature 1 clusters_by_dim"]  # whitened
    ranges: Float[Tensor, "2 input"]  # the marginal range of each input

    @classmethod
    def fit(
        cls,
        space: StateSpace,
        graph: Bool[np.ndarray, "effect cause"],
        observed: Float[Tensor, "point input"],
        generator: torch.Generator,
    ) -> Self:
        """From the inputs that the cohort's patients had at their visits. Hidden states and time do not count."""
        like, observed = observed, _with_rising_exposures(observed.cpu().double(), space.input_index, generator)
        reads = torch.tensor(space.input_mask(graph, reads_time=False)[space.state_index.features]).double()
        reads[:, space.state_index.hidden] = 0
        is_used, inputs = (part[:, : int(reads.sum(1).max())] for part in reads.sort(descending=True, stable=True))
        points = observed[:, inputs].transpose(0, 1) * is_used[:, None]
        weights = _cluster_weights(points, generator)
        centres = weights @ points
        residuals = points[:, None] - centres[:, :, None]
        covariance = (residuals * weights[..., None]).mT @ residuals + _MIN_SD**2 * torch.eye(inputs.shape[1])
        whitening = torch.linalg.inv(torch.linalg.cholesky(covariance)).mT * is_used[:, None, :, None]
        radius = (residuals @ whitening).norm(dim=-1).amin(1).quantile(_COVERED, dim=-1)
        whitening = whitening / (_MARGIN * radius.clamp(min=1.0))[:, None, None, None]
        ranges = observed.quantile(torch.tensor([0.001, 0.999], dtype=torch.float64), dim=0)
        ranges = ((ranges + torch.tensor([[-_RANGE_MARGIN], [_RANGE_MARGIN]])) * 10).round() / 10
        parts = (whitening.transpose(1, 2).flatten(2), (centres[:, :, None] @ whitening).flatten(1)[:, None], ranges)
        return cls(inputs.to(like.device), *(part.to(like) for part in parts))

    def distance(self, inputs: Float[Tensor, "*batch input"]) -> Float[Tensor, "*batch feature"]:
        """The Mahalanobis distance to the nearest ellipsoid's centre, scaled so that the support ends at 1."""
        points = inputs.flatten(0, -2)[:, self.inputs].transpose(0, 1)
        whitened = torch.baddbmm(-self.centres, points, self.whitening).unflatten(-1, (-1, self.inputs.shape[1]))
        return whitened.square().sum(-1).amin(-1).sqrt().T.unflatten(0, inputs.shape[:-1])

    def marginal_distance(self, inputs: Float[Tensor, "*batch input"]) -> Float[Tensor, "*batch feature"]:
        """The same for each feature's own range, which is all that matters for one that is held."""
        low, high = self.ranges[:, self._features]
        return (2 * inputs[..., self._features] - low - high).abs() / (high - low)

    @property
    def _features(self) -> slice:
        return slice(len(self.inputs))


def _with_rising_exposures(
    observed: Float[Tensor, "point input"], index: InputIndex, generator: torch.Generator
) -> Float[Tensor, "_ input"]:
    """Visits show an exposure only once it has built up, but every patient on a drug has passed through lower ones."""
    rising = observed[observed[:, index.exposures].any(1)]
    rising[:, index.exposures] *= torch.rand(len(rising), 1, generator=generator)
    return torch.cat([observed, rising])


def _cluster_weights(
    points: Float[Tensor, "feature point dim"], generator: torch.Generator
) -> Float[Tensor, "feature cluster point"]:
    """Each point's weight in each cluster, by k-means for all features at once.

    It departs from plain k-means in that every cluster also holds a little of every point, so that no stored centre
    can be one patient's state.
    """
    count = points.shape[1]
    clusters = int(np.clip(count // _POINTS_PER_CLUSTER, 1, _MAX_CLUSTERS))
    centres = points[:, torch.randperm(count, generator=generator)[:clusters]]
    for _ in range(10):
        weights = torch.nn.functional.one_hot(_nearest(points, centres), clusters).double().mT
        weights = weights + _PSEUDO_POINTS / count * (weights.sum(-1, keepdim=True) < _SMALL_CLUSTER) + 1e-4
        weights = weights / weights.sum(-1, keepdim=True)
        centres = weights @ points
    return weights


def _nearest(
    points: Float[Tensor, "feature point dim"], centres: Float[Tensor, "feature cluster dim"]
) -> Int[Tensor, "feature point"]:
    return torch.baddbmm(centres.square().sum(-1)[:, None], points, centres.mT, alpha=-2).argmin(-1)
