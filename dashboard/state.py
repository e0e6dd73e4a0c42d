"""All that a visitor has chosen: the model, the patient, the scenario, and each page's tabs and switches.

Widgets only show these values, since Streamlit forgets a widget's own on a reload and whenever it is not drawn. Each
browser tab has its own copy, and a new or reloaded one starts from the visitor's latest choices.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import streamlit as st

from .visitor import visitor


def enter(page: str) -> None:
    """A widget that two pages share is a new one on each, and would show its default after a move between them."""
    st.session_state["has-moved"], st.session_state["page"] = st.session_state.get("page") != page, page


def get(key: str, default: Any = None) -> Any:
    return _choices().get(key, default)


def put(key: str, value: Any) -> None:
    _choices()[key] = visitor().choices[key] = value


def control(
    widget: Callable[..., Any], label: Any, key: str, value: Any, apply: Callable[[Any], None], **looks: Any
) -> Any:
    """A widget that shows `value` and hands the visitor's change to `apply` before the page is drawn again."""
    if st.session_state.get("has-moved") or key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return widget(label, key=key, on_change=lambda: apply(st.session_state[key]), **looks)


def choice(widget: Callable[..., Any], label: Any, key: str, default: Any, **looks: Any) -> Any:
    """A widget whose value is kept here under its key. One that is no longer among its options gives way."""
    value = get(key, default)
    return control(
        widget, label, key, value if value in looks.get("options", [value]) else default, partial(put, key), **looks
    )


def tabs(titles: Sequence[str], key: str) -> Any:
    """Only the one that is `open` need be drawn."""
    return control(st.tabs, titles, key, get(key) if get(key) in titles else titles[0], partial(put, key))


def _choices() -> dict[str, Any]:
    if "choices" not in st.session_state:
        st.session_state["choices"] = dict(visitor().choices)
    choices: dict[str, Any] = st.session_state["choices"]
    return choices
