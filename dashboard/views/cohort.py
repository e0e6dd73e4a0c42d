"""One scenario for all the loaded patients: how the benefit is spread, and who gains most."""

from dataclasses import replace

import numpy as np
import pandas as pd
import streamlit as st

from ctp_engine.cohort.column import Column
from ctp_engine.cohort.export import to_csv
from ctp_engine.cohort.words import counted
from ctp_engine.whatif.answers import Sweep

from .. import blocks, escaping, live, navigation, wording
from ..blocks import Markup, strong
from ..charting import TREATED, UNTREATED, Spec, axis, spec
from ..scenario import controls, verdict
from ..scenario.case import Case, from_last_visits, reach
from ..scenario.question import Question, described
from ..scenario.session import Session, open_session
from ..scenario.spread import spread
from ..study import Study, select_patient

LISTED = 10
PLOTTED = 2000
MOST_FOR_RAMPS = 200  # each sets out from the patient's own level, so each needs a call of its own


def show() -> None:
    if st.session_state.pop("to-patient", False):
        st.switch_page(navigation.page("what-if"))
    if (session := open_session("cohort")) is None:
        return
    study, schema = session.study, session.study.model.schema
    with st.sidebar:
        controls.value_slider(session, controls.treatment_controls(session))
        controls.outcome_controls(session)
        question, outcome = session.question, schema.columns[session.question.outcome]
        lower = session.choose_direction(outcome.name)

    assert study.patients is not None
    everyone = counted(len(study.patients.patients), "patient")
    head = st.container(horizontal=True, vertical_alignment="center", key="ctp-head")
    head.html(blocks.title("Who gains most", f"The same scenario for {everyone}, each from their own last visit."))
    treated = [step.feature for step in question.steps]
    if outcome.name in treated:
        blocks.write(blocks.answer(f"{outcome.label} is what is being treated. Choose another outcome."))
    elif outcome.name not in reach(study.model.graph, treated):
        causes = wording.listed([schema.columns[name].label for name in treated])
        blocks.write(blocks.answer(verdict.no_link(causes, outcome.label)))
    elif _has_ramp(question) and len(study.patients.patients) > MOST_FOR_RAMPS:
        blocks.write(blocks.answer(f"A ramp is answered for up to {MOST_FOR_RAMPS} patients. Choose Hold or Shift."))
    else:
        with st.spinner(f"Answering for {everyone}"):
            key = ("cohort", question.steps, outcome.name, question.ahead)
            table = study.memo.get(key, lambda: effects(study, question))
        head.download_button("Numbers as CSV", lambda: to_csv(table), "cohort.csv", "text/csv", on_click="ignore")
        _results(session, table, outcome, lower)
    live.load_plotly()


def effects(study: Study, question: Question) -> pd.DataFrame:
    """A row per patient: the outcome untreated and treated, `ahead` of their last visit."""
    assert study.patients is not None
    if _has_ramp(question):
        cases = (Case(study, patient) for patient in study.patients.patients)
        sweeps = [study.model.sweep(one.seen, [one.now + question.ahead], [one.do(question.steps)]) for one in cases]
    else:
        sweeps = [from_last_visits(study.model, study.patients, [question.steps], question.ahead)]
    return pd.concat([_rows(sweep, question.outcome) for sweep in sweeps], ignore_index=True)


def _has_ramp(question: Question) -> bool:
    return any(step.how == "ramp" for step in question.steps)


def _rows(sweep: Sweep, outcome: str) -> pd.DataFrame:
    effect, place = sweep.effects[0], sweep.untreated.features.index(outcome)
    columns = {"untreated": sweep.untreated.mean, "treated": sweep.treated[0].mean, "effect": effect.mean}
    columns |= {name: getattr(effect, name) for name in ("min", "max", "agreeing", "supported")}
    return pd.DataFrame({"patient": effect.patient, "time": effect.time} | {n: v[:, place] for n, v in columns.items()})


