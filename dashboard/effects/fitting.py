"""Fitting a drug's effect on a visitor's own table."""

from pathlib import PurePath

import streamlit as st

from ctp_engine import InputError
from ctp_engine.cohort import binary_treatment_candidates
from ctp_engine.dsw import check_estimand

from .. import blocks, state
from ..intake import progress
from ..intake.job import Job
from ..intake.plan import FitPlan
from ..study import shelf

TAB = "Effect of a drug"


def show(plan: FitPlan) -> None:
    blocks.write(
        blocks.note(
            "Another question, with a model of its own: what does giving a recorded yes/no treatment at a visit do for "
            "a patient, when the sick are the ones who get it?"
        )
    )
    key, cohort = plan.upload.key, plan.cohort
    drugs = binary_treatment_candidates(cohort, plan.schema)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        drug = state.choice(
            st.selectbox, "Treatment", f"drug-{key}", None, options=drugs, index=None, placeholder="A yes/no column"
        )
        others = [name for name in cohort.features if name != drug]
        outcome = state.choice(
            st.selectbox, "Outcome", f"outcome-{key}", None, options=others, index=None, placeholder="A feature"
        )
        horizon = state.choice(st.number_input, "Visits later", f"horizon-{key}", 1, min_value=1, width=140)
    if drug is None or outcome is None:
        return
    try:
        plan.upload.latest(
            "question", (cohort, drug, outcome, horizon), lambda: check_estimand(cohort, drug, outcome, horizon)
        )
    except InputError as error:
        blocks.write(blocks.caution(error))
        return

    def start() -> None:
        title = f"{PurePath(plan.upload.name).stem}, {drug} on {outcome}"
        if not progress.is_running():
            progress.jobs().append(Job(title, cohort, "dsw", shelf(), treatment=drug, outcome=outcome, horizon=horizon))

    st.button("Fit the effect", type="primary", disabled=progress.is_running(), on_click=start)
