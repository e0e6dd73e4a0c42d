"""The sidebar's controls for the treatments, the outcome and the time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, get_args

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ctp_engine import Column
from ctp_engine.cohort import round_values

from .. import escaping, live, wording
from .opening import first_condition, first_treatment, levers, lower_is_better, usual_ahead, watchable
from .question import Condition, How, Side, Treatment, described
from .session import Session

MAX_TREATMENTS = 4
MAX_HORIZONS = 3  # times the cohort's horizon


def treatment_controls(session: Session) -> DeltaGenerator:
    """Draw them, and give the empty place of the value's slider, which is filled once the sweep is known."""
    question, schema = session.question, session.study.model.schema
    treatment, column = question.treatment, schema.variables[question.treatment.feature]
    for position in range(len(question.treatments)):
        if position != question.editing:
            _folded(session, position)

    taken = {other.feature for other in question.treatments} - {treatment.feature}
    names = [
        name for name in dict.fromkeys(lever.name for lever in [*levers(session.study), column]) if name not in taken
    ]
    with st.container(border=True, key="ctp-treatment"):
        session.control(
            st.selectbox,
            "Treat",
            "feature",
            treatment.feature,
            lambda name: _set_feature(session, schema.variables[name]),
            options=names,
            format_func=_labels(session, names).__getitem__,
        )
        if column.kind == "number":
            _how(session)
        slider = st.container(key="ctp-value")
        _timing(session)
        _waiting(session)
    spare = [lever for lever in levers(session.study) if lever.name not in taken | {treatment.feature}]
    with st.container(horizontal=True, horizontal_alignment="distribute", gap=None):
        if spare and len(question.treatments) < MAX_TREATMENTS:
            st.button("Add a treatment", icon=":material/add:", type="tertiary", on_click=_add, args=(session, spare))
        if len(question.treatments) > 1:
            st.button("Remove this one", "remove", type="tertiary", on_click=_remove, args=(session, question.editing))
    return slider


def value_slider(session: Session, container: DeltaGenerator, stops: Sequence[live.SliderStop] | None = None) -> None:
    treatment = session.question.treatment
    column = session.study.model.schema.variables[treatment.feature]
    plain = [
        live.SliderStop(value, replace(treatment, value=value).amount(column)) for value in treatment.stops(column)
    ]
    label = {"hold": "Hold at", "shift": "Shift by", "ramp": "Ramp to", "below": "At most", "above": "At least"}[
        treatment.how
    ]
    limits = (-math.inf, math.inf) if treatment.how == "shift" else column.limits
    with container:
        live.slider(
            "Switch to" if column.role == "treatment" and treatment.how == "hold" else label,
            stops or plain,
            treatment.value,
            live.Typing(column.unit, *(None if math.isinf(end) else end for end in limits))
            if column.kind == "number"
            else None,
            lambda value: session.change_treatment(value=value),
        )


def outcome_controls(session: Session) -> None:
    question, names = session.question, session.study.model.schema.outcomes
    session.control(
        st.selectbox,
        "Outcome",
        "outcome",
        question.outcome,
        lambda name: session.change(outcome=name),
        options=names,
        format_func=_labels(session, names).__getitem__,
    )
    _length(session, "Look ahead", "ahead", question.ahead, lambda ahead: session.change(ahead=ahead))


def hiding_control(session: Session) -> None:
    count = len(session.case.visits.times)
    session.control(
        st.number_input,
        "Hide the latest visits",
        "hidden",
        session.question.hidden,
        lambda hidden: session.change(hidden=hidden),
        min_value=0,
        max_value=count - 1,
        step=1,
        disabled=count == 1,
        help="The model forecasts without them, and the charts show what really happened.",
    )


def _labels(session: Session, names: Sequence[str]) -> dict[str, str]:
    """A menu tells its entries apart by their text, so a label that two columns share gets the name beside it."""
    labels = [session.study.model.schema.variables[name].label for name in names]
    return {n: text if labels.count(text) == 1 else f"{text} ({n})" for n, text in zip(names, labels, strict=True)}


def _folded(session: Session, position: int) -> None:
    """A treatment whose controls are closed. A click opens them."""
    text = escaping.markdown(
        described(session.question.treatments[position : position + 1], session.study.model.schema)
    )
    looks: dict[str, Any] = {"icon": ":material/edit:", "width": "stretch", "wrap": True}
    st.button(text, f"edit-{position}", on_click=lambda: session.change(editing=position), **looks)


def _remove(session: Session, position: int) -> None:
    treatments = session.question.treatments
    if len(treatments) > 1:
        session.change(treatments=treatments[:position] + treatments[position + 1 :], editing=max(position - 1, 0))


def _add(session: Session, spare: list[Column]) -> None:
    treatments, outcome = session.question.treatments, session.question.outcome
    causes = session.study.model.graph.pred[outcome]
    column = min(spare, key=lambda lever: (lever.name not in causes, lever.name == outcome, lever.role != "feature"))
    session.change(treatments=(*treatments, first_treatment(session.case, column)), editing=len(treatments))


