import contextlib

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctp_engine.errors import InputError
from ctp_engine.graphs.comparison import compare_graphs
from ctp_engine.graphs.export import FORMATS, export_graph
from ctp_engine.graphs.reading import MAX_GRAPH_BYTES, read_graph

GRAPHML = b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph edgedefault="directed">'
AWKWARD = [
    "Aβ42",
    "+++",
    "a;=1",
    "=1+1",
    "<b>x</b>",
    'say "ah"',
    "a -> b",
    "alk.phos",
    "Größe",
    "back\\",
    "a,b;c",
    "node",
    "-5",
    "{x}",
    "007",
]


def learned(edges):
    graph = nx.DiGraph()
    graph.add_node("hidden", role="hidden")
    graph.add_edges_from(edges, support=0.75, strength=0.2, sign=-1, origin="learned")
    return graph


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(edges=st.sets(st.tuples(st.sampled_from(AWKWARD), st.sampled_from(AWKWARD))))
def test_an_exported_graph_reads_back_the_same(format, edges):
    assert set(read_graph(export_graph(learned(edges), format).encode()).edges) == edges


def test_exports_keep_what_each_format_can_say():
    graph = learned([("hidden", "=cmd")])
    assert export_graph(graph) == "cause,effect,support,strength,sign,origin\nhidden,'=cmd,0.75,0.2,-1,learned\n"
    assert export_graph(graph, "dagitty") == 'dag {\n"hidden" [latent]\n"=cmd"\n"hidden" -> "=cmd"\n}\n'
    assert "arrowhead=tee" in export_graph(graph, "dot")
    assert nx.parse_graphml(export_graph(graph, "graphml")).edges["hidden", "=cmd"] == graph.edges["hidden", "=cmd"]


@pytest.mark.parametrize(
    "content",
    [
        b'dag {\nbb="0,0,1,1"\na [exposure,pos="0.1,-0.2"]\na -> b [pos="1,2"]\nc <- a\nb -> c\n}',
        b"// drawn by hand\nstrict digraph G { node [shape=box]; a -> {b c}; /* c -> a */ b->c }",
        b"digraph { subgraph cluster_0 { label=early; a -> b -> c } a -> c }",
        b"digraph { a:e -> b:port:w, c; c -> b [dir=back] }",
        b"digraph { { edge [dir=back]; b -> a; c -> a [color=red] } b -> c; c -> a [dir=none] }",
        b'digraph { 0 [name=a]; 1 [label="b\\n"]; 2 [label=<<b>c</b>>, xlabel=d]; 0 -> 1 -> 2; 0 -> 2 [label=x] }',
        b"dag { a -> b; b -> c; a -> c; c -- a; b @-> a }",
        b"Graph Nodes:\na;b;c\n\nGraph Edges:\n1. a --> b dd nl\n2. b --> c\n3. a --> c\n4. c o-> a\n5. b --- a\n",
        GRAPHML + b'<edge source="a" target="b"/><edge source="a" target="c"/><edge source="b" target="c"/>'
        b'<edge source="c" target="a" directed="false"/></graph></graphml>',
        "From;To\r\na;b\r\n\r\n a ; c\r\nb;c\r\n".encode("utf-16"),
        "effect\tcause\nb\ta\nc\ta\nc\tb\n".encode("utf-8-sig"),
        b"cause,effect,kept\na,b,True\na,c,True\nb,c,True\nc,a,False\n",
    ],
)
def test_graphs_as_people_write_them(content):
    graph = read_graph(content)
    assert (set(graph), set(graph.edges)) == ({"a", "b", "c"}, {("a", "b"), ("a", "c"), ("b", "c")})


def test_a_two_headed_arrow_is_a_hidden_common_cause():
    assert set(read_graph(b"dag { a <-> b }").edges) == {("hidden", "a"), ("hidden", "b")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "columns cause and effect"),
        (b"cause,effect\na,\n", "Line 2 .* lacks"),
        (b"graph {\na ~ b }", "Line 2 .* '~'"),
        (
            GRAPHML
            + b'<node id="a" yfiles.foldertype="group"><graph>' * 2000
            + b"</graph></node>" * 2000
            + b"</graph></graphml>",
            "nested too deeply",
        ),
        (b"dag { a -> b", "closing brace"),
        (b"<graphml", "looks like GraphML"),
        (b'<!DOCTYPE x [<!ENTITY a "b">]><graphml/>', "entities"),
        ("\n".join(nx.generate_graphml(nx.path_graph(2))).encode(), "undirected"),
        (b"dag { {" + b"a " * 300 + b"} -> {" + b"b " * 300 + b"} }", "50,000 edges"),
        (b"dag " + b"{a " * 5000 + b"}" * 5000, "nests its braces"),
        (b" " * (MAX_GRAPH_BYTES + 1), "larger than 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_graph_is_refused_with_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read_graph(content)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.sampled_from([b"", b"dag {", b"cause,effect\n", b"<"]), st.binary() | st.text('ab{}[]"-><=\n ,').map(str.encode)
)
def test_any_bytes_give_a_graph_or_an_input_error(opening, rest):
    with contextlib.suppress(InputError):
        assert isinstance(read_graph(opening + rest), nx.DiGraph)


def test_a_node_is_matched_by_its_label_or_else_its_id_and_undirected_edges_are_told():
    found = compare_graphs(
        learned([("a", "b")]), read_graph(b'digraph { x [label=A]; b [label="Other"]; x -> b; b -- x }')
    )
    assert (found.shared, found.unknown) == ((("a", "b"),), ())
    assert "1 edge without a direction" in found.notes[0]
