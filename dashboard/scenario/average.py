"""The scenario's average effect on all the loaded patients, and on subgroups of them."""

import pandas as pd
import streamlit as st

from ctp_engine.plots import forest_chart
from ctp_engine.text import counted

from .. import blocks, live, state, wording
from ..blocks import strong
from . import answer_text, report
from .question import compared, described, reference
from .session import Session


def show(session: Session) -> None:
    study, question, schema = session.study, session.question, session.study.model.schema
    patients, outcome = study.patients, schema.variables[question.outcome]
    assert patients is not None
    do, versus = (
        [each.intervention(patients) for each in own]
        for own in (question.treatments, reference(question.treatments, schema))
    )
    # A treatment that starts later is judged from now, when the patients are known to be alive.
    origin = patients.after_last_visit(min(0.0, *(each.delay for each in question.treatments)))

    def average(by: str | None) -> pd.DataFrame:
        times, key = patients.after_last_visit(question.ahead), ("average", question.treatments, question.ahead, by)
        frame = study.cached(key, lambda: study.model.compare(patients, times, do, versus, by, origin))
        return frame[frame["outcome"] == outcome.name]

    everyone = average(None)
    row, factor = everyone.iloc[0], outcome.factor
    mean, low, high = (
        wording.number(row[name] * factor, wording.digits(outcome, row["mean"]), True)
        for name in ("mean", "low", "high")
    )
    scenario = described(question.treatments, schema) + compared(question.treatments, schema)
    change = strong(f"{mean} {answer_text.change_unit(outcome)}".rstrip())
    blocks.write(
        blocks.card(
            blocks.answer(
                f"{scenario} {'changes' if row['supported'] else 'might change'} {answer_text.subject(outcome)} by ",
                change,
                f" in {wording.span(question.ahead, schema.time_unit)}, on average over "
                f"{counted(row['patients'], 'patient')} (95% interval {low} to {high}).",
                " The cohort does not settle its direction." if row["low"] <= 0 <= row["high"] else "",
            ),
            blocks.note(everyone.attrs["confounding"][everyone.index[0]]) if "confounding" in everyone.attrs else "",
            ""
            if row["supported"]
            else blocks.caution(strong("Outside the data "), "for more than one patient in five."),
        )
    )
    names = [
        name for name in (*schema.static, *schema.treatments, *schema.features) if patients.values(name) is not None
    ]
    looks = {"format_func": lambda name: schema.columns[name].label, "placeholder": "None", "width": 300}
    by = state.choice(st.selectbox, "Subgroups by", f"by-{study.key}", None, options=names, index=None, **looks)
    rows = pd.concat([everyone, average(by)]) if by else everyone
    caption = blocks.join(
        strong(answer_text.change_title(outcome)), blocks.quiet(" by group, with its number of patients")
    )
    live.charts(
        [live.Panel("forest", caption, "A forest plot of the average effect", forest_chart(rows, outcome))], "forest"
    )
    blocks.write(blocks.note("An open square is outside the data. Patients whose follow-up had ended do not count."))
    st.download_button(
        "Averages as CSV",
        lambda: report.labelled(rows, scenario.rstrip(","), outcome, time_unit=schema.time_unit),
        "averages.csv",
        "text/csv",
        on_click="ignore",
    )
