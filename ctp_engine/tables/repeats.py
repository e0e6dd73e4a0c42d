"""Rows that share a visit, and whether some column says how they differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctp_engine.tables import names
from ctp_engine.tables.cells import without_missing_words
from ctp_engine.tables.table import Table, as_text, factorise, is_value

_SAMPLE = 50_000  # rows, of whole visits
_MOSTLY = 0.8


@dataclass(frozen=True)
class Repeats:
    table: Table
    rows: NDArray[np.int64]  # positions in the table
    group: NDArray[np.int64]  # of each, numbered from 0

    @classmethod
    def of(cls, table: Table, group_of_row: NDArray[np.int64]) -> Repeats:
        _, group, counts = np.unique(group_of_row, return_inverse=True, return_counts=True)
        shared = np.flatnonzero(counts > 1)
        shared = shared[:: int(counts[shared].sum()) // _SAMPLE + 1]
        rows = np.flatnonzero(np.isin(group, shared))
        return cls(table, rows, np.searchsorted(shared, group[rows]))

    def conflicts(self, name: str, empty_counts: bool = False) -> NDArray[np.bool_]:
        """For each group, whether its rows differ in a column."""
        codes = factorise(without_missing_words(self.table.columns[name].take(self.rows)))[0]
        counts = (codes >= 0) | empty_counts
        group, codes = self.group[counts], codes[counts]
        last = np.zeros(self.group.max(initial=-1) + 1, dtype=np.int64)
        last[group] = codes
        return np.bincount(group, last[group] != codes, len(last)) > 0

    def told_apart_by(self, candidates: Sequence[str], values: Sequence[str]) -> str | None:
        """The candidate with a few recurring levels that differs nearly wherever numbers among the `values` do."""
        if not len(self.rows):
            return None
        conflicts = {name: self.conflicts(name) for name in values if self._holds_numbers(name)}
        total, merits = sum(conflicts.values(), np.zeros(self.group.max() + 1, dtype=np.int64)), {}
        for name in candidates:
            differs = total - conflicts.get(name, 0) > 0
            is_involved = differs[self.group]
            levels = len(self.table.columns[name].take(self.rows[is_involved]).unique())
            has_words, is_named = not self._holds_numbers(name), bool(names.test_columns([name]))
            most = is_involved.sum() / 2 if has_words or is_named else 2 * np.bincount(self.group).max()
            if differs.sum() >= 2 and levels <= min(most, is_involved.sum() / 2):
                share = self.conflicts(name, empty_counts=True)[differs].mean()
                merits[name] = (share >= _MOSTLY, is_named, not names.is_unit_name(name), has_words, share, levels)
        best = max(merits, key=merits.__getitem__, default=None)
        return best if best and merits[best][0] else None

    def _holds_numbers(self, name: str) -> bool:
        cells = as_text(without_missing_words(self.table.columns[name].take(self.rows)).drop_null()[:100]).to_pylist()
        return 2 * sum(map(is_value, cells)) > len(cells)
