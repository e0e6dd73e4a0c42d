"""Why: the paths in the learned graph along which the treatment reaches the outcome."""

from itertools import islice, pairwise

import networkx as nx
from markupsafe import Markup

from ..blocks import bullets, heading, join, note, strong
from ..diagram.drawing import Diagram
from ..diagram.links import label, links_of
from .what_if import WhatIf, with_descendants

MAX_NODES = 16
MAX_PATHS = 3


def explanation(what_if: WhatIf) -> Markup:
    model, treated, outcome = what_if.case.study.model, what_if.treated, what_if.outcome
    graph = model.graph.subgraph({*what_if.positions, *treated})
    reached = with_descendants(graph, treated)
    on_path = reached & {outcome, *nx.ancestors(graph, outcome)}
    lit = {(cause, effect) for cause, effect in graph.subgraph(on_path).edges if effect not in treated}
    nodes = next((part for part in (set(graph), reached) if len(part) <= MAX_NODES), on_path) | {outcome, *treated}
    looks = dict.fromkeys(reached, "reached") | {outcome: "outcome"} | dict.fromkeys(treated, "treated")
    diagram = Diagram(model, nodes, links_of(graph.subgraph(nodes)), room=(980, 330), looks=looks, lit=lit)
    return join(
        heading("Why"),
        bullets(_paths(what_if, graph.edge_subgraph(lit))) if lit else "",
        note("Any effect on the outcome runs along links that only some of the models have, which are not drawn here.")
        if outcome in what_if.affected and outcome not in reached
        else "",
        diagram.markup(),
        note("Only the part of the graph that the treatment reaches is shown.") if len(nodes) < len(graph) else "",
    )


def _paths(what_if: WhatIf, graph: nx.DiGraph) -> list[Markup]:
    """The strongest few paths, in words."""
    model, sentences = what_if.case.study.model, []
    verbs = {link.ends: link.verb for link in links_of(graph)}
    for source in what_if.treated:
        if source not in graph or what_if.outcome not in graph or not nx.has_path(graph, source, what_if.outcome):
            continue
        paths = nx.shortest_simple_paths(
            graph, source, what_if.outcome, lambda a, b, edge: 1 / (edge["strength"] + 1e-9)
        )
        for path in islice(paths, MAX_PATHS):
            moves = [join(f" {verbs[edge]} ", strong(label(model, edge[1]))) for edge in pairwise(path)]
            sentences.append(join(strong(label(model, source)), Markup(", which".join(moves)), "."))
    return sentences
