"""What the visitor already knows about the graph."""

from functools import partial

import streamlit as st
from markupsafe import Markup

from .. import blocks, state
from .plan import FitPlan

_VERBS = {"required": "is known to affect", "forbidden": "cannot affect"}


def feedback() -> bool:
    return bool(state.get("feedback"))


def show(plan: FitPlan) -> None:
    knowledge, key = plan.settings.knowledge, plan.upload.key

    def replace(part: str, groups: list[list[str]]) -> None:
        plan.change(knowledge={name: told for name, told in {**knowledge, part: groups}.items() if told})

    blocks.write(blocks.note("Optional. The fit keeps or leaves out these direct links, and learns all the others."))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        cause = st.selectbox("Cause", plan.used, None, key=f"cause-{key}", placeholder="A column")
        part = st.selectbox("Link", list(_VERBS), format_func=_VERBS.__getitem__, key=f"link-{key}")
        effects = [name for name in (*(plan.settings.features or ()), *plan.settings.events) if name != cause]
        effect = st.selectbox("Effect", effects, None, key=f"effect-{key}", placeholder="A feature")
        told, link = list(knowledge.get(part, ())), [cause, effect]
        st.button("Add", disabled=None in link or link in told, on_click=replace, args=(part, [*told, link]))

    for part, verb in _VERBS.items():
        told = list(knowledge.get(part, ()))
        for position, link in enumerate(told):
            words = blocks.join(*map(blocks.strong, link[:1]), f" {verb} ", blocks.strong(", ".join(link[1:])))
            _line(words, f"{part}-{position}", partial(replace, part, told[:position] + told[position + 1 :]))
    if tiers := knowledge.get("tiers"):
        order = "; then ".join(", ".join(tier) for tier in tiers)
        _line(blocks.join("From causes to effects: ", blocks.strong(order)), "tiers", partial(replace, "tiers", []))
    state.choice(
        st.toggle,
        "Allow feedback loops",
        "feedback",
        False,
        help="Without this, no feature may affect itself by way of others. As a command, add --feedback.",
    )


def _line(words: Markup, key: str, remove: partial[None]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.html(words, width="content")
        st.button("Remove", key=f"remove-{key}", type="tertiary", icon=":material/close:", on_click=remove)
