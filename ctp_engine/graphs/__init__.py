"""Causal graphs as files, and how two graphs differ."""

from ctp_engine.graphs.comparison import Comparison, compare_graphs
from ctp_engine.graphs.export import FORMATS, export_graph
from ctp_engine.graphs.reading import MAX_GRAPH_BYTES, read_graph

__all__ = ["FORMATS", "MAX_GRAPH_BYTES", "Comparison", "compare_graphs", "export_graph", "read_graph"]
