"""A validation fit for a paper: each figure by outcome, horizon and method, with an interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.grids import round_values
from ctp_engine.cohort.schema import Schema
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.evaluation.card import ForecastValidation
from ctp_engine.evaluation.held_out import HeldOut
from ctp_engine.evaluation.metrics import patient_bootstrap, percentile_interval
from ctp_engine.evaluation.mixed_model import mixed_model_forecasts
from ctp_engine.questions.summaries import NOMINAL_COVERAGE
from ctp_engine.text import significant

POOLED = "all"
CTP, LAST_VALUE, MIXED_MODEL, KAPLAN_MEIER = "CTP", "last value", "mixed model", "Kaplan-Meier"
_COLUMNS = ["outcome", "horizon", "method", "metric", "estimate", "low", "high", "count"]

Row = tuple[str, float, str, str, float, float, float, int]


@dataclass(frozen=True, eq=False, repr=False)
class ValidationReport:
    """What `cross_validate` and `Model.validate` return. It holds no patient's rows."""

    schema: Schema
    summary: ForecastValidation  # as in a model's card
    table: pd.DataFrame
    folds: int | None  # None for one model on another table

    @classmethod
    def of(
        cls,
        held_out: HeldOut,
        cohort: Cohort,
        space: StateSpace,
        fold: Int[np.ndarray, " patient"],
        notes: tuple[str, ...],
        folds: int | None,
    ) -> Self:
        """`fold` divides the patients for the mixed model."""
        summary = held_out.summary(space, notes)
        mixed = mixed_model_forecasts(cohort, space, held_out.backtest, fold)
        rows = [*_forecast_rows(held_out, mixed, cohort, space), *_risk_rows(summary)]
        return cls(space.schema, summary, pd.DataFrame(rows, columns=_COLUMNS), folds)

    def __repr__(self) -> str:
        return f"ValidationReport({len(self.table)} figures; see to_frame() and verdicts)"

    def to_frame(self) -> pd.DataFrame:
        """A row per `outcome`, `horizon`, `method` and `metric`, with the `estimate`, its 95% interval from `low` to
        `high`, and the `count` of measurements or cases. The outcome "all" and an infinite horizon pool the others."""
        return self.table.copy()

    def tables(self) -> list[pd.DataFrame]:
        """The main figures as text to read: the features' over all horizons, and the events' by horizon."""
        table, variables, names = (
            self.table,
            self.schema.variables,
            {"rmse": "RMSE", "auc": "AUC", "brier": "Brier score"},
        )
        is_main = (table["metric"] != "rmse_ratio") & ((table["method"] == CTP) | (table["metric"] != "bias"))
        is_event, tables = table["outcome"].isin(self.schema.events), []
        for part in (table[is_main & (table["horizon"] == np.inf)], table[is_event]):
            rows: dict[tuple[str, float], dict[str, str]] = {}
            for row in part.to_dict("records"):
                label = variables[row["outcome"]].label if row["outcome"] in variables else "All, in SDs"
                label += f" within {row['horizon']:g}" * (row["horizon"] < np.inf)
                heading = names.get(row["metric"], row["metric"].capitalize()) + f", {row['method']}" * (
                    row["method"] != CTP
                )
                interval = "" if np.isnan(row["low"]) else f" ({significant(row['low'])} to {significant(row['high'])})"
                rows.setdefault((row["outcome"], row["horizon"]), {"Outcome": label})[heading] = (
                    f"{significant(row['estimate'])}{interval}"
                )
            tables += [pd.DataFrame(rows.values()).fillna("")] * bool(rows)
        return tables

    @property
    def notes(self) -> tuple[str, ...]:
        """What looks wrong in the table."""
        return tuple(self.summary.get("notes", ()))

    @property
    def verdicts(self) -> tuple[str, ...]:
        pooled = self.table.query(
            "outcome == @POOLED and horizon == inf and method == @MIXED_MODEL and metric == 'rmse_ratio'"
        )
        mixed = [
            f"Their error was {row.estimate:.2f} times that of a linear mixed model "
            f"(95% interval {row.low:.2f} to {row.high:.2f})."
            for row in pooled.itertuples()
        ]
        return (self.summary["verdict"], *mixed, *(each["verdict"] for each in self.summary.get("events", {}).values()))


