"""Forecasting patients' later visits from their earlier ones, to set the ranges and to check them."""

from dataclasses import dataclass

import numpy as np
import torch

from ctp_engine.dynamics.histories import Histories, Indices
from ctp_engine.dynamics.layout import Array
from ctp_engine.whatif.batches import split
from ctp_engine.whatif.ensemble import Ensemble
from ctp_engine.whatif.forecast import forecast, measurement_spread
from ctp_engine.whatif.question import Asked, Plan

NOMINAL = 0.9
_AHEAD = 16  # the most later visits of one patient that are forecast
_PRIOR = 60  # measurements' worth of belief that a feature's errors are like all the features'


@dataclass(frozen=True)
class Backtest:
    """For each later visit and feature, NaN where it was not measured."""

    known: Indices  # the last node that was shown
    node: Indices
    mean: Array  # the forecast, in the table's own units
    below: Array  # by how many predicted standard deviations the measurement lay below the forecast
    above: Array

    @classmethod
    def of(cls, ensemble: Ensemble, histories: Histories, share: Array | float = 0.5) -> "Backtest":
        """Show each patient's first `share` of visits, and forecast the rest."""
        visits = np.flatnonzero(histories.is_visit)
        first, end = (np.searchsorted(visits, histories.first + past) for past in (0, histories.length))
        shown = np.clip(np.ceil(share * (end - first)), 1, np.maximum(end - first - 1, 1)).astype(np.int64)
        count = np.minimum(end - first - shown, _AHEAD)
        later = visits[np.repeat(first + shown - (count.cumsum() - count), count) + np.arange(count.sum())]
        known = visits[first + shown - 1]
        earlier = histories.select(np.arange(len(histories)), known - histories.first + 1)
        results = np.empty((3, len(later), len(ensemble.layout.features)))
        for part in split(ensemble, earlier, Asked(histories.time[later], count), Plan.none(len(histories))):
            courses = forecast(ensemble, part.histories, part.times, part.plan)[0]
            found = torch.cat([courses.values.mean(0), *measurement_spread(ensemble, courses.states)])
            results[:, part.rows] = found.cpu().numpy()[:, part.real]
        mean, centre, sd = results
        below, above = (centre - histories.upper[later]) / sd, (histories.lower[later] - centre) / sd
        return cls(np.repeat(known, count), later, mean, below, above)

    def ranges(self, counted: Array, nominal: float = NOMINAL) -> Array:
        """[2, feature]: how far out the ends must lie for each to be passed `(1 - nominal) / 2` of the time.

        A feature with few measurements borrows from the others that are `counted`.
        """
        level, ranges = (1 + nominal) / 2, np.empty((2, self.mean.shape[1]))
        pooled = np.concatenate([self.below[:, counted > 0].ravel(), self.above[:, counted > 0].ravel()])
        pooled = pooled[~np.isnan(pooled)]
        usual = np.quantile(pooled, level) if len(pooled) > _PRIOR else torch.special.ndtri(torch.tensor(level)).item()
        for side, errors in enumerate((self.below, self.above)):
            count = (~np.isnan(errors)).sum(0)
            own = np.nanquantile(np.where(count > 0, errors, usual), level, axis=0) if len(errors) else usual
            ranges[side] = (count * own + _PRIOR * usual) / (count + _PRIOR)
        return ranges.clip(min=0.1)

    def inside(self, ranges: Array) -> Array:
        """1 where the measurement lay within the range, and 0 where not."""
        return np.where(np.isnan(self.below), np.nan, (self.below <= ranges[0]) & (self.above <= ranges[1]))

    def stretch(self, ranges: Array, counted: Array) -> float:
        """The factor on `ranges` that these patients ask for, trusted as far as their number allows."""
        needed = np.maximum(self.below / ranges[0], self.above / ranges[1])[:, counted > 0]
        needed = needed[~np.isnan(needed)]
        if not len(needed):
            return 1.0
        return float(np.quantile(needed, NOMINAL).clip(0.7, 2.0) ** (len(needed) / (len(needed) + 10 * _PRIOR)))
