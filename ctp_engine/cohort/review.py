"""Compare new patients with the cohort that a model was fitted on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column
from ctp_engine.tables.words import unit_key
from ctp_engine.text import counted, match_name, quoted


def review(
    cohort: Cohort, columns: Sequence[Column], numbers: NDArray[np.float64]
) -> tuple[list[str], NDArray[np.bool_]]:
    """Notes, and the [patients, features] that cannot be trusted, from `numbers` [visits, columns]."""
    lowest, highest = (ends.reduceat(numbers, cohort.starts[:-1]) for ends in (np.fmin, np.fmax))
    floor, ceiling, low, high, mean, sd = np.array(
        [(*column.limits, *column.usual, column.mean, column.sd) for column in columns]
    ).T
    is_feature = np.array([column.role == "feature" for column in columns])
    is_number = np.array([column.kind == "number" for column in columns])
    span = high - low

    # One wild value has to lie further out than a whole history does, because real labs have long tails.
    tail = np.minimum(3 * span, 4 * np.maximum(high - mean, span / 4))
    far = (highest > high + tail) | (lowest < low - 3 * span) | (lowest > high + np.maximum(span, np.abs(high)))
    far |= (low > 0.02 * span) & (highest > 0) & (highest < low / 3)
    # A lab that never comes near 0 cannot be there. A score can.
    far |= (
        is_feature
        & np.isinf(ceiling)
        & (lowest <= np.select([low > span / 4, low > 0.02 * span], [low / 4, 0], -np.inf))
    )
    far &= is_number
    impossible = ((lowest < floor) | (highest > ceiling)) & ~far

    notes = []
    if absent := [column.name for column in columns if cohort.values(column.name) is None]:
        notes.append(f"The table has no column {quoted(absent)}, so the model treats it as not recorded.")
    for position in np.flatnonzero((far | impossible).any(axis=0)).tolist():
        column = columns[position]
        if far[:, position].any():
            usual = f"{low[position]:g} to {high[position]:g} {column.unit}".rstrip()
            notes.append(
                f"'{column.name}' of {name_patients(cohort, far[:, position])} lies far outside the cohort's usual "
                f"{usual}. This is likely a unit error: check the unit."
            )
        if impossible[:, position].any():
            notes.append(
                f"'{column.name}' of {name_patients(cohort, impossible[:, position])} is beyond its limits: a value "
                f"{column.possible} is expected. Check the unit, and whether it is a code for missing."
            )

    wrong = far | (lowest < floor - sd / 4) | (highest > ceiling + sd / 4)
    for position, column in enumerate(columns):
        if column.accepted != Column.accepted and (refused := column.refused(cohort)).any():
            whose = np.logical_or.reduceat(refused, cohort.starts[:-1])
            notes.append(
                f"'{column.name}' of {name_patients(cohort, whose)} has a value like those that the model's own table "
                "had set aside, so it counts as missing. Check the unit, and whether it is a code for missing."
            )
            wrong[:, position] |= whose & np.isnan(lowest[:, position])
        unit = cohort.declared.get(match_name(column.name, cohort.declared) or "", {}).get("unit")
        if unit and column.unit and unit_key(unit) != unit_key(column.unit):
            notes.append(f"The table gives '{column.name}' in {unit}, and the model in {column.unit}. Check the unit.")
    # A skewed lab can hide a tenfold error, so a patient with many wrong features has no trusted one.
    measured = (is_number & is_feature & ~np.isnan(lowest)).sum(axis=1)
    wholly = (wrong[:, is_feature].sum(axis=1) >= np.maximum(2, measured / 3)) | wrong[:, ~is_feature].any(axis=1)
    return notes, wrong[:, is_feature] | wholly[:, None]


def name_patients(cohort: Cohort, chosen: NDArray[np.bool_]) -> str:
    ids = [cohort.patients[position] for position in np.flatnonzero(chosen)]
    return f"patient {quoted(ids)}" if len(ids) == 1 else f"{counted(len(ids), 'patient')} ({quoted(ids, 3)})"
