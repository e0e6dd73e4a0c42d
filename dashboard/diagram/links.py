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
NOT_SIMULATED = ("near", "missing")


@dataclass(frozen=True)
class Link:
    cause: str
    effect: str
    kind: str = "learned"  # or "required", "treatment", "hidden", "near", "missing"
    sign: int = 1
    weight: float = 0.5  # strength, as a share of the graph's strongest
    tag: str = ""  # a word written on it

    @property
    def ends(self) -> tuple[str, str]:
        return self.cause, self.effect

    @property
    def colour(self) -> str:
        by_kind = {"hidden": UNTREATED, "near": SERIES[2], "missing": SERIES[1]}
        return by_kind.get(self.kind, TREATED if self.sign > 0 else CONTRAST)

    @property
    def dashes(self) -> str:
        return {"hidden": "6 4", "treatment": "9 3 2 3", "near": "1 5", "missing": "3 4"}.get(self.kind, "none")

    @property
    def width(self) -> float:
        return 2.0 if self.kind in NOT_SIMULATED else 1.2 if self.kind == "hidden" else 1.1 + 3.2 * self.weight

    def described(self, model: Model) -> str:
        verbs = {"near": "may affect", "missing": "should affect", "hidden": "affects"}
        verb = verbs.get(self.kind, "raises" if self.sign > 0 else "lowers")
        return f"{label(model, self.cause)} {verb} {label(model, self.effect)}" + (f" ({self.tag})" if self.tag else "")


def label(model: Model, name: str) -> str:
    return HIDDEN_LABEL if name == "hidden" else str(model.schema.columns[name].label)


def pick_attributes(names: Iterable[str], text: str) -> str:
    """What makes an SVG element a button that reports a node, or the two ends of a link."""
    pick = escape(json.dumps(list(names)))
    return f'data-pick="{pick}" role="button" tabindex="0" aria-label="{escape(text)}"'


def links_of(graph: nx.DiGraph) -> list[Link]:
    strongest = max((graph.edges[edge]["strength"] for edge in graph.edges), default=0.0) or 1.0
    return [
        Link(a, b, "hidden" if a == "hidden" else edge["origin"], edge["sign"], edge["strength"] / strongest)
        for a, b, edge in sorted(graph.edges(data=True), key=lambda edge: edge[:2])
    ]


def near_misses(model: Model, least_votes: float) -> list[Link]:
    """The links that were turned down, but had at least this share of the votes."""
    votes = model.votes
    close = votes[~votes["kept"] & (votes["support"] >= least_votes)]
    return [
        Link(row["cause"], row["effect"], "near", row["sign"], tag=f"{row['support']:.0%}")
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
        "required": "Given by the user",
        "treatment": "From a recorded treatment: always kept",
        "hidden": "From the hidden cause",
        "near": "Near miss: not simulated",
        "missing": "Missing: not simulated",
    }
    signs = [(Link("", "", sign=1, weight=0.3), "Raises"), (Link("", "", sign=-1, weight=0.3), "Lowers")]
    return signs + [(Link("", "", kind, weight=0.3), text) for kind, text in meanings.items() if kind in kinds]
