"""Forecasting patients' later visits from their earlier ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Float, Int

from ctp_engine.dynamics.histories import Histories
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.chunks import Chunk, split_into_chunks
from ctp_engine.questions.forecast import Trajectories, forecast
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.summaries import predictive_moments
from ctp_engine.questions.times import QueryTimes

_MAX_LATER_VISITS = 16  # of one patient

Share = Float[np.ndarray, " patient"] | float


@dataclass(frozen=True)
class HistorySplit:
    """Each history cut into the visits that the model is shown and the later ones. Rows are those of `histories`."""

    histories: Histories
    last_shown: Int[np.ndarray, " patient"]
    later: Int[np.ndarray, " row"]  # of all patients in turn
    n_later: Int[np.ndarray, " patient"]

    @classmethod
    def of(cls, histories: Histories, share: Share) -> Self:
        """Show this `share` of each patient's visits: at least one, and not the last of several."""
        visits = np.flatnonzero(histories.is_visit)
        first, stop = (np.searchsorted(visits, histories.first + past) for past in (0, histories.length))
        shown = np.clip(np.ceil(share * (stop - first)), 1, np.maximum(stop - first - 1, 1)).astype(np.int64)
        n_later = np.minimum(stop - first - shown, _MAX_LATER_VISITS)
        later = visits[np.repeat(first + shown - (n_later.cumsum() - n_later), n_later) + np.arange(n_later.sum())]
        return cls(histories, visits[first + shown - 1], later, n_later)

    def forecasts(self, ensemble: Ensemble, query: QueryTimes) -> Iterator[tuple[Chunk, Trajectories]]:
        """The untreated forecasts from the visits that are shown."""
        patients = len(self.histories)
        shown = self.histories.select(np.arange(patients), self.last_shown - self.histories.first + 1)
        for chunk in split_into_chunks(ensemble, shown, query, InterventionPlan.empty(patients)):
            yield chunk, forecast(ensemble, chunk.histories, chunk.times, chunk.plan)[0]


@dataclass(frozen=True)
class Backtest:
    """The forecast of each later visit, and its standardised residuals, which are NaN where nothing was measured."""

    split: HistorySplit
    mean: Float[np.ndarray, "row feature"]  # in the table's units
    below: Float[np.ndarray, "row feature"]  # by how many predictive sds the measurement lay below the forecast
    above: Float[np.ndarray, "row feature"]  # minus `below`, except that an interval counts from its nearer end

    @classmethod
    def of(cls, ensemble: Ensemble, histories: Histories, share: Share = 0.5) -> Self:
        split = HistorySplit.of(histories, share)
        results = np.empty((3, len(split.later), len(ensemble.space.features)))
        for chunk, trajectories in split.forecasts(ensemble, QueryTimes(histories.time[split.later], split.n_later)):
            found = torch.cat([trajectories.values.mean(0), *predictive_moments(ensemble, trajectories.states)])
            results[:, chunk.rows] = found.cpu().numpy()[:, chunk.is_asked]
        mean, state_mean, sd = results
        lower, upper = histories.lower[split.later], histories.upper[split.later]
        return cls(split, mean, (state_mean - upper) / sd, (lower - state_mean) / sd)

    def is_covered(self, quantiles: Float[np.ndarray, "2 feature"]) -> Float[np.ndarray, "row feature"]:
        """1 where the measurement lay within the prediction interval, 0 where not, and NaN where there is none."""
        return np.where(np.isnan(self.below), np.nan, (self.below <= quantiles[0]) & (self.above <= quantiles[1]))
