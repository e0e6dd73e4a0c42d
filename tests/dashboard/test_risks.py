"""An event as the outcome, and naming the events of an upload."""

import re
import tomllib

import pytest

import ctp_engine as ctp
from benchmarks.browsing import is_rounded
from dashboard.study import demo_title
from models.build import PBC_TABLE

pytestmark = pytest.mark.browser
DEATH = "?model=pbc&patient={}&do=hold~bili~1~0~0&outcome=death&ahead=5"


def test_the_sentence_and_the_icons_give_the_engines_risk_as_visits_are_hidden(visit):
    model, patients = ctp.load("pbc"), ctp.demo_patients("pbc")
    patient = next(each for each in map(patients.select, patients.patients) if len(each.times) > 4)
    tab = visit(DEATH.format(patient.patients[0]))
    for hidden in (0, 3):
        tab.type("Hide the latest visits", hidden)
        seen = patient.take(patient.visit_number < len(patient.times) - hidden)
        now = seen.times[-1]
        risks = [model.risk(seen, [now + 5], do) for do in ((), ctp.Hold("bili", 1, now))]
        said = tab.page.inner_text(".ctp-live .ctp-answer")
        band = r"between (\d+) and (\d+)"
        counts = re.match(
            rf"Of 100 patients like this, (\d+) \w+ die within 5 years, {band}; .*\), (\d+), {band}\.", said
        ).groups()
        assert is_rounded(" ".join(counts), [100 * end[0, 0] for one in risks for end in (one.mean, one.min, one.max)])
        untreated, treated = map(int, counts[::3])
        icons = [tab.page.locator(f".ctp-live [role=img] i{look}").count() for look in (".ctp-either", "[class]", "")]
        assert icons == [min(untreated, treated), max(untreated, treated), 100]
    assert tab.page.locator("[data-name=death] .scatterlayer .trace").count() > 3
    assert "the risk of Death goes from" in tab.click("Dose and response").text or "too few values" in tab.text
    assert "risk of Death" in tab.click("Which lever matters most?").text
    assert "the risk of Death" in tab.go("Cohort").text


def test_the_graph_and_the_card_show_the_events(visit):
    tab = visit("graph").choose("Model", demo_title("pbc")).click("Bilirubin raises the hazard of Death")
    assert "Hazard ratio of Death" in tab.text
    death = ctp.load("pbc").card["validation"]["events"]["death"]
    assert death["verdict"] in tab.go("Model").text
    assert f"{death['horizons'][0]['kaplan_meier_brier']:.3f}" in tab.text


def test_an_uploads_events_are_offered_and_named(visit):
    tab = visit("fit").upload("pbc.csv", PBC_TABLE.read_bytes())
    assert "seems to record events, such as death, in futime and status" in tab.text
    assert "holds the codes '0', '1', '2'" in tab.click("Model their risks").text
    tab.type("Event for code 2", "<b>death</b>").type("Event for code 1", "transplant")
    assert "Events: <b>death</b> and transplant" in tab.text
    assert "140 with '<b>death</b>', 29 with 'transplant', and 143 without" in tab.text
    stored = tomllib.loads(tab.download("Save the settings").decode())
    assert ctp.read_cohort(PBC_TABLE, settings=stored).endings.events == ("<b>death</b>", "transplant")
