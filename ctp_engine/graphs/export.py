"""A causal graph as text that other tools read: CSV, GraphML, Graphviz's DOT and DAGitty."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath

import networkx as nx
import pandas as pd

from ctp_engine.errors import InputError
from ctp_engine.tables.export import to_csv

EDGE_COLUMNS = ("support", "strength", "sign", "origin", "direction")
_SHAPES = {"static": "shape=box", "treatment": "shape=hexagon", "hidden": "style=dashed", "event": "shape=octagon"}


def edge_table(graph: nx.DiGraph) -> pd.DataFrame:
    """A row per edge, sorted: `cause`, `effect` and whichever of `EDGE_COLUMNS` the edges carry."""
    rows = [{"cause": cause, "effect": effect, **graph.edges[cause, effect]} for cause, effect in sorted(graph.edges)]
    columns = [name for name in EDGE_COLUMNS if all(name in row for row in rows)]
    return pd.DataFrame(rows, columns=["cause", "effect", *columns])


def _csv(graph: nx.DiGraph) -> str:
    return to_csv(edge_table(graph))


def _graphml(graph: nx.DiGraph) -> str:
    return "\n".join(['<?xml version="1.0" encoding="utf-8"?>', *nx.generate_graphml(graph, named_key_ids=True), ""])


def _roles(graph: nx.DiGraph) -> dict[str, str]:
    return nx.get_node_attributes(graph, "role", default="")


def _dot(graph: nx.DiGraph) -> str:
    lines = ["rankdir=LR"]
    for name, role in _roles(graph).items():
        lines.append(_quoted(name) + (f" [{_SHAPES[role]}]" if role in _SHAPES else ""))
    for edge in edge_table(graph).to_dict("records"):
        looks = [f"{name}={_quoted(f'{edge[name]:.3g}')}" for name in ("support", "strength", "sign") if name in edge]
        looks.append("arrowhead=tee" if edge.get("sign", 1) < 0 else "arrowhead=normal")
        lines.append(f"{_quoted(edge['cause'])} -> {_quoted(edge['effect'])} [{', '.join(looks)}]")
    return "digraph ctp {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _dagitty(graph: nx.DiGraph) -> str:
    lines = [_quoted(name) + (" [latent]" if role == "hidden" else "") for name, role in _roles(graph).items()]
    lines += [f"{_quoted(cause)} -> {_quoted(effect)}" for cause, effect in sorted(graph.edges)]
    return "dag {\n" + "".join(f"{line}\n" for line in lines) + "}\n"


def _quoted(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


@dataclass(frozen=True)
class GraphFormat:
    label: str
    suffix: str
    mime: str
    write: Callable[[nx.DiGraph], str]


FORMATS = {
    "csv": GraphFormat("CSV", ".csv", "text/csv", _csv),
    "graphml": GraphFormat("GraphML", ".graphml", "application/graphml+xml", _graphml),
    "dot": GraphFormat("DOT", ".dot", "text/vnd.graphviz", _dot),
    "dagitty": GraphFormat("DAGitty", ".dagitty", "text/plain", _dagitty),
}


def format_of(file_name: str | None) -> str:
    """The format that a file's ending asks for; CSV if it asks for none."""
    ending = PurePath(file_name or "").suffix.lower()
    return next((name for name, format in FORMATS.items() if format.suffix == ending), "csv")


def export_graph(graph: nx.DiGraph, format: str = "csv") -> str:
    """The graph in one of `FORMATS`."""
    if format not in FORMATS:
        raise InputError(f"There is no graph format called {format!r}. Choose from: {', '.join(FORMATS)}.")
    return FORMATS[format].write(graph)
