"""The card's figures for each event's risks, beside Kaplan-Meier."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from ctp_engine.cohort.column import Column
from ctp_engine.cohort.endings import CENSORED, MIN_EVENTS
from ctp_engine.cohort.schema import Schema
from ctp_engine.evaluation.card import EventValidation, RiskFigures, RiskGroup
from ctp_engine.evaluation.metrics import auc, censoring_weights, patient_bootstrap, percentile_interval
from ctp_engine.tables.words import days_in
from ctp_engine.text import counted

_MAX_GROUPS = 5  # of a calibration plot


@dataclass(frozen=True)
class LandmarkRisks:
    """A row for each patient and landmark: when and how follow-up ended, and the risks that were predicted."""

    patient: Int[np.ndarray, " row"]
    time: Float[np.ndarray, " row"]
    event: Int[np.ndarray, " row"]
    risk: Float[np.ndarray, "row horizon event"]
    horizons: tuple[float, ...]

    @classmethod
    def concatenate(cls, parts: Sequence[LandmarkRisks]) -> LandmarkRisks:
        patient, time, event, risk = (
            np.concatenate([getattr(each, name) for each in parts]) for name in ("patient", "time", "event", "risk")
        )
        return cls(patient, time, event, risk, parts[0].horizons)

    def validation(self, schema: Schema) -> dict[str, EventValidation]:
        found = dict[str, EventValidation]()
        for event, column in enumerate(schema.events.values()):
            figures = [self.figures(event, *horizon) for horizon in enumerate(self.horizons)]
            cases, horizons = len(np.unique(self.patient[self.event == event])), [each for each in figures if each]
            verdict = _verdict(column, cases, horizons, schema.time_unit)
            found[column.name] = {"cases": cases, "verdict": verdict, "horizons": horizons}
        return found

    def figures(self, event: int, position: int, horizon: float) -> RiskFigures | None:
        """None with too few cases. A patient with a competing event is no case."""
        risk, is_case = self.risk[:, position, event], (self.event == event) & (self.time <= horizon)
        cases, truth = len(np.unique(self.patient[is_case])), is_case.astype(float)
        if cases < MIN_EVENTS:
            return None
        weight = censoring_weights(self.time, self.event == CENSORED, horizon)
        if (area := auc(truth, risk, weight)) is None:
            return None

        def group(rows: Int[np.ndarray, " chosen"]) -> RiskGroup:
            own = censoring_weights(self.time[rows], self.event[rows] == CENSORED, horizon)
            return {"expected": float(risk[rows].mean()), "observed": float((own * truth[rows]).mean())}

        everyone, loss, areas, briers = group(np.arange(len(risk))), weight * (truth - risk) ** 2, [], []
        for count in patient_bootstrap(self.patient):
            areas.append(auc(truth, risk, weight * count) or np.nan)
            briers.append(loss @ count / count.sum())
        groups = np.array_split(np.argsort(risk), int(np.clip(cases // MIN_EVENTS, 2, _MAX_GROUPS)))
        return {
            "horizon": horizon,
            "cases": cases,
            **everyone,
            "auc": area,
            "auc_interval": percentile_interval(np.array(areas)).tolist(),
            "brier": float(loss.mean()),
            "brier_interval": percentile_interval(np.array(briers)).tolist(),
            "kaplan_meier_brier": float((weight * (truth - everyone["observed"]) ** 2).mean()),
            "calibration": [group(rows) for rows in groups],
        }


def _verdict(event: Column, cases: int, horizons: list[RiskFigures], time_unit: str) -> str:
    if not horizons:
        return f"With {counted(cases, 'case')} of {event.label}, there are too few to judge its risks."
    last = horizons[-1]
    low, high = last["auc_interval"]
    finding = "the risks tell" if low > 0.5 else "we cannot tell whether the risks show"
    unit = time_unit if days_in(time_unit) else f"units of {time_unit}"
    return (
        f"For {event.label} within {last['horizon']:g} {unit}, {finding} who will have it: the AUC is "
        f"{last['auc']:.2f} (95% interval {low:.2f} to {high:.2f}). Of 100 patients, {100 * last['expected']:.0f} "
        f"were expected to have it, and {100 * last['observed']:.0f} did."
    )
