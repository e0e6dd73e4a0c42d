"""Columns that number the rows or the visits, or that tell the time again."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.visits import changes, numbers_or_codes
from ctp_engine.tables.names import is_counter_name, is_time_name
from ctp_engine.tables.words import days_in, tokens

_LEAST_STEPS = 8  # from one visit to the next; fewer could count up by chance
_SAMPLE = 5_000


def bookkeeping(cohort: Cohort, name: str) -> str | None:
    """Why a column is no measurement, if its values show that. An age is left to become a trait."""
    values = cohort.values(name)
    if (
        isinstance(values, pd.Categorical)
        and is_time_name(name)
        and changes(numbers_or_codes(values), cohort.patient_index).any()
    ):
        return "it is another measure of time"
    if not isinstance(values, np.ndarray) or "age" in tokens(name):
        return None
    rows = np.flatnonzero(~np.isnan(values[:_SAMPLE]))
    numbers, patient, time = values[rows], cohort.patient_index[rows], cohort.times[rows]
    is_step = np.diff(patient) == 0
    steps, elapsed = np.diff(numbers)[is_step], np.diff(time)[is_step]
    if len(steps) < _LEAST_STEPS or not steps.any():
        return None
    is_whole = not (numbers % 1).any()
    if is_whole and (_numbers_rows(values) or _numbers_visits(name, numbers[np.append(True, ~is_step)], steps)):
        return "it only numbers the rows or the visits"
    is_named = is_time_name(name) or days_in(name)
    if (steps >= 0).all() and (is_named or (is_whole and np.median(steps) >= 7)) and _cosine(steps, elapsed) > 0.999:
        return "it is another measure of time"
    since_entry = time - cohort.first_times[patient]
    if any(_cosine(numbers - numbers.mean(), each - each.mean()) > 1 - 1e-6 for each in (time, since_entry)):
        return "it is another measure of time"
    return None


def _numbers_rows(values: NDArray[np.float64]) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known) >= 20 and np.ptp(known) < 1.5 * len(known) and len(np.unique(known)) == len(known))


def _numbers_visits(name: str, first: NDArray[np.float64], steps: NDArray[np.float64]) -> bool:
    if (steps > 0).mean() < 0.98:
        return False
    return is_counter_name(name) or bool((steps == 1).mean() >= 0.7 and (first <= 1).mean() >= 0.7)


def _cosine(x: NDArray[np.float64], y: NDArray[np.float64]) -> float:
    return float(x @ y / (np.linalg.norm(x) * np.linalg.norm(y) or 1))
