"""A table with one row per patient, whose columns' names hold the visit: `crp_baseline`, `crp_6mo`, `mmse_6mo`."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctp_engine.tables.labels import BASELINE, TIMED, label_time
from ctp_engine.tables.names import is_id_name, is_time_name
from ctp_engine.tables.table import Table, as_mask, concatenate
from ctp_engine.tables.words import tokens
from ctp_engine.text import counted, fold, match_name, quoted

_LABEL = rf"(?P<label>{TIMED}|{BASELINE}|screening|sc|pre|post|(?:visit|wave|fu|v|t)[ _]?\d+|\d+)"
_FORMS = (
    rf"(?P<stem>.+?)(?:[ _.(\[-]+(?:at[ _])?){_LABEL}[)\]]?",
    rf"{_LABEL}[ _.:-]+(?P<stem>.+)",
    r"(?P<stem>.*\D)(?P<label>\d+)",
)
_ONCE = {"baseline", "entry", "enrol", "enrolment", "enrollment", "inclusion", "diagnosis", "death", "last", "end"}


def rows_per_visit(table: Table, id: str | None, time: str | None) -> Table:
    """Any other table is returned as it is."""
    families: dict[str, dict[str, str]] = defaultdict(dict)  # by stem and then label: the column
    stems: dict[str, str] = {}
    for name in table.columns:
        if found := next(filter(None, (re.fullmatch(form, name[:200], re.I) for form in _FORMS)), None):
            stem = stems.setdefault(fold(found["stem"]), found["stem"])
            families[stem].setdefault(fold(found["label"]), name)
    families = {stem: own for stem, own in families.items() if len(own) > 1 and stem not in table.columns}
    spread = {name for own in families.values() for name in own.values()}
    others = [name for name in table.columns if name not in spread]
    clocks = [name for name in others if is_time_name(name) and not _ONCE & set(tokens(name))]
    if not families or clocks or match_name(time or "", table.columns):
        return table
    id = match_name(id or "", others) or next(filter(is_id_name, others), next(iter(table.columns)))
    if len(table.columns[id].drop_null().unique()) < len(table.columns[id].drop_null()):
        return table

    labels = list(dict.fromkeys(label for own in families.values() for label in own))
    empty, count = pa.nulls(len(table.rows), pa.string()), len(table.rows)
    columns = {name: pa.concat_arrays([table.columns[name]] * len(labels)) for name in others}
    stacked = {
        stem: concatenate([table.columns[own[label]] if label in own else empty for label in labels])
        for stem, own in families.items()
    }
    if not any(map(is_time_name, families)):
        # Numbers from 1 on count the visits, and so carry no time.
        are_times = "0" in labels or any(map(label_time, labels))
        shown = [label if are_times or not label.isdigit() else f"visit {label}" for label in labels]
        columns["time" if "time" not in others else "visit"] = pa.array(shown).take(
            np.arange(len(labels)).repeat(count)
        )
    note = (
        f"The table has one row per patient. {quoted(families)} were read at {counted(len(labels), 'visit')} that the "
        f"columns' names give: {quoted(labels)}."
    )
    units = {stem: table.described.get(next(iter(own.values())), {}).get("unit") for stem, own in families.items()}
    coded = {stem: table.value_labels.get(next(iter(own.values())), {}) for stem, own in families.items()}
    order = np.arange(count * len(labels)).reshape(-1, count).T.ravel()
    long = replace(
        table,
        columns={name: cells.take(order) for name, cells in (columns | stacked).items()},
        rows=table.rows.repeat(len(labels)),
        notes=(*table.notes, note),
        described={**table.described, **{stem: {"unit": unit} for stem, unit in units.items() if unit}},
        value_labels={**table.value_labels, **coded},
    )
    return long.keep(as_mask(reduce(pc.or_, (long.columns[stem].is_valid() for stem in families))))