def _forecast_rows(
    held_out: HeldOut, mixed: Float[np.ndarray, "row feature"], cohort: Cohort, space: StateSpace
) -> Iterator[Row]:
    """A horizon holds the visits since the one before it. The pooled outcome is in standard deviations."""
    backtest, sd = held_out.backtest, np.array([column.sd for column in space.feature_columns])
    elapsed = cohort.times[backtest.visit] - cohort.times[backtest.last_shown]
    horizons = np.array([*round_values(0, float(np.quantile(elapsed, 0.9)), 5)[1:], np.inf])
    in_horizon = np.searchsorted(horizons, elapsed)[:, None] == np.arange(len(horizons))
    in_horizon[:, -1] = True
    forecasts = {CTP: backtest.mean, LAST_VALUE: backtest.last_value, MIXED_MODEL: mixed}
    errors = {method: forecast - backtest.actual for method, forecast in forecasts.items()}
    is_binary = space.is_binary[space.state_index.features]
    is_pooled = ~is_binary | is_binary.all()

    # Each figure is the ratio of two sums over the measurements, or its root: (terms, divisors, power of the unit).
    ones, covered = np.ones_like(mixed), np.where(is_binary, np.nan, held_out.coverage[NOMINAL_COVERAGE])
    figures: dict[tuple[str, str], tuple[np.ndarray, np.ndarray, int]] = {}
    for method, error in errors.items():
        figures |= {(method, "rmse"): (error**2, ones, 2), (method, "bias"): (error, ones, 1)}
        if method != CTP:
            figures[method, "rmse_ratio"] = ((errors[CTP] / sd) ** 2, (error / sd) ** 2, 0)
    figures[CTP, "coverage"] = (covered, ones, 0)
    weights = np.array([np.ones(len(elapsed)), *patient_bootstrap(backtest.patient)], dtype=np.float32)
    for (method, metric), (terms, divisors, power) in figures.items():
        is_known = ~np.isnan(terms + divisors)
        parts = [np.where(is_known, each, 0) for each in (terms, divisors, ones)]
        parts = [
            np.column_stack([(each / unit)[:, is_pooled].sum(1), each])
            for each, unit in zip(parts, (sd**power, 1, 1), strict=True)
        ]
        for horizon, rows in zip(horizons.tolist(), in_horizon.T, strict=True):
            total, divisor, count = (weights[:, rows] @ each[rows] for each in parts)
            values = total / np.where(divisor > 0, divisor, np.nan)
            values = np.sqrt(values) if metric.startswith("rmse") else values
            for name, *found, size in zip(
                (POOLED, *space.features), values[0], *percentile_interval(values[1:]), count[0], strict=True
            ):
                if not np.isnan(found[0]):
                    yield name, horizon, method, metric, found[0], found[1], found[2], int(size)


def _risk_rows(summary: ForecastValidation) -> Iterator[Row]:
    for name, event in summary.get("events", {}).items():
        for each in event["horizons"]:
            for method, metric, estimate, (low, high) in (
                (CTP, "auc", each["auc"], each["auc_interval"]),
                (CTP, "brier", each["brier"], each["brier_interval"]),
                (CTP, "risk", each["expected"], [np.nan] * 2),
                (KAPLAN_MEIER, "brier", each["kaplan_meier_brier"], [np.nan] * 2),
                (KAPLAN_MEIER, "risk", each["observed"], [np.nan] * 2),
            ):
                yield name, each["horizon"], method, metric, estimate, low, high, each["cases"]
