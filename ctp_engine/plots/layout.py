"""A layered layout, from causes to effects. It depends on the edges alone, so the same graph always looks the same.

No library serves here: Graphviz, igraph and grandalf are not permissively licensed, and fast-sugiyama 0.5 ends the
process on the PBC graph.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, combinations, pairwise
from statistics import fmean

import networkx as nx

Edge = tuple[str, str]
Position = tuple[int, float]  # the layer, and the offset along it in pixels
Vertex = str | tuple[Edge, int]  # a node, or a dummy where a long edge passes through a layer
SWEEPS = 8
LANE = 10.0  # the room that a passing edge takes


@dataclass(frozen=True)
class LayeredLayout:
    positions: dict[str, Position]
    routes: dict[Edge, list[Position]]  # from the earlier layer to the later, also for an edge that runs back
    layers: int
    breadth: float


@lru_cache(maxsize=64)
def layered(edges: frozenset[Edge], node_breadth: float) -> LayeredLayout:
    """Sugiyama's steps: layers, an order within each that avoids crossings, and offsets near each one's neighbours."""
    depth = _assign_layers(edges)
    chains: dict[Edge, list[Vertex]] = {}
    for edge in sorted(edges):
        first, last = sorted(edge, key=depth.__getitem__)
        chains[edge] = [first, *((edge, layer) for layer in range(depth[first] + 1, depth[last])), last]
    subdivided: nx.DiGraph = nx.DiGraph([pair for chain in chains.values() for pair in pairwise(chain)])
    layer_of = {vertex: depth[vertex] if isinstance(vertex, str) else vertex[1] for vertex in subdivided}
    rows = [
        [vertex for vertex in subdivided if layer_of[vertex] == layer]
        for layer in range(max(depth.values(), default=-1) + 1)
    ]
    rows = _reduce_crossings(rows, subdivided)

    size = {vertex: node_breadth if isinstance(vertex, str) else LANE for vertex in subdivided}
    offset = dict.fromkeys(subdivided, 0.0)
    for row in (rows + rows[::-1]) * SWEEPS:
        wanted = [fmean(offset[other] for other in nx.all_neighbors(subdivided, vertex)) for vertex in row]
        offset.update(zip(row, _separate(wanted, [size[vertex] for vertex in row]), strict=True))
    low = min((offset[vertex] - size[vertex] / 2 for vertex in subdivided), default=0.0)
    high = max((offset[vertex] + size[vertex] / 2 for vertex in subdivided), default=0.0)
    position = {vertex: (layer_of[vertex], offset[vertex] - low) for vertex in subdivided}
    routes = {edge: [position[vertex] for vertex in chain] for edge, chain in chains.items()}
    return LayeredLayout({name: position[name] for name in depth}, routes, len(rows), high - low)


def _assign_layers(edges: frozenset[Edge]) -> dict[str, int]:
    """Each node's layer. An edge that would close a feedback loop is laid out backwards."""
    forward: nx.DiGraph = nx.DiGraph()
    forward.add_nodes_from(sorted({name for edge in edges for name in edge}))
    for cause, effect in sorted(edges):
        forward.add_edge(*((effect, cause) if nx.has_path(forward, effect, cause) else (cause, effect)))
    depth = {name: layer for layer, names in enumerate(nx.topological_generations(forward)) for name in names}
    for name in sorted(depth, key=lambda name: -depth[name]):
        if forward.out_degree(name) > forward.in_degree(name):  # moving it up to its effects shortens its edges
            depth[name] = min(depth[effect] for effect in forward.succ[name]) - 1
    return depth


def _reduce_crossings(rows: list[list[Vertex]], subdivided: nx.DiGraph) -> list[list[Vertex]]:
    """Barycentre sweeps in both directions, keeping the order with the fewest crossings."""
    rank = {vertex: position / len(row) for row in rows for position, vertex in enumerate(row)}
    tried = []
    for sweep in range(SWEEPS):
        neighbours, order = (subdivided.succ, rows[::-1]) if sweep % 2 else (subdivided.pred, rows)
        for row in order:
            barycentre = {each: fmean([rank[other] for other in neighbours[each]] or [rank[each]]) for each in row}
            row.sort(key=barycentre.__getitem__)
            rank.update({vertex: (position + 0.5) / len(row) for position, vertex in enumerate(row)})
        gaps = [[(rank[vertex], rank[other]) for vertex in row for other in subdivided.succ[vertex]] for row in rows]
        crossings = sum((a - c) * (b - d) < 0 for gap in gaps for (a, b), (c, d) in combinations(gap, 2))
        tried.append((crossings, [list(row) for row in rows]))
    return min(tried, key=lambda attempt: attempt[0])[1]


def _separate(wanted: list[float], sizes: list[float]) -> list[float]:
    """The offsets nearest to those wanted that keep the order and do not overlap: pool adjacent violators."""
    least = [0.0, *accumulate((a + b) / 2 for a, b in pairwise(sizes))][: len(sizes)]
    pools: list[list[float]] = []
    for target, shift in zip(wanted, least, strict=True):
        pools.append([target - shift])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    levels = [level for pool in pools for level in [fmean(pool)] * len(pool)]
    return [level + shift for level, shift in zip(levels, least, strict=True)]
