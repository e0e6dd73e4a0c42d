"""The query in the address bar. Only a demo's model and question are ever put there."""

import json
from collections.abc import Mapping
from urllib.parse import urlencode

import streamlit as st


def arrived() -> dict[str, str]:
    """The query, if this tab has neither followed it already nor written it itself."""
    fields = st.query_params.to_dict()
    is_new = fields not in (st.session_state.get("followed"), st.session_state.get("written"))
    st.session_state["followed"], st.session_state["offered"] = fields, {}
    return fields if is_new else {}


def offer(fields: Mapping[str, str]) -> None:
    """What the address should say once the page is drawn."""
    st.session_state["offered"] = dict(fields)


def write(page: str) -> None:
    """In place of the current entry of the history. `st.query_params` adds one, which Back would then stop at."""
    fields = st.session_state["written"] = st.session_state["offered"]
    query = json.dumps(f"?{urlencode(fields)}" if fields else "")
    # The page is named so that the script runs again after a move to another.
    script = (
        f'<script data-page="{page}">history.replaceState(history.state, "", location.pathname + {query});</script>'
    )
    st.html(script, unsafe_allow_javascript=True)
