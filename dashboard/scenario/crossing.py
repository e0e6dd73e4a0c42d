"""The tab with the chance of passing a level, with and without the treatment."""

from functools import partial

import streamlit as st

from ctp_engine.plots import TREATED, UNTREATED, Course, answer_chart, line

from .. import blocks, live, wording
from ..blocks import strong, tag
from ..legend import key
from . import controls
from .opening import first_condition, watchable
from .session import Session
from .what_if import WhatIf


def show(session: Session, what_if: WhatIf) -> None:
    case, question = what_if.case, what_if.question
    if not watchable(case.study):
        blocks.write(tag("p", "This model has only yes/no features, which have no level to pass.", style="ctp-finding"))
        return
    watched = question.watched or first_condition(case, question)
    side, chart = st.container(key="ctp-split").columns([1, 1.7], gap="medium")
    with side, st.container(horizontal=True, vertical_alignment="bottom"):
        controls.condition_controls(session, "cross", watched, lambda changed: session.change(watched=changed))
    times = what_if.times[(what_if.times >= case.now) & (what_if.times <= what_if.asked)]
    ask = partial(case.study.model.crossing, case.state, times, watched.feature, **watched.keyword)
    untreated, treated = (
        case.study.cached(
            ("crossing", case.patient, case.hidden, times.tobytes(), watched, own), partial(ask, do=case.do(own))
        )
        for own in ((), question.treatments)
    )

    label, within = case.schema.columns[watched.feature].label, wording.span(question.ahead, case.schema.time_unit)
    before, after = (f"{each.mean[-1, 0]:.0%}" for each in (untreated, treated))
    words = [f"The chance that {label} is {watched.described(case.schema)} at some time within {within} is "]
    words += [strong(before), " untreated, and ", strong(after), " with the treatment."]
    meaning = "That is its course without measurement error" + ", if no event came first" * bool(case.schema.events)
    with side:
        blocks.write(tag("p", *words, style="ctp-finding"), blocks.note(f"{meaning}."))
        if not (untreated.supported.all() and treated.supported.all()):
            blocks.write(blocks.caution(strong("Outside the data. "), *(treated.notes or untreated.notes)[:1]))
    figure, usual = answer_chart(treated, 0), Course.of(untreated, 0, slice(None))
    figure["data"].append(line(usual.time, usual.mean, UNTREATED, "Untreated", "%{y:.0f}", dash="5px,3px"))
    figure["layout"]["yaxis"]["range"] = [-3, 103]
    title = f"Chance of {treated.columns[0].label} (%)"
    keys = tag(
        "div", key("Untreated", UNTREATED, "5 3"), key("Treated, with bounds", TREATED, mark="band"), style="ctp-legend"
    )
    with chart:
        live.charts([live.Panel("crossing", blocks.join(strong(title), keys), title, figure)], "crossing")
