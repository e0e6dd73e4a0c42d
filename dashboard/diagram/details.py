"""What the graph page says about a chosen node or link."""

import json

import pandas as pd
from markupsafe import Markup

from ctp_engine import Model
from ctp_engine.plots import TREATED, Spec, axis, band, line, plain_text, spec

from .. import blocks, live, wording
from .links import ASSUMED, OUTSIDE_GRAPH, Link, label, links_of

STRENGTH = (
    "Strength is how far a typical difference in the cause moves its effect over time. For an event, it is the "
    "logarithm of the hazard ratio."
)
SUPPORT = "Support is the share of the models that have the link."
EVIDENCE = "Every model simulates it, so it is not a finding. Evidence is the chance, from the cohort, that it is real."
ROLES = {
    "feature": "Measured at visits.",
    "static": "Describes the patient, so it has no causes.",
    "treatment": "A recorded treatment, so it has no causes.",
    "event": "An event that ends follow-up. Its causes raise or lower its hazard.",
    "hidden": "Stands for whatever moves several features together but was never recorded.",
}
ORIGINS = {
    "learned": "Learned from the cohort.",
    "hidden": "Learned from the cohort. The hidden cause has no unit, so its direction means nothing.",
    "required": "Given by the user.",
    "treatment": "From a recorded treatment.",
    "near": "Too few models have it for the graph. Those that do widen the bounds.",
}
IN_A_LOOP = "Most models have it, but with the surer links it would close a loop, which this fit does not allow."


def node_details(model: Model, name: str) -> Markup:
    links = links_of(model.graph)
    parts = [blocks.heading(label(model, name)), blocks.note(ROLES[model.graph.nodes[name]["role"]])]
    for title, own, other in (("Causes", 1, 0), ("Effects", 0, 1)):
        ranked = sorted((link for link in links if link.ends[own] == name), key=_importance)
        rows = [[_button(link, label(model, link.ends[other])), link.verb, _support(link)] for link in ranked]
        parts.append(
            blocks.table([title, "Link", "Support"], rows, 2) if rows else blocks.note(f"{title}: none found.")
        )
    return blocks.join(*parts)


def link_table(model: Model, links: list[Link]) -> Markup:
    """The links of the graph among these: first those that were found, then those that are assumed."""
    kept, parts = sorted((link for link in links if link.kind not in OUTSIDE_GRAPH), key=_importance), []
    for is_assumed, title, about, figure in (
        (False, "The links found, strongest first", f"{STRENGTH} {SUPPORT}", "Support"),
        (True, "The links assumed", f"Each is from a treatment, or was given by the user. {EVIDENCE}", "Evidence"),
    ):
        rows = [
            [
                _button(link, link.described(model)),
                f"{model.graph.edges[link.ends]['strength']:.2f}",
                f"{link.support:.0%}",
            ]
            for link in kept
            if (link.kind in ASSUMED) == is_assumed
        ]
        if rows:
            parts += [blocks.heading(title), blocks.note(about), blocks.table(["Link", "Strength", figure], rows)]
    return blocks.join(*parts)


def show_link(model: Model, cause: str, effect: str) -> None:
    votes = model.votes[(model.votes["cause"] == cause) & (model.votes["effect"] == effect)]
    kept = next((link for link in links_of(model.graph) if link.ends == (cause, effect)), None)
    link = kept or Link(cause, effect, "near")
    edge = model.graph.edges[cause, effect] if kept else votes.iloc[0] if len(votes) else {"support": 0.0}
    tiles = [
        (f"{edge['support']:.0%}", "evidence" if link.kind in ASSUMED else "support"),
        *([(f"{edge['strength']:.2f}", "strength")] if kept else []),
    ]
    blocks.write(
        blocks.heading(link.described(model)),
        blocks.figures(tiles),
        blocks.note(
            IN_A_LOOP if not kept and edge["support"] > 0.5 else ORIGINS[link.kind],
            " ",
            EVIDENCE if link.kind in ASSUMED else SUPPORT,
        ),
    )
    if kept and cause != "hidden":
        rate = f"Change in {wording.titled(model.schema.variables[effect])} per {wording.one(model.schema.time_unit)}"
        rate = f"Hazard ratio of {label(model, effect)}" if effect in model.schema.events else rate
        caption = blocks.join(blocks.strong(rate), blocks.quiet(f", against a typical {label(model, cause)}"))
        figure = relation_figure(model, cause, effect, model.relation(cause, effect))
        live.charts([live.Panel("relation", caption, f"{rate} for each value of the cause", figure)], "relation")


def relation_figure(model: Model, cause: str, effect: str, relation: pd.DataFrame) -> Spec:
    column, is_event = model.schema.variables[cause], effect in model.schema.events
    factor = 1 if is_event else model.schema.variables[effect].factor
    x = relation["value"].tolist()
    mean, low, high = ((relation[name] * factor).tolist() for name in ("mean", "min", "max"))
    levels = [plain_text(level) for level in column.levels]
    ticks = (
        {"tickvals": list(range(len(levels))), "ticktext": levels, "range": [-0.1, len(levels) - 0.9]} if levels else {}
    )
    return spec(
        [
            *band(x, low, high, TREATED, uid="bound"),
            line(x, mean, TREATED, "Ratio" if is_event else "Change", "%{y:.3~g}", width=2.6),
        ],
        230,
        showlegend=False,
        margin={"l": 40, "r": 8, "t": 8, "b": 40},
        xaxis=axis(plain_text(f"{column.label} ({column.unit})" if column.unit else column.label), **ticks),
        yaxis=axis(type="log", nticks=6, minorloglabels="complete")
        if is_event
        else axis(zeroline=True, zerolinecolor="rgba(125,135,148,0.6)"),
    )


def _importance(link: Link) -> tuple[bool, float]:
    return link.kind == "hidden", -link.weight


def _button(link: Link, text: str) -> Markup:
    return blocks.pick_button(json.dumps(link.ends), text)


def _support(link: Link) -> str:
    return "assumed" if link.kind in ASSUMED else f"{link.support:.0%}"
