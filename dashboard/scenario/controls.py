"""The sidebar's controls for the treatments, the outcome and the time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, get_args

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ctp_engine.cohort.column import Column
from ctp_engine.whatif.levers import round_values

from .. import escaping, live
from .opening import first_step, levers, usual_ahead
from .question import How, Step, described
from .session import Session

MOST_STEPS = 4
FARTHEST = 3  # times the cohort's horizon


def treatment_controls(session: Session) -> DeltaGenerator:
    """Draw them, and give the empty place of the value's slider, which is filled once the sweep is known."""
    question, schema = session.question, session.study.model.schema
    step, column = question.step, schema.columns[question.step.feature]
    for place in range(len(question.steps)):
        if place != question.editing:
            _folded(session, place)

    taken = {other.feature for other in question.steps} - {step.feature}
    names = [
        name for name in dict.fromkeys(lever.name for lever in [*levers(session.study), column]) if name not in taken
    ]
    with st.container(border=True, key="ctp-treatment"):
        session.control(
            st.selectbox,
            "Treat",
            "feature",
            step.feature,
            lambda name: _set_feature(session, schema.columns[name]),
            options=names,
            format_func=_labels(session, names).__getitem__,
        )
        if column.kind == "number":
            _choice(session, "How", "how", get_args(How), step.how, lambda how: _set_how(session, how))
        slider = st.container(key="ctp-value")
        _timing(session)
    spare = [lever for lever in levers(session.study) if lever.name not in taken | {step.feature}]
    with st.container(horizontal=True, horizontal_alignment="distribute", gap=None):
        if spare and len(question.steps) < MOST_STEPS:
            st.button("Add a treatment", icon=":material/add:", type="tertiary", on_click=_add, args=(session, spare))
        if len(question.steps) > 1:
            st.button("Remove this one", "remove", type="tertiary", on_click=_remove, args=(session, question.editing))
    return slider


def value_slider(session: Session, place: DeltaGenerator, stops: Sequence[live.Stop] | None = None) -> None:
    step = session.question.step
    column = session.study.model.schema.columns[step.feature]
    plain = [live.Stop(value, replace(step, value=value).amount(column)) for value in step.stops(column)]
    label = {"hold": "Hold at", "shift": "Shift by", "ramp": "Ramp to"}[step.how]
    limits = (-math.inf, math.inf) if step.how == "shift" else column.limits
    with place:
        live.slider(
            "Switch to" if column.role == "treatment" and step.how == "hold" else label,
            stops or plain,
            step.value,
            live.Typing(column.unit, *(None if math.isinf(end) else end for end in limits))
            if column.kind == "number"
            else None,
            lambda value: session.change_step(value=value),
        )


def outcome_controls(session: Session) -> None:
    question, names = session.question, session.study.model.schema.features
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
    labels = [session.study.model.schema.columns[name].label for name in names]
    return {n: text if labels.count(text) == 1 else f"{text} ({n})" for n, text in zip(names, labels, strict=True)}


def _folded(session: Session, place: int) -> None:
    """A treatment whose controls are closed. A click opens them."""
    text = escaping.markdown(described(session.question.steps[place : place + 1], session.study.model.schema))
    looks: dict[str, Any] = {"icon": ":material/edit:", "width": "stretch", "wrap": True}
    st.button(text, f"edit-{place}", on_click=lambda: session.change(editing=place), **looks)


def _remove(session: Session, place: int) -> None:
    steps = session.question.steps
    if len(steps) > 1:
        session.change(steps=steps[:place] + steps[place + 1 :], editing=max(place - 1, 0))


def _add(session: Session, spare: list[Column]) -> None:
    steps, outcome = session.question.steps, session.question.outcome
    causes = session.study.model.graph.pred[outcome]
    column = min(spare, key=lambda lever: (lever.name not in causes, lever.name == outcome, lever.role != "feature"))
    session.change(steps=(*steps, first_step(session.case, column)), editing=len(steps))


def _set_feature(session: Session, column: Column) -> None:
    old = session.question.step
    step = replace(first_step(session.case, column), delay=old.delay, length=None if old.how == "ramp" else old.length)
    session.ask(session.question.with_step(step))


def _set_how(session: Session, how: How) -> None:
    old = session.question.step
    column = session.study.model.schema.columns[old.feature]
    value = first_step(session.case, column).value if old.how == "shift" else old.value
    if how == "shift":
        shifts = Step(old.feature, 0.0, how).stops(column)
        value = shifts[len(shifts) // 4]
    length = _usual_length(session) if how == "ramp" else None if old.how == "ramp" else old.length
    session.change_step(how=how, value=value, length=length)


def _timing(session: Session) -> None:
    step, usual = session.question.step, _usual_length(session)
    signs = {"earlier": -1, "now": 0, "later": 1}
    when = "now" if not step.delay else "later" if step.delay > 0 else "earlier"
    _choice(session, "Start", "start", list(signs), when, lambda to: session.change_step(delay=signs[to] * usual))
    if step.delay:
        label = "Starts in" if step.delay > 0 else "Started before now"
        _length(session, label, when, abs(step.delay), lambda wait: session.change_step(delay=signs[when] * wait))
    if step.how != "ramp":
        stops = step.length is not None
        session.control(
            st.checkbox, "Stop after a while", "stops", stops, lambda on: session.change_step(length=on * usual or None)
        )
    if step.length is not None:
        label = "Reaches it after" if step.how == "ramp" else "Stops after"
        _length(session, label, "length", step.length, lambda length: session.change_step(length=length))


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
        max_value=max(round_values(0, FARTHEST * model.card["cohort"]["horizon"])[-1], float(value)),
        step=step,
        format="%g",
    )


def _usual_length(session: Session) -> float:
    return round_values(0, session.question.ahead, 4)[1]
