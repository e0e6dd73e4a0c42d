"""What a cohort is too thin to tell, however the members answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column
from ctp_engine.cohort.schema import MIN_PATIENTS, MIN_REPEAT_VISITS
from ctp_engine.dynamics.state_space import StateSpace

_MIN_PATIENTS_ON_DOSE = 10
FAST_DECAY = 2.0  # a decay per unit of model time at which a feature forgets two thirds within one typical gap


@dataclass(frozen=True)
class Evidence:
    sparse_features: Sequence[str] = ()  # measured too rarely for a fit of their own
    fast_features: Sequence[str] = ()  # they settle between visits, so their speed is only known to be high
    doses: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """By treatment: the levels that enough patients were on, or the lowest and the highest such dose."""

    @classmethod
    def of(cls, cohort: Cohort, space: StateSpace, decay: Float[np.ndarray, " state"]) -> Self:
        schema, patient = space.schema, cohort.patient_index
        measured = ~np.isnan(schema.numbers(cohort, space.features))
        repeats = np.maximum(np.add.reduceat(measured, cohort.starts[:-1], dtype=np.int64) - 1, 0)
        is_sparse = (np.count_nonzero(repeats, axis=0) < MIN_PATIENTS) | (repeats.sum(0) < MIN_REPEAT_VISITS)
        is_followed, doses = np.diff(patient, append=-1) == 0, {}  # a dose at a last visit shows nothing
        for name in schema.treatments:
            column = schema.columns[name]
            given = pd.Series(np.nan_to_num(cohort.carried_forward(column.coded(cohort)))[is_followed])
            by_patient = given.groupby(patient[is_followed])
            if column.is_nominal:
                patients = by_patient.unique().explode().value_counts()
                doses[name] = sorted(map(float, patients.index[patients >= _MIN_PATIENTS_ON_DOSE]))
            else:
                ends = (
                    by_patient.min().nsmallest(_MIN_PATIENTS_ON_DOSE).max(),
                    by_patient.max().nlargest(_MIN_PATIENTS_ON_DOSE).min(),
                )
                doses[name] = [
                    float(f"{end + side * column.sd / 2:.2g}") for end, side in zip(ends, (-1, 1), strict=True)
                ]
        features = np.array(space.features)
        return cls(
            features[is_sparse].tolist(), features[decay[space.state_index.features] > FAST_DECAY].tolist(), doses
        )

    def is_rare_dose(self, column: Column, doses: Float[np.ndarray, "*batch"]) -> Bool[np.ndarray, "*batch"]:
        if (known := self.doses.get(column.name)) is None:
            return np.zeros(doses.shape, dtype=np.bool_)
        return ~np.isin(doses, known) if column.is_nominal else (doses < known[0]) | (doses > known[1])
