"""Hazards predicted at landmark times from the visits until then, beside what happened next."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.endings import Endings
from ctp_engine.cohort.grids import round_values
from ctp_engine.dynamics.histories import Histories
from ctp_engine.ensemble.bias_correction import hazard_regressors
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.errors import InputError
from ctp_engine.evaluation.risk_validation import LandmarkRisks
from ctp_engine.questions.chunks import split_into_chunks
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.risks import cumulative_incidence, log_hazards
from ctp_engine.questions.times import QueryTimes
from ctp_engine.text import quoted

# A patient has a landmark between each two of these shares of the time that the cohort covers after a first visit.
_LANDMARKS = (0.0, 0.1, 0.25, 0.5)
_LONGEST = 0.35  # the last horizon is at least this share of it
_STEPS = 4  # from one horizon to the next


def risk_horizons(ensemble: Ensemble) -> tuple[float, ...]:
    return round_values(0, _LONGEST * ensemble.horizon, 5)[1:]


def step_knots(ensemble: Ensemble) -> Float[np.ndarray, " knot"]:
    horizons = risk_horizons(ensemble)
    return np.linspace(0, horizons[-1], _STEPS * len(horizons) + 1)


@dataclass(frozen=True)
class LandmarkHazards:
    """A row for each patient and each landmark that they were followed beyond. Times count from the landmark."""

    patient: Int[np.ndarray, " row"]
    time: Float[np.ndarray, " row"]  # of the end of follow-up
    event: Int[np.ndarray, " row"]
    hazard: Float[np.ndarray, "row member step event"]  # within each of the even steps up to the last horizon
    regressors: Float[np.ndarray, "row step event regressor"]  # see `hazard_regressors`

    @classmethod
    @torch.inference_mode()
    def of(cls, ensemble: Ensemble, cohort: Cohort, is_chosen: Bool[np.ndarray, " patient"] | bool = True) -> Self:
        """Before the ensemble's correction of the hazards."""
        space, endings, parts = ensemble.space, cohort.endings, []
        if endings is None or endings.events != space.events:
            raise InputError(
                f"The model's events are {quoted(space.events)}. Give the table's `events` the same names."
            )
        assert ensemble.members.hazard is not None
        knots, unit = step_knots(ensemble), space.time_scale.unit
        midpoints = (knots[1:] + knots[:-1]) / 2
        elapsed = torch.tensor(midpoints[:, None] / unit, device=ensemble.device)
        rng = np.random.default_rng(0)
        for shares in pairwise(_LANDMARKS):
            landmark = cohort.first_times + rng.uniform(*shares, len(cohort.patients)) * ensemble.horizon
            is_followed = is_chosen & (endings.time > landmark)
            if not (patients := np.flatnonzero(is_followed)).size:
                continue
            seen = cohort.take(is_followed[cohort.patient_index] & (cohort.times <= landmark[cohort.patient_index]))
            histories = Histories.of(seen, space, Endings.event_free(landmark[patients]))
            query = QueryTimes((landmark[patients, None] + midpoints).ravel(), np.full(len(patients), len(midpoints)))
            for chunk in split_into_chunks(ensemble, histories, query, InterventionPlan.empty(len(patients))):
                forecast, own = chunk.solve(ensemble), patients[chunk.patients]
                log_hazard = log_hazards(forecast, forecast.untreated(chunk.times), chunk.times)[:, 0]
                regressors = hazard_regressors(log_hazard, ensemble.members.hazard.log_rates, elapsed)
                tensors = (each.float().cpu().numpy() for each in (log_hazard.transpose(0, 1).exp() / unit, regressors))
                parts.append(cls(own, endings.time[own] - landmark[own], endings.event[own], *tensors))
        if not parts:
            raise InputError(
                "No patient was followed long enough to judge the risks. Give more, or leave out `status`."
            )
        return cls.concatenate(parts)

    def rows(self, chosen: Bool[np.ndarray, " row"]) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[LandmarkHazards]) -> Self:
        return cls(*(np.concatenate([getattr(each, field.name) for each in parts]) for field in fields(cls)))

    def corrected(self, coefficients: Float[np.ndarray, "event regressor"]) -> Self:
        ratio = np.exp((self.regressors * coefficients).sum(-1), dtype=np.float32)
        return replace(self, hazard=self.hazard * ratio[:, None])

    def risks(self, ensemble: Ensemble) -> LandmarkRisks:
        knots, horizons = (
            np.tile(each, (len(self.time), 1)) for each in (step_knots(ensemble), risk_horizons(ensemble))
        )
        risk = cumulative_incidence(torch.tensor(self.hazard).transpose(0, 1).double(), knots, horizons).mean(0)
        return LandmarkRisks(self.patient, self.time, self.event, risk.numpy(), risk_horizons(ensemble))
