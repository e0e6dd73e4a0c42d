"""The links that a picture shows, and how each kind looks."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace

import networkx as nx
from markupsafe import escape

from ctp_engine import Model
from ctp_engine.graphs import Comparison
from ctp_engine.plots import CONTRAST, SERIES, TREATED, UNTREATED

HIDDEN_LABEL = "Hidden cause"
OUTSIDE_GRAPH = ("near", "missing")
ASSUMED = ("required", "treatment")  # every model simulates these, whatever the cohort says


@dataclass(frozen=True)
class Link:
    cause: str
    effect: str
    kind: str = "learned"  # or "required", "treatment", "hidden", "near", "missing"
    direction: str = "raises"  # or "lowers", "changes", "unclear"
    weight: float = 0.5  # strength, as a share of the graph's strongest
    support: float = 1.0
    tag: str = ""  # a word written on it

    @property
    def ends(self) -> tuple[str, str]:
        return self.cause, self.effect

    @property
    def colour(self) -> str:
        by_direction = {"raises": TREATED, "lowers": CONTRAST}.get(self.direction, UNTREATED)
        return {"near": SERIES[2], "missing": SERIES[1]}.get(self.kind, by_direction)

    @property
    def opacity(self) -> float:
        return 1.0 if self.kind in OUTSIDE_GRAPH else 0.25 + 0.75 * self.support**2

    @property
    def verb(self) -> str:
        if self.kind == "missing":
            return "should affect"
        if self.support <= 0.5 or self.kind == "near":
            return "may affect"
        return self.direction if self.direction in ("raises", "lowers") else "affects"

    @property
    def remark(self) -> str:
        """What the verb leaves unsaid."""
        if self.tag or self.verb != "affects" or self.kind == "hidden":
            return self.tag
        return "the direction changes" if self.direction == "changes" else "the direction is unclear"

    @property
    def dashes(self) -> str:
        return {"hidden": "6 4", "treatment": "9 3 2 3", "near": "1 5", "missing": "3 4"}.get(self.kind, "none")

    @property
    def width(self) -> float:
        return 2.0 if self.kind in OUTSIDE_GRAPH else 1.2 if self.kind == "hidden" else 1.1 + 3.2 * self.weight

    def described(self, model: Model) -> str:
        remark = f" ({self.remark})" if self.remark else ""
        hazard = "the hazard of " * (self.effect in model.schema.events)
        return f"{label(model, self.cause)} {self.verb} {hazard}{label(model, self.effect)}{remark}"


def label(model: Model, name: str) -> str:
    return HIDDEN_LABEL if name == "hidden" else str(model.schema.variables[name].label)


def pick_attributes(names: Iterable[str], text: str) -> str:
    """What makes an SVG element a button that reports a node, or the two ends of a link."""
    pick = escape(json.dumps(list(names)))
    return f'data-pick="{pick}" role="button" tabindex="0" aria-label="{escape(text)}"'


def links_of(graph: nx.DiGraph) -> list[Link]:
    strongest = max((graph.edges[edge]["strength"] for edge in graph.edges), default=0.0) or 1.0
    return [
        Link(
            a,
            b,
            "hidden" if a == "hidden" else edge["origin"],
            edge["direction"],
            edge["strength"] / strongest,
            edge["support"],
        )
        for a, b, edge in sorted(graph.edges(data=True), key=lambda edge: edge[:2])
    ]


def near_misses(model: Model, least_support: float) -> list[Link]:
    """The links that too few models have for the graph, but at least this share."""
    votes = model.votes
    close = votes[~votes["kept"] & (votes["support"] >= least_support)]
    return [
        Link(row["cause"], row["effect"], "near", "unclear", support=row["support"], tag=f"{row['support']:.0%}")
        for row in close.to_dict("records")
    ]


def compared(links: list[Link], comparison: Comparison) -> list[Link]:
    tags = dict.fromkeys(comparison.extra, "extra") | dict.fromkeys(comparison.reversed, "reversed")
    kept = [replace(link, tag=tags.get(link.ends, link.tag)) for link in links if link.ends not in comparison.missing]
    return kept + [Link(cause, effect, "missing", tag="missing") for cause, effect in comparison.missing]


def legend_links(links: list[Link]) -> list[tuple[Link, str]]:
    """A sample of each kind that is present."""
    kinds = {link.kind for link in links}
    meanings = {
        "required": "Assumed: given by the user",
        "treatment": "Assumed: from a recorded treatment",
        "hidden": "From the hidden cause",
        "near": "Near miss: only some models have it",
        "missing": "Missing from the learned graph",
    }
    samples = [(Link("", "", direction=word, weight=0.3), word.capitalize()) for word in ("raises", "lowers")]
    if any(link.remark.startswith("the direction") for link in links):
        samples.append((Link("", "", direction="unclear", weight=0.3), "Direction unclear or changing"))
    if any(link.opacity < 0.9 for link in links):
        samples.append((Link("", "", weight=0.3, support=0.5), "Fainter is less sure"))
    return samples + [(Link("", "", kind, "unclear", 0.3), text) for kind, text in meanings.items() if kind in kinds]
