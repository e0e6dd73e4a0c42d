"""From rows to visits: the rows that count, their patients, and one value for each visit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.errors import InputError
from ctp_engine.tables import limits
from ctp_engine.tables.cells import Values, without_missing_words
from ctp_engine.tables.numerals import Censoring
from ctp_engine.tables.table import Table, as_mask, as_text, factorise, is_text, is_value, row_numbers
from ctp_engine.tables.times import BASELINE
from ctp_engine.text import fold, quoted

_SUMMARIES = ("total", "totals", "grand total", "sum", "summe", "gesamt", "mean", "average")


def visit_rows(table: Table, id: str, time: str) -> Table:
    """The table without the rows that are no visit: units, repeated headers, totals, and rows without id or time."""
    times = table.columns[time]
    if is_text(times) and len(times) > 1:
        is_time = as_mask(pc.match_substring_regex(times[:1], rf"(?i)\d|^({BASELINE})$"))[0]
        if (
            table.may_have_units_row
            and not is_time
            and not any(is_value(str(column[0])) for column in table.columns.values())
        ):
            table = table.keep(table.rows != table.rows[0], "Skipped {rows}, which seems to hold the columns' units.")
        repeated = as_mask(pc.equal(table.columns[time], time))
        table = table.keep(~repeated, "Skipped the header that is repeated in {rows}.")
    if len(table.rows) > 2 and fold(table.columns[id][-1]).rstrip(":") in _SUMMARIES:
        is_alone = as_mask(pc.equal(table.columns[id], table.columns[id][-1])).sum() == 1
        table = table.keep((table.rows != table.rows[-1]) | ~is_alone, "Skipped the totals in {rows}.")
    for name, what in ((id, "patient id"), (time, "time")):
        given = as_mask((table.columns[name] if name == id else without_missing_words(table.columns[name])).is_valid())
        if (~given).sum() > max(3, 0.3 * len(given)) or not given.any():
            raise InputError(
                f"Column '{name}' has no {what} in {row_numbers(table.rows[~given])}. Fill it in on every row, or "
                f"choose another column as the {what}."
            )
        table = table.keep(given, f"Left out {{rows}}, where column '{name}' has no {what}.")
    return table


def number_patients(cells: pa.Array) -> tuple[NDArray[np.int64], pa.Array]:
    """The ids as text in sorted order, and each row's position among them."""
    codes, distinct = factorise(cells)
    ids = as_text(distinct)
    order = pc.sort_indices(ids).to_numpy()
    return np.argsort(order)[codes], ids.take(order)


@dataclass(frozen=True)
class Visits:
    """The distinct pairs of patient and time, in order."""

    of_row: NDArray[np.int64]
    patient_index: NDArray[np.int64]
    times: NDArray[np.float64]

    @classmethod
    def of(cls, patient_index: NDArray[np.int64], times: NDArray[np.float64], ids: pa.Array) -> "Visits":
        order = np.lexsort((times, patient_index))
        patient_index, times = patient_index[order], times[order]
        is_new = np.concatenate([[True], (np.diff(patient_index) != 0) | (np.diff(times) != 0)])
        of_row = np.empty_like(order)
        of_row[order] = np.cumsum(is_new) - 1
        counts = np.bincount(patient_index[is_new])
        limits.VISITS.check(counts.max(), f"The history of patient {quoted([ids[counts.argmax()]])}")
        return cls(of_row, patient_index[is_new], times[is_new])

    def combine_censoring(
        self, censoring: Censoring, positions: NDArray[np.int64] | slice, differs: NDArray[np.bool_]
    ) -> Censoring:
        """That of each visit, given the visits whose rows' numbers disagreed, which `combine` averages."""
        sums = np.bincount(self.of_row[positions], censoring, len(self.times))
        return (np.sign(sums) * ~differs).astype(np.int8)

    def combine(
        self, values: Values, positions: NDArray[np.int64] | slice, are_codes: bool
    ) -> tuple[Values, NDArray[np.bool_]]:
        """One value for each visit from the values of some rows, and the visits whose rows disagreed.

        Numbers that differ are averaged, yes wins over no, and words or codes that differ become missing.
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
            else:
                # Summing in order of size makes the mean the same for any order of the rows.
                chosen = np.flatnonzero(differs[visit])
                chosen = chosen[np.argsort(numbers[chosen])]
                sums, counts = (np.bincount(visit[chosen], terms, len(merged)) for terms in (numbers[chosen], None))
                merged[differs] = sums[differs] / counts[differs]
        if isinstance(values, pd.Categorical):
            return pd.Categorical.from_codes(np.nan_to_num(merged, nan=-1).astype(int), dtype=values.dtype), differs
        return merged, differs
