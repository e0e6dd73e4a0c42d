"""Tables of pharmacometrics, in which a row is either a dose or a sample, with a placeholder for the other."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctp_engine.tables.cells import without_missing_words
from ctp_engine.tables.names import is_treatment_name
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.table import Table, as_mask, as_text, is_text, row_numbers
from ctp_engine.text import match_name

_FLAGS = ("EVID", "MDV")  # NONMEM's: not 0 on a row without an observation
_OF_ROWS = (*_FLAGS, "CMT", "RATE", "II", "ADDL", "SS")


def row_descriptors(table: Table) -> list[str]:
    """The columns that say what kind of row each is."""
    found = [name for name in table.columns if name.upper() in _OF_ROWS]
    return found if any(name.upper() in _FLAGS for name in found) else []


def is_dose(name: str, settings: TableSettings) -> bool:
    """A table to ask about has no roles, so there the name must tell."""
    is_other = match_name(name, (*(settings.features or ()), *settings.static))
    return bool(match_name(name, settings.treatments) or (is_treatment_name(name) and not is_other))


def without_placeholders(table: Table, keys: Collection[str], settings: TableSettings) -> Table:
    """Without flags, a placeholder is known by being 0 on every row with a dose, and on hardly any other."""
    descriptors = row_descriptors(table)
    flags, doses = (
        [name for name in descriptors if name.upper() in _FLAGS],
        [n for n in table.columns if is_dose(n, settings)],
    )
    if not flags and not doses:
        return table
    is_dosing = np.any(
        [_is_given(table.columns[name]) & ~_is_zero(table.columns[name]) for name in flags or doses], axis=0
    )
    for name, cells in table.columns.items():
        if name in keys or name in descriptors or match_name(name, settings.keep):
            continue
        if name in doses:
            if flags and (is_empty := ~_is_given(cells) & ~is_dosing).any():
                zero = pa.scalar("0").cast(cells.type)
                note = (
                    f"Column '{name}' is empty on the samples in {row_numbers(table.rows[is_empty])}, read as no dose."
                )
                table = table.changed({name: pc.if_else(is_empty, zero, cells)}, note)
            continue
        if (flags and name.upper() == "DV") or _holds_placeholders(cells, is_dosing, least=1 if flags else 5):
            is_placeholder = is_dosing & _is_given(cells)
            if is_placeholder.any():
                note = (
                    f"Column '{name}' was not measured in {row_numbers(table.rows[is_placeholder])}, to judge by "
                    f"'{(flags or doses)[-1]}', so those cells were set aside. List it under `keep` to use them."
                )
                table = table.changed({name: pc.if_else(is_placeholder, None, cells)}, note)
    return table


def _holds_placeholders(cells: pa.Array, is_dosing: NDArray[np.bool_], least: int) -> bool:
    sample = cells.take(np.flatnonzero(is_dosing)[:50])
    if (_is_given(sample) & ~_is_zero(sample)).any():
        return False
    is_given, is_zero = _is_given(cells), _is_zero(cells)
    measured = is_given & ~is_dosing
    if (is_given & is_dosing & ~is_zero).any() or (is_zero & is_dosing).sum() < least:
        return False
    return len(cells.filter(measured).unique()) > 2 and float(is_zero[measured].mean()) < (0.1 if least > 1 else 0.5)


def _is_given(cells: pa.Array) -> NDArray[np.bool_]:
    return as_mask(without_missing_words(cells).is_valid())


def _is_zero(cells: pa.Array) -> NDArray[np.bool_]:
    if is_text(cells) or pa.types.is_temporal(cells.type):
        return as_mask(pc.match_substring_regex(as_text(cells), r"^0+([.,]0*)?$"))
    return as_mask(pc.equal(cells, 0))
