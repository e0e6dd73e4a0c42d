"""What the pages compute, without a browser."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ctp_engine as ctp
from ctp_engine.plots import layered
from dashboard import blocks, escaping, wording
from dashboard.diagram.details import link_table
from dashboard.diagram.links import Link, links_of
from dashboard.scenario import answer_text, link
from dashboard.scenario.opening import opening_question
from dashboard.scenario.question import Treatment, described
from dashboard.scenario.what_if import PatientCase, WhatIf
from dashboard.study import CACHED_RESULTS, Study, demo_study

BILIRUBIN = ctp.Column("bili", "Bilirubin", "mg/dL", sd=4.0)
ASCITES = ctp.Column("ascites", "Ascites", kind="yes_no", levels=("no", "yes"))


def numbers(text):
    return [float(part.replace("−", "-").replace(",", "")) for part in text.split(" to ")]


@settings(max_examples=100)
@given(
    untreated=st.floats(0, 1),
    treated=st.floats(0, 1),
    below=st.floats(0, 1),
    above=st.floats(0, 1),
    column=st.sampled_from([BILIRUBIN, ASCITES]),
)
def test_printed_figures_add_up_and_their_bounds_hold_the_real_ones(untreated, treated, below, above, column):
    low, high, factor = treated - untreated - below, treated - untreated + above, column.factor
    (before,), (after,), (difference,), bounds = map(
        numbers, answer_text.figures(column, untreated, treated, low, high)
    )
    assert after - before == pytest.approx(difference)
    assert bounds[0] - 1e-6 <= low * factor and high * factor <= bounds[1] + 1e-6


def test_values_are_worded_as_a_clinician_reads_them():
    assert [wording.amount(BILIRUBIN, 2.449), wording.amount(ASCITES, 0.352)] == ["2.4 mg/dL", "35%"]
    assert [wording.number(value, 1, signed=True) for value in (-0.04, -1234.56, 2)] == ["0.0", "−1,234.6", "+2.0"]
    assert [wording.span(1, "years"), wording.span(3, "age"), wording.moment(4.5, "years")] == [
        "1 year",
        "3 units of age",
        "year 4.5",
    ]
    assert wording.listed(list("abcdef")) == "a, b, c and 3 more"


def test_users_text_stays_text_in_html_markdown_and_charts():
    assert blocks.tag("p", "<i>&", blocks.strong("<b>")) == "<p>&lt;i&gt;&amp;<strong>&lt;b&gt;</strong></p>"
    assert blocks.pick_button('"x', "<") == '<button data-pick="&#34;x">&lt;</button>'
    assert escaping.markdown("[a](b) *c*") == r"\[a\]\(b\) \*c\*"
    assert ctp.plots.plain_text("<b>%{x}") == "&lt;b&gt;%&#123;x}"


def test_a_treatment_is_timed_from_the_last_visit_in_words_and_for_the_engine():
    study = demo_study("pbc")
    patient = study.patients.select("172")
    now, ramp = patient.times[-1], Treatment("bili", 1.0, "ramp", delay=-1, length=3)
    assert ramp.intervention(patient) == ctp.Ramp("bili", 1.0, {"172": now - 1}, {"172": now + 2})
    assert described((ramp,), study.model.schema) == "Bringing Bilirubin to 1 mg/dL over 3 years from 1 year ago"


def test_a_demos_question_survives_its_link_and_an_own_study_has_none():
    study = demo_study("alzheimer")
    shift = Treatment("tau", -5.0, "shift", delay=1.5, length=2.0)
    question = replace(opening_question(study), hidden=1, pins=((shift,),), layers=("truth",))
    assert link.read(study, link.written(study, question)) == question
    assert link.written(Study("Mine", study.model, study.patients), question) == {}


@pytest.mark.parametrize(
    "change",
    [
        {"ahead": "inf"},
        {"hide": "99"},
        {"do": "hold~age~1~0~0"},
        {"do": "ramp~tau~1~0~0"},
        {"do": "x"},
        {"patient": "?"},
    ],
)
def test_a_spoilt_link_is_refused(change):
    study = demo_study("alzheimer")
    with pytest.raises(ctp.InputError):
        link.read(study, link.written(study, opening_question(study)) | change)


def test_a_study_keeps_only_its_recent_results():
    study, computed = Study("Mine", None, None), []
    for key in [0, 1, 0, *range(2, CACHED_RESULTS + 1), 0, 1]:
        assert study.cached(key, partial(lambda key: computed.append(key) or key, key)) == key
    assert computed == [*range(CACHED_RESULTS + 1), 1]


@settings(max_examples=60)
@example(frozenset(demo_study("pbc").model.graph.edges))
@given(st.frozensets(st.permutations("abcdefg").map(lambda order: (order[0], order[1])), max_size=14))
def test_a_layout_routes_every_edge_layer_by_layer_and_keeps_the_nodes_apart(edges):
    layout = layered(edges, 40.0)
    for edge in edges:
        route = layout.routes[edge]
        assert {route[0], route[-1]} == {layout.positions[name] for name in edge}
        assert np.diff([layer for layer, _ in route]).tolist() == [1] * (len(route) - 1)
        assert route[0] == layout.positions[edge[0]] or not nx.is_directed_acyclic_graph(nx.DiGraph(list(edges)))
    for (layer, offset), (other_layer, other) in combinations(layout.positions.values(), 2):
        assert layer != other_layer or abs(offset - other) >= 39.9
    assert all(19.9 <= offset <= layout.breadth - 19.9 for _, offset in layout.positions.values())


@pytest.mark.parametrize(
    ("kind", "direction", "support", "words"),
    [
        ("learned", "raises", 1.0, "Albumin raises Bilirubin"),
        ("learned", "changes", 0.9, "Albumin affects Bilirubin (the direction changes)"),
        ("learned", "unclear", 0.6, "Albumin affects Bilirubin (the direction is unclear)"),
        ("treatment", "unclear", 0.1, "Albumin may affect Bilirubin"),
    ],
)
def test_a_links_words_say_no_more_than_the_models_do(kind, direction, support, words):
    assert Link("albumin", "bili", kind, direction, support=support).described(ctp.load("pbc")) == words


def test_a_drugs_links_are_listed_as_assumed_and_not_as_found():
    model = ctp.load("pbc")
    found, assumed = link_table(model, links_of(model.graph)).split("The links assumed")
    assert "D-penicillamine" not in found
    assert assumed.count(">D-penicillamine ") == len(model.schema.outcomes)


def test_the_sentence_says_what_the_members_say():
    study, said = demo_study("pbc"), set()
    question = opening_question(study)
    for feature, value in (("albumin", 4.0), ("bili", 1.0), ("trt", 1.0)):
        for outcome in set(study.model.schema.features) - {feature}:
            asked = replace(question, treatments=(Treatment(feature, value),), outcome=outcome)
            what_if = WhatIf(PatientCase(study, question.patient), asked)
            finding = what_if.sweep.effects[what_if.chosen].finding[what_if.row, what_if.positions[outcome]]
            sentence = answer_text.sentence(what_if, what_if.chosen)
            assert ("an unclear effect" in sentence) == (finding == "unclear")
            assert ("is likely to" in sentence or "might" in sentence) == (finding == "likely")
            assert finding != "unclear" or "a fall of" in sentence or "a rise of" in sentence
            said.add(finding)
    assert "unclear" in said
