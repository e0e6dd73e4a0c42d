"""Reading a causal graph that a user brings: an edge list in CSV, GraphML, DOT or DAGitty text."""

import csv
import io
import os
import re
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import ParseError

import networkx as nx
from charset_normalizer import from_bytes

from ctp_engine.errors import InputError
from ctp_engine.graphs.dot import is_dot, parse_dot

MAX_GRAPH_BYTES = 2**20
_HEADERS = (("cause", "effect"), ("from", "to"), ("source", "target"))
_DEFUSING_APOSTROPHE = re.compile(r"^'(?=[=+\-@])")


def read_graph(source: str | os.PathLike[str] | bytes) -> nx.DiGraph:
    """The graph in a file, given by its path or its bytes. The content decides the format, not the name."""
    if not isinstance(source, bytes):
        try:
            with Path(source).open("rb") as file:
                source = file.read(MAX_GRAPH_BYTES + 1)
        except OSError as error:
            raise InputError(
                f"The graph file '{source!s}' cannot be read: {error.strerror}. Check the path."
            ) from error
    if len(source) > MAX_GRAPH_BYTES:
        raise InputError(f"The graph file is larger than {MAX_GRAPH_BYTES >> 20} MB. Give only its nodes and edges.")
    text = str(from_bytes(source, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "").lstrip("\ufeff").strip()
    if text.startswith("<"):
        return _from_graphml(text)
    return parse_dot(text) if is_dot(text) else _from_edge_list(text)


def _from_graphml(text: str) -> nx.DiGraph:
    if "<!ENTITY" in text:
        raise InputError("The GraphML file defines XML entities, which are not read. Export it again without them.")
    try:
        graph = nx.parse_graphml(text)
    except (ParseError, nx.NetworkXError, LookupError, ValueError, TypeError) as error:
        raise InputError(f"The file looks like GraphML but cannot be read ({error}). Export it again.") from error
    if not graph.is_directed():
        raise InputError("The GraphML file holds an undirected graph. Export it with directed edges.")
    # Editors such as yEd number the nodes and keep their names as labels.
    labels = nx.get_node_attributes(graph, "label")
    return nx.relabel_nodes(nx.DiGraph(graph), {node: str(name) for node, name in labels.items() if name})


def _from_edge_list(text: str) -> nx.DiGraph:
    for separator, names in product(",;\t", _HEADERS):
        try:
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
            header = [cell.strip().lower() for cell in next(rows, [])]
            if not set(names) <= set(header):
                continue
            graph: nx.DiGraph = nx.DiGraph()
            for row in rows:
                cells = dict(zip(header, map(str.strip, row), strict=False))
                ends = [_DEFUSING_APOSTROPHE.sub("", cells.get(name, "")) for name in names]
                if any(ends) and not all(ends):
                    raise InputError(f"Line {rows.line_num} of the graph lacks a cause or an effect. Give both.")
                # A table of votes also lists the edges that were turned down.
                if all(ends) and cells.get("kept", "").lower() != "false":
                    graph.add_edge(*ends)
            return graph
        except csv.Error:
            break
    raise InputError(
        "The file is not a graph that CTP reads. Give a CSV file with the columns cause and effect, "
        "or GraphML, DOT or DAGitty text."
    )
