"""A model's forecasts and risks for patients that it has not seen, beside what happened to them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from jaxtyping import Bool

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.evaluation.backtest import Backtest, Coverage, IntervalQuantiles
from ctp_engine.evaluation.card import ForecastValidation
from ctp_engine.evaluation.landmarks import LandmarkHazards
from ctp_engine.evaluation.risk_validation import LandmarkRisks
from ctp_engine.evaluation.validation import validate_forecasts


@dataclass(frozen=True)
class HeldOut:
    """Patients and visits are numbered as in the whole cohort."""

    backtest: Backtest
    coverage: Coverage
    risks: LandmarkRisks | None

    @classmethod
    def of(
        cls,
        ensemble: Ensemble,
        quantiles: IntervalQuantiles,
        cohort: Cohort,
        features: Sequence[str],
        is_chosen: Bool[np.ndarray, " patient"],
    ) -> Self:
        """Of the chosen patients. Those of the `features` that the model lacks count as not measured."""
        space, patients = ensemble.space, np.flatnonzero(is_chosen)
        backtest = Backtest.of(ensemble, cohort, Histories.of(cohort, space).select(patients))
        positions = [space.features.index(name) if name in space.features else -1 for name in features]

        def aligned(values: np.ndarray) -> np.ndarray:
            return values if values.ndim == 1 else np.insert(values, values.shape[1], np.nan, axis=1)[:, positions]

        coverage, risks = {level: aligned(each) for level, each in backtest.coverage(quantiles).items()}, None
        backtest = Backtest(*(aligned(getattr(backtest, field.name)) for field in fields(Backtest)))
        if space.events and cohort.endings:
            hazards = LandmarkHazards.of(ensemble, cohort, is_chosen)
            risks = hazards.corrected(ensemble.hazard_coefficients.cpu().numpy()).risks(ensemble)
        return cls(replace(backtest, patient=patients[backtest.patient]), coverage, risks)

    @classmethod
    def concatenate(cls, parts: Sequence[HeldOut]) -> Self:
        coverage = {level: np.concatenate([each.coverage[level] for each in parts]) for level in parts[0].coverage}
        risks = [each.risks for each in parts if each.risks]
        return cls(
            Backtest.concatenate([each.backtest for each in parts]),
            coverage,
            LandmarkRisks.concatenate(risks) if risks else None,
        )

    def summary(self, space: StateSpace, notes: Sequence[str]) -> ForecastValidation:
        summary = validate_forecasts(self.backtest, self.coverage, space)
        if self.risks:
            summary["events"] = self.risks.validation(space.schema)
        summary["notes"] = list(notes)
        return summary
