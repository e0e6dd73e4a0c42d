"""Widgets that show a value which is kept elsewhere, and so outlives them."""

from collections.abc import Callable
from typing import Any

import streamlit as st


def control(
    widget: Callable[..., Any], label: str, key: str, value: Any, apply: Callable[[Any], None], **looks: Any
) -> None:
    """A widget that shows `value` and hands the visitor's change to `apply` before the page is drawn again."""
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    widget(label, key=key, on_change=lambda: apply(st.session_state[key]), **looks)
