"""What every page shares: the navigation, the style, the notice, and the handling of errors."""

from functools import cache
from pathlib import Path

import streamlit as st

from ctp_engine import InputError, choose_device

from . import address, device, escaping, state
from .faults import log_fault
from .intake import progress
from .navigation import all_pages
from .scenario.session import follow_link
from .visitor import recognise
from .wording import NOTICE

ASSETS = Path(__file__).parent / "assets"
LOOPBACK = ("127.0.0.1", "localhost", "::1")


@cache
def _device() -> str:
    if choose_device(device.chosen).type == "cpu":
        return "CPU"
    return "CPU, and large jobs on the GPU" if device.chosen == "auto" else "GPU"


def run() -> None:
    st.set_page_config(
        page_icon=str(ASSETS / "icon.svg"),
        layout="wide",
        initial_sidebar_state="expanded",
        menu_items={"About": f"CTP shows what holding a marker might do to a patient's course. {NOTICE}"},
    )
    is_guarded = st.get_option("server.enableCORS") and st.get_option("server.enableXsrfProtection")
    if not (is_guarded and st.get_option("server.address") in LOOPBACK) and not st.get_option("global.appTest"):
        st.error(
            "This dashboard shows patient data, so it answers only its own pages on 127.0.0.1. Start it with `ctp app`."
        )
        return
    st.logo(str(ASSETS / "logo.svg"), icon_image=str(ASSETS / "icon.svg"), size="large")
    st.html(ASSETS / "style.css")
    page = st.navigation(all_pages(), position="top")
    st.set_page_config(page_title=f"{page.title} · CTP")
    with (notice := st.container(key="ctp-notice")):
        st.html(f'<p class="ctp-notice">{NOTICE} Runs on the {_device()}.</p>')
        recognise()
    state.enter(page.url_path)
    try:
        with st.container(key="ctp-link"):
            if "model" in (fields := address.arrived()):
                follow_link(fields)
        page.run()
        progress.show_in_sidebar(page.url_path)
    except InputError as error:
        st.error(escaping.markdown(str(error)))
    except Exception as error:
        log_fault(error)
        st.error("This page could not be drawn because of a fault in CTP. The terminal shows where it happened.")
    with notice:
        address.write(page.url_path)
