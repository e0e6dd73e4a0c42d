"""What a static method is given, and what it answers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Answer = tuple[Array, Array]  # for each asked row: the untreated outcome (NaN if the method has none), and the effect


@dataclass(frozen=True)
class Task:
    """A row per decision to learn from, and the covariates of the decisions that are asked about."""

    covariates: Array
    given: Array
    outcome: Array
    patient: NDArray[np.int64]
    asked: Array
    seed: int
