"""One scenario for all the loaded patients: how the benefit is spread, and who gains most."""

from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st
from markupsafe import Markup

from ctp_engine import Benefit, Column, Schema
from ctp_engine.plots import TREATED, UNTREATED, Spec, axis, effect_histogram, plain_text, spec
from ctp_engine.text import counted

from .. import blocks, live, navigation, state, wording
from ..blocks import strong
from ..scenario import answer_text, average, controls, report
from ..scenario.question import Question, compared, described, reference
from ..scenario.session import Session, open_session
from ..study import Study, select_patient

LISTED = 10
PLOTTED = 2000
REMEMBERED = 100  # patients, up to which their states are kept for the next question


def show() -> None:
    if st.session_state.pop("to-patient", False):
        st.switch_page(navigation.page("what-if"))
    if (session := open_session()) is None:
        return
    study, schema = session.study, session.study.model.schema
    with st.sidebar:
        controls.value_slider(session, controls.treatment_controls(session))
        controls.outcome_controls(session)
        question, outcome = session.question, schema.variables[session.question.outcome]
        lower = session.choose_direction(outcome.name)

    assert study.patients is not None
    everyone = counted(len(study.patients.patients), "patient")
    head = st.container(horizontal=True, vertical_alignment="center", key="ctp-head")
    head.html(blocks.title("Who gains most", f"The same scenario for {everyone}, each from their own last visit."))
    treated = [treatment.feature for treatment in question.treatments]
    if outcome.name in treated:
        blocks.write(blocks.answer(f"{outcome.label} is what is being treated. Choose another outcome."))
    elif outcome.name not in study.model.reachable(treated):
        causes = wording.listed([schema.variables[name].label for name in treated])
        blocks.write(blocks.answer(answer_text.no_link(causes, outcome.label)))
    else:
        blocks.write(blocks.cautions(study.model.cautions))
        if min(each.delay for each in question.treatments) < -study.patients.follow_up.min():
            blocks.write(blocks.note("For a patient who was first seen later than that, it starts at the first visit."))
        each, together = state.tabs(["Patient by patient", "On average"], "cohort-view")
        with together if together.open else each, st.spinner(f"Answering for {everyone}"):
            if together.open:
                average.show(session)
            else:
                key = ("cohort", question.treatments, outcome.name, question.ahead, lower)
                benefit = study.cached(key, lambda: _benefit(study, question, lower))
                scenario = described(question.treatments, schema) + compared(question.treatments, schema).rstrip(",")
                when = {"ahead": question.ahead, "time_unit": schema.time_unit}
                head.download_button(
                    "Numbers as CSV",
                    lambda: report.labelled(benefit.table, scenario, outcome, **when),
                    "cohort.csv",
                    "text/csv",
                    on_click="ignore",
                )
                _results(session, benefit, outcome)
    live.load_plotly()


def _benefit(study: Study, question: Question, lower_is_better: bool) -> Benefit:
    assert study.patients is not None
    scenarios = (question.treatments, reference(question.treatments, study.model.schema))
    do, versus = ([treatment.intervention(study.patients) for treatment in own] for own in scenarios)
    time = study.patients.after_last_visit(question.ahead)
    infer = partial(study.model.patient_state, study.patients)
    patients = study.cached("states", infer) if len(study.patients.patients) <= REMEMBERED else study.patients
    return study.model.benefit(patients, question.outcome, time, do, lower_is_better, versus)


