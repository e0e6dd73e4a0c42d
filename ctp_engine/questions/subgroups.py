"""Dividing a cohort's patients by one column."""

import numpy as np
import pandas as pd

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.schema import Schema
from ctp_engine.cohort.screening import MAX_LEVELS
from ctp_engine.errors import InputError
from ctp_engine.tables.names import find

EVERYONE, UNKNOWN = "all", "not recorded"
_MAX_NUMBERS = 6  # a column with more is cut into thirds


def subgroups(cohort: Cohort, schema: Schema, by: str | None) -> pd.Categorical[str]:
    """Each patient's group, by the last value that the cohort's visits recorded."""
    if by is None:
        return pd.Categorical([EVERYONE] * len(cohort.patients))
    name = find(str(by), cohort.visits.columns[2:], "to form subgroups by")
    latest = cohort.visits[name].groupby(cohort.patient_index).last()
    if (column := schema.columns.get(name)) and column.levels:
        codes = np.nan_to_num(cohort.last(column.coded(cohort)), nan=-1).astype(int)
        groups = pd.Categorical.from_codes(codes, pd.Index(column.levels))
    elif latest.dtype.kind != "f":
        groups = pd.Categorical(latest)
    elif latest.nunique() <= _MAX_NUMBERS:
        groups = pd.Categorical(latest).rename_categories(lambda number: f"{number:g}")
    else:
        low, high = (float(f"{end:.3g}") for end in latest.quantile([1 / 3, 2 / 3]))
        names = [f"up to {low:g}", f"{low:g} to {high:g}", f"over {high:g}"]
        groups = pd.Categorical.from_codes(
            np.where(latest.isna(), -1, np.searchsorted([low, high], latest)), pd.Index(names)
        )
    groups = (
        groups.set_categories(list(dict.fromkeys([*groups.categories, UNKNOWN])))
        .fillna(UNKNOWN)
        .remove_unused_categories()
    )
    if len(groups.categories) > MAX_LEVELS:
        raise InputError(f"Column '{name}' gives {len(groups.categories):,} subgroups. Choose one with a few levels.")
    return groups
