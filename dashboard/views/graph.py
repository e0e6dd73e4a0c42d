"""The learned graph: what causes what, how sure the model is, and how that compares with another graph."""

import json
from functools import partial

import networkx as nx
import streamlit as st
from markupsafe import Markup

from ctp_engine import InputError, Model, demo_truth
from ctp_engine.graphs import FORMATS, MAX_GRAPH_BYTES, Comparison, compare_graphs, export_graph, read_graph
from ctp_engine.plots import graph_chart
from ctp_engine.text import counted

from .. import blocks, escaping, live, state
from ..diagram import details
from ..diagram.canvas import Picture
from ..diagram.drawing import Diagram
from ..diagram.links import Link, compared, label, links_of, near_misses
from ..diagram.matrix import matrix
from ..study import Study, choose_study

VIEWS = ("Graph", "Neighbours", "Matrix")
KINDS = ("shared", "missing", "extra", "reversed")
ROOM = (680, 480)
MAX_NODES_FOR_GRAPH = 30  # nodes, past which the page opens on the matrix
MAX_LINKS_FOR_BACKGROUND = 16  # links, past which it opens on the features alone


def show() -> None:
    study = choose_study(Model)
    model, chosen_key = study.model, f"chosen-{study.key}"
    graph, features = model.graph, model.schema.outcomes
    chosen = state.get(chosen_key, ())
    centre = chosen[-1] if chosen else max(features, key=graph.degree)

    def choose(picked: str) -> None:
        names = tuple(json.loads(picked))
        state.put(chosen_key, () if names == chosen else names)

    with st.sidebar:
        first = "Graph" if len(graph) <= MAX_NODES_FOR_GRAPH else "Matrix"
        view = state.choice(st.segmented_control, "View", f"view-{study.key}", first, options=VIEWS, required=True)
        if view == "Neighbours":
            names = {"options": list(graph), "format_func": partial(label, model)}
            state.control(
                st.selectbox, "Around", f"around-{study.key}", centre, lambda to: state.put(chosen_key, (to,)), **names
            )
        few = len(graph.edges) <= MAX_LINKS_FOR_BACKGROUND
        background = state.choice(st.toggle, "Traits, drugs and hidden cause", f"background-{study.key}", few)
        near = state.choice(st.toggle, "Near misses", "near", False, help="Links that only some of the models have.")
        percent = {"min_value": 5, "max_value": 100, "step": 5, "format": "%d%%"}
        least = state.choice(st.slider, "With support of at least", "votes", 10, **percent) if near else 100
        comparison = _comparison(study)

    links = links_of(graph) + (near_misses(model, least / 100) if near else [])
    links = compared(links, comparison) if comparison else links
    nodes = set(graph) if background else set(features)
    if view == "Neighbours":
        nodes = {centre, *(name for link in links if centre in link.ends for name in link.ends if name in nodes)}
    links = [link for link in links if set(link.ends) <= nodes and (view != "Neighbours" or centre in link.ends)]
    picture = _picture(study, str(view), nodes, links, chosen, centre)

    with st.container(horizontal=True, vertical_alignment="center", key="ctp-head"):
        blocks.write(blocks.title("What causes what", _summary(graph, features, links, near, comparison)))
        with st.popover("Export"):
            save = partial(st.download_button, on_click="ignore", width="stretch")
            save("The whole graph (SVG)", partial(_whole_picture, study), "graph.svg", "image/svg+xml")
            save("This view as it is shown (SVG)", picture.file, "graph-view.svg", "image/svg+xml")
            for name, form in FORMATS.items():
                save(form.label, partial(export_graph, graph, name), f"graph{form.suffix}", form.mime)
    with st.container(key="ctp-split"):
        left, right = st.columns([2.3, 1], gap="medium")
    with left:
        live.clickable(picture.markup(), "graph", choose, reveal="ctp-details")
    with right, st.container(key="ctp-details"):
        if len(chosen) == 2:
            details.show_link(model, *chosen)
        else:
            live.clickable(details.node_details(model, centre), "node", choose)
    below = _differences(study, comparison) if comparison else details.link_table(model, links)
    live.clickable(below, "links", choose, reveal="ctp-details")
    if state.choice(
        st.toggle, "The figure for a paper", "paper-figure", False, help="The whole graph, as in the model's report."
    ):
        live.charts(
            [live.Panel("figure", Markup(), "The causal graph, with each link's support", graph_chart(graph))], "figure"
        )
    live.load_plotly()


