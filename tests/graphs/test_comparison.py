import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctp_engine.errors import InputError
from ctp_engine.graphs.comparison import Comparison, compare_graphs

EDGES = st.sets(st.permutations("abcd").map(lambda order: (order[0], order[1])), min_size=1)


def test_each_edge_gets_one_verdict():
    learned = nx.DiGraph([("a", "b"), ("c", "b"), ("a", "d"), ("hidden", "a")])
    reference = nx.DiGraph([("A", "Bilirubin"), ("b", "c"), ("c", "d"), ("d", "d"), ("diet", "a"), ("hidden", "c")])
    assert compare_graphs(learned, reference, {"b": "bilirubin"}) == Comparison(
        shared=(("a", "b"),), missing=(("c", "d"),), extra=(("a", "d"),), reversed=(("c", "b"),), unknown=("diet",)
    )


@settings(max_examples=50, derandomize=True)
@given(EDGES, EDGES)
def test_f1_is_that_of_directed_edges(found, expected):
    learned = nx.DiGraph(list(found))
    learned.add_nodes_from("abcd")
    f1 = 2 * len(found & expected) / (len(found) + len(expected))
    assert compare_graphs(learned, nx.DiGraph(list(expected))).f1 == pytest.approx(f1)


def test_a_graph_of_other_columns_is_refused():
    with pytest.raises(InputError, match="none of the model's columns"):
        compare_graphs(nx.DiGraph([("a", "b")]), nx.DiGraph([("x", "y")]))
