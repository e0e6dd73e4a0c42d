"""Should this patient get this drug now?"""

import streamlit as st
from markupsafe import Markup

from ctp_engine import EffectModel

from .. import blocks, live, navigation, state
from ..effects import checks, decision, everyone, fitting
from ..effects.phrases import EffectPhrases
from ..study import Study, choose_study
from . import patients

ONE, ALL, CHECKS, OWN = "This patient", "All patients", "Can it be trusted?", "Your own patients"
TAB = "effects-view"


def show() -> None:
    study = choose_study(EffectModel)
    phrases, source = EffectPhrases.of(study.model), study.model.card["source"]
    simulated = blocks.tag("span", "simulated", style="ctp-tag") if source.get("simulated") else ""
    asks = f"Its effect on {phrases.subject} {phrases.when}, with usual care afterwards. "
    blocks.write(blocks.title(f"{phrases.drug.label}: give it now?", blocks.join(asks, simulated)))

    # The page of own patients ends by coming here, and its visitor then wants the answer.
    if state.get("effects-patients") != id(study.patients) and state.get(TAB) == OWN:
        state.put(TAB, ONE)
    state.put("effects-patients", id(study.patients))
    one, many, checked, own = state.tabs([ONE, ALL, CHECKS, OWN], TAB)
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
            decision.show(study, _cautions(study))
    else:
        with many:
            everyone.show(study, _cautions(study), lambda: state.put(TAB, ONE))

    if st.sidebar.button("Fit one to your own cohort", width="stretch"):
        state.put("fit-step", fitting.TAB)
        st.switch_page(navigation.page("fit"))
    live.load_plotly()


def _cautions(study: Study[EffectModel]) -> Markup:
    """What is wrong with the model as a whole. It stands above each of its answers."""
    return blocks.cautions(
        [*study.model.cautions, *[f"Some checks fail: see “{CHECKS}”"] * bool(study.model.failed_checks)]
    )
