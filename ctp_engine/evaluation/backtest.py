"""Forecasting patients' later visits from their earlier ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.dynamics.histories import Histories
from ctp_engine.ensemble.bias_correction import N_BIAS_REGRESSORS, bias_regressors
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.chunks import split_into_chunks
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.risks import forecast_risks
from ctp_engine.questions.summaries import predictive_moments
from ctp_engine.questions.times import QueryTimes

_MAX_LATER_VISITS = 16  # of one patient
_STATE_STEP = 0.1  # of the difference quotient that converts states to values

IntervalQuantiles = Mapping[float, Float[np.ndarray, "2 feature"]]  # by nominal coverage
Coverage = Mapping[float, Float[np.ndarray, "row feature"]]  # 1 inside the interval, 0 outside, NaN if not measured


@dataclass(frozen=True)
class Backtest:
    """A row for each later visit. What was not measured is NaN, and a censored value has only its residuals."""

    patient: Int[np.ndarray, " row"]
    visit: Int[np.ndarray, " row"]  # in the cohort
    last_shown: Int[np.ndarray, " row"]  # the patient's last visit that the forecast knew
    actual: Float[np.ndarray, "row feature"]  # in the table's units, like the next two
    mean: Float[np.ndarray, "row feature"]
    last_value: Float[np.ndarray, "row feature"]
    below: Float[np.ndarray, "row feature"]  # by how many predictive sds the measurement lay below the forecast
    above: Float[np.ndarray, "row feature"]  # minus `below`, except that an interval counts from its nearer end
    sd: Float[np.ndarray, "row feature"]  # predictive, on the scale of the states
    value_per_state: Float[np.ndarray, "row feature"]
    regressors: Float[np.ndarray, "row feature regressor"]  # see `bias_regressors`

    @classmethod
    @torch.inference_mode()
    def of(
        cls,
        ensemble: Ensemble,
        cohort: Cohort,
        histories: Histories,
        share: Float[np.ndarray, " patient"] | float = 0.5,
        members: Bool[np.ndarray, "member patient"] | None = None,
    ) -> Self:
        """Show each patient's first `share` of visits, and forecast the rest. `histories` are a selection from the
        cohort's. A patient's mean is that of their own `members`, if given; the spread is always that of all."""
        space, device, count = ensemble.space, ensemble.device, len(histories)
        last_shown, later, n_later = _split(histories, share)
        shown = histories.select(np.arange(count), last_shown - histories.first + 1)
        # Each patient's last shown visit is asked for too, since the bias regressors start from it.
        at_last_shown = n_later.cumsum() - n_later
        query = QueryTimes(histories.time[np.insert(later, at_last_shown, last_shown)], n_later + 1)
        members = np.ones((ensemble.members.n_models, count), dtype=np.bool_) if members is None else members
        results = np.empty((len(query.times), len(space.features), 4 + N_BIAS_REGRESSORS))
        for chunk in split_into_chunks(ensemble, shown, query, InterventionPlan.empty(count)):
            forecast = chunk.solve(ensemble)
            states = forecast.untreated(chunk.times).states[:, 0]
            own = torch.tensor(members[:, chunk.patients], device=device)[..., None, None]
            weights = own / own.sum(0)
            if space.events:  # only survivors are measured, and they are the healthier ones
                survival = forecast_risks(forecast, chunk.origin, chunk.times)[0].event_free[:, 0, ..., None] + 1e-9
                weights = weights + (survival / survival.sum(0) - 1 / len(survival)).float()
            state, value, raised = (
                (each * weights).sum(0)
                for each in (states, *map(ensemble.readout.expected_values, (states, states + _STATE_STEP)))
            )
            elapsed = torch.tensor((chunk.times - chunk.times[:, :1]) / space.time_scale.unit).to(state)[..., None]
            columns = torch.stack(
                [value, state, predictive_moments(ensemble, states)[1], (raised - value) / _STATE_STEP], -1
            )
            found = torch.cat([columns, bias_regressors(state[:, :1], state, elapsed)], dim=-1)
            results[chunk.rows] = found.cpu().numpy()[chunk.is_asked]
        results = np.delete(results, at_last_shown + np.arange(count), axis=0)
        (mean, centre, sd, value_per_state), regressors = np.moveaxis(results[..., :4], -1, 0), results[..., 4:]

        values, visit_of_knot = space.schema.numbers(cohort, space.features), np.cumsum(histories.is_visit) - 1
        last_shown = visit_of_knot[np.repeat(last_shown, n_later)]
        last_value = cohort.carried_forward(values)[last_shown]
        return cls(
            patient=np.repeat(np.arange(count), n_later),
            visit=visit_of_knot[later],
            last_shown=last_shown,
            actual=np.where(space.schema.censoring(cohort), np.nan, values)[visit_of_knot[later]],
            mean=mean,
            last_value=np.where(np.isnan(last_value), [column.mean for column in space.feature_columns], last_value),
            below=(centre - histories.upper[later]) / sd,
            above=(histories.lower[later] - centre) / sd,
            sd=sd,
            value_per_state=value_per_state,
            regressors=regressors,
        )

    @classmethod
    def concatenate(cls, backtests: Sequence[Backtest]) -> Self:
        return cls(*(np.concatenate([getattr(each, field.name) for each in backtests]) for field in fields(cls)))

    def rows(self, chosen: Bool[np.ndarray, " row"]) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def corrected(self, coefficients: Float[np.ndarray, "feature regressor"]) -> Self:
        """To first order, the backtest of an ensemble that has these bias coefficients as well."""
        shift = (self.regressors * coefficients).sum(-1)
        mean = self.mean + shift * self.value_per_state
        return replace(self, mean=mean, below=self.below + shift / self.sd, above=self.above - shift / self.sd)

    def coverage(self, quantiles: IntervalQuantiles) -> Coverage:
        return {
            level: np.where(np.isnan(self.below), np.nan, (self.below <= below) & (self.above <= above))
            for level, (below, above) in quantiles.items()
        }


def _split(
    histories: Histories, share: Float[np.ndarray, " patient"] | float
) -> tuple[Int[np.ndarray, " patient"], Int[np.ndarray, " row"], Int[np.ndarray, " patient"]]:
    """Each patient's last knot that is shown, the knots of all patients' later visits, and how many each one has.
    At least one visit is shown, and never the last of several."""
    visits = np.flatnonzero(histories.is_visit)
    first, stop = (np.searchsorted(visits, histories.first + past) for past in (0, histories.length))
    shown = np.clip(np.ceil(share * (stop - first)), 1, np.maximum(stop - first - 1, 1)).astype(np.int64)
    n_later = np.minimum(stop - first - shown, _MAX_LATER_VISITS)
    later = visits[np.repeat(first + shown - (n_later.cumsum() - n_later), n_later) + np.arange(n_later.sum())]
    return visits[first + shown - 1], later, n_later
