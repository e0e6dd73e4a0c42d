"""A causal graph as a chart, in layers from causes to effects."""

import networkx as nx

from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.plots.layout import layered
from ctp_engine.plots.style import CONTRAST, TREATED, UNTREATED, Spec, axis, line, plain_text, spec

_SYMBOLS = {"static": "square", "treatment": "hexagon", "event": "diamond"}
_BREADTH = 72.0  # of a node, in pixels


def graph_chart(graph: nx.DiGraph) -> Spec:
    """A link is blue if it raises and orange if it lowers, fainter with less support, and dashed if it is assumed.
    Its support is written on it. A ring marks what the hidden cause moves, whose links would cover the others, and
    a treatment's links are drawn only with evidence."""
    drawn = frozenset(
        (cause, effect)
        for cause, effect, edge in graph.edges(data=True)
        if cause != HIDDEN and (edge.get("origin") != "treatment" or edge["support"] > 0.5)
    )
    layout = layered(drawn, _BREADTH)
    loose = sorted(set(graph) - set(layout.positions) - {HIDDEN})
    columns = max(layout.layers, 3)
    below = {
        name: (place % columns, layout.breadth + _BREADTH * (place // columns + 0.5))
        for place, name in enumerate(loose)
    }
    positions, traces = layout.positions | below, []
    for (cause, effect), route in layout.routes.items():
        edge, route = graph.edges[cause, effect], route if route[0] == positions[cause] else route[::-1]
        colour = {"raises": TREATED, "lowers": CONTRAST}.get(edge.get("direction", ""), UNTREATED)
        dash = "solid" if edge.get("origin", "learned") == "learned" else "5px,4px"
        x, y = ([point[side] for point in route] for side in (0, 1))
        head = {
            "symbol": "arrow",
            "angleref": "previous",
            "size": [0] * (len(x) - 1) + [11],
            "standoff": [0] * (len(x) - 1) + [12],
            "color": colour,
        }
        support = edge.get("support", 1.0)
        traces.append(
            line(x, y, colour, width=1.5, dash=dash)
            | {"mode": "lines+markers", "marker": head, "opacity": 0.15 + 0.85 * support**2}
        )
        if "support" in edge:
            place = {"x": [0.62 * x[0] + 0.38 * x[1]], "y": [0.62 * y[0] + 0.38 * y[1]], "mode": "text"}
            traces.append(place | {"text": [f"{support:.0%}"], "textfont": {"size": 10}, "hoverinfo": "skip"})
    nodes = [graph.nodes[name] for name in positions]
    labels = [plain_text(node.get("label", name)) for name, node in zip(positions, nodes, strict=True)]
    marker = {
        "size": 13,
        "color": UNTREATED,
        "symbol": [_SYMBOLS.get(node.get("role", ""), "circle") for node in nodes],
    }
    x, y = ([point[side] for point in positions.values()] for side in (0, 1))
    traces.append(
        {
            "x": x,
            "y": y,
            "mode": "markers+text",
            "text": labels,
            "textposition": "top center",
            "marker": marker,
            "hoverinfo": "text",
        }
    )
    if ringed := [positions[name] for name in positions if graph.has_edge(HIDDEN, name)]:
        ring = {"symbol": "circle-open", "size": 20, "color": UNTREATED}
        place = {"x": [each[0] for each in ringed], "y": [each[1] for each in ringed], "mode": "markers"}
        traces = [trace | {"showlegend": False} for trace in traces]
        traces.append(place | {"marker": ring, "name": "Moved by a hidden cause", "hoverinfo": "skip"})
    bottom = max(y, default=0) + _BREADTH / 2
    ranges = {
        "xaxis": axis(visible=False, range=[-0.4, max(x, default=0) + 0.4]),
        "yaxis": axis(visible=False, range=[bottom, -_BREADTH / 4]),
    }
    return spec(
        traces,
        max(int(bottom) + 40, 220),
        showlegend=bool(ringed),
        margin=dict.fromkeys("lrb", 10) | {"t": 30},
        **ranges,
    )
