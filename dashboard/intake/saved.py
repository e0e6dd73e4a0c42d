"""The list of a browser's saved models, and opening one from a file."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import PurePath
from typing import Any

import streamlit as st

from ctp_engine import EffectModel, InputError, Model, load

from .. import blocks, device, escaping, navigation, state
from ..shelf import Entry
from ..study import Study, add_study, own_studies, saved_study, select_study, shelf

HEADING = "Your saved models"


def show(is_open: bool) -> None:
    if entries := shelf().entries():
        with st.expander(f"{HEADING} ({len(entries)})", is_open):
            for entry in entries.values():
                _row(entry)
            blocks.write(
                blocks.note("They are listed for this browser, and lie in ", blocks.tag("code", shelf().folder), ".")
            )
    if is_open:
        with st.expander("Open a saved model"):
            _from_file()


def explore(study: Study[Any]) -> None:
    select_study(study)
    st.switch_page(navigation.answers(study))


def download(label: str, key: str, model: Callable[[], Model | EffectModel]) -> None:
    """`model` is called on a click, in another thread."""
    st.download_button(
        label, lambda: model().to_zip(), "ctp-model.zip", "application/zip", f"download-{key}", on_click="ignore"
    )


def _row(entry: Entry) -> None:
    key, own = entry.key, shelf()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        label = f"Name (saved {date.fromtimestamp(entry.saved).isoformat()})"
        state.control(st.text_input, label, f"name-{key}", entry.title, partial(_rename, key), width=300, max_chars=100)
        if st.button("Open", key=f"open-{key}"):
            explore(saved_study(key))
        download("Download", key, partial(load, own.folder / key))
        with st.popover("Delete"):
            st.button("Delete for good", key=f"delete-{key}", type="primary", on_click=_delete, args=(key,))
        is_at_hand = key in own_studies() and own_studies()[key].patients is not None
        if is_at_hand or own.has_patients(key):
            about = "Writes the patients' visits to this computer's disk. A download never holds them."
            state.control(
                st.checkbox,
                "Keep its patients too",
                f"keep-{key}",
                own.has_patients(key),
                partial(_keep, key),
                help=about,
            )


def _rename(key: str, title: str) -> None:
    if title := title.strip():
        shelf().rename(key, title)
        if key in own_studies():
            own_studies()[key] = replace(own_studies()[key], title=title)


def _delete(key: str) -> None:
    shelf().delete(key)
    own_studies().pop(key, None)


def _keep(key: str, is_wanted: bool) -> None:
    study = saved_study(key)
    shelf().keep_patients(key, study.model, study.patients if is_wanted else None)


def _from_file() -> None:
    slot = st.session_state.setdefault("model-file", "model-file-0")
    if (file := st.file_uploader("The zip file of a model, as it was downloaded", key=slot)) is None:
        return
    try:
        study = Study(PurePath(file.name).stem, load(file.getvalue(), device.chosen), None)
        shelf().add(study.key, study.title, study.model)
    except InputError as error:
        st.error(escaping.markdown(error))
        return
    st.session_state["model-file"] = f"model-file-{secrets.token_hex(4)}"  # which empties the uploader
    add_study(study)
    explore(study)
