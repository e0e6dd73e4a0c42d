"""From a cohort to the network's inputs. This is the one place that decides what is known at a decision."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column
from ctp_engine.cohort.encoding import ColumnEncoding
from ctp_engine.cohort.schema import Schema
from ctp_engine.dsw.estimand import Estimand
from ctp_engine.dsw.outcome import OutcomeScale
from ctp_engine.dsw.tensors import DecisionTensors

_MAX_Z = 6.0  # standard deviations; a value further out is clipped


@dataclass(frozen=True)
class DecisionEncoding:
    """Known at a decision: the static columns, measurements up to that visit, and treatments before it."""

    columns: ColumnEncoding
    estimand: Estimand
    outcome: OutcomeScale
    typical_gap: float  # the median time between visits

    @classmethod
    def fit(cls, cohort: Cohort, schema: Schema, estimand: Estimand) -> Self:
        decisions = estimand.decisions(cohort, schema)
        known = decisions.has_outcome
        outcome = OutcomeScale.fit(
            schema.columns[estimand.outcome], decisions.last_outcome[known], decisions.outcome[known]
        )
        gap = float(np.median(np.diff(cohort.times)[cohort.visit_number[1:] > 0]))
        return cls(ColumnEncoding.fit(cohort, schema), estimand, outcome, gap)

    @property
    def schema(self) -> Schema:
        return self.columns.schema

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The number of columns of `inputs`, `context` and `targets`."""
        features, treatments, static = (
            [self.columns.width(column.name) for column in self._with_role(role)]
            for role in ("feature", "treatment", "static")
        )
        described = [*treatments, *static]
        return 3 * len(features) + sum(treatments), 4 + sum(described) + len(described), 1 + len(features)

    def tensors(self, cohort: Cohort, device: torch.device) -> DecisionTensors:
        decisions = self.estimand.decisions(cohort, self.schema)
        baseline = self.outcome.baseline(decisions.last_outcome)
        inputs, context, targets = (np.empty((len(cohort.times), size), np.float32) for size in self.sizes)
        _fill(inputs, self._inputs(cohort))
        _fill(context, self._context(cohort))
        targets[:, 0] = self.outcome.target(baseline, decisions.outcome)
        for position, column in enumerate(self._with_role("feature"), 1):
            targets[:, position] = self._encoded(column, cohort).groupby(cohort.patient_index).shift(-1).iloc[:, 0]
        arrays = inputs, context, decisions.treatment.astype(np.float32), targets, baseline
        inputs_, context_, treatment, targets_, anchor_ = (torch.as_tensor(array, device=device) for array in arrays)
        return DecisionTensors(inputs_, context_, treatment, targets_, anchor_, self.outcome, cohort.starts)

    def covariates(self, cohort: Cohort) -> Iterator[tuple[str, Float[np.ndarray, " visit"]]]:
        """What the arms are compared on, by label: a value per decision, NaN where not yet known."""
        for column in self._with_role("feature"):
            values = self._encoded(column, cohort)
            yield f"{column.label}, latest", values.groupby(cohort.patient_index).ffill().to_numpy()[:, 0]
            yield f"{column.label}, mean so far", _running_mean(values, cohort).to_numpy()[:, 0]
        for column in [*self._with_role("treatment"), *self._with_role("static")]:
            when = ", visit before" if column.role == "treatment" else ""
            for label, series in self._encoded(column, cohort).items():
                yield f"{label}{when}", series.to_numpy()

    def _inputs(self, cohort: Cohort) -> Iterator[Any]:
        """A feature's latest value, how stale that is, and its mean so far; each treatment's mean so far."""
        rows = np.arange(len(cohort.times))
        for column in self._with_role("feature"):
            values = self._encoded(column, cohort)
            taken = pd.Series(rows).where(values.iloc[:, 0].notna()).groupby(cohort.patient_index).ffill()
            yield values.groupby(cohort.patient_index).ffill()
            yield (1 - 1 / (1 + rows - taken)).fillna(1.0)
            yield _running_mean(values, cohort)
        for column in self._with_role("treatment"):
            yield _running_mean(self._encoded(column, cohort), cohort)

    def _context(self, cohort: Cohort) -> Iterator[Any]:
        earlier = cohort.visit_number
        gaps = np.where(earlier > 0, np.diff(cohort.times, prepend=0.0) / self.typical_gap, 1.0)
        yield np.ones(len(earlier))
        yield earlier == 0
        yield earlier / (earlier + 8) - 0.5  # levels off, so that an unusually long history is no extrapolation
        yield np.log(gaps).round(4).clip(-3, 3)
        for column in [*self._with_role("treatment"), *self._with_role("static")]:
            values = self._encoded(column, cohort)
            yield values
            yield values.iloc[:, 0].isna()

    def _encoded(self, column: Column, cohort: Cohort) -> pd.DataFrame:
        """A column on the model's scale, or one indicator per level. A treatment is as it stood before the visit."""
        values = self.schema.numbers(cohort, [column.name])[:, 0]
        if column.role == "treatment":
            values = np.where(cohort.visit_number > 0, np.roll(cohort.carried_forward(values), 1), np.nan)
        labels = [f"{column.label} {level}" for level in column.levels] if column.kind == "category" else [column.label]
        return pd.DataFrame(self.columns.encode(column.name, values).clip(-_MAX_Z, _MAX_Z), columns=labels)

    def _with_role(self, role: str) -> list[Column]:
        return [column for _, column in sorted(self.schema.columns.items()) if column.role == role]

    def to_json(self) -> dict[str, Any]:
        outcome = [self.outcome.centre, self.outcome.slope, self.outcome.spread]
        return self.columns.to_json() | {
            "question": vars(self.estimand),
            "outcome": outcome,
            "usual_gap": self.typical_gap,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        columns, estimand = ColumnEncoding.from_json(stored), Estimand(**stored["question"])
        outcome = OutcomeScale(columns.schema.columns[estimand.outcome], *stored["outcome"])
        return cls(columns, estimand, outcome, stored["usual_gap"])


def _running_mean(values: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """Each patient's mean so far, with the cohort's mean (0) counted as one more measurement."""
    total, count = (part.groupby(cohort.patient_index).cumsum() for part in (values.fillna(0.0), values.notna()))
    return total / (count + 1)


def _fill(table: np.ndarray, blocks: Iterator[Any]) -> None:
    """Write blocks of columns side by side, with 0 for what is missing. Only one block is in memory at a time."""
    position = 0
    for block in blocks:
        columns = np.asarray(block, dtype=np.float32).reshape(len(table), -1)
        table[:, position : position + columns.shape[1]] = np.nan_to_num(columns)
        position += columns.shape[1]
    assert position == table.shape[1]
