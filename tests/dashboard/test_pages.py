"""The graph, cohort and model pages, and what all pages share."""

import io

import networkx as nx
import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe

import ctp_engine as ctp
from benchmarks.browsing import is_rounded
from ctp_engine.demos import demo_truth
from ctp_engine.graphs.comparison import compare_graphs
from dashboard.scenario.opening import opening_question
from dashboard.study import demo_study, demo_title

pytestmark = pytest.mark.browser
PAGES = ["What if", "Cohort", "Graph", "Model", "Give a drug?", "Your patients", "Fit your own"]
OURS = "[data-testid=stHtml], .ctp-panels, .ctp-clickable, .ctp-slider"


def test_the_graph_can_be_inspected_compared_and_exported(visit):
    model, tab = ctp.load("alzheimer"), visit("graph")
    strengths = [f"{strength:.2f}" for *_, strength in model.graph.edges(data="strength")]
    assert sorted(row[1] for row in tab.rows(".st-key-links")) == sorted(strengths)
    tab.page.locator(".st-key-links button").first.click()
    assert "Support is the share of the models" in tab.settle().text
    assert tab.page.locator("[data-name=relation] .scatterlayer .trace").count() > 0

    found = compare_graphs(model.graph, demo_truth("alzheimer").graph)
    assert f"{len(found.shared)} shared, {len(found.missing)} missing" in tab.click("The true graph").text
    assert "Near misses shown" in tab.click("Near misses").click("Matrix").text
    exported = nx.read_graphml(io.BytesIO(tab.click("Export").download("GraphML")))
    assert set(exported.edges) == set(model.graph.edges)


def test_the_cohort_page_ranks_patients_as_the_engine_does_and_opens_one(visit):
    study, tab = demo_study("alzheimer"), visit("cohort")
    question = opening_question(study)
    table = pd.read_csv(io.BytesIO(tab.download("Numbers as CSV")))
    name, _, _, difference, *_ = tab.rows(".st-key-gains")[0]
    assert name == table[table["supported"]].sort_values("effect")["patient"].iloc[0]
    patient = study.patients.select(name)
    now = patient.times[-1]
    effect = study.model.effect(patient, [now + question.ahead], ctp.Hold("tau", question.treatment.value, now))
    effect = effect.with_risks()
    assert is_rounded(difference, [100 * effect.mean[0, effect.features.index(question.outcome)]])
    assert f"Patient {name}" in tab.click(name).text


def test_the_model_page_tells_the_card_and_the_limits(visit):
    card, tab = ctp.load("pbc").card, visit("model").choose("Model", demo_title("pbc"))
    for shown in (card["validation"]["verdict"], card["source"]["credit"], "if no event came first"):
        assert shown in tab.text


@pytest.mark.parametrize("name", ["hao", "zheng", "mm25", "mm50"])
@pytest.mark.slow
def test_every_page_works_on_the_papers_models(visit, name):
    tab = visit(f"?model={name}")
    assert tab.page.locator(".ctp-panel .scatterlayer .trace").count() > 0
    for page, shown in (("Cohort", "Who gains most"), ("Graph", "What causes what"), ("Model", demo_title(name))):
        assert shown in tab.go(page).text
        assert tab.page.get_by_test_id("stAlert").count() == 0


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.slow
def test_a_scan_finds_no_serious_barrier_in_our_content(visit, dark):
    tab = visit(dark=dark)
    for page in PAGES:
        found = Axe().run(tab.go(page).page, context=OURS).response["violations"]
        serious = [
            (rule["id"], rule["nodes"][0]["html"]) for rule in found if rule["impact"] in ("serious", "critical")
        ]
        assert serious == [], page


def test_on_a_tablet_nothing_scrolls_sideways(visit):
    main = visit(size=(820, 1100)).page.get_by_test_id("stMain")
    assert main.evaluate("main => main.scrollWidth <= main.clientWidth")
