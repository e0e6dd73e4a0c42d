"""A number column's way from its own units to the scale on which it is modelled, and back."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctp_engine.cohort.schema import Column

_STRAIGHT = 1e-6  # a curvature so slight that the warp is the identity, without a special case for 0
_SHARES = np.array([0.15, 0.3, 0.45, 0.6, 0.75, 0.85, 0.93, 0.97])  # of the curvature that puts the pole on the data
_EVIDENCE = 4.0  # nats by which a warp must beat the straight scale
_SAMPLE = 20_000


@dataclass(frozen=True)
class Scale:
    """`(log(1 + curvature * z) / curvature - centre) / spread`, where `z` is the plain z-score.

    A positive curvature gives a shifted logarithm for a skewed lab, and a negative one its mirror image for a score
    that crowds under a ceiling. Where `1 + curvature * z` falls below `knee`, at the edge of the cohort's values, the
    warp goes on as a straight line, so every value (a hold at 0, too) has a finite image.

    The fields are numbers for one column, or tensors for the columns along the last axis (see `stack`).
    """

    mean: Any = 0.0
    sd: Any = 1.0
    curvature: Any = _STRAIGHT
    knee: Any = 0.5
    centre: Any = 0.0
    spread: Any = 1.0

    @classmethod
    def fit(cls, column: Column, values: NDArray[np.float64], follows: NDArray[np.bool_]) -> "Scale":
        """The warp under which a measurement is best predicted from the one before it.

        `values` has one entry per visit, NaN where missing; `follows` is true where a visit is of the same patient as
        the one before. Comparing successive values finds the scale on which the noise is even, which the shape of
        the histogram alone does not tell.
        """
        seen = ~np.isnan(values)
        z, patient = (values[seen] - column.mean) / column.sd, np.cumsum(~follows)[seen]
        later = np.flatnonzero(patient[1:] == patient[:-1]) + 1
        later = later[:: len(later) // _SAMPLE + 1]
        inside = (values[seen] > column.limits[0]) & (values[seen] < column.limits[1])
        later = later[inside[later]]  # a pile of values at a limit would reward any warp that stretches it
        if len(later) < 20 or not z.min() < 0 < z.max():
            return cls(column.mean, column.sd)
        curvature = np.concatenate([[_STRAIGHT], -_SHARES / z.min(), -_SHARES / z.max()])[:, None]
        now, before = (np.log1p(curvature * z[rows]) / curvature for rows in (later, later - 1))
        now, before = now - now.mean(1, keepdims=True), before - before.mean(1, keepdims=True)
        slope = (now * before).sum(1, keepdims=True) / ((before**2).sum(1, keepdims=True) + 1e-12)
        cost = len(later) * np.log((now - slope * before).std(1) + 1e-9) + np.log1p(curvature * z[later]).sum(1)
        cost[0] -= _EVIDENCE
        if (best := int(cost.argmin())) == 0:
            return cls(column.mean, column.sd)
        bend = float(curvature[best, 0])
        warped = np.log1p(bend * z) / bend
        knee = round(float((1 + bend * z).min()), 2)
        return cls(column.mean, column.sd, bend, knee, float(warped.mean()), float(warped.std()))

    @classmethod
    def stack(cls, scales: Sequence["Scale"], device: torch.device | str = "cpu") -> "Scale":
        """One scale for tensors whose last axis runs over these columns."""
        return cls(*torch.tensor([astuple(scale) for scale in scales], dtype=torch.float64, device=device).T)

    def standard(self, values: Any) -> Any:
        """Own units to the model's scale, for an array or a tensor. NaN stays NaN."""
        if not isinstance(values, Tensor):
            return self.standard(torch.tensor(values, dtype=torch.float64)).numpy()
        stretched = 1 + self.curvature * (values - self.mean) / self.sd
        curved = stretched.clamp(min=self.knee)
        return ((curved.log() + (stretched - curved) / self.knee) / self.curvature - self.centre) / self.spread

    def natural(self, standard: Tensor) -> Tensor:
        """The inverse of `standard`, in double precision."""
        logged = (standard.double() * self.spread + self.centre) * self.curvature
        knee = torch.as_tensor(self.knee, dtype=torch.float64, device=standard.device)
        curved = logged.clamp(min=knee.log())
        stretched = curved.clamp(max=12.0).expm1() + (logged - curved) * knee
        return stretched * (self.sd / self.curvature) + self.mean

    def to_json(self) -> dict[str, float]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, float]) -> "Scale":
        return cls(**stored)
