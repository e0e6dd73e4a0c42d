"""The pages, in the order of the menu."""

from importlib import import_module

import streamlit as st
from streamlit.navigation.page import StreamlitPage

# Address: (title, module under views/). The first one opens by default.
PAGES = {
    "what-if": ("What if", "what_if"),
    "cohort": ("Cohort", "cohort"),
    "graph": ("Graph", "graph"),
    "model": ("Model", "model"),
    "patients": ("Your patients", "patients"),
    "fit": ("Fit your own", "fit"),
}


def page(address: str) -> StreamlitPage:
    """The page at an address, as `st.switch_page` and `st.page_link` take it. Its module loads when it is opened."""
    title, module = PAGES[address]

    def show() -> None:
        import_module(f"{__package__}.views.{module}").show()

    return st.Page(show, title=title, url_path=address, default=address == next(iter(PAGES)))


def all_pages() -> list[StreamlitPage]:
    return [page(address) for address in PAGES]
