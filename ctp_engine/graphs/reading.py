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

MAX_BYTES = 2**20
MAX_EDGES = 50_000
_HEADERS = (("cause", "effect"), ("from", "to"), ("source", "target"))
_DEFUSING_APOSTROPHE = re.compile(r"^'(?=[=+\-@])")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = r"//[^\n]*+|\#[^\n]*+|/\*.*?(?:\*/|\Z)"
_OPENING = re.compile(
    rf"(?:\s|{_COMMENT})*+(?:strict\s++)?(?:digraph|graph|dag|pdag|mag|pag)\b[^{{,;]*+{{", re.I | re.S
)
_TOKEN = re.compile(
    rf"""(?P<skipped>[\s,;]++ | {_COMMENT} | \[(?:{_QUOTED}|[^\]"])*+\] | [\w.]++\s*+=\s*+(?:{_QUOTED}|[^\s;}}]++)
            | (?:node|edge|graph)(?=\s*+\[) | subgraph\b[^{{]*+)
        | (?P<arrow><->|->|<-|--) | (?P<brace>[{{}}]) | (?P<name>{_QUOTED}|[\w.]++) | (?P<other>.)""",
    re.X | re.S,
)


def read_graph(source: str | os.PathLike[str] | bytes) -> nx.DiGraph:
    """The graph in a file, given by its path or its bytes. The content decides the format, not the name."""
    if not isinstance(source, bytes):
        try:
            with Path(source).open("rb") as file:
                source = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(
                f"The graph file '{source!s}' cannot be read: {error.strerror}. Check the path."
            ) from error
    if len(source) > MAX_BYTES:
        raise InputError(f"The graph file is larger than {MAX_BYTES >> 20} MB. Give only its nodes and edges.")
    text = str(from_bytes(source, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "").lstrip("\ufeff").strip()
    if text.startswith("<"):
        return _from_graphml(text)
    if opening := _OPENING.match(text):
        return _from_arrows(text, opening.end() - 1)
    return _from_edge_list(text)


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


def _from_arrows(text: str, begin: int) -> nx.DiGraph:
    """DOT and DAGitty: names, or {groups of names}, joined by arrows. `a <-> b` is a hidden common cause."""
    graph: nx.DiGraph = nx.DiGraph()
    open_groups: list[tuple[list[str], list[str], str]] = []
    group: list[str] = []
    left: list[str] = []
    arrow = ""
    for token in _TOKEN.finditer(text, begin):
        kind, word = token.lastgroup, token.group()
        if kind == "skipped":
            continue
        if kind == "other" or word == "--" or (word == "}" and arrow) or (kind == "arrow" and (arrow or not left)):
            line = text.count("\n", 0, token.start()) + 1
            raise InputError(
                f"Line {line} of the graph has an unexpected {word!r}. Write each edge as cause -> effect."
            )
        if kind == "arrow":
            arrow = word
            continue
        if word == "{":
            if len(open_groups) > 20:
                raise InputError("The graph nests its braces more than 20 deep. Write each edge as cause -> effect.")
            open_groups.append((group, left, arrow))
            group, left, arrow = [], [], ""
            continue
        if word == "}":
            right, (group, left, arrow) = group, open_groups.pop()
            if not open_groups:
                return graph
        else:
            right = [re.sub(r'\\(["\\])', r"\1", word[1:-1]) if word.startswith('"') else word]
            graph.add_nodes_from(right)
        if arrow:
            _join(graph, left, arrow, right)
        group.extend(right)
        left, arrow = right, ""
    raise InputError("The graph ends before its closing brace. Check that the file is complete.")


def _join(graph: nx.DiGraph, left: list[str], arrow: str, right: list[str]) -> None:
    graph.graph["arrows"] = graph.graph.get("arrows", 0) + len(left) * len(right)
    if graph.graph["arrows"] > MAX_EDGES:
        raise InputError(f"The graph has more than {MAX_EDGES:,} edges. Give only those among the model's columns.")
    causes, effects = {"->": (left, right), "<-": (right, left), "<->": (["hidden"], left + right)}[arrow]
    graph.add_edges_from(product(causes, effects))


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