def _set_feature(session: Session, column: Column) -> None:
    old = session.question.treatment
    treatment = replace(
        first_treatment(session.case, column),
        condition=old.condition,
        delay=old.delay,
        length=None if old.how == "ramp" else old.length,
    )
    session.ask(session.question.with_treatment(treatment))


def _how(session: Session) -> None:
    treatment = session.question.treatment
    is_cap = treatment.how in get_args(Side)
    is_feature = treatment.feature in session.study.model.schema.features
    cap: How = "above" if is_feature and not lower_is_better(session.study, treatment.feature) else "below"
    ways, shown = ("hold", "shift", "ramp", "cap"), "cap" if is_cap else treatment.how
    _choice(session, "How", "how", ways, shown, lambda how: _set_how(session, cap if how == "cap" else how))
    if is_cap:
        _choice(
            session, "Side of the cap", "cap", ("below", "above"), treatment.how, lambda how: _set_how(session, how)
        )


def _waiting(session: Session) -> None:
    condition = session.question.treatment.condition
    if not watchable(session.study):
        return

    def toggle(is_on: bool) -> None:
        session.change_treatment(condition=first_condition(session.case, session.question) if is_on else None)

    session.control(st.checkbox, "Wait for a level", "waits", condition is not None, toggle)
    if condition:
        condition_controls(session, "wait", condition, lambda changed: session.change_treatment(condition=changed))


def condition_controls(session: Session, name: str, condition: Condition, apply: Callable[[Condition], None]) -> None:
    names, column = watchable(session.study), session.study.model.schema.columns[condition.feature]

    def set_feature(feature: str) -> None:
        apply(first_condition(session.case, replace(session.question, outcome=feature)))

    looks: dict[str, Any] = {"options": names, "format_func": _labels(session, names).__getitem__}
    session.control(st.selectbox, "Watch", f"{name}-feature", condition.feature, set_feature, **looks)
    _choice(
        session, "Side", f"{name}-side", get_args(Side), condition.side, lambda to: apply(condition._replace(side=to))
    )
    label = escaping.markdown(f"Level ({column.unit})" if column.unit else "Level")
    looks = {"step": 10.0 ** -wording.digits(column), "format": "%g"}
    session.control(
        st.number_input,
        label,
        f"{name}-level",
        float(condition.level),
        lambda to: apply(condition._replace(level=to)),
        **looks,
    )


def _set_how(session: Session, how: How) -> None:
    old = session.question.treatment
    column = session.study.model.schema.variables[old.feature]
    value = first_treatment(session.case, column).value if old.how == "shift" else old.value
    if how == "shift":
        shifts = Treatment(old.feature, 0.0, how).stops(column)
        value = shifts[len(shifts) // 4]
    length = _usual_length(session) if how == "ramp" else None if old.how == "ramp" else old.length
    session.change_treatment(how=how, value=value, length=length)


def _timing(session: Session) -> None:
    treatment, usual = session.question.treatment, _usual_length(session)
    signs = {"earlier": -1, "now": 0, "later": 1}
    when = "now" if not treatment.delay else "later" if treatment.delay > 0 else "earlier"
    _choice(session, "Start", "start", list(signs), when, lambda to: session.change_treatment(delay=signs[to] * usual))
    if treatment.delay:
        label = "Starts in" if treatment.delay > 0 else "Started before now"
        _length(
            session, label, when, abs(treatment.delay), lambda wait: session.change_treatment(delay=signs[when] * wait)
        )
    if treatment.how != "ramp":
        stops = treatment.length is not None
        session.control(
            st.checkbox,
            "Stop after a while",
            "stops",
            stops,
            lambda on: session.change_treatment(length=on * usual or None),
        )
    if treatment.length is not None:
        label = "Reaches it after" if treatment.how == "ramp" else "Stops after"
        _length(session, label, "length", treatment.length, lambda length: session.change_treatment(length=length))


def _choice(session: Session, label: str, name: str, options: Sequence[str], value: str, apply: Callable) -> None:
    session.control(
        st.segmented_control,
        label,
        name,
        value,
        apply,
        options=options,
        format_func=(lambda word: f"Start {word}" if word == "now" else word.capitalize()),
        required=True,
        label_visibility="collapsed",
        width="stretch",
        wrap=False,
    )


def _length(session: Session, label: str, name: str, value: float, apply: Callable[[float], None]) -> None:
    model = session.study.model
    step = 10.0 ** math.floor(math.log10(usual_ahead(session.study)))
    session.control(
        st.number_input,
        escaping.markdown(f"{label} ({model.schema.time_unit})"),
        name,
        float(value),
        apply,
        min_value=min(step / 10, float(value)),
        max_value=max(round_values(0, MAX_HORIZONS * model.card["cohort"]["horizon"])[-1], float(value)),
        step=step,
        format="%g",
    )


def _usual_length(session: Session) -> float:
    return round_values(0, session.question.ahead, 4)[1]
