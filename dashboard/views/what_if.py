"""What happens to this patient if we hold this marker at that value?"""

from functools import partial
from urllib.parse import urlencode

import streamlit as st

from ctp_engine.errors import InputError

from .. import blocks, escaping, live
from ..scenario import controls, link, report, searches, verdict, why
from ..scenario.case import Outlook
from ..scenario.opening import source
from ..scenario.panels import LAYERS, Charts
from ..scenario.question import MOST_PINS
from ..scenario.session import Session, follow_link, open_session

FIRST_CHARTS = 12
SEARCHES = {
    "Dose and response": searches.dose_response,
    "Which lever matters most?": searches.best_lever,
    "Reach a target": searches.target,
}


def show() -> None:
    with st.container(key="ctp-link"):
        follow_link()
    if (session := open_session("what-if")) is None:
        st.query_params.clear()
        return
    session.choose_patient()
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
    session.write_link()
    live.load_plotly()


def _answer(session: Session) -> list[live.Stop]:
    """Draw the answer, and give what it would be at each stop of the slider."""
    outlook = Outlook(session.case, session.question)
    _title(session, outlook)
    answers = verdict.summaries(outlook, range(len(outlook.stops)))
    blocks.write(blocks.tag("div", answers[outlook.chosen], style="ctp-live"))

    first, *others = st.tabs(["Over time", *SEARCHES], key="view", on_change="rerun")
    patches = partial(searches.response_patches, outlook)
    if first.open:
        charts = Charts(outlook)
        with first:
            patches = partial(charts.patches, _courses(session, charts))
    for tab, search in zip(others, SEARCHES.values(), strict=True):
        if tab.open:
            with tab:
                search(session, outlook)

    column = outlook.case.schema.columns[session.question.step.feature]
    return [
        live.Stop(value, session.question.at_value(value).step.amount(column), answers[stop], patches(stop))
        for stop, value in enumerate(outlook.stops)
    ]


def _title(session: Session, outlook: Outlook) -> None:
    question, case = session.question, outlook.case
    simulated = blocks.tag("span", "simulated", style="ctp-tag") if source(case.study).get("simulated") else ""
    with st.container(horizontal=True, vertical_alignment="center", key="ctp-head"):
        blocks.write(blocks.title(f"Patient {case.patient}", blocks.join(report.introduction(case), " ", simulated)))
        st.button(
            "Pin to compare",
            icon=":material/push_pin:",
            disabled=question.steps in question.pins or len(question.pins) == MOST_PINS,
            on_click=lambda: session.change(pins=(*question.pins, question.steps)),
        )
        with st.popover("Export"):
            save = partial(st.download_button, on_click="ignore", width="stretch")
            save("Printable report", partial(report.report, outlook), "what-if-report.html", "text/html")
            save("Numbers as CSV", partial(report.numbers, outlook), "what-if.csv", "text/csv")
            if fields := link.written(case.study, question):
                st.caption("A link to this scenario")
                st.code(f"{st.context.url or ''}?{urlencode(fields)}", language=None, width=300)


def _courses(session: Session, charts: Charts) -> list[str]:
    """The first tab. Gives the features whose charts it drew."""
    outlook, question = charts.outlook, session.question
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
    everything = st.session_state.get("all-charts", False)
    names = charts.order if everything else charts.order[:FIRST_CHARTS]
    live.charts([charts.panel(name) for name in names], "courses")

    def pick(choice: str) -> None:
        verb, place = choice.split()[0], int(choice.split()[1])
        if verb == "edit":
            session.change(steps=question.pins[place], editing=0)
        else:
            session.change(pins=question.pins[:place] + question.pins[place + 1 :])

    pins = blocks.join(blocks.heading("Pinned scenarios"), verdict.comparison(outlook)) if question.pins else ""
    notes = (verdict.hindsight(outlook), verdict.meaning(outlook), verdict.unlinked(outlook))
    if len(charts.order) > FIRST_CHARTS:
        st.toggle(f"Show all {len(charts.order)} features", key="all-charts", persist_state="session")
    live.clickable(blocks.join(*notes, pins, why.explanation(outlook)), "below", pick)
    return names
