"""From rows to visits: their patients, and one value for each visit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.tables import limits
from ctp_engine.tables.cells import Values
from ctp_engine.tables.numerals import Censoring
from ctp_engine.tables.table import as_text, factorise
from ctp_engine.text import quoted


def number_patients(cells: pa.Array) -> tuple[NDArray[np.int64], pa.Array]:
    """The ids as text in sorted order, and each row's position among them."""
    codes, distinct = factorise(cells)
    ids = as_text(distinct)
    order = pc.sort_indices(ids).to_numpy()
    return np.argsort(order)[codes], ids.take(order)


def id_notes(ids: pa.Array) -> list[str]:
    codes = factorise(pc.utf8_lower(ids))[0]
    alike = ids.filter(np.bincount(codes)[codes] > 1)[:100].to_pylist()
    note = f"The ids {quoted(sorted(alike, key=str.lower), 6)} differ only in letter case, and were kept apart."
    return [note] * bool(alike)


@dataclass(frozen=True)
class Visits:
    """The distinct pairs of patient and time, in order."""

    of_row: NDArray[np.int64]
    patient_index: NDArray[np.int64]
    times: NDArray[np.float64]

    @classmethod
    def of(cls, patient_index: NDArray[np.int64], times: NDArray[np.float64], ids: pa.Array) -> Visits:
        order = np.lexsort((times, patient_index))
        patient_index, times = patient_index[order], times[order]
        is_new = np.concatenate([[True], (np.diff(patient_index) != 0) | (np.diff(times) != 0)])
        of_row = np.empty_like(order)
        of_row[order] = np.cumsum(is_new) - 1
        counts = np.bincount(patient_index[is_new])
        limits.VISITS.check(int(counts.max()), f"The history of patient {quoted([ids[counts.argmax()]])}")
        return cls(of_row, patient_index[is_new], times[is_new])

    def without_idle_doses(self, doses: NDArray[np.float64], positions: NDArray[np.int64]) -> NDArray[np.float64]:
        """A 0 says nothing where another row of the same visit gives a dose."""
        visit = self.of_row[positions]
        return np.where((doses == 0) & (np.bincount(visit, np.abs(doses) > 0)[visit] > 0), np.nan, doses)

    def combine_censoring(
        self, censoring: Censoring, positions: NDArray[np.int64], differs: NDArray[np.bool_]
    ) -> Censoring:
        """That of each visit, given the visits whose rows' numbers disagreed, which `combine` averages."""
        sums = np.bincount(self.of_row[positions], censoring, len(self.times))
        return (np.sign(sums) * ~differs).astype(np.int8)

    def combine(
        self, values: Values, positions: NDArray[np.int64], are_codes: bool, are_doses: bool
    ) -> tuple[Values, NDArray[np.bool_]]:
        """One value for each visit from the values of some rows, and the visits whose rows disagreed.

        Numbers that differ are averaged, yes wins over no, and words, codes or doses that differ become missing.
        """
        numbers = values if isinstance(values, np.ndarray) else np.where(values.codes < 0, np.nan, values.codes)
        known = ~np.isnan(numbers)
        visit, numbers = self.of_row[positions][known], numbers[known]
        merged, differs = np.full(len(self.times), np.nan), np.zeros(len(self.times), dtype=bool)
        merged[visit] = numbers
        differs[visit[merged[visit] != numbers]] = True
        if differs.any():
            if are_codes or isinstance(values, pd.Categorical):
                merged[differs] = np.nan
            elif np.isin(numbers, (0, 1)).all():
                merged[differs] = 1
            elif are_doses:
                merged[differs] = np.nan
            else:
                # Summing in order of size makes the mean the same for any order of the rows.
                chosen = np.flatnonzero(differs[visit])
                chosen = chosen[np.argsort(numbers[chosen])]
                sums, counts = (np.bincount(visit[chosen], terms, len(merged)) for terms in (numbers[chosen], None))
                merged[differs] = sums[differs] / counts[differs]
        if isinstance(values, pd.Categorical):
            return pd.Categorical.from_codes(np.nan_to_num(merged, nan=-1).astype(int), dtype=values.dtype), differs
        return merged, differs


def numbers_or_codes(values: Values) -> NDArray[np.float64]:
    return np.where(values.codes < 0, np.nan, values.codes) if isinstance(values, pd.Categorical) else values


def changes(numbers: NDArray[np.float64], patient_index: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each patient, whether the recorded values differ."""
    starts = np.flatnonzero(np.diff(patient_index, prepend=-1))
    return np.fmax.reduceat(numbers, starts) > np.fmin.reduceat(numbers, starts)
