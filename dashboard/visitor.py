"""What belongs to one visitor. It outlives a page reload, is kept in memory only, and no other visitor can reach it."""

import math
import secrets
import threading
from dataclasses import dataclass, field
from typing import Any

import streamlit as st
from cachetools import TTLCache

IDLE_SECONDS = 12 * 3600


@dataclass
class Visitor:
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    kept: dict[str, Any] = field(default_factory=dict)  # uploads, running fits, own models: each page uses its own key


_visitors: TTLCache[str, Visitor] = TTLCache(math.inf, IDLE_SECONDS)
_lock = threading.Lock()


def visitor() -> Visitor:
    """The visitor behind this browser tab. Call it from the page's thread, not from a worker."""
    with _lock:
        if "visitor" not in st.session_state:
            st.session_state["visitor"] = _visitors.get(str(st.context.cookies.get(_cookie_name()))) or Visitor()
        current: Visitor = st.session_state["visitor"]
        _visitors[current.token] = current  # which starts its idle time anew
    return current


def recognise() -> None:
    """Leave the visitor's random token in a cookie that ends with the browser session. A URL could be passed on."""
    cookie = f"{_cookie_name()}={visitor().token}; Path=/; SameSite=Strict"
    st.html(f'<script>document.cookie = "{cookie}";</script>', unsafe_allow_javascript=True)


def _cookie_name() -> str:
    # Browsers share cookies between the ports of a host, and two dashboards may run side by side.
    return f"ctp_visitor_{st.get_option('server.port')}"
