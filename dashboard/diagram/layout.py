"""A layered layout, from causes to effects. It depends on the edges alone, so the same graph always looks the same."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, combinations, pairwise
from statistics import fmean

import networkx as nx

Edge = tuple[str, str]
Place = tuple[int, float]  # the layer, and the offset along it in pixels
Slot = str | tuple[Edge, int]  # a node, or where a long edge passes through a layer
SWEEPS = 8
LANE = 10.0  # the room that a passing edge takes


@dataclass(frozen=True)
class Layout:
    places: dict[str, Place]
    routes: dict[Edge, list[Place]]  # from the earlier layer to the later, also for an edge that runs back
    layers: int
    breadth: float


@lru_cache(maxsize=64)
def layered(edges: frozenset[Edge], node_breadth: float) -> Layout:
    """Sugiyama's steps: layers, an order within each that avoids crossings, and offsets near each slot's neighbours."""
    depth = _depths(edges)
    chains: dict[Edge, list[Slot]] = {}
    for edge in sorted(edges):
        first, last = sorted(edge, key=depth.__getitem__)
        chains[edge] = [first, *((edge, layer) for layer in range(depth[first] + 1, depth[last])), last]
    slots: nx.DiGraph = nx.DiGraph([pair for chain in chains.values() for pair in pairwise(chain)])
    layer_of = {slot: depth[slot] if isinstance(slot, str) else slot[1] for slot in slots}
    rows = [[slot for slot in slots if layer_of[slot] == layer] for layer in range(max(depth.values(), default=-1) + 1)]
    rows = _untangled(rows, slots)

    size = {slot: node_breadth if isinstance(slot, str) else LANE for slot in slots}
    offset = dict.fromkeys(slots, 0.0)
    for row in (rows + rows[::-1]) * SWEEPS:
        wanted = [fmean(offset[other] for other in nx.all_neighbors(slots, slot)) for slot in row]
        offset.update(zip(row, _spaced(wanted, [size[slot] for slot in row]), strict=True))
    low = min((offset[slot] - size[slot] / 2 for slot in slots), default=0.0)
    high = max((offset[slot] + size[slot] / 2 for slot in slots), default=0.0)
    place = {slot: (layer_of[slot], offset[slot] - low) for slot in slots}
    routes = {edge: [place[slot] for slot in chain] for edge, chain in chains.items()}
    return Layout({name: place[name] for name in depth}, routes, len(rows), high - low)


def _depths(edges: frozenset[Edge]) -> dict[str, int]:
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


def _untangled(rows: list[list[Slot]], slots: nx.DiGraph) -> list[list[Slot]]:
    rank = {slot: place / len(row) for row in rows for place, slot in enumerate(row)}
    tried = []
    for sweep in range(SWEEPS):
        neighbours, order = (slots.succ, rows[::-1]) if sweep % 2 else (slots.pred, rows)
        for row in order:
            row.sort(key=lambda slot, near=neighbours: fmean([rank[other] for other in near[slot]] or [rank[slot]]))  # type: ignore[misc]
            rank.update({slot: (place + 0.5) / len(row) for place, slot in enumerate(row)})
        gaps = [[(rank[slot], rank[other]) for slot in row for other in slots.succ[slot]] for row in rows]
        crossings = sum((a - c) * (b - d) < 0 for gap in gaps for (a, b), (c, d) in combinations(gap, 2))
        tried.append((crossings, [list(row) for row in rows]))
    return min(tried, key=lambda attempt: attempt[0])[1]


def _spaced(wanted: list[float], sizes: list[float]) -> list[float]:
    """The offsets nearest to those wanted that keep the order and do not overlap: pool adjacent violators."""
    least = [0.0, *accumulate((a + b) / 2 for a, b in pairwise(sizes))][: len(sizes)]
    pools: list[list[float]] = []
    for target, shift in zip(wanted, least, strict=True):
        pools.append([target - shift])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    levels = [level for pool in pools for level in [fmean(pool)] * len(pool)]
    return [level + shift for level, shift in zip(levels, least, strict=True)]