def _results(session: Session, benefit: Benefit, outcome: Column) -> None:
    study, question, schema = session.study, session.question, session.study.model.schema
    assert study.patients is not None
    table, (low, median, high) = benefit.table, benefit.quartiles
    *_, typical, middle = answer_text.figures(outcome, 0, median, low, high)
    blocks.write(
        blocks.card(
            _headline(benefit, question, schema),
            _left_out(benefit),
        ),
        blocks.figures(
            [
                (typical, f"median change, {answer_text.change_unit(outcome)}".rstrip(", ")),
                (middle, "the middle half of patients"),
                (counted(int((benefit.counted["finding"] == "unclear").sum()), "patient"), "with an unclear effect"),
                (counted(benefit.n_unsupported, "patient"), "outside the data"),
            ]
        ),
    )

    change = answer_text.change_title(outcome)
    shown = table.assign(effect=table["effect"] * outcome.factor)
    panels = [
        live.Panel(
            "spread", strong("How the change is spread"), f"Histogram of: {change}", effect_histogram(shown, change)
        )
    ]
    if benefit.n_gaining_in_all_members and (modifier := benefit.modifier(study.patients, schema)):
        column, values, rises = schema.variables[modifier.name], modifier.values, modifier.correlation > 0
        caption = f"Patients with {'higher' if rises else 'lower'} {column.label} tend to gain more"
        panels.append(live.Panel("trait", strong(caption), caption, _scatter(shown, column, values, change)))
    live.charts(panels, "cohort")

    best = replace(question, hidden=0)
    ranked = benefit.ranked().head(LISTED)
    rows, decimals = [], answer_text.shared_decimals(outcome, ranked["effect"])
    for position, row in enumerate(ranked.to_dict("records")):
        name = blocks.pick_button(position, row["patient"])
        figures = (row["untreated"], row["treated"], row["min"], row["max"], row["agreeing"], row["finding"])
        cells = answer_text.cells(outcome, study.model.members, *figures, decimals)
        rows.append([blocks.join(name, " ", "" if row["supported"] else answer_text.OUTSIDE), *cells])

    def open_patient(position: str) -> None:
        session.ask(replace(best, patient=ranked["patient"].iloc[int(position)]))
        select_patient(study, session.question.patient)
        st.session_state["to-patient"] = True

    listing = blocks.table(["Patient (click to open)", *answer_text.HEADER], rows)
    live.clickable(
        blocks.join(blocks.heading("The largest gains" if benefit.gain.max() > 0 else "The smallest losses"), listing),
        "gains",
        open_patient,
    )


def _headline(benefit: Benefit, question: Question, schema: Schema) -> Markup:
    """How many patients are likely to gain or, if none is, to lose."""
    findings, subject = benefit.counted["finding"], answer_text.subject(schema.variables[question.outcome])
    gaining, everyone = benefit.n_gaining_in_all_members, f"of {len(findings):,} patients"
    if likely := gaining or int((findings == "likely").sum()):
        verb, change = (
            "is likely to" if benefit.is_supported else "might",
            "lower" if benefit.lower_is_better == bool(gaining) else "raise",
        )
        finding = f"{change} {subject} for {likely:,} {everyone}"
    elif unclear := int((findings == "unclear").sum()):
        verb, finding = "has", f"an unclear effect on {subject} for {unclear:,} {everyone}"
    else:
        verb, finding = "shows", f"no sign of an effect on {subject} for any {everyone}"
    when = wording.span(question.ahead, schema.time_unit)
    scenario = described(question.treatments, schema) + compared(question.treatments, schema)
    return blocks.answer(f"{scenario} {verb} ", strong(finding), f" in {when}.")


def _left_out(benefit: Benefit) -> Markup:
    if not benefit.n_unsupported:
        return Markup()
    why = "values or times that the cohort did not show"
    if benefit.is_supported:
        return blocks.note(f"Not counted: {counted(benefit.n_unsupported, 'patient')} whom it takes to {why}.")
    return blocks.caution(strong("Outside the data. "), f"It takes every patient to {why}, so these are guesses.")


def _scatter(table: pd.DataFrame, column: Column, values: pd.Series, change: str) -> Spec:
    table = table.assign(trait=values).dropna().iloc[:: 1 + len(table) // PLOTTED]
    dots = [
        {"x": part["trait"].tolist(), "y": part["effect"].tolist(), "mode": "markers", "marker": {"size": 8} | marker}
        | {"text": [plain_text(name) for name in part["patient"]], "hovertemplate": "%{text}<extra></extra>"}
        for part, marker in (
            (table[table["supported"]], {"color": TREATED, "opacity": 0.75}),
            (table[~table["supported"]], {"color": UNTREATED, "symbol": "circle-open"}),
        )
    ]
    across = axis(plain_text(f"{wording.titled(column)}, as last measured"))
    return spec(dots, 250, xaxis=across, yaxis=axis("Change in the outcome"), showlegend=False)