def _results(session: Session, table: pd.DataFrame, outcome: Column, lower: bool) -> None:
    study, question, schema = session.study, session.question, session.study.model.schema
    gain = -table["effect"] if lower else table["effect"]
    covered = table["supported"]
    counted_in = covered if covered.any() else ~covered
    median, *quartiles = table["effect"][counted_in].quantile([0.5, 0.25, 0.75])
    *_, typical, middle = verdict.figures(outcome, 0, median, *quartiles)
    sure = table["max"] < 0 if lower else table["min"] > 0
    share = f"{int((gain[counted_in] > 0).sum()):,} of {int(counted_in.sum()):,} patients"
    blocks.write(
        verdict.doubt(study),
        blocks.card(
            blocks.answer(
                f"{described(question.steps, schema)} {'is predicted to' if covered.any() else 'might'} ",
                strong(f"{'lower' if lower else 'raise'} {verdict.subject(outcome)} for {share}"),
                f" in {wording.span(question.ahead, schema.time_unit)}.",
            ),
            _left_out(covered),
        ),
        blocks.figures(
            [
                (typical, f"median change, {verdict.change_unit(outcome)}".rstrip(", ")),
                (middle, "the middle half of patients"),
                (
                    counted(int((sure & counted_in).sum()), "patient"),
                    f"with a gain in all {study.model.members} models",
                ),
                (
                    counted(int((~covered).sum()), "patient"),
                    "outside the data",
                ),
            ]
        ),
    )

    change = verdict.change_title(outcome)
    shown = table.assign(effect=table["effect"] * wording.factor(outcome))
    panels = [
        live.Panel("spread", strong("How the change is spread"), f"Histogram of: {change}", spread(shown, change))
    ]
    if telling := _telling_trait(study, gain[counted_in]):
        column, values, rises = telling
        caption = f"Patients with {'higher' if rises else 'lower'} {column.label} tend to gain more"
        panels.append(live.Panel("trait", strong(caption), caption, _scatter(shown, column, values, change)))
    live.charts(panels, "cohort")

    best = replace(question, hidden=0)
    ranked = table.assign(gain=gain).sort_values(["supported", "gain"], ascending=False, kind="stable").head(LISTED)
    rows = []
    for place, row in enumerate(ranked.to_dict("records")):
        name = Markup(f'<button data-pick="{place}">{escaping.html(row["patient"])}</button> ')
        figures = (row[name] for name in ("untreated", "treated", "min", "max", "agreeing"))
        cells = verdict.cells(outcome, study.model.members, *figures)
        rows.append([blocks.join(name, "" if row["supported"] else verdict.OUTSIDE), *cells])

    def open_patient(place: str) -> None:
        session.ask(replace(best, patient=ranked["patient"].iloc[int(place)]))
        select_patient(study, session.question.patient)
        st.session_state["to-patient"] = True

    listing = blocks.table(["Patient (click to open)", *verdict.HEADER], rows)
    live.clickable(
        blocks.join(blocks.heading("The largest gains" if gain.max() > 0 else "The smallest losses"), listing),
        "gains",
        open_patient,
    )


def _left_out(covered: pd.Series) -> Markup:
    if covered.all():
        return Markup()
    why = "values or times that the cohort did not show"
    if covered.any():
        return blocks.note(f"Not counted: {counted(int((~covered).sum()), 'patient')} whom it takes to {why}.")
    return blocks.caution(strong("Outside the data. "), f"It takes every patient to {why}, so these are guesses.")


def _telling_trait(study: Study, gain: pd.Series) -> tuple[Column, pd.Series, bool] | None:
    """The number, as last measured, whose rank goes most closely with the gain."""
    assert study.patients is not None
    schema = study.model.schema
    names = [name for name, column in schema.columns.items() if column.kind == "number"]
    latest = pd.DataFrame(schema.numbers(study.patients, names), columns=names).groupby(study.patients.owners).last()
    usable = latest.loc[gain.index].loc[:, lambda frame: frame.nunique() > 4]
    if usable.empty or gain.nunique() < 5:
        return None
    with np.errstate(all="ignore"):
        agreement = usable.rank().corrwith(gain.rank()).fillna(0)
    name = str(agreement.abs().idxmax())
    # The closest of many is large by chance alone, so it must pass a bar that rises as patients get fewer.
    if abs(agreement[name]) < max(0.3, 2.5 / np.sqrt(len(gain))):
        return None
    return schema.columns[name], latest[name], bool(agreement[name] > 0)


def _scatter(table: pd.DataFrame, column: Column, values: pd.Series, change: str) -> Spec:
    table = table.assign(trait=values).dropna().iloc[:: 1 + len(table) // PLOTTED]
    dots = [
        {"x": part["trait"].tolist(), "y": part["effect"].tolist(), "mode": "markers", "marker": {"size": 8} | marker}
        | {"text": [escaping.plotly(name) for name in part["patient"]], "hovertemplate": "%{text}<extra></extra>"}
        for part, marker in (
            (table[table["supported"]], {"color": TREATED, "opacity": 0.75}),
            (table[~table["supported"]], {"color": UNTREATED, "symbol": "circle-open"}),
        )
    ]
    across = axis(escaping.plotly(f"{wording.titled(column)}, as last measured"))
    return spec(dots, 250, xaxis=across, yaxis=axis("Change in the outcome"), showlegend=False)
