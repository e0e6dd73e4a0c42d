"""Forecasting patients' later visits from their earlier ones, to correct the forecasts and set the ranges."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from ctp_engine.dynamics.histories import Histories, Indices
from ctp_engine.dynamics.layout import Array
from ctp_engine.whatif.batches import Part, split
from ctp_engine.whatif.correction import TERMS, correction_terms
from ctp_engine.whatif.ensemble import Ensemble
from ctp_engine.whatif.forecast import Courses, forecast, measurement_spread
from ctp_engine.whatif.question import Asked, Plan

NOMINAL = 0.9
_AHEAD = 16  # the most later visits of one patient that are forecast
_PRIOR = 60  # measurements' worth of belief that a feature's errors are like all the features'

_FLATTERY = 11.0  # over the number of patients: the share by which errors grow outside the sample
_SHOWN = (0.3, 0.5, 0.7)  # shares of a history from which the correction is learned
_RIDGE = 60.0  # measurements' worth of belief in no correction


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
        known, later, count = _cut(histories, share)
        results = np.empty((3, len(later), len(ensemble.layout.features)))
        for part, courses in _forecasts(ensemble, histories, known, Asked(histories.time[later], count)):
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

    def stretch(self, ranges: Array, counted: Array, fitted: int) -> float:
        """The factor on `ranges` that these unseen patients ask for, trusted as far as their number allows.

        The ranges came from the `fitted` patients, and the fewer those were, the more they flatter the model.
        """
        expected = 1 + min(_FLATTERY / fitted, 0.5)
        needed = np.maximum(self.below / ranges[0], self.above / ranges[1])[:, counted > 0]
        needed = needed[~np.isnan(needed)]
        if not len(needed):
            return expected
        trust = len(needed) / (len(needed) + 10 * _PRIOR)
        return float(np.quantile(needed, NOMINAL).clip(0.7, 2.0) ** trust * expected ** (1 - trust))


def corrected(ensemble: Ensemble, histories: Histories, values: Array) -> Ensemble:
    """The ensemble with the correction that best forecasts these patients' `values` [visit, feature].

    Each feature's least squares, in its own units, are shrunk as far as chance could explain them (James and Stein).
    """
    layout, device = ensemble.layout, ensemble.device
    ensemble = replace(ensemble, correction=torch.zeros_like(ensemble.correction))
    features, sd = len(layout.features), np.array([column.sd for column in layout.columns])
    measured = np.full((len(histories.time), features), np.nan)
    measured[histories.is_visit] = values
    moments, scores = np.zeros((features, TERMS, TERMS)), np.zeros((len(histories), features, TERMS))
    for share in _SHOWN:
        known, later, count = _cut(histories, share)
        nodes, patient = np.insert(later, count.cumsum() - count, known), np.arange(len(count)).repeat(count + 1)
        for part, courses in _forecasts(ensemble, histories, known, Asked(histories.time[nodes], count + 1)):
            states, plain = courses.states[:, 0], courses.values[:, 0].mean(0)
            elapsed = torch.tensor((part.times - part.times[:, :1]) / layout.clock.unit, device=device)[..., None]
            slope = (ensemble.readout.natural(states + 0.1).mean(0) - plain) / 0.1
            terms = slope[..., None] * correction_terms(states.mean(0)[:, :1], states.mean(0), elapsed.float())
            error = (measured[nodes[part.rows]] - plain.cpu().numpy()[part.real]) / sd
            design = terms.cpu().numpy()[part.real] * (~np.isnan(error) / sd)[..., None]
            moments += np.einsum("rfi,rfj->fij", design, design)
            np.add.at(scores, patient[part.rows], design * np.nan_to_num(error)[..., None])
    total = scores.sum(0)[..., None]
    chance = np.einsum("pfi,pfj->fij", scores, scores) + 1e-9 * np.eye(TERMS)
    evidence = (total * np.linalg.solve(chance, total)).sum(1)
    weights = np.linalg.solve(moments + _RIDGE * np.eye(TERMS), total)[..., 0] * (1 - TERMS / evidence.clip(min=TERMS))
    return replace(ensemble, correction=torch.tensor(np.pad(weights, ((0, 1), (0, 0)))).to(ensemble.correction))


def _cut(histories: Histories, share: Array | float) -> tuple[Indices, Indices, Indices]:
    """Each patient's last node that is shown, the later visits of all patients, and how many each one has."""
    visits = np.flatnonzero(histories.is_visit)
    first, end = (np.searchsorted(visits, histories.first + past) for past in (0, histories.length))
    shown = np.clip(np.ceil(share * (end - first)), 1, np.maximum(end - first - 1, 1)).astype(np.int64)
    count = np.minimum(end - first - shown, _AHEAD)
    later = visits[np.repeat(first + shown - (count.cumsum() - count), count) + np.arange(count.sum())]
    return visits[first + shown - 1], later, count


def _forecasts(
    ensemble: Ensemble, histories: Histories, known: Indices, asked: Asked
) -> Iterator[tuple[Part, Courses]]:
    earlier = histories.select(np.arange(len(histories)), known - histories.first + 1)
    for part in split(ensemble, earlier, asked, Plan.none(len(histories))):
        yield part, forecast(ensemble, part.histories, part.times, part.plan)[0]