def _picture(
    study: Study, view: str, nodes: set[str], links: list[Link], chosen: tuple[str, ...], centre: str
) -> Picture:
    if view == "Matrix":
        return matrix(study.model, nodes, links, chosen)
    touching = {link.ends for link in links if link.ends == chosen or (len(chosen) == 1 and chosen[0] in link.ends)}
    looks = {} if len(chosen) == 2 else {centre: "chosen"}
    return Diagram(study.model, nodes, links, ROOM, looks, touching or None, clickable=True).picture()


def _whole_picture(study: Study) -> str:
    graph = study.model.graph
    return Diagram(study.model, set(graph), links_of(graph), ROOM).picture().file()


def _summary(
    graph: nx.DiGraph, features: tuple[str, ...], links: list[Link], near: bool, comparison: Comparison | None
) -> str:
    among = counted(sum(link.kind == "learned" for link in links_of(graph.subgraph(features))), "link")
    events = sum(graph.nodes[name]["role"] == "event" for name in features)
    nodes = counted(len(features) - events, "feature") + f" and {counted(events, 'event')}" * bool(events)
    sentences = [f"The model found {among} among {nodes}."]
    if comparison:
        counts = ", ".join(f"{len(getattr(comparison, kind))} {kind}" for kind in KINDS)
        differing = {edge for kind in KINDS[1:] for edge in getattr(comparison, kind)}
        unseen = len(differing - {link.ends for link in links})
        sentences.append(
            f"Against the other graph: {counts}."
            + f" This view leaves out {counted(unseen, 'difference')}." * bool(unseen)
        )
    if near:
        sentences.append(f"Near misses shown: {sum(link.kind == 'near' for link in links)}.")
    return " ".join(sentences if len(sentences) > 1 else [*sentences, "Click a box or a link to inspect it."])


def _comparison(study: Study) -> Comparison | None:
    truth = demo_truth(study.demo) if study.demo else None
    options = ["Nothing", *(["The true graph"] if truth else []), "An uploaded graph"]
    choice = state.choice(st.radio, "Compare with", f"compare-{study.key}", "Nothing", options=options)
    reference = truth.graph if truth and choice == "The true graph" else None
    labels = {name: column.label for name, column in study.model.schema.variables.items()}
    try:
        if choice == "An uploaded graph":
            reference = _uploaded_graph(study)
        return None if reference is None else compare_graphs(study.model.graph, reference, labels)
    except InputError as error:
        st.error(escaping.markdown(error))
        return None


def _uploaded_graph(study: Study) -> nx.DiGraph | None:
    """The file is kept by its study, since an uploader forgets on another page."""
    key = f"reference-{study.key}"
    if (kept := state.get(key)) is None:

        def keep() -> None:
            if upload := st.session_state[f"file-{key}"]:
                state.put(key, (upload.name, upload.getvalue()))

        about = "CSV with the columns cause and effect, GraphML, DOT, or DAGitty's or Tetrad's text"
        st.file_uploader(about, key=f"file-{key}", on_change=keep, max_upload_size=MAX_GRAPH_BYTES >> 20)
        return None
    name, content = kept
    st.button(escaping.markdown(f"Remove {name}"), on_click=state.put, args=(key, None), icon=":material/close:")
    return read_graph(content)


def _differences(study: Study, comparison: Comparison) -> Markup:
    rows = [
        [kind.capitalize(), label(study.model, cause), label(study.model, effect)]
        for kind in KINDS[1:]
        for cause, effect in getattr(comparison, kind)
    ]
    return blocks.join(
        blocks.heading("Against the other graph"),
        blocks.table(["In the learned graph", "Cause", "Effect"], rows, 3) if rows else "No link differs.",
        blocks.note("Links from the hidden cause are not compared."),
        blocks.cautions(comparison.notes),
    )
