"""Saying how each patient's follow-up ended, so that the model gives risks."""

from functools import partial
from typing import Any

import streamlit as st

from ctp_engine.cohort import ROLE_KEYS, events_by_code, likely_ending
from ctp_engine.text import match_name

from .. import blocks, escaping, state, wording
from ..state import control
from .plan import FitPlan
from .reading import LABELS

TAB = "Events"
MAX_CODES = 12


def offer(plan: FitPlan, tabs: str) -> None:
    """Unless events are named: the columns that seem to record some, and a button that takes them to their tab."""
    all_columns = plan.upload.all_columns()
    likely = plan.upload.latest("ending", all_columns, lambda: likely_ending(all_columns, plan.suggested))
    if plan.settings.status is not None or not likely:
        return

    def accept() -> None:
        _choose(plan, likely.get("end"), likely["status"])
        state.put(tabs, TAB)

    with st.container(horizontal=True, vertical_alignment="center"):
        columns = blocks.strong(wording.listed(list(likely.values())))
        st.html(blocks.note("The table seems to record events, such as death, in ", columns, "."), width="content")
        st.button("Model their risks", on_click=accept)


def show(plan: FitPlan) -> None:
    settings, table, key = plan.settings, plan.upload.table(), plan.upload.key
    end, status = (match_name(name or "", table.columns) for name in (settings.end, settings.status))
    blocks.write(
        blocks.note(
            "Optional. With events the model gives risks, and the sick who leave the table no longer flatter its "
            "forecasts. Without an end, an event is at the first visit that shows it."
        )
    )
    keys = [match_name(name or "", table.columns) for name in (settings.id, settings.time)]
    looks: dict[str, Any] = {"options": [name for name in table.columns if name not in keys], "index": None}
    with st.container(horizontal=True):
        choose = partial(_choose, plan, end)
        control(st.selectbox, LABELS["status"], f"status-{key}", status, choose, placeholder="No events", **looks)
        looks |= {"placeholder": "At a visit", "disabled": status is None}
        control(st.selectbox, LABELS["end"], f"end-{key}", end, lambda to: _choose(plan, to, status), **looks)
    if status is None:
        return
    names = events_by_code(table.columns[status], settings)
    if len(names) > MAX_CODES:
        blocks.write(blocks.caution(f"This column has {len(names):,} different values. Choose one with a few codes."))
        return

    def rename(code: str, name: str) -> None:
        events: dict[str, list[str]] = {}
        for each, event in (names | {code: name.strip()}).items():
            if event:
                events.setdefault(event, []).append(each)
        dropped = settings.events.keys() - events.keys()
        plan.change(
            events=events, columns={name: each for name, each in settings.columns.items() if name not in dropped}
        )

    blocks.write(blocks.note("Name each code that is an event. Leave empty those that only mean that follow-up ended."))
    with st.container(horizontal=True):
        for position, (code, name) in enumerate(names.items()):
            label, widget = (
                escaping.markdown(f"{LABELS['events']} for code {code}"),
                f"event-{position}-{hash(status)}-{key}",
            )
            control(st.text_input, label, widget, name, partial(rename, code), placeholder="No event", width=220)
    if plan.cohort.endings:
        blocks.write(blocks.note(next(note for note in plan.cohort.notes if note.startswith("Follow-up ended"))))


def _choose(plan: FitPlan, end: str | None, status: str | None) -> None:
    """These columns then have no other role. Another status has other codes, so the events are named anew."""
    end, settings = end if status else None, plan.settings
    roles = {role: tuple(name for name in getattr(settings, role) if name not in (end, status)) for role in ROLE_KEYS}
    kept = (
        settings
        if status == match_name(settings.status or "", plan.upload.table().columns)
        else settings.without_endings()
    )
    plan.change(**roles, end=end, status=status, events=kept.events, columns=kept.columns)
