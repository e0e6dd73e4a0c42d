"""The question that a browser tab is asking. It is the one truth: controls show it and change it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from ctp_engine import InputError, Model

from .. import blocks, controlled, escaping, navigation
from ..study import Study, choose_patient, choose_study, demo_names, demo_study, select_patient, select_study
from . import link
from .opening import lower_is_better, opening_question
from .question import Question
from .what_if import PatientCase


@dataclass(frozen=True)
class Session:
    study: Study
    page: str = ""  # a widget that two pages shared would show its default after a move between them

    @property
    def question(self) -> Question:
        key = f"question-{self.study.key}"
        if key not in st.session_state:
            st.session_state[key] = opening_question(self.study)
        question: Question = st.session_state[key]
        return question

    @property
    def case(self) -> PatientCase:
        return PatientCase(self.study, self.question.patient, self.question.hidden)

    def ask(self, question: Question) -> None:
        st.session_state[f"question-{self.study.key}"] = question

    def change(self, **fields: Any) -> None:
        self.ask(replace(self.question, **fields))

    def change_treatment(self, **fields: Any) -> None:
        self.ask(self.question.with_treatment(replace(self.question.treatment, **fields)))

    def control(
        self, widget: Callable[..., Any], label: str, name: str, value: Any, apply: Callable[[Any], None], **looks: Any
    ) -> None:
        controlled.control(widget, label, f"{self.page}-{name}-{self.study.key}", value, apply, **looks)

    def choose_patient(self) -> None:
        patient = choose_patient(self.study, self.question.patient)
        if patient != self.question.patient:
            PatientCase(self.study, patient).visits  # noqa: B018  (an id that was typed may be unknown)
            self.change(patient=patient, hidden=0)

    def choose_direction(self, outcome: str, label: str = "") -> bool:
        """Whether less of the outcome is the benefit. The visitor has the last word."""
        said: dict[str, bool] = st.session_state.setdefault(f"better-{self.study.key}", {})
        lower = said.get(outcome, lower_is_better(self.study, outcome))
        self.control(
            st.segmented_control,
            label or f"{escaping.markdown(self.study.model.schema.variables[outcome].label)} is better when",
            "better",
            "Lower" if lower else "Higher",
            lambda choice: said.update({outcome: choice == "Lower"}),
            options=["Lower", "Higher"],
            required=True,
        )
        return lower

    def write_link(self) -> None:
        fields = link.written(self.study, self.question)
        if fields != st.query_params.to_dict():
            st.query_params.from_dict(fields)
        st.session_state["link"] = fields


def open_session(page: str) -> Session | None:
    """The model selector and that model's question; None, with a way forward on the page, if it has no patients."""
    study = choose_study(Model)
    if study.patients is not None:
        return Session(study, page)
    blocks.write(blocks.title(study.title, "A model holds no patients. Add some to ask it a question."))
    st.page_link(navigation.page("patients"), label="Add patients")
    return None


def follow_link() -> None:
    """Take up the question in the address bar, unless this tab wrote it there itself."""
    fields = st.query_params.to_dict()
    if "model" not in fields or fields == st.session_state.get("link"):
        return
    try:
        if fields["model"] not in demo_names("ctp"):
            raise InputError("It names a model that is not bundled.")
        study = demo_study(fields["model"])
        select_study(study)
        if len(fields) > 1:
            question = link.read(study, fields)
            Session(study).ask(question)
            select_patient(study, question.patient)
    except InputError as error:
        st.warning(escaping.markdown(f"This link could not be restored, so an example is shown. {error}"))
