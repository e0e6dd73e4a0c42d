"""Should this patient get this drug now?"""

import streamlit as st

from ctp_engine.dsw.summary import cautions

from .. import blocks, live, navigation
from ..cautions import doubts
from ..effects import checks, decision, everyone, fitting
from ..effects.terms import Terms
from ..study import Study, choose_study
from . import patients

ONE, ALL, CHECKS, OWN = "This patient", "All patients", "Can it be trusted?", "Your own patients"
TAB = "effects-view"


def show() -> None:
    study = choose_study("dsw")
    terms, source = Terms.of(study.model), study.model.card["source"]
    simulated = blocks.tag("span", "simulated", style="ctp-tag") if source.get("simulated") else ""
    asks = f"Its effect on {terms.subject} {terms.when}, with usual care afterwards. "
    blocks.write(blocks.title(f"{terms.drug.label}: give it now?", blocks.join(asks, simulated)))

    # The page of own patients ends by coming here, and its visitor then wants the answer.
    if st.session_state.get("effects-patients") != id(study.patients) and st.session_state.get(TAB) == OWN:
        st.session_state[TAB] = ONE
    st.session_state["effects-patients"] = id(study.patients)
    one, many, checked, own = st.tabs([ONE, ALL, CHECKS, OWN], key=TAB, on_change="rerun")
    if checked.open:
        with checked:
            checks.show(study.model)
    elif own.open:
        with own:
            patients.ways(study)
    elif study.patients is None:
        (one if one.open else many).html(blocks.answer(f"This model has no patients yet. Add some under “{OWN}”."))
    elif one.open:
        with one:
            decision.show(study, _doubt(study))
    else:
        with many:
            everyone.show(study, _doubt(study), lambda: st.session_state.update({TAB: ONE}))

    if st.sidebar.button("Fit one to your own cohort", width="stretch"):
        st.session_state["fit-step"] = fitting.TAB
        st.switch_page(navigation.page("fit"))
    live.load_plotly()


def _doubt(study: Study) -> blocks.Markup:
    """What is wrong with the model as a whole. It stands above each of its answers."""
    card = study.model.card
    reasons = doubts(card) + [f"Some checks fail: see “{CHECKS}”"] * bool(cautions(card))
    return blocks.caution(" ".join(reasons)) if reasons else blocks.Markup()
