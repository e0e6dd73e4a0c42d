"""A model together with the patients it is asked about, and the sidebar controls that choose them."""

import hashlib
import json
import secrets
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import streamlit as st
from cachetools import LRUCache, cached

from ctp_engine import Cohort, EffectModel, Model, bundled_folder, bundled_names, demo_patients, load, read_card

from . import address, device, state
from .shelf import Shelf
from .visitor import visitor

LISTED_PATIENTS = 2000
CACHED_RESULTS = 24


@dataclass(frozen=True, eq=False)
class Study[AnyModel: Model | EffectModel = Model]:
    title: str
    model: AnyModel
    patients: Cohort | None
    demo: str | None = None  # the bundled name, only if both the model and the patients are the bundled ones
    key: str = field(default_factory=lambda: secrets.token_hex(6))  # for widget keys; a demo's is its name
    _results: LRUCache[Hashable, Any] = field(default_factory=lambda: LRUCache(CACHED_RESULTS), init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def cached[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """`compute()`, or a recent result with this key. Only those who see the study can reach it."""
        return cached(self._results, lambda: key, self._lock)(compute)()

    @property
    def version(self) -> str:
        """Tells one fit from another: a card's figures change with the weights."""
        return hashlib.sha256(json.dumps(self.model.card, sort_keys=True).encode()).hexdigest()[:8]


launched: list[Study[Any]] = []  # what `ctp app --model` opened; whoever started the server offers it to its visitors
demo_names = cache(bundled_names)


@cache
def demo_title(name: str) -> str:
    """Read without loading the weights, since the menu lists every demo."""
    return str(read_card(bundled_folder(name))["source"].get("title", name))


@cache
def demo_study(name: str) -> Study[Any]:
    """Bundled models and their demo patients are public and never change, so all visitors share them."""
    return Study(demo_title(name), load(bundled_folder(name), device.chosen), demo_patients(name), demo=name, key=name)


def add_study(study: Study[Any]) -> None:
    """Offer a study to this visitor alone, and make it the chosen one."""
    own_studies()[study.key] = study
    select_study(study)


def select_study(study: Study[Any]) -> None:
    """Make a study the chosen one of its kind."""
    state.put(f"study-{study.model.kind}", study.key)


def select_patient(study: Study[Any], patient: str) -> None:
    state.put(f"patient-{study.key}", patient)


def choose_study[AnyModel: Model | EffectModel](of_class: type[AnyModel]) -> Study[AnyModel]:
    """The model selector: the visitor's own studies, newest first, the launched one, the saved ones, the demos."""
    kind, saved = of_class.kind, shelf().entries()
    own = {study.key: study for study in [*reversed(own_studies().values()), *launched] if study.model.kind == kind}
    named = {key: study.title for key, study in own.items()}
    named |= {key: entry.title for key, entry in saved.items() if entry.kind == kind}
    titles: dict[str, str] = {}
    for key, title in (named | {name: demo_title(name) for name in demo_names(kind)}).items():
        titles[key] = f"{title} ({len(titles) + 1})" if title in titles.values() else title

    first = next(iter([*own, *demo_names(kind)]))
    looks = {"options": list(titles), "format_func": titles.__getitem__}
    key = state.choice(st.sidebar.selectbox, "Model", f"study-{kind}", first, **looks)
    study = own.get(key) or (saved_study(key) if key in saved else demo_study(key))
    address.offer({"model": study.demo} if study.demo else {})
    return study


def choose_patient(study: Study[Any], default: str | None = None) -> str:
    """The patient selector of a study that has patients. Past a list's comfortable length, an id can be typed."""
    assert study.patients is not None
    everyone, key = study.patients.patients, f"patient-{study.key}"
    current, listed = state.get(key) or default or everyone[0], list(everyone[:LISTED_PATIENTS])
    looks = {"options": listed if current in listed else [current, *listed]}
    return str(
        state.choice(
            st.sidebar.selectbox, "Patient", key, current, **looks, accept_new_options=len(everyone) > len(listed)
        )
    )


def own_studies() -> dict[str, Study[Any]]:
    """Those that are in memory, by key."""
    studies: dict[str, Study[Any]] = visitor().kept.setdefault("studies", {})
    return studies


def shelf() -> Shelf:
    return Shelf.of(visitor().token)


def saved_study(key: str) -> Study[Any]:
    if key not in own_studies():
        own_studies()[key] = Study(shelf().entries()[key].title, *shelf().open(key), key=key)
    return own_studies()[key]
