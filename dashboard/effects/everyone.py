"""All the loaded patients, each at their last visit: how the effect is spread, and for whom it is largest."""

from collections.abc import Callable

import streamlit as st
from markupsafe import Markup

from ctp_engine import Benefit, EffectModel
from ctp_engine.plots import effect_histogram
from ctp_engine.text import counted

from .. import blocks, live
from ..blocks import strong
from ..scenario import answer_text
from ..scenario.report import labelled
from ..study import Study, select_patient
from .decision import PRINTED
from .phrases import UNTRUSTED, EffectPhrases

LISTED = 10


def show(study: Study[EffectModel], cautions: Markup, on_open: Callable[[], None]) -> None:
    """`on_open` is called when a patient has been picked from the list."""
    phrases, patients = EffectPhrases.of(study.model), study.patients
    assert patients is not None
    with st.spinner("Estimating every patient's effect"):
        table = study.cached("estimates", lambda: study.model.estimate(patients))
    rises = Benefit(table, lower_is_better=False).quartiles[1] > 0
    majority = Benefit(table, lower_is_better=not rises)  # no direction is known to be better: the usual one counts
    (first, second, third), outside = majority.quartiles, majority.n_unsupported
    median, low, high = phrases.signed(second, first, third)
    if majority.is_supported:
        left_out = blocks.note(f"Not counted: {counted(outside, 'patient')} outside the data.") if outside else ""
    else:
        left_out = blocks.caution(strong("Outside the data. "), "No patient is supported, so these are guesses.")
    is_firm = majority.is_supported and not study.model.failed_checks
    share = f"{majority.n_gaining:,} of {counted(len(majority.counted), 'patient')}"
    blocks.write(
        cautions,
        blocks.card(
            blocks.answer(
                f"{phrases.giving} at their last visit {'is predicted to' if is_firm else 'might'} ",
                strong(f"{'raise' if rises else 'lower'} {phrases.subject} for {share}"),
                f". {UNTRUSTED}" if study.model.failed_checks else ".",
            ),
            left_out,
        ),
        *map(blocks.caution, table.attrs["notes"]),
        blocks.figures(
            [
                (phrases.with_unit(median), "median effect"),
                (f"{low} to {high}", "the middle half of patients"),
                (
                    counted(majority.n_gaining_in_all_members, "patient"),
                    f"with a {'rise' if rises else 'fall'} in all {study.model.members} models",
                ),
            ]
        ),
    )
    figure = effect_histogram(table.assign(effect=table["effect"] * phrases.outcome.factor), phrases.change)
    caption = strong("How the effect is spread")
    live.charts([live.Panel("spread", caption, f"Histogram of: {phrases.change}", figure)], "effects-spread")

    ranked = majority.ranked().head(min(LISTED, len(majority.counted))).to_dict("records")
    rows, decimals = [], answer_text.shared_decimals(phrases.outcome, [row["effect"] for row in ranked])
    for position, row in enumerate(ranked):
        name = blocks.pick_button(position, row["patient"])
        untreated, treated, lowest, highest = (row[name] for name in PRINTED)
        *courses, effect, bounds = answer_text.figures(phrases.outcome, untreated, treated, lowest, highest, decimals)
        rows.append([name, *courses, strong(effect), bounds, f"{row['propensity']:.0%}"])

    def open_patient(position: str) -> None:
        select_patient(study, ranked[int(position)]["patient"])
        on_open()

    header = ["Patient (click to open)", "Without", "With", "Effect", "Bounds", "Such patients treated"]
    heading = blocks.heading(f"The largest {'rises' if rises else 'falls'}")
    live.clickable(blocks.join(heading, blocks.table(header, rows)), "effects-largest", open_patient)
    scenario = f"{phrases.giving} at the last visit, with the outcome {phrases.when}"
    st.download_button(
        "Numbers as CSV",
        lambda: labelled(table, scenario, phrases.outcome),
        "effects.csv",
        "text/csv",
        on_click="ignore",
    )
