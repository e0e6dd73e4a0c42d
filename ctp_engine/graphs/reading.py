"""Reading a causal graph that a user brings: an edge list in CSV, GraphML, DOT, or DAGitty's or Tetrad's text."""

import csv
import io
import os
import re
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import ParseError, fromstring, tostring

import networkx as nx

from ctp_engine.errors import InputError
from ctp_engine.graphs.dot import is_dot, parse_dot
from ctp_engine.graphs.marks import UNDIRECTED, add_edges
from ctp_engine.tables.delimited import decode
from ctp_engine.tables.export import restored

MAX_GRAPH_BYTES = 2**20
_HEADERS = (("cause", "effect"), ("from", "to"), ("source", "target"))
_TETRAD_EDGE = re.compile(r"^\d+\. (.+?) ([<o-]-[>o-]) (\S+)", re.M)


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
    text = (decode(source) or "").lstrip("\ufeff").strip()
    if not text:
        raise InputError("The graph file is empty. Give its columns cause and effect, or export it again.")
    if text.startswith("<"):
        return _by_label(_from_graphml(text))
    if text.startswith("Graph Nodes:"):
        return _from_tetrad(text)
    return _by_label(parse_dot(text)) if is_dot(text) else _from_edge_list(text)


def _by_label(graph: nx.DiGraph) -> nx.DiGraph:
    """Editors and igraph number the nodes and keep their names beside. A node's `id` is kept, in case it is the name.
    CTP's own files, whose nodes have roles, use the names."""
    labels = {node: own.get("name") or own.get("label") for node, own in graph.nodes(data=True) if "role" not in own}
    labels = {node: str(label) for node, label in labels.items() if label}
    nx.set_node_attributes(graph, {node: node for node in labels}, "id")
    return nx.relabel_nodes(graph, labels)


def _from_tetrad(text: str) -> nx.DiGraph:
    graph: nx.DiGraph = nx.DiGraph()
    nodes = text.partition("Graph Edges:")[0].removeprefix("Graph Nodes:")
    graph.add_nodes_from(filter(None, map(str.strip, re.split("[;,]", nodes))))
    for left, arrow, right in _TETRAD_EDGE.findall(text):
        add_edges(graph, [left], arrow, [right])
    return graph


def _from_graphml(text: str) -> nx.DiGraph:
    if "<!ENTITY" in text:
        raise InputError("The GraphML file defines XML entities, which are not read. Export it again without them.")
    try:
        # networkx refuses a graph with edges of both kinds, so the undirected ones are taken out first.
        root = fromstring(text)
        undirected = [
            (part, edge)
            for part in root.iterfind(".//{*}graph")
            for edge in part.iterfind("{*}edge[@directed='false']")
        ]
        for part, edge in undirected:
            part.remove(edge)
        graph = nx.parse_graphml(tostring(root, "unicode") if undirected else text)
    except RecursionError:
        raise InputError("The GraphML file is nested too deeply. Export the graph without groups.") from None
    except (ParseError, nx.NetworkXError, LookupError, ValueError, TypeError) as error:
        raise InputError(f"The file looks like GraphML but cannot be read ({error}). Export it again.") from error
    if not graph.is_directed():
        raise InputError("The GraphML file holds an undirected graph. Export it with directed edges.")
    directed: nx.DiGraph = nx.DiGraph(graph)
    directed.graph[UNDIRECTED] = [(edge.get("source"), edge.get("target")) for _, edge in undirected]
    return directed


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
                ends = [restored(cells.get(name, "")) for name in names]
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
        "GraphML, DOT, or the text of DAGitty or Tetrad."
    )
