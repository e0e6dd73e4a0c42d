"""A layered layout, from causes to effects. It depends on the edges alone, so the same graph always looks the same."""

from dataclasses import dataclass
from functools import lru_cache

import networkx as nx
from fast_sugiyama import from_edges

Edge = tuple[str, str]
Position = tuple[int, float]  # the layer, and the offset along it in pixels


@dataclass(frozen=True)
class LayeredLayout:
    positions: dict[str, Position]
    routes: dict[Edge, list[Position]]  # from the earlier layer to the later, also for an edge that runs back
    layers: int
    breadth: float


@lru_cache(maxsize=64)
def layered(edges: frozenset[Edge], node_breadth: float) -> LayeredLayout:
    """Sugiyama's method, with the graph's connected components side by side."""
    names = sorted({name for edge in edges for name in edge})
    # The library numbers nodes in the order of a set, which is the same in every process only for integers.
    numbered = sorted((names.index(cause), names.index(effect)) for cause, effect in edges)
    positions: dict[str, Position] = {}
    routes, breadth = {}, 0.0
    for points, _, _, segments in from_edges(numbered, vertex_spacing=node_breadth, dummy_vertices=True, dummy_size=0):
        across, along = zip(*(point for _, point in points), strict=True)
        shift, top = breadth + node_breadth / 2 - min(across), max(along)
        found = {int(node): (round((top - y) / node_breadth), x + shift) for node, (x, y) in points}
        breadth = max(across) + shift + node_breadth / 2
        positions |= {names[node]: position for node, position in found.items() if node < len(names)}
        # An edge that spans several layers passes through dummy nodes, which are numbered after the real ones.
        subdivided, dummies = nx.Graph(segments), [node for node in found if node >= len(names)]
        for cause, effect in (edge for edge in numbered if edge[0] in found):
            path = nx.shortest_path(subdivided.subgraph([cause, effect, *dummies]), cause, effect)
            routes[names[cause], names[effect]] = sorted(found[int(node)] for node in path)
    return LayeredLayout(positions, routes, 1 + max((layer for layer, _ in positions.values()), default=-1), breadth)
