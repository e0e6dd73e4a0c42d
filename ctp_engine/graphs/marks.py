"""What the marks at an edge's ends mean, in the files of Graphviz, DAGitty and Tetrad."""

from collections.abc import Sequence
from itertools import product

import networkx as nx

from ctp_engine.cohort.schema import HIDDEN

UNDIRECTED = "undirected"  # the graph's attribute that lists the pairs whose edge says no cause


def add_edges(graph: nx.DiGraph, left: Sequence[str], arrow: str, right: Sequence[str]) -> None:
    """Only a plain arrow is a cause. One with two heads is a hidden cause of both ends."""
    graph.add_nodes_from([*left, *right])
    if arrow in ("->", "-->"):
        graph.add_edges_from(product(left, right))
    elif arrow in ("<-", "<--"):
        graph.add_edges_from(product(right, left))
    elif arrow == "<->":
        graph.add_edges_from(product([HIDDEN], [*left, *right]))
    else:
        graph.graph.setdefault(UNDIRECTED, []).extend(product(left, right))
