"""Decide which of a cohort's columns a model can learn from."""

from hashlib import blake2b

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Role

MOST_LEVELS = 30


def screen(cohort: Cohort) -> tuple[dict[str, Role], list[str]]:
    """The role of each usable column, and a note on each of the others. The notes quote no patient's values."""
    given: dict[Role, tuple[str, ...]] = {
        "treatment": cohort.treatments,
        "static": cohort.static,
        "feature": cohort.features,
    }
    roles: dict[str, Role] = {}
    notes = []
    originals: dict[bytes, str] = {}
    for role, names in given.items():
        for name in names:
            numbers = numbers_or_codes(cohort, name)
            original = originals.setdefault(blake2b(numbers.tobytes()).digest(), name)
            reason = unusable(cohort, name, role) or (original != name and f"it duplicates '{original}'")
            if reason:
                notes.append(f"Column '{name}' was set aside: {reason}.")
            else:
                roles[name] = role
    return roles, notes


def numbers_or_codes(cohort: Cohort, name: str) -> NDArray[np.float64]:
    values = cohort.values(name)
    assert values is not None
    if isinstance(values, pd.Categorical):
        return np.where(values.codes < 0, np.nan, values.codes)
    return values


def unusable(cohort: Cohort, name: str, role: Role) -> str | None:
    """Why nothing can be learned from a column in this role, if that is so."""
    numbers = numbers_or_codes(cohort, name)
    numbers = cohort.first(numbers) if role == "static" else numbers
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return "it is empty"
    if known.min() == known.max():
        return "it is constant"
    if isinstance(cohort.values(name), pd.Categorical) and len(np.unique(known)) > MOST_LEVELS:
        return f"it holds free text (more than {MOST_LEVELS} different words)"
    return None
