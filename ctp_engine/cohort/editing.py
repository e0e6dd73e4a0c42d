"""One patient's visits as cells of text, in a model's columns, and back into a cohort."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.reading import read_cohort
from ctp_engine.cohort.schema import Schema
from ctp_engine.errors import InputError
from ctp_engine.tables.sources import open_table


def in_model_terms(schema: Schema, cohort: Cohort) -> pd.DataFrame:
    """`patient`, `time` and each of the model's columns: numbers, its levels as the model spells them, or `<80`."""
    frame = _coded_frame(schema, cohort)
    for name in schema.columns:
        if (sides := cohort.censoring_of(name)).any() and not schema.columns[name].levels:
            limits = np.where(sides < 0, "<", ">") + frame[name].map("{:.15g}".format)
            frame[name] = frame[name].astype(object).mask((sides != 0) & frame[name].notna(), limits)
    return frame


def _coded_frame(schema: Schema, cohort: Cohort) -> pd.DataFrame:
    frame = cohort.visits[["patient", "time"]].to_dict("series")
    for name, column in schema.columns.items():
        values = column.coded(cohort)
        if column.levels:
            levels = pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), pd.Index(column.levels))
        frame[name] = pd.Series(levels if column.levels else values)
    return pd.DataFrame(frame)


def read_typed(schema: Schema, patient: str, cells: pd.DataFrame) -> Cohort:
    """A patient from typed rows, with `time` and any of the model's columns. Cells mean what they mean in a file."""
    if not patient.strip():
        raise InputError("The patient has no id. Give a name or a number.")
    cells = cells.astype(object).where(cells.notna(), "").map(lambda cell: str(cell).strip())
    filled = cells.ne("").any(axis=1).to_numpy()
    if len(timeless := np.flatnonzero(filled & cells["time"].eq(""))):
        raise InputError(f"Row {timeless[0] + 1} has no time. Give the time of that visit, or empty the row.")
    if not cells.reindex(columns=list(schema.features), fill_value="").ne("").any(axis=None):
        raise InputError("Nothing has been measured yet. Give the time of a visit and at least one value.")
    columns = [name for name in cells.columns if name != "time"]
    table = replace(open_table(cells.assign(patient=np.where(filled, patient, ""))), may_have_units_row=False)
    cohort = read_cohort(table, "patient", "time", columns, time_unit=schema.time_unit)
    in_model_terms(schema, cohort)  # refuses a word that the model does not know
    return cohort


def with_patient(schema: Schema, others: Cohort | None, patient: Cohort) -> Cohort:
    """The other patients and this one, who replaces any of the same id. Only the model's columns remain."""
    parts = [patient] if others is None else [others, patient]
    visits = pd.concat([_coded_frame(schema, each) for each in parts], ignore_index=True)
    is_replaced = visits["patient"].isin(patient.patients) & (visits.index < len(visits) - len(patient.times))
    visits = visits[~is_replaced].sort_values("patient", kind="stable")
    censoring = {
        name: np.concatenate([each.censoring_of(name) for each in parts])[visits.index] for name in schema.features
    }
    roles = (schema.features, schema.static, schema.treatments)
    return Cohort(visits.reset_index(drop=True), *roles, time_unit=schema.time_unit, censoring=censoring)
