"""One column of a cohort from its cells: read, screened, and combined into one value for each visit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import SetAside
from ctp_engine.cohort.visits import Visits, numbers_or_codes
from ctp_engine.errors import InputError
from ctp_engine.tables.cells import ColumnReader, Values
from ctp_engine.tables.dosing import is_dose
from ctp_engine.tables.layout import Cells
from ctp_engine.tables.names import is_id_name, is_time_name
from ctp_engine.tables.numerals import Censoring, NumberParser
from ctp_engine.tables.off_scale import off_scale
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.table import STORED_NUMBER, as_text, row_numbers
from ctp_engine.text import match_name

_CHANGES_KEPT = 200  # of a column, to show


@dataclass(frozen=True)
class Measurements:
    values: Values
    censoring: Censoring
    declared: dict[str, Any]
    set_aside: SetAside | None
    changes: dict[int, str]  # by visit: what the file has there, where the value is another
    differs: bool  # between the rows of some visit
    notes: list[str]

    @classmethod
    def read(
        cls,
        name: str,
        found: Cells,
        declared: Mapping[str, Any],
        factor: float,
        parser: NumberParser,
        visits: Visits,
        settings: TableSettings,
    ) -> Self:
        table, declared = parser.table, dict(declared)
        found, unit, notes = found.in_one_unit(name, table, settings)
        from_file = {**table.described.get(found.column, {}), **({"unit": unit} if unit else {})}
        is_own_column = match_name(name, [found.column])
        declared = {
            key: text for key, text in from_file.items() if (is_own_column if key == "label" else factor == 1)
        } | declared
        if codes := (*settings.missing, *declared.get("missing", ())):
            declared["missing"] = codes
        positions, visit = found.positions, visits.of_row[found.positions]
        reader = ColumnReader(name, found.of(table), table.rows[positions], declared, notes)
        reader.apply_labels(table.value_labels.get(found.column, {}))
        values, censoring = reader.read(parser, factor)

        are_doses, set_aside = is_dose(name, settings), None
        if isinstance(values, np.ndarray):
            is_plain = not {"levels", "limits"} & declared.keys() and declared.get("kind") != "category"
            if is_plain and not (match_name(name, settings.keep) or is_id_name(name) or is_time_name(name)):
                set_aside = _set_aside(reader, values, factor, visits, positions, are_doses)
            values = visits.without_idle_doses(values, positions) if are_doses else values
        values, differs = visits.combine(values, positions, declared.get("kind") == "category", are_doses)
        if differs.any():
            rows, numbers = row_numbers(reader.rows[differs[visit]]), numbers_or_codes(values)
            is_missing, is_binary = np.isnan(numbers[differs]).all(), np.isin(numbers[~np.isnan(numbers)], (0, 1)).all()
            if is_missing and match_name(name, settings.treatments):
                raise InputError(
                    f"Treatment '{name}' has different doses for one visit in {rows}. Add them up, or give "
                    "each its own time."
                )
            outcome = (
                "the value counts as missing"
                if is_missing
                else "yes (1) was kept"
                if is_binary
                else "they were averaged"
            )
            notes.append(f"Column '{name}' has different values for one visit in {rows}; {outcome}.")

        changes: dict[int, str] = {}
        changed = np.flatnonzero((reader.is_changed | differs[visit]) & np.asarray(reader.written.is_valid()))[
            :_CHANGES_KEPT
        ]
        for own, text in zip(visit[changed].tolist(), as_text(reader.written.take(changed)).to_pylist(), strict=True):
            changes[own] = " and ".join(filter(None, [changes.get(own), text.replace(STORED_NUMBER, "")]))
        censoring = visits.combine_censoring(censoring, positions, differs) if censoring.any() else censoring[:0]
        return cls(values, censoring, declared, set_aside, changes, bool(differs.any()), notes)


def _set_aside(
    reader: ColumnReader,
    numbers: NDArray[np.float64],
    factor: float,
    visits: Visits,
    positions: NDArray[np.int64],
    are_doses: bool,
) -> SetAside | None:
    """Empties the `numbers` that lie off their scale."""
    visit, as_written = visits.of_row[positions], numbers if factor == 1 else (numbers / factor).round(9)
    low, high, is_aside = -math.inf, math.inf, np.zeros(len(numbers), dtype=np.bool_)
    for found in off_scale(as_written, visits.patient_index[visit], visits.times[visit], are_doses):
        chosen = found.among(as_written) & ~is_aside
        if found.is_sure:
            what = f"far off its scale, set aside as {found.looks_like}"
            reader.tell(chosen, "value", what, "List the column under `keep` to use them.")
            low, high, is_aside = max(low, found.accepted[0]), min(high, found.accepted[1]), is_aside | chosen
        else:
            remedy = "They are used, unless you list them under `missing` or declare the column's limits."
            reader.tell(chosen, "value", f"that may be {found.looks_like}", remedy, changes=False)
    if not is_aside.any():
        return None
    aside = visits.combine(np.where(is_aside, numbers, np.nan), positions, False, False)[0]
    numbers[is_aside] = np.nan
    return SetAside(np.asarray(aside), (low * factor, high * factor))
