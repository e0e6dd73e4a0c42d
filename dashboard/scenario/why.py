"""Why: the paths in the learned graph along which the treatment reaches the outcome."""

from itertools import islice, pairwise

import networkx as nx

from ..blocks import Markup, bullets, heading, join, note, strong
from ..diagram.drawing import Diagram
from ..diagram.links import label, links_of
from .case import Outlook, reach

MOST_NODES = 16
MOST_PATHS = 3


def explanation(outlook: Outlook) -> Markup:
    model, treated, outcome = outlook.case.study.model, outlook.treated, outlook.outcome
    graph = model.graph.subgraph({*outlook.places, *treated})
    reached = reach(graph, treated)
    on_path = reached & {outcome, *nx.ancestors(graph, outcome)}
    lit = {(cause, effect) for cause, effect in graph.subgraph(on_path).edges if effect not in treated}
    nodes = next((part for part in (set(graph), reached) if len(part) <= MOST_NODES), on_path) | {outcome, *treated}
    looks = dict.fromkeys(reached, "reached") | {outcome: "outcome"} | dict.fromkeys(treated, "treated")
    diagram = Diagram(model, nodes, links_of(graph.subgraph(nodes)), room=(980, 330), looks=looks, lit=lit)
    return join(
        heading("Why"),
        bullets(_paths(outlook, graph.edge_subgraph(lit))) if lit else "",
        diagram.markup(),
        note("Only the part of the graph that the treatment reaches is shown.") if len(nodes) < len(graph) else "",
    )


def _paths(outlook: Outlook, graph: nx.DiGraph) -> list[Markup]:
    """The strongest few paths, in words."""
    model, sentences = outlook.case.study.model, []
    for source in outlook.treated:
        if source not in graph or outlook.outcome not in graph or not nx.has_path(graph, source, outlook.outcome):
            continue
        paths = nx.shortest_simple_paths(
            graph, source, outlook.outcome, lambda a, b, edge: 1 / (edge["strength"] + 1e-9)
        )
        for path in islice(paths, MOST_PATHS):
            moves = [
                join(" raises " if graph.edges[edge]["sign"] > 0 else " lowers ", strong(label(model, edge[1])))
                for edge in pairwise(path)
            ]
            sentences.append(join(strong(label(model, source)), Markup(", which".join(moves)), "."))
    return sentences
