"""The rows that are measured visits, with what the other rows say about them."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctp_engine.errors import InputError
from ctp_engine.tables.cells import without_missing_words
from ctp_engine.tables.labels import label_time
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.table import Table, as_mask, as_text, factorise, is_text, is_value, row_numbers
from ctp_engine.tables.words import level_key, tokens
from ctp_engine.text import counted, fold, match_name, quoted

_SUMMARIES = ("total", "totals", "grand total", "sum", "summe", "gesamt", "mean", "average")
_FILLED_IN = ("locf", "bocf", "wocf", "nocb", "imputed", "interpolated", "carried forward")
_FILLED_IN_CELLS = pa.array([case(word) for word in _FILLED_IN for case in (str, str.upper, str.title, str.capitalize)])
_RANGE = re.compile(r"\d+(\.\d+)? ?- ?\d+(\.\d+)?|1/")


def visit_rows(table: Table, id: str, time: str, settings: TableSettings) -> Table:
    """Without units, repeated headers, totals, comments, imputed rows, and rows that lack an id or a time."""
    table = _without_units(table, id, time)
    if is_text(table.columns[time]) and len(table.rows) > 1:
        table = table.keep(
            ~as_mask(pc.equal(table.columns[time], time)), "Skipped the header that is repeated in {rows}."
        )
    if len(table.rows) > 2 and fold(table.columns[id][-1]).rstrip(":") in _SUMMARIES:
        is_alone = (table.rows[as_mask(pc.equal(table.columns[id], table.columns[id][-1]))] == table.rows[-1]).all()
        table = table.keep((table.rows != table.rows[-1]) | ~is_alone, "Skipped the totals in {rows}.")
    table = _without_marked(_with_ids_filled(table, id), id, settings)
    table = _having(table, table.columns[id], id, "patient id")
    table = _with_undated_traits(table, id, time)
    return _having(table, without_missing_words(table.columns[time]), time, "time")


def _having(table: Table, cells: pa.Array, name: str, what: str) -> Table:
    given = as_mask(cells.is_valid())
    if (~given).sum() > max(3, 0.3 * len(given)) or not given.any():
        raise InputError(
            f"Column '{name}' has no {what} in {row_numbers(table.rows[~given])}. Fill it in on every row, or "
            f"choose another column as the {what}."
        )
    return table.keep(given, f"Left out {{rows}}, where column '{name}' has no {what}.")


def _without_units(table: Table, id: str, time: str) -> Table:
    """A first row without a time or a number, and of no patient who has other rows, gives the columns' units."""
    first = {name: as_text(cells[:1])[0].as_py() or "" for name, cells in table.columns.items()}
    if (
        not table.may_have_units_row
        or len(table.rows) < 2
        or label_time(first[time])
        or any(is_value(cell) and not _RANGE.fullmatch(cell) for cell in first.values())
        or re.search(r"\d", first[id] + _RANGE.sub("", first[time]))
        or as_mask(pc.equal(table.columns[id], table.columns[id][0])).sum() > 1
    ):
        return table
    units = {name: re.sub(r"^[(\[](.*)[)\]]$", r"\1", cell) for name, cell in first.items()}
    described = {
        name: {**table.described.get(name, {}), "unit": unit}
        for name, unit in units.items()
        if re.search(r"[^\W\d]|%", unit) and not re.fullmatch(r"n[or]\.?|n/?a|\w+/no?|\w/f", unit, re.I)
    }
    table = replace(table, described={**table.described, **described})
    return table.keep(table.rows != table.rows[0], "Skipped {rows}, which seems to hold the columns' units.")


def _with_ids_filled(table: Table, id: str) -> Table:
    """Merged cells, and people who type, give each id only once, at the top of its patient's rows."""
    ids = table.columns[id]
    starts = np.flatnonzero(as_mask(ids.is_valid()))
    lengths = np.diff(starts, append=len(ids))
    if not ids.null_count or not ids[0].is_valid or len(ids.drop_null().unique()) < len(starts):
        return table
    if (lengths == 1).mean() > 0.7 or lengths.max() > 20 * np.median(lengths):  # the rows were sorted afterwards
        return table
    note = f"Each id in '{id}' stands once, and was used for the {counted(ids.null_count, 'empty cell')} below the ids."
    return table.changed({id: pc.fill_null_forward(ids)}, note)


def _without_marked(table: Table, id: str, settings: TableSettings) -> Table:
    """Without the rows that are commented out, or that a column marks as filled in rather than measured."""
    for position, name in enumerate(list(table.columns)):
        cells, words = table.columns[name], set(tokens(name))
        is_marked, why = np.zeros(len(cells), dtype=np.bool_), "filled in rather than measured"
        if words & {"imputed", "locf"} and words <= {"imputed", "locf", "is", "flag", "value", "row"}:
            codes, distinct = factorise(as_text(cells))
            is_marked = np.array([*(level_key(word) == "1" for word in distinct.to_pylist()), False])[codes]
        elif is_text(cells) and name != id:
            is_marked = as_mask(
                without_missing_words(cells).is_valid()
                if name.upper() == "DTYPE"
                else pc.is_in(cells, _FILLED_IN_CELLS)
            )
        is_c = name.upper() == "C" and set(without_missing_words(cells).unique()[:9].to_pylist()) <= {
            "C",
            "c",
            "0",
            None,
        }
        if (position == 0 or is_c) and is_text(cells) and not is_marked.any():
            is_marked, why = (
                as_mask(pc.match_substring_regex(cells, r"^[#@]" + "|^[Cc]" * is_c)),
                "commented out",
            )
            is_marked &= is_marked.mean() < 0.5
        if is_marked.any() and match_name(name, settings.keep) is None:
            note = f"Set aside {{rows}}, which column '{name}' marks as {why}. List it under `keep` to use them."
            table = table.keep(~is_marked, note)
    return table


def _with_undated_traits(table: Table, id: str, time: str) -> Table:
    """What stands only on patients' rows without a time, such as their sex, holds at all their visits."""
    is_dated = as_mask(without_missing_words(table.columns[time]).is_valid())
    if is_dated.all() or not is_dated.any():
        return table
    patient, ids = factorise(table.columns[id])
    traits, is_read = {}, np.zeros_like(is_dated)
    for name, cells in table.columns.items():
        rows = np.flatnonzero(as_mask(without_missing_words(cells).is_valid()))
        whose, first = np.unique(patient[rows], return_index=True)
        if (
            not is_dated[rows].any()
            and 2 * len(whose) >= len(np.unique(patient[~is_dated]))
            and len(rows) == len(whose)
        ):
            source = np.full(len(ids), -1)
            source[whose], is_read[rows] = rows[first], True
            traits[name] = cells.take(pa.array(source[patient], mask=source[patient] < 0))
    if not traits or 2 * len(np.unique(patient[is_read])) < len(ids):
        return table
    note = f"{quoted(traits)} stand on rows without a time ({{rows}}), and were used for all of those patients' visits."
    return table.changed(traits).keep(~is_read, note)
