"""Confirming each column's role, and describing the columns."""

import math
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from ctp_engine import Column
from ctp_engine.cohort import ROLE_KEYS

from .. import blocks, wording
from ..state import control
from .plan import FitPlan

_LABELS = {
    "features": "Features: measurements that change over time, and are forecast",
    "static": "Static: what describes the patient, such as sex or age at entry",
    "treatments": "Treatments: recorded drugs, doses or trial arms",
}
_KINDS = {"number": "number", "yes_no": "two levels", "grade": "ordered grades", "category": "category"}


def show(plan: FitPlan) -> None:
    def assign(role: str, chosen: list[str]) -> None:
        others = {
            each: tuple(name for name in getattr(plan.settings, each) if name not in chosen) for each in ROLE_KEYS
        }
        plan.change(**others | {role: tuple(chosen)})

    options = list(dict.fromkeys([*plan.suggested, *plan.used]))
    for role, label in _LABELS.items():
        chosen, key = list(getattr(plan.settings, role)), f"{role}-{plan.upload.key}"
        looks: dict[str, Any] = {"options": options, "placeholder": "None", "select_all": False, "wrap": True}
        control(st.multiselect, label, key, chosen, partial(assign, role), **looks)
    left_out = [
        [name, decision.reason.capitalize()[:1] + decision.reason[1:] if decision.role is None else "Not chosen"]
        for name, decision in plan.suggested.items()
        if name not in (*plan.used, plan.settings.end, plan.settings.status)
    ]
    if left_out:
        blocks.write(blocks.table(["Left out", "Why"], left_out, text_columns=2))
    if plan.used:
        _descriptions(plan)


def _descriptions(plan: FitPlan) -> None:
    blocks.write(
        blocks.heading("Labels, units and limits"),
        blocks.note("Optional: double-click a cell to change it. What you leave empty is inferred from the table."),
    )
    names = plan.used
    inferred = plan.schema.columns if plan.schema else {}
    rows = [_row(name, dict(plan.settings.columns.get(name, {})), inferred.get(name)) for name in names]
    for row in rows:
        row["modifiable"] &= row["name"] not in plan.settings.static
    key = f"columns-{plan.upload.key}-{hash(tuple(names))}"  # edits are reported by the row's position

    def apply() -> None:
        columns = dict(plan.settings.columns)
        for position, cells in st.session_state[key]["edited_rows"].items():
            name = names[position]
            row = rows[position] | cells | ({"modifiable": True} if name in plan.settings.static else {})
            columns[name] = _declared(row, dict(columns.get(name, {})), inferred.get(name))
        plan.change(columns={name: column for name, column in columns.items() if column})

    config = st.column_config
    st.data_editor(
        pd.DataFrame(rows).astype({"low": float, "high": float}),
        key=key,
        on_change=apply,
        hide_index=True,
        placeholder="",
        alt="Labels, units and limits of the chosen columns",
        column_config={
            "name": config.TextColumn("Column", disabled=True, pinned=True),
            "read": config.TextColumn("Read as", disabled=True),
            "label": config.TextColumn("Label", width="medium"),
            "unit": config.TextColumn("Unit"),
            "low": config.NumberColumn("Lowest"),
            "high": config.NumberColumn("Highest"),
            "modifiable": config.CheckboxColumn("Treatable", help="Untick what no treatment can change."),
            "levels": config.TextColumn("Levels in order", help="For grades in words: none; mild; severe"),
            "kind": config.SelectboxColumn("Read instead as", options=list(_KINDS.values())),
        },
    )


def _row(name: str, declared: dict[str, Any], column: Column | None) -> dict[str, Any]:
    low, high = (limit if math.isfinite(limit) else None for limit in declared.get("limits", (math.inf, math.inf)))
    return {
        "name": name,
        "read": _reading(column) if column else "",
        "label": declared.get("label", ""),
        "unit": declared.get("unit", ""),
        "low": low,
        "high": high,
        "modifiable": declared.get("modifiable", True),
        "levels": "; ".join(map(str, declared.get("levels", ()))),
        "kind": _KINDS.get(declared.get("kind", "")),
    }


def _reading(column: Column) -> str:
    if column.kind == "number":
        return f"number {column.possible}".removesuffix(" of any size")
    levels = column.levels or [wording.exact(grade) for grade in column.grades]
    return (" < " if column.kind == "grade" else " / ").join(levels)


def _declared(row: dict[str, Any], before: dict[str, Any], column: Column | None) -> dict[str, Any]:
    """A row of the grid as the column's settings. Where only one limit is given, the other stays as it is inferred."""
    inferred = column.limits if column and "limits" not in before else (-math.inf, math.inf)
    limits = [
        limit if given is None else given for given, limit in zip((row["low"], row["high"]), inferred, strict=True)
    ]
    typed = row["levels"] or ""
    levels: list[Any] = [level.strip() for level in typed.split(";" if ";" in typed else ",") if level.strip()]
    if levels == [str(level) for level in before.get("levels", ())]:
        levels = list(before.get("levels", ()))  # numbers from a settings file stay numbers
    declared = before | {
        "label": (row["label"] or "").strip(),
        "unit": (row["unit"] or "").strip(),
        "limits": limits if (row["low"], row["high"]) != (None, None) else None,
        "levels": levels,
        "kind": next((kind for kind, words in _KINDS.items() if words == row["kind"]), None),
        "modifiable": None if row["modifiable"] else False,
    }
    return {key: value for key, value in declared.items() if value or value is False}
