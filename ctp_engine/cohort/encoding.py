"""A schema's columns as standardised numbers, for both kinds of model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.scales import Scale
from ctp_engine.cohort.schema import Schema


@dataclass(frozen=True)
class ColumnEncoding:
    schema: Schema
    scales: Mapping[str, Scale]

    @classmethod
    def fit(cls, cohort: Cohort, schema: Schema) -> Self:
        """A numeric feature may be warped. Any other column is a plain z-score."""
        scales = {
            name: Scale.fit(column, cohort)
            if column.kind == "number" and column.role == "feature"
            else Scale(column.mean, column.sd)
            for name, column in schema.columns.items()
        }
        return cls(schema, scales)

    def width(self, name: str) -> int:
        column = self.schema.columns[name]
        return len(column.levels) if column.kind == "category" else 1

    def encode(self, name: str, values: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch width"]:
        """A column on its scale or, for a category, one-hot. NaN stays NaN."""
        values = values[..., None]
        if self.schema.columns[name].kind == "category":
            return np.where(np.isnan(values), np.nan, values == np.arange(self.width(name)))
        return self.scales[name].transform(values)

    def feature_scale(self, device: torch.device | str = "cpu") -> Scale:
        """One scale for tensors whose last axis runs over the features."""
        return Scale.stack([self.scales[name] for name in self.schema.features], device)

    def to_json(self) -> dict[str, Any]:
        return {"schema": self.schema.to_json(), "scales": {name: asdict(each) for name, each in self.scales.items()}}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(Schema.from_json(stored["schema"]), {name: Scale(**each) for name, each in stored["scales"].items()})
