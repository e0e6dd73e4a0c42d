"""What only a few patients have could point to them, so a model stores none of it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctp_engine.tables.words import level_key

FEWEST_PATIENTS = 5
POOLED = "other (pooled)"
_IMPERSONAL = ("0", "1", "m", "f")  # no, yes and the sexes, which say nothing of one patient


def patients_with(is_present: NDArray[np.bool_], patient_index: NDArray[np.int64]) -> int:
    return int(np.count_nonzero(np.bincount(patient_index[is_present])))


def storable_levels(codes: NDArray[np.int64], words: list[str], patient_index: NDArray[np.int64]) -> tuple[str, ...]:
    """The words that occur, with one level in place of all the rare ones. A code of -1 is an empty cell."""
    pairs = pd.unique((codes.astype(np.int64) * len(codes) + patient_index)[codes >= 0])
    counts = np.bincount(pairs // len(codes), minlength=len(words))
    present = [(word, count) for word, count in zip(words, counts, strict=True) if count]
    common = [word for word, count in present if count >= FEWEST_PATIENTS or level_key(word) in _IMPERSONAL]
    return (*common, POOLED) if len(common) < len(present) else tuple(common)
