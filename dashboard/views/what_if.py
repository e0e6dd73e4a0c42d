"""What happens to this patient if we hold this marker at that value?"""

from functools import partial
from urllib.parse import urlencode

import streamlit as st

from ctp_engine import InputError

from .. import address, blocks, escaping, live, state, wording
from ..scenario import answer_text, controls, crossing, link, paths, report, searches
from ..scenario.opening import source
from ..scenario.panels import LAYERS, Charts
from ..scenario.question import MAX_PINS, PIN_NAMES
from ..scenario.session import Session, open_session
from ..scenario.what_if import WhatIf

FIRST_CHARTS = 9
SEARCHES = {
    "Dose and response": searches.dose_response,
    "Which lever matters most?": searches.best_lever,
    "Reach a target": searches.target,
    "Pass a level": crossing.show,
}


def show() -> None:
    if (session := open_session()) is None:
        return
    session.choose_patient()
    if st.session_state.pop("to-pin", False):  # only now, when a value that was typed just before has arrived too
        session.change(pins=tuple(dict.fromkeys([*session.question.pins, session.question.treatments]))[:MAX_PINS])
    with st.sidebar:
        slider = controls.treatment_controls(session)
        controls.outcome_controls(session)
        controls.hiding_control(session)

    stops = None
    try:
        stops = _answer(session)
    except InputError as error:  # the slider must still be drawn: it may be the remedy
        st.error(escaping.markdown(error))
    controls.value_slider(session, slider, stops)
    address.offer(link.written(session.study, session.question))
    live.load_plotly()


def _answer(session: Session) -> list[live.SliderStop]:
    """Draw the answer, and give what it would be at each stop of the slider."""
    what_if = WhatIf(session.case, session.case.possible(session.question))
    _title(session, what_if)
    answers, longest = answer_text.summaries(what_if, range(len(what_if.stops)))
    shown, room = (
        blocks.tag("div", answers[what_if.chosen], style="ctp-live"),
        blocks.tag("div", longest, style="ctp-spacer"),
    )
    blocks.write(blocks.cautions(session.study.model.cautions), blocks.tag("div", shown, room, style="ctp-steady"))

    if what_if.question.treatments != session.question.treatments:
        since = wording.span(what_if.case.now - what_if.case.entry, what_if.case.schema.time_unit)
        blocks.write(blocks.caution(f"This patient was first seen {since} ago, so no treatment can start before that."))
    if what_if.pinned:
        live.clickable(answer_text.comparison(what_if), "pins", partial(_use_pin, session))

    first, *others = state.tabs(["Over time", *SEARCHES], "view")
    patches = partial(searches.response_patches, what_if)
    if first.open:
        charts = Charts(what_if)
        with first:
            patches = partial(charts.patches, _courses(session, charts))
    for tab, search in zip(others, SEARCHES.values(), strict=True):
        if tab.open:
            with tab:
                search(session, what_if)

    column = what_if.case.schema.variables[session.question.treatment.feature]
    return [
        live.SliderStop(value, session.question.at_value(value).treatment.amount(column), answers[stop], patches(stop))
        for stop, value in enumerate(what_if.stops)
    ]


def _use_pin(session: Session, choice: str) -> None:
    (verb, position), pins = choice.split(), session.question.pins
    if chosen := pins[int(position) : int(position) + 1]:
        if verb == "edit":
            session.change(treatments=chosen[0], editing=0)
        else:
            session.change(pins=tuple(pin for pin in pins if pin != chosen[0]))


def _title(session: Session, what_if: WhatIf) -> None:
    question, case = session.question, what_if.case
    simulated = blocks.tag("span", "simulated", style="ctp-tag") if source(case.study).get("simulated") else ""
    with st.container(horizontal=True, vertical_alignment="center", key="ctp-head"):
        blocks.write(blocks.title(f"Patient {case.patient}", blocks.join(report.introduction(case), " ", simulated)))
        pinned = question.treatments in question.pins
        st.button(
            f"Pinned as {PIN_NAMES[question.pins.index(question.treatments)]}" if pinned else "Pin to compare",
            key="pin",
            icon=":material/push_pin:",
            disabled=len(question.pins) == MAX_PINS,
            on_click=lambda: st.session_state.update({"to-pin": True}),
        )
        with st.popover("Export"):
            save = partial(st.download_button, on_click="ignore", width="stretch")
            save("Printable report", partial(report.report, what_if), "what-if-report.html", "text/html")
            save(
                "Numbers as CSV",
                partial(report.numbers, what_if, searches.typed_target(what_if)),
                "what-if.csv",
                "text/csv",
            )
            if fields := link.written(case.study, question):
                st.caption("A link to this scenario")
                st.code(f"{st.context.url or ''}?{urlencode(fields)}", language=None, width=300)


def _courses(session: Session, charts: Charts) -> list[str]:
    """The first tab. Gives the features whose charts it drew."""
    what_if, question = charts.what_if, session.question
    layers = [name for name in LAYERS if name != "truth" or (session.study.demo and source(session.study)["simulated"])]
    with st.container(horizontal=True, vertical_alignment="center", key="ctp-layers"):
        live.clickable(charts.legend(), "legend")
        session.control(
            st.pills,
            "Layers",
            "layers",
            [name for name in question.layers if name in layers],
            lambda chosen: session.change(layers=tuple(chosen)),
            options=layers,
            format_func=LAYERS.__getitem__,
            selection_mode="multi",
            label_visibility="collapsed",
        )
    names = _first(charts.order, "affected")
    live.charts([charts.panel(name) for name in names], "courses")
    _more(charts.order, "affected")

    below = [answer_text.hidden_visits_note(what_if), answer_text.meaning(what_if), answer_text.further_notes(what_if)]
    below.append(paths.explanation(what_if))
    if len(what_if.affected) > answer_text.FIRST_ROWS:
        everything = answer_text.effects_table(what_if, what_if.chosen, what_if.affected)
        below += [blocks.heading("Every affected feature"), everything]
    if charts.unmoved:
        below += [blocks.heading("The other features"), answer_text.unlinked(what_if)]
    live.clickable(blocks.join(*below), "below")
    if charts.unmoved:
        live.charts([charts.panel(name) for name in _first(charts.unmoved, "other")], "others")
        _more(charts.unmoved, "other")
    return names


def _first(names: list[str], group: str) -> list[str]:
    return names if state.get(f"all-{group}") else names[:FIRST_CHARTS]


def _more(names: list[str], group: str) -> None:
    if len(names) > FIRST_CHARTS:
        state.choice(st.toggle, f"Chart all {len(names)} {group} features", f"all-{group}", False)
