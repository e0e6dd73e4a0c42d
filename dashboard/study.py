"""A model together with the patients it is asked about, and the sidebar controls that choose them."""

import hashlib
import json
import secrets
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import streamlit as st

from ctp_engine import bundled
from ctp_engine.folder import Kind, read_manifest

from .memo import Memo
from .visitor import visitor

if TYPE_CHECKING:
    from ctp_engine.cohort.cohort import Cohort

OPENING_MODEL = "alzheimer"
LISTED_PATIENTS = 2000


@dataclass(frozen=True, eq=False)
class Study:
    title: str
    model: Any  # a Model if `kind` is "ctp", an EffectModel if it is "dsw"
    patients: "Cohort | None"
    kind: Kind = "ctp"
    demo: str | None = None  # the bundled name, only if both the model and the patients are the bundled ones
    key: str = field(default_factory=lambda: secrets.token_hex(6))  # for widget keys; a demo's is its name
    memo: Memo = field(default_factory=Memo, init=False)  # recent answers, seen only by those who see the study

    @property
    def version(self) -> str:
        """Tells one fit from another: a card's figures change with the weights."""
        return hashlib.sha256(json.dumps(self.model.card, sort_keys=True).encode()).hexdigest()[:8]


launched: list[Study] = []  # what `ctp app --model` opened; whoever started the server offers it to its visitors


@cache
def demo_names(kind: Kind = "ctp") -> list[str]:
    return sorted(bundled.bundled_names(kind), key=lambda name: name != OPENING_MODEL)


@cache
def demo_title(name: str) -> str:
    """Read without loading the weights, since the menu lists every demo."""
    card = read_manifest(bundled.MODELS / name).description["card"]
    return str((card.get("source") or {}).get("title", name))


@cache
def demo_study(name: str, kind: Kind = "ctp") -> Study:
    """Bundled models and their demo patients are public and never change, so all visitors share them."""
    model = bundled.load(bundled.MODELS / name)
    return Study(demo_title(name), model, bundled.demo_patients(name), kind, demo=name, key=name)


def add_study(study: Study, replaces: str | None = None) -> None:
    """Offer a study to this visitor alone, and make it the chosen one. `replaces` is the key of one to drop."""
    own = _own_studies()
    own.pop(replaces or "", None)
    own[study.key] = study
    select_study(study.key, study.kind)


def select_study(key: str, kind: Kind = "ctp") -> None:
    """Make a study the chosen one from the next `choose_study` on."""
    st.session_state[f"next-study-{kind}"] = key


def select_patient(study: Study, patient: str) -> None:
    """Make a patient the chosen one from the next `choose_patient` on."""
    st.session_state[f"next-patient-{study.key}"] = patient


def choose_study(kind: Kind = "ctp") -> Study:
    """The model selector: the visitor's own studies, newest first, then the launched one, then the demos."""
    own = {study.key: study for study in [*reversed(_own_studies().values()), *launched] if study.kind == kind}
    demos = demo_names(kind)
    keys = list(dict.fromkeys([*own, *demos]))
    widget = f"study-{kind}"
    wanted = st.session_state.pop(f"next-study-{kind}", st.session_state.get(widget))
    st.session_state[widget] = wanted if wanted in keys else keys[0]

    titles: dict[str, str] = {}
    for key in keys:
        title = own[key].title if key in own else demo_title(key)
        titles[key] = f"{title} ({len(titles) + 1})" if title in titles.values() else title
    key = st.sidebar.selectbox("Model", keys, format_func=titles.__getitem__, key=widget, persist_state="session")
    return own.get(key) or demo_study(key, kind)


def choose_patient(study: Study, default: str | None = None) -> str:
    """The patient selector of a study that has patients. Past a list's comfortable length, an id can be typed."""
    assert study.patients is not None
    everyone = study.patients.patients
    widget = f"patient-{study.key}"
    current = st.session_state.pop(f"next-{widget}", None) or st.session_state.get(widget) or default or everyone[0]
    st.session_state[widget] = current
    listed = list(everyone[:LISTED_PATIENTS])
    patient = st.sidebar.selectbox(
        "Patient",
        listed if current in listed else [current, *listed],
        key=widget,
        persist_state="session",
        accept_new_options=len(everyone) > LISTED_PATIENTS,
    )
    return str(patient)


def _own_studies() -> dict[str, Study]:
    studies: dict[str, Study] = visitor().kept.setdefault("studies", {})
    return studies
