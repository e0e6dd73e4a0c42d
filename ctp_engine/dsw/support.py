"""Whether a decision's values and time lie within what the cohort showed. A propensity alone cannot tell."""

import numpy as np
from jaxtyping import Bool

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.encoding import ColumnEncoding
from ctp_engine.cohort.review import name_patients
from ctp_engine.dsw.card import DecisionSummary

_MARGIN = 1.0  # standard deviations beyond the 1st and 99th percentiles, on a column's even scale
_SLACK = 0.1  # of the longest follow-up


def covered_times(cohort: Cohort) -> list[float]:
    """Nearly the earliest and the latest time of a visit, and the longest follow-up, rounded."""
    ends = (*np.quantile(cohort.times, [0.002, 0.998]), np.quantile(cohort.follow_up, 0.99))
    digits = 2 - int(np.floor(np.log10(ends[2] or 1)))
    return [round(float(end), digits) for end in ends]


def outside_cohort(
    patients: Cohort, encoding: ColumnEncoding, summary: DecisionSummary
) -> tuple[list[str], Bool[np.ndarray, " patient"]]:
    """Notes, and the patients whose latest numbers, or whose time, hardly anyone in the cohort had."""
    schema, notes, is_outside = encoding.schema, [], np.zeros(len(patients.patients), dtype=np.bool_)
    for column in (each for each in schema.columns.values() if each.kind == "number" and each.role != "treatment"):
        scale, (low, high) = encoding.scales[column.name], column.usual
        latest = scale.transform(patients.last(schema.numbers(patients, [column.name])[:, 0]))
        ends = scale.transform(np.array(column.usual)) + np.array([-_MARGIN, _MARGIN])
        if (is_far := (latest < ends[0]) | (latest > ends[1])).any():
            usual = f"{low:g} to {high:g} {column.unit}".rstrip()
            whose = name_patients(patients, is_far)
            notes.append(f"Hardly any patient in the cohort had the {column.label} of {whose}: most had {usual}.")
            is_outside |= is_far
    if "times" in summary:
        (first, last, longest), now = summary["times"], patients.last_times
        is_far = (np.maximum(first - now, now - last) > _SLACK * longest) | (
            patients.follow_up > (1 + _SLACK) * longest
        )
        if is_far.any():
            notes.append(
                f"The cohort does not cover the time of {name_patients(patients, is_far)}: it saw patients between "
                f"{first:g} and {last:g}, for up to {longest:g} ({schema.time_unit})."
            )
        is_outside |= is_far
    return notes, is_outside
