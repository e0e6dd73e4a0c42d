"""From a cohort to the network's inputs. This is the one place that decides what is known at a decision."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column
from ctp_engine.cohort.scales import Scale
from ctp_engine.cohort.schema import Schema
from ctp_engine.dsw.histories import Histories
from ctp_engine.dsw.outcome import Array, Outcome
from ctp_engine.dsw.question import Question

_FARTHEST = 6.0  # standard deviations; a wilder value is read as this


@dataclass(frozen=True)
class Encoding:
    """Known at a decision: the static columns, measurements up to that visit, and treatments before it."""

    schema: Schema
    question: Question
    outcome: Outcome
    scales: Mapping[str, Scale]
    usual_gap: float

    @classmethod
    def fit(cls, cohort: Cohort, schema: Schema, question: Question) -> "Encoding":
        follows = np.diff(cohort.owners, prepend=-1) == 0
        scales = {
            name: Scale.fit(column, cohort)
            if column.kind == "number" and column.role == "feature"
            else Scale(column.mean, column.sd)
            for name, column in schema.columns.items()
        }
        decisions = question.decisions(cohort, schema)
        outcome = Outcome.fit(
            schema.columns[question.outcome], decisions.latest[decisions.judged], decisions.later[decisions.judged]
        )
        return cls(schema, question, outcome, scales, float(np.median(np.diff(cohort.times)[follows[1:]])))

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The number of columns of `inputs`, `context` and `targets`."""
        features, treatments, static = (
            [len(column.levels) if column.kind == "category" else 1 for column in self._columns(role)]
            for role in ("feature", "treatment", "static")
        )
        described = [*treatments, *static]
        return 3 * len(features) + sum(treatments), 4 + sum(described) + len(described), 1 + len(features)

    def histories(self, cohort: Cohort, device: torch.device) -> Histories:
        decisions = self.question.decisions(cohort, self.schema)
        anchor = self.outcome.anchor(decisions.latest)
        inputs, context, targets = (np.empty((len(cohort.times), size), np.float32) for size in self.sizes)
        _fill(inputs, self._inputs(cohort))
        _fill(context, self._context(cohort))
        targets[:, 0] = self.outcome.target(anchor, decisions.later)
        for place, column in enumerate(self._columns("feature"), 1):
            targets[:, place] = self._standard(column, cohort).groupby(cohort.owners).shift(-1).iloc[:, 0]
        arrays = inputs, context, decisions.given.astype(np.float32), targets, anchor
        inputs_, context_, given, targets_, anchor_ = (torch.as_tensor(array, device=device) for array in arrays)
        return Histories(inputs_, context_, given, targets_, anchor_, self.outcome, cohort.starts)

    def covariates(self, cohort: Cohort) -> Iterator[tuple[str, Array]]:
        """What the arms are compared on, by label: a value per decision, NaN where not yet known."""
        for column in self._columns("feature"):
            values = self._standard(column, cohort)
            yield f"{column.label}, latest", values.groupby(cohort.owners).ffill().to_numpy()[:, 0]
            yield f"{column.label}, mean so far", _running_mean(values, cohort).to_numpy()[:, 0]
        for column in [*self._columns("treatment"), *self._columns("static")]:
            when = ", visit before" if column.role == "treatment" else ""
            for label, series in self._standard(column, cohort).items():
                yield f"{label}{when}", series.to_numpy()

    def _inputs(self, cohort: Cohort) -> Iterator[Any]:
        """A feature's latest value, how stale that is, and its mean so far; each treatment's mean so far."""
        rows = np.arange(len(cohort.times))
        for column in self._columns("feature"):
            values = self._standard(column, cohort)
            taken = pd.Series(rows).where(values.iloc[:, 0].notna()).groupby(cohort.owners).ffill()
            yield values.groupby(cohort.owners).ffill()
            yield (1 - 1 / (1 + rows - taken)).fillna(1.0)
            yield _running_mean(values, cohort)
        for column in self._columns("treatment"):
            yield _running_mean(self._standard(column, cohort), cohort)

    def _context(self, cohort: Cohort) -> Iterator[Any]:
        earlier = np.arange(len(cohort.times)) - cohort.starts[cohort.owners]
        gaps = np.where(earlier > 0, np.diff(cohort.times, prepend=0.0) / self.usual_gap, 1.0)
        yield np.ones(len(earlier))
        yield earlier == 0
        yield (
            earlier / (earlier + 8) - 0.5
        )  # levels off, so that a history longer than any in the cohort is not strange
        yield np.log(gaps).round(4).clip(-3, 3)
        for column in [*self._columns("treatment"), *self._columns("static")]:
            values = self._standard(column, cohort)
            yield values
            yield values.iloc[:, 0].isna()

    def _standard(self, column: Column, cohort: Cohort) -> pd.DataFrame:
        """A column on the model's scale, or one indicator per level. A treatment is as it stood before the visit."""
        values = pd.Series(self.schema.numbers(cohort, [column.name])[:, 0])
        if column.role == "treatment":
            values = values.groupby(cohort.owners).ffill().groupby(cohort.owners).shift()
        if column.kind == "category":
            levels = {f"{column.label} {level}": values == code for code, level in enumerate(column.levels)}
            return pd.DataFrame(levels, dtype=np.float64).where(values.notna(), axis=0)
        standard = self.scales[column.name].standard(values.to_numpy())
        return pd.DataFrame({column.label: standard.clip(-_FARTHEST, _FARTHEST)})

    def _columns(self, role: str) -> list[Column]:
        return [column for _, column in sorted(self.schema.columns.items()) if column.role == role]

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": self.schema.to_json(),
            "question": vars(self.question),
            "outcome": [self.outcome.centre, self.outcome.slope, self.outcome.spread],
            "scales": {name: scale.to_json() for name, scale in self.scales.items()},
            "usual_gap": self.usual_gap,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Encoding":
        schema, question = Schema.from_json(stored["schema"]), Question(**stored["question"])
        scales = {name: Scale.from_json(scale) for name, scale in stored["scales"].items()}
        outcome = Outcome(schema.columns[question.outcome], *stored["outcome"])
        return cls(schema, question, outcome, scales, stored["usual_gap"])


def _running_mean(values: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """Each patient's mean so far, with the cohort's mean (0) counted as one more measurement."""
    total, count = (part.groupby(cohort.owners).cumsum() for part in (values.fillna(0.0), values.notna()))
    return total / (count + 1)


def _fill(table: np.ndarray, blocks: Iterator[Any]) -> None:
    """Write blocks of columns side by side, with 0 for what is missing. Only one block is in memory at a time."""
    place = 0
    for block in blocks:
        columns = np.asarray(block, dtype=np.float32).reshape(len(table), -1)
        table[:, place : place + columns.shape[1]] = np.nan_to_num(columns)
        place += columns.shape[1]
    assert place == table.shape[1]
