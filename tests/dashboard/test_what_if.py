"""The what-if page's main jobs, with the numbers shown checked against the engine."""

import io
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp
from benchmarks.browser import crowd
from benchmarks.browsing import app, is_rounded, serving

pytestmark = pytest.mark.browser
TRACE = "([name, uid]) => document.querySelector(`[data-name=${name}] .js-plotly-plot`).data.find(t => t.uid == uid)"
AXIS = "name => document.querySelector(`[data-name=${name}] .js-plotly-plot`).layout.yaxis.range"


def asked(tab):
    """The model, the patient's visits, the time, the holds and the outcome that the address bar names."""
    fields = {name: values[0] for name, values in parse_qs(urlsplit(tab.page.url).query).items()}
    patient = ctp.demo_patients(fields["model"]).select(fields["patient"])
    patient = patient.take(np.arange(len(patient.times)) < len(patient.times) - int(fields.get("hide", 0)))
    now, do = patient.times[-1], []
    for how, feature, value, delay, length in (step.split("~") for step in fields["do"].split("!")):
        start = now + float(delay)
        end = start + float(length) if float(length) else None
        do.append({"hold": ctp.Hold, "shift": ctp.Shift}[how](feature, float(value), start, end))
    return ctp.load(fields["model"]), patient, now + float(fields["ahead"]), do, fields["outcome"]


def assert_shows_the_engines_answer(tab):
    model, patient, time, do, outcome = asked(tab)
    position = model.schema.outcomes.index(outcome)
    factor = 100 if model.schema.variables[outcome].kind == "yes_no" else 1
    untreated, treated = (
        factor * model.predict(patient, [time], each).with_risks().mean[0, position] for each in ((), do)
    )
    effect = model.effect(patient, [time], do).with_risks()
    figures = [
        untreated,
        treated,
        treated - untreated,
        factor * effect.min[0, position],
        factor * effect.max[0, position],
    ]
    row = tab.rows(".ctp-live")[0]
    assert is_rounded(" ".join(row[1:-1]), figures), (row, figures)
    finding = effect.finding[0, position]
    counted = f"{finding}: {effect.agreeing[0, position]} of {model.members} agree"
    assert row[-1] == ("no sign of an effect" if finding == "no sign" else counted)


@pytest.mark.parametrize("address", ["", "?model=pbc"])
def test_the_first_screen_has_the_controls_the_answer_and_a_chart(visit, address):
    tab = visit(address)
    assert_shows_the_engines_answer(tab)
    assert "not a medical device" in tab.page.inner_text("body")
    assert "Holding a marker is not a drug dose" in tab.text
    for part in (".ctp-slider", ".ctp-live table", ".ctp-panel .scatterlayer"):
        box = tab.page.locator(part).first.bounding_box()
        assert box["y"] + box["height"] <= 768, part


def test_a_drag_moves_the_curve_before_the_release_and_leaves_the_axis(visit):
    tab = visit()
    page, address = tab.page, tab.page.url
    before, axis = page.evaluate(TRACE, ["decline", "treated"])["y"], page.evaluate(AXIS, "decline")
    box = page.locator(".ctp-slider [type=range]").bounding_box()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + box["height"] / 2)
    page.mouse.down()
    page.wait_for_function(f"end => ({TRACE})(['decline', 'treated']).y.at(-1) > end", arg=before[-1])
    during = tab.rows(".ctp-live")
    assert page.url == address
    page.mouse.up()
    assert tab.settle().rows(".ctp-live") == during
    assert page.evaluate(AXIS, "decline") == axis
    assert_shows_the_engines_answer(tab)


def test_treatments_combine_and_a_link_or_another_page_keeps_them(visit):
    tab = visit().click("Pin to compare").click("Later").click("Stop after a while")
    assert_shows_the_engines_answer(tab.click("Add a treatment").click("Shift").click("Earlier"))
    assert len(asked(tab)[3]) == 2
    assert "Pinned: Full-time care" in tab.text
    rows = tab.rows(".ctp-live")
    assert visit(f"?{urlsplit(tab.page.url).query}").rows(".ctp-live") == rows
    assert tab.go("Graph").go("What if").rows(".ctp-live") == rows
    assert "bringing" in tab.click("Ramp").text


def test_the_page_says_what_it_does_not_know(visit):
    tab = visit().type("Exact value", 2000)
    assert "Outside the data. Hardly any patient" in tab.text
    assert (
        "No link was found in this cohort"
        in tab.choose("Treat", "Cognitive decline").choose("Outcome", "Amyloid burden").text
    )
    assert "could not be restored" in visit("?model=alzheimer&patient=nobody").text


def test_hidden_visits_and_the_true_course_are_set_against_the_forecast(visit):
    tab = visit().type("Hide the latest visits", 2).click("True course")
    assert_shows_the_engines_answer(tab)
    assert "hidden measurements fell inside" in tab.text
    for name in ("decline", "care"):
        truth, treated = (tab.page.evaluate(TRACE, [name, uid])["y"][-1] for uid in ("truth", "treated"))
        assert treated == pytest.approx(truth, rel=0.2, abs=3)


def test_the_searches_lead_to_a_value_that_reaches_the_target(visit):
    tab = visit().click("Dose and response")
    assert "As Phosphorylated tau goes from" in tab.text
    assert "matters most for this patient's risk of Full-time care" in tab.click("Which lever matters most?").text
    tab.click("Reach a target")
    goal = float(tab.page.get_by_role("spinbutton", name="Target").input_value())
    model, patient, time, do, outcome = asked(tab.click("Use this value"))
    assert outcome == "care"
    assert 100 * model.risk(patient, [time], do).mean[0, 0] <= goal
    assert "None within the supported range" in tab.type("Target", 0.01).text


def test_the_exports_hold_the_answer_and_the_report_fits_one_page(visit):
    tab = visit().click("Export")
    model, patient, _, do, _ = asked(tab)
    numbers = pd.read_csv(io.BytesIO(tab.download("Numbers as CSV")))
    effect = model.effect(patient, numbers["time"].unique().clip(min=patient.times[0]), do).with_risks().to_frame()
    np.testing.assert_allclose(numbers["effect_mean"], effect["mean"], atol=0.01)

    report = tab.context.new_page()
    report.set_content(tab.download("Printable report").decode())
    report.locator(".scatterlayer .trace").first.wait_for(state="attached")
    assert f"patient {patient.patients[0]}" in report.inner_text("h1")
    assert report.pdf(format="A4").count(b"/Type /Page\n") == 1


@pytest.mark.slow
def test_visitors_at_once_each_get_their_own_answer(browser, server):
    assert crowd(browser, server, visitors=3)[0] == 3


@pytest.mark.slow
def test_an_own_model_opens_on_its_patients_who_stay_out_of_the_address(visit, planted, newcomers, tmp_path):
    ctp.fit(planted(40, 0, visits=4), members=2, effort=0.02).save(tmp_path / "mine")
    newcomers.to_frame().to_csv(tmp_path / "visits.csv", index=False)
    with serving(app("--model", str(tmp_path / "mine"), "--patients", str(tmp_path / "visits.csv"))) as url:
        tab = visit(url=url)
        assert "Patient p00" in tab.text
        assert "Switching drug to" in tab.choose("Treat", "drug").text
        assert tab.page.url == f"{url}/"
