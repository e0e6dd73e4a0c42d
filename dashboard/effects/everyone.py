"""All the loaded patients, each at their last visit: how the effect is spread, and for whom it is largest."""

from collections.abc import Callable

import streamlit as st

from ctp_engine.cohort.export import to_csv
from ctp_engine.cohort.words import counted

from .. import blocks, escaping, live, wording
from ..blocks import Markup, strong
from ..scenario import verdict
from ..scenario.spread import spread
from ..study import Study, select_patient
from .decision import PRINTED
from .terms import Terms

LISTED = 10


def show(study: Study, doubt: Markup, on_open: Callable[[], None]) -> None:
    """`on_open` is called when a patient has been picked from the list."""
    terms = Terms.of(study.model)
    with st.spinner("Estimating every patient's effect"):
        table = study.memo.get("estimates", lambda: study.model.estimate(study.patients))
    covered, outside = table[table["supported"]], int((~table["supported"]).sum())
    counted_in = covered if len(covered) else table
    median, low, high = terms.signed(*counted_in["effect"].quantile([0.5, 0.25, 0.75]))
    rises = counted_in["effect"].median() > 0
    same_way = int(((counted_in["effect"] > 0) == rises).sum())
    sure = int((counted_in["min"] > 0).sum() if rises else (counted_in["max"] < 0).sum())
    if len(covered):
        left_out = blocks.note(f"Not counted: {counted(outside, 'patient')} outside the data.") if outside else ""
    else:
        left_out = blocks.caution(strong("Outside the data. "), "No patient is supported, so these are guesses.")
    share = f"{same_way:,} of {counted(len(counted_in), 'patient')}"
    blocks.write(
        doubt,
        blocks.card(
            blocks.answer(
                f"{terms.giving} at their last visit {'is predicted to' if len(covered) else 'might'} ",
                strong(f"{'raise' if rises else 'lower'} {terms.subject} for {share}"),
                ".",
            ),
            left_out,
        ),
        *map(blocks.caution, table.attrs["notes"]),
        blocks.figures(
            [
                (terms.with_unit(median), "median effect"),
                (f"{low} to {high}", "the middle half of patients"),
                (counted(sure, "patient"), f"with a {'rise' if rises else 'fall'} in all {study.model.members} models"),
            ]
        ),
    )
    figure = spread(table.assign(effect=table["effect"] * wording.factor(terms.outcome)), terms.change)
    caption = strong("How the effect is spread")
    live.charts([live.Panel("spread", caption, f"Histogram of: {terms.change}", figure)], "effects-spread")

    ranked = counted_in.sort_values("effect", ascending=not rises, kind="stable").head(LISTED).to_dict("records")
    rows = []
    for place, row in enumerate(ranked):
        name = Markup(f'<button data-pick="{place}">{escaping.html(row["patient"])}</button>')
        *courses, effect, bounds = verdict.figures(terms.outcome, *(row[name] for name in PRINTED))
        rows.append([name, *courses, strong(effect), bounds, f"{row['propensity']:.0%}"])

    def open_patient(place: str) -> None:
        select_patient(study, ranked[int(place)]["patient"])
        on_open()

    header = ["Patient (click to open)", "Without", "With", "Effect", "Bounds", "Such patients treated"]
    heading = blocks.heading(f"The largest {'rises' if rises else 'falls'}")
    live.clickable(blocks.join(heading, blocks.table(header, rows)), "effects-largest", open_patient)
    st.download_button("Numbers as CSV", lambda: to_csv(table), "effects.csv", "text/csv", on_click="ignore")
