"""One patient's visits in a grid, to type or to correct. Cells are text, so `<80` and `1,5` work as in a file."""

from typing import Any

import pandas as pd
import streamlit as st

from ctp_engine import Cohort, Column, Schema
from ctp_engine.cohort import in_model_terms

from .. import blocks, escaping, wording
from ..visitor import visitor

EMPTY_ROWS = 4
_HOW = "A row for each visit. Click a cell and type, or paste from a spreadsheet. Leave out what was not measured."


def show(schema: Schema, patient: Cohort | None, key: str) -> pd.DataFrame:
    """The cells as they now stand, for `read_typed`. Edits outlive a move to another page, until `forget`."""
    names, varying = ["time", *schema.columns], ["time", *schema.treatments, *schema.features]
    known = pd.DataFrame(None, range(EMPTY_ROWS), names) if patient is None else in_model_terms(schema, patient)
    spellings = {name: _spellings(known[name]) for name in names}
    if key not in st.session_state:  # a grid starts anew when its data change, so they stay fixed while it is shown
        shown = pd.DataFrame({name: known[name].astype(object).map(spellings[name]).fillna("") for name in names})
        st.session_state[f"{key}-start"] = _drafts().get(key, shown.astype(object))
    start: pd.DataFrame = st.session_state[f"{key}-start"]

    with st.container(horizontal=True):
        static = {
            name: _field(schema.columns[name], next(filter(None, start[name]), ""), f"{key}-static-{position}")
            for position, name in enumerate(schema.static)
        }
    headings = [st.column_config.TextColumn(f"Time ({schema.time_unit})", pinned=True)]
    headings += [_heading(schema.columns[name]) for name in varying[1:]]
    numbered = [f"c{position}" for position in range(len(varying))]  # Streamlit gives names such as `_index` a meaning
    blocks.write(blocks.note(_HOW))
    edited = st.data_editor(
        start[varying].set_axis(numbered, axis=1),
        key=key,
        num_rows="dynamic",
        hide_index=True,
        placeholder="",
        alt="The patient's visits, one to a row",
        column_config=dict(zip(numbered, headings, strict=True)),
    )
    cells = edited.set_axis(varying, axis=1).astype(object).fillna("").reset_index(drop=True)
    visited = cells.ne("").any(axis=1)
    for name, value in static.items():
        cells[name] = value
    _drafts()[key] = cells
    # A number that was shown rounded and left alone keeps all its digits.
    exact = {name: {text: repr(cell) for cell, text in spellings[name].items() if text != cell} for name in names}
    return cells.replace({name: texts for name, texts in exact.items() if texts}).where(visited, "", axis=0)


def forget(key: str) -> None:
    _drafts().pop(key, None)


def _drafts() -> dict[str, pd.DataFrame]:
    drafts: dict[str, pd.DataFrame] = visitor().kept.setdefault("grids", {})
    return drafts


def _spellings(cells: pd.Series) -> dict[Any, str]:
    """The text for each distinct cell: six digits of a number, unless two would then look the same."""
    distinct = cells.dropna().unique().tolist()
    short = {cell: cell if isinstance(cell, str) else f"{float(f'{cell:.6g}'):.15g}" for cell in distinct}
    return short if len(set(short.values())) == len(short) else {cell: repr(cell) for cell in distinct}


def _title(column: Column) -> str:
    return column.label if column.levels else wording.titled(column)


def _field(column: Column, value: str, key: str) -> str:
    label, levels = escaping.markdown(_title(column)), ["", *column.levels]
    if column.levels:
        return st.selectbox(label, levels, levels.index(value), lambda level: level or "Not known", key, width=200)
    return st.text_input(label, value, key=key, placeholder="Not known", width=200)


def _heading(column: Column) -> Any:
    if column.levels:
        return st.column_config.SelectboxColumn(_title(column), options=["", *column.levels])
    low, high = map(wording.exact, column.usual)
    return st.column_config.TextColumn(_title(column), help=f"Usually {low} to {high}")
