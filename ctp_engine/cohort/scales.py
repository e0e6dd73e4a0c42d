"""The variance-stabilising transform (the warp) from a number column's own units to the scale of its state."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column

_STRAIGHT = 1e-6  # a curvature so slight that the warp is the identity, without a special case for 0
_CURVATURES = np.array(
    [0.15, 0.3, 0.45, 0.6, 0.75, 0.85, 0.93, 0.97]
)  # shares of the one whose pole is the extreme value
_MIN_GAIN, _MIN_GAIN_EACH = 5.0, 0.008  # nats by which a warp must beat the straight scale: in all, and per measurement
_TAIL = 0.97  # the share of the values below the shoulder
_MAX_TAIL_RATIO = 4.0  # a longer tail raises the shoulder, or it would take up most of the scale
_MIN_TRIPLES, _MAX_SAMPLE = 200, 20_000  # measurements


@dataclass(frozen=True)
class Scale:
    """`(log(1 + curvature * z) / curvature - centre) / spread`, where `z` is the plain z-score.

    A positive curvature gives a shifted logarithm for a skewed lab, and a negative one its mirror image for a score
    that crowds under a ceiling. Where `1 + curvature * z` falls below `knee`, at the edge of the cohort's values, the
    warp goes on as a straight line, so every value (a hold at 0, too) has a finite image. It does
    the same above `shoulder`, in the long tail, so that a forecast there does not grow exponentially.

    The fields are numbers for one column, or tensors for the columns along the last axis (see `stack`).
    """

    mean: Any = 0.0
    sd: Any = 1.0
    curvature: Any = _STRAIGHT
    knee: Any = 0.5
    shoulder: Any = 2.0
    centre: Any = 0.0
    spread: Any = 1.0

    @classmethod
    def fit(cls, column: Column, cohort: Cohort) -> Scale:
        """The warp under which a measurement is best predicted from those beside it.

        As in Box and Cox's method, that finds the scale on which the noise is even, which the shape of the histogram
        alone does not tell.
        """
        values = column.coded(cohort)
        measured = ~np.isnan(values)
        values, times, same_patient = (
            values[measured],
            cohort.times[measured],
            np.diff(cohort.patient_index[measured]) == 0,
        )
        z = (values - column.mean) / column.sd
        inside = (values > column.limits[0]) & (values < column.limits[1])  # a pile would reward any stretch
        inside &= cohort.censoring_of(column.name)[measured] == 0
        rows = np.flatnonzero(same_patient[1:] & same_patient[:-1] & inside[1:-1]) + 1
        if interpolate := len(rows) >= _MIN_TRIPLES:
            # Over long gaps a course bends, which would pass for uneven noise. So the closest visits are preferred.
            spans = (times[rows] - times[rows - 1]) * (times[rows + 1] - times[rows])
            rows = rows[spans <= np.quantile(spans, min(max(0.5, 5 * _MIN_TRIPLES / len(rows)), 1.0))]
        else:
            rows = np.flatnonzero(same_patient & inside[1:]) + 1
        rows = rows[:_MAX_SAMPLE]
        if len(rows) < 20 or not z.min() < 0 < z.max():
            return cls(column.mean, column.sd)
        curvature = np.concatenate(
            [[_STRAIGHT], -_CURVATURES / z.min(), -_CURVATURES / z.max(), _logarithms(column, values)]
        )[:, None]
        now, earlier, later = (np.log1p(curvature * z[rows + offset]) / curvature for offset in (0, -1, interpolate))
        regressors = [np.ones_like(now), earlier]
        if interpolate:
            before, after = times[rows] - times[rows - 1], times[rows + 1] - times[rows]
            slope = (later - earlier) / (before + after)
            line, span = earlier + before * slope, before * after / np.mean(before * after)
            regressors = [
                regressors[0],
                line,
                span * regressors[0],
                span * line,
                span * slope * np.mean(before + after),
            ]
        design = np.stack(regressors, axis=-1)
        residual = now - (design @ (np.linalg.pinv(design) @ now[..., None]))[..., 0]
        if interpolate and _is_noise_free(z[rows] - earlier[0] - before * slope[0], np.diff(rows) == 1):
            return cls(column.mean, column.sd)
        nll = len(rows) * np.log(np.abs(residual).mean(1) + 1e-9) + np.log1p(curvature * z[rows]).sum(1)
        nll[0] -= max(_MIN_GAIN, _MIN_GAIN_EACH * len(rows))
        if (best := int(nll.argmin())) == 0:
            return cls(column.mean, column.sd)
        chosen = float(curvature[best, 0])
        knee, tail, top = np.quantile(1 + chosen * z, [0, _TAIL, 0.999]).tolist()
        knee, shoulder = (float(f"{end:.2g}") for end in (knee, max(tail, top / _MAX_TAIL_RATIO)))
        warped = cls(column.mean, column.sd, chosen, knee, shoulder).transform(values)
        return cls(column.mean, column.sd, chosen, knee, shoulder, float(warped.mean()), float(warped.std()))

    @classmethod
    def stack(cls, scales: Sequence[Scale], device: torch.device | str = "cpu") -> Scale:
        """One scale for tensors whose last axis runs over these columns."""
        return cls(*torch.tensor([astuple(scale) for scale in scales], dtype=torch.float64, device=device).T)

    def transform(self, values: Any) -> Any:
        """Own units to the model's scale, for an array or a tensor. NaN stays NaN."""
        if not isinstance(values, Tensor):
            return self.transform(torch.tensor(values, dtype=torch.float64)).numpy()
        linear = 1 + self.curvature * (values - self.mean) / self.sd
        curved = linear.clamp(self.knee, self.shoulder)
        return ((curved.log() + linear / curved - 1) / self.curvature - self.centre) / self.spread

    def inverse(self, transformed: Tensor) -> Tensor:
        """The inverse of `transform`, in double precision."""
        logged = (transformed.double() * (self.spread * self.curvature)).add_(self.centre * self.curvature)
        curved = logged.clamp(*(torch.as_tensor(end, dtype=torch.float64).log() for end in (self.knee, self.shoulder)))
        linear = logged.sub_(curved).add_(1).mul_(curved.exp_())
        return linear.sub_(1).mul_(self.sd / self.curvature).add_(self.mean)


def _logarithms(column: Column, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The curvatures of `log(value + shift)` for a marker that is never negative, with shifts of the size of its lowest
    values. Where it spans orders of magnitude, any share of its mean would be far too large a shift."""
    if values.min() < 0:
        return np.empty(0)
    low = np.quantile(values[values > 0], 0.01)
    return column.sd / (column.mean + low * np.array([0.1, 1.0, 10.0]))


def _is_noise_free(residuals: NDArray[np.float64], adjacent: NDArray[np.bool_]) -> bool:
    """Whether a course has no noise to even out. Noise zigzags: successive visits depart from the line between their
    neighbours to opposite sides. On a smooth course they mostly depart to the same side."""
    return bool(np.mean((residuals[1:] * residuals[:-1] > 0) & adjacent) > 0.6 * adjacent.mean())
