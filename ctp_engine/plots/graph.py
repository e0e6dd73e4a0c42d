"""A causal graph as a chart, in layers from causes to effects."""

import networkx as nx

from ctp_engine.plots.layout import layered
from ctp_engine.plots.style import CONTRAST, TREATED, UNTREATED, Spec, axis, line, plain_text, spec

_SYMBOLS = {"static": "square", "treatment": "hexagon", "hidden": "circle-open", "event": "diamond"}
_BREADTH = 48.0  # of a node, in pixels


def graph_chart(graph: nx.DiGraph) -> Spec:
    """A link is blue if it raises and orange if it lowers, fainter with less support, and dashed if it is assumed or
    from the hidden cause. Its support is written on it."""
    layout = layered(frozenset(graph.edges), _BREADTH)
    loose = sorted(set(graph) - set(layout.positions))
    columns = max(layout.layers, 3)
    below = {
        name: (place % columns, layout.breadth + _BREADTH * (place // columns + 0.5))
        for place, name in enumerate(loose)
    }
    positions, traces = layout.positions | below, []
    for (cause, effect), route in layout.routes.items():
        edge, route = graph.edges[cause, effect], route if route[0] == positions[cause] else route[::-1]
        colour = {"raises": TREATED, "lowers": CONTRAST}.get(edge.get("direction", ""), UNTREATED)
        dash = "solid" if edge.get("origin", "learned") == "learned" and cause != "hidden" else "5px,4px"
        x, y = ([point[side] for point in route] for side in (0, 1))
        head = {
            "symbol": "arrow",
            "angleref": "previous",
            "size": [0] * (len(x) - 1) + [11],
            "standoff": 9,
            "color": colour,
        }
        support = edge.get("support", 1.0)
        traces.append(
            line(x, y, colour, width=1.5, dash=dash)
            | {"mode": "lines+markers", "marker": head, "opacity": 0.15 + 0.85 * support**2}
        )
        if "support" in edge and dash == "solid":
            place = {"x": [0.35 * x[-2] + 0.65 * x[-1]], "y": [0.35 * y[-2] + 0.65 * y[-1]], "mode": "text"}
            traces.append(place | {"text": [f"{support:.0%}"], "textfont": {"size": 10}, "hoverinfo": "skip"})
    nodes = [graph.nodes[name] for name in positions]
    labels = [plain_text(node.get("label", name)) for name, node in zip(positions, nodes, strict=True)]
    marker = {
        "size": 15,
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
    bottom = max(y, default=0) + _BREADTH / 2
    ranges = {
        "xaxis": axis(visible=False, range=[-0.4, max(x, default=0) + 0.4]),
        "yaxis": axis(visible=False, range=[bottom, -_BREADTH / 4]),
    }
    return spec(traces, max(int(bottom) + 40, 220), showlegend=False, margin=dict.fromkeys("lrtb", 10), **ranges)
