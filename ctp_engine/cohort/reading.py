"""Read a table of visits."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ctp_engine.cohort.cohort import Cohort


def read_cohort(
    source: Any,
    id: str = "patient",
    time: str = "time",
    features: Sequence[str] | None = None,
    static: Sequence[str] = (),
    treatments: Sequence[str] = (),
) -> Cohort:
    """Read a clean CSV file or DataFrame with one row per visit."""
    table = source if isinstance(source, pd.DataFrame) else pd.read_csv(source, dtype={id: str})
    others = [name for name in table if name not in (id, time, *static, *treatments)]
    chosen = tuple(others if features is None else features)
    columns = {
        name: table[name].astype(float if pd.api.types.is_numeric_dtype(table[name]) else "category")
        for name in (*chosen, *static, *treatments)
    }
    visits = pd.DataFrame({"patient": table[id].astype(str), "time": table[time].astype(float), **columns})
    visits = visits.groupby(["patient", "time"], as_index=False).first()
    return Cohort(visits, chosen, tuple(static), tuple(treatments), time_unit=time)
