"""The question that a browser tab is asking. It is the one truth: controls show it and change it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from ctp_engine import InputError, Model

from .. import blocks, escaping, navigation, state
from ..study import Study, choose_patient, choose_study, demo_names, demo_study, select_patient, select_study
from . import link
from .opening import lower_is_better, opening_question
from .question import Question
from .what_if import PatientCase


@dataclass(frozen=True)
class Session:
    study: Study

    @property
    def question(self) -> Question:
        if state.get(f"question-{self.study.key}") is None:
            self.ask(opening_question(self.study))
        question: Question = state.get(f"question-{self.study.key}")
        return question

    @property
    def case(self) -> PatientCase:
        return PatientCase(self.study, self.question.patient, self.question.hidden)

    def ask(self, question: Question) -> None:
        state.put(f"question-{self.study.key}", question)

    def change(self, **fields: Any) -> None:
        self.ask(replace(self.question, **fields))

    def change_treatment(self, **fields: Any) -> None:
        self.ask(self.question.with_treatment(replace(self.question.treatment, **fields)))

    def control(
        self, widget: Callable[..., Any], label: str, name: str, value: Any, apply: Callable[[Any], None], **looks: Any
    ) -> None:
        state.control(widget, label, f"{name}-{self.study.key}", value, apply, **looks)

    def choose_patient(self) -> None:
        patient = choose_patient(self.study, self.question.patient)
        if patient != self.question.patient:
            PatientCase(self.study, patient).visits  # noqa: B018  (an id that was typed may be unknown)
            self.change(patient=patient, hidden=0)

    def choose_direction(self, outcome: str, label: str = "") -> bool:
        """Whether less of the outcome is the benefit. The visitor has the last word."""
        key = f"lower-is-better-{self.study.key}-{outcome}"
        lower: bool = state.get(key, lower_is_better(self.study, outcome))
        self.control(
            st.segmented_control,
            label or f"{escaping.markdown(self.study.model.schema.variables[outcome].label)} is better when",
            "better",
            "Lower" if lower else "Higher",
            lambda choice: state.put(key, choice == "Lower"),
            options=["Lower", "Higher"],
            required=True,
        )
        return lower


def open_session() -> Session | None:
    """The model selector and that model's question; None, with a way forward on the page, if it has no patients."""
    study = choose_study(Model)
    if study.patients is not None:
        return Session(study)
    blocks.write(blocks.title(study.title, "A model holds no patients. Add some to ask it a question."))
    st.page_link(navigation.page("patients"), label="Add patients", icon=":material/arrow_forward:")
    return None


def follow_link(fields: Mapping[str, str]) -> None:
    """Take up the model and the question of a link. After a reload the tab has them already, and knows more."""
    try:
        if fields["model"] not in demo_names():
            raise InputError("It names a model that is not bundled.")
        study = demo_study(fields["model"])
        select_study(study)
        asked = state.get(f"question-{study.key}")
        if len(fields) > 1 and study.model.kind == "ctp" and not (asked and fields == link.written(study, asked)):
            question = link.read(study, fields)
            Session(study).ask(question)
            select_patient(study, question.patient)
    except InputError as error:
        st.warning(escaping.markdown(f"This link could not be restored, so an example is shown. {error}"))
