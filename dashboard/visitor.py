"""What belongs to one visitor. It outlives a page reload, is kept in memory only, and no other visitor can reach it."""

import math
import re
import secrets
import threading
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import streamlit as st
from cachetools import TTLCache

IDLE_SECONDS = 12 * 3600
SWEEP_SECONDS = 60
COOKIE = "ctp_visitor"
_COOKIE_SECONDS = 400 * 86400  # the longest that browsers allow; each visit renews it


@dataclass
class Visitor:
    token: str
    kept: dict[str, Any] = field(default_factory=dict)  # uploads, running fits, own models: each page uses its own key
    choices: dict[str, Any] = field(default_factory=dict)  # see `state`


_visitors: TTLCache[str, Visitor] = TTLCache(math.inf, IDLE_SECONDS)
_lock = threading.Lock()


def visitor() -> Visitor:
    """The visitor behind this browser tab. Call it from the page's thread, not from a worker."""
    with _lock:
        _keep_sweeping()
        if "token" not in st.session_state:
            known = str(st.context.cookies.get(COOKIE))
            st.session_state["token"] = known if re.fullmatch(r"[\w-]{43}", known, re.A) else secrets.token_urlsafe(32)
        token = st.session_state["token"]
        current = _visitors[token] = _visitors.get(token) or Visitor(token)  # which starts its idle time anew
    return current


def recognise() -> None:
    """Leave the visitor's random token in a cookie, by which their saved models are found. A URL could be passed on."""
    cookie = f"{COOKIE}={visitor().token}; Path=/; Max-Age={_COOKIE_SECONDS}; SameSite=Strict"
    st.html(f'<script>document.cookie = "{cookie}";</script>', unsafe_allow_javascript=True)


@cache
def _keep_sweeping() -> None:
    """The cache drops an idle visitor only when it is next used, which may be never."""

    def sweep() -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            with _lock:
                for _, idle in _visitors.expire():
                    idle.kept.clear()

    threading.Thread(target=sweep, daemon=True).start()
