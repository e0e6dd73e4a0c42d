"""Strategies, crossings, averages over a cohort, further checks and the report."""

import io
import re

import pandas as pd
import pytest

import ctp_engine as ctp
from benchmarks.browsing import is_rounded

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def pbc():
    return ctp.load("pbc"), ctp.demo_patients("pbc")


def test_a_cap_that_waits_and_its_crossing_are_the_engines(visit, pbc):
    model, patient = pbc[0], pbc[1].select("172")
    tab = visit("?model=pbc&patient=172&do=hold~bili~2~0~0&outcome=death&ahead=5")
    tab.click("Cap").click("Wait for a level").type(re.compile(r"^Level"), 4)
    now = patient.times[-1]
    do = ctp.When("bili", above=4, then=ctp.Cap("bili", now, at_most=2))
    assert "at or below 2 mg/dL once Bilirubin is above 4" in tab.text
    risks = [100 * model.risk(patient, [now + 5], each).mean[0, 0] for each in ((), do)]
    assert is_rounded(" ".join(tab.rows(".ctp-live")[0][1:3]), risks)
    assert visit(tab.page.url.partition(tab.url + "/")[2]).rows(".ctp-live") == tab.rows(".ctp-live")

    said = re.search(
        r"above (\S+) mg/dL at some time .* is (\d+)% untreated, and (\d+)%", tab.click("Pass a level").text
    )
    chances = [
        model.crossing(patient, [now + 5], "bili", above=float(said[1]), do=each).mean[0, 0] for each in ((), do)
    ]
    assert is_rounded(f"{said[2]} {said[3]}", [100 * each for each in chances])


def test_a_drug_is_compared_with_not_giving_it_on_average_and_by_subgroup(visit, pbc):
    model, patients = pbc
    tab = visit("?model=pbc&patient=172&do=hold~trt~1~0~0&outcome=protime&ahead=2").go("Cohort").click("On average")
    assert "unrecorded cause" in tab.text
    assert "against" in tab.text
    found = pd.read_csv(io.BytesIO(tab.choose("Subgroups by", "Sex").download("Averages as CSV")))
    now = patients.after_last_visit()
    arms = [ctp.Hold("trt", dose, now) for dose in (1, 0)]
    expected = model.compare(patients, patients.after_last_visit([2]), *arms, by="sex").query("outcome == 'protime'")
    assert list(found["group"]) == ["all", "f", "m"]
    assert list(found["low"][1:]) == pytest.approx(list(expected["low"]), abs=1e-5)


@pytest.mark.slow
def test_a_further_check_reaches_the_page_and_the_report(visit, pbc):
    tab = visit("?model=pbc").go("Model").click("Check on the 24 loaded patients")
    verdict = pbc[0].validate(pbc[1]).verdicts[1]
    tab.page.get_by_text(verdict).wait_for()
    report = tab.settle().download("A report for a paper").decode()
    assert verdict in report
    page = tab.context.new_page()
    page.on("request", lambda request: tab.requests.append(request.url))
    page.set_content(report)
    assert page.locator("figure .scatterlayer").count() >= 6
    assert "Moved by a hidden cause" in tab.go("Graph").click("The figure for a paper").text
