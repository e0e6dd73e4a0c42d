"""The pages, in the order of the menu."""

from importlib import import_module
from typing import Any

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from .study import Study, launched

# Address: (title, module under views/)
PAGES = {
    "what-if": ("What if", "what_if"),
    "cohort": ("Cohort", "cohort"),
    "graph": ("Graph", "graph"),
    "model": ("Model", "model"),
    "effects": ("Give a drug?", "effects"),
    "patients": ("Your patients", "patients"),
    "fit": ("Fit your own", "fit"),
}
_ANSWERS = {"ctp": "what-if", "dsw": "effects"}


def page(address: str) -> StreamlitPage:
    """The page at an address, as `st.switch_page` and `st.page_link` take it. Its module loads when it is opened."""
    title, module = PAGES[address]

    def show() -> None:
        import_module(f"{__package__}.views.{module}").show()

    opening = _ANSWERS[launched[0].model.kind if launched else "ctp"]
    return st.Page(show, title=title, url_path=address, default=address == opening)


def answers(study: Study[Any]) -> StreamlitPage:
    """The page on which a study's model is asked about a patient."""
    return page(_ANSWERS[study.model.kind])


def all_pages() -> list[StreamlitPage]:
    return [page(address) for address in PAGES]
