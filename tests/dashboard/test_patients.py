"""A visitor's own patients for an existing model."""

import io

import pandas as pd
import pytest

import ctp_engine as ctp

pytestmark = pytest.mark.browser


@pytest.fixture
def tab(visit):
    return visit("patients").choose("Model", ctp.load("pbc").card["source"]["title"])


def saved(tab):
    return pd.read_csv(io.BytesIO(tab.download("Save as CSV")), dtype={"patient": str})


def test_uploaded_patients_are_reviewed_and_then_asked_about(tab, visit, server_log):
    table = b"id;day;bili;albumin\n<b>x</b>;0;1,5;3,4\n<b>x</b>;730,5;2,5;3,1\nOther;0;1;35\n"
    tab.upload("mine.csv", table, until="2 patients with 3 visits")
    assert "'albumin' of patient 'Other' lies far outside" in tab.settle().text
    assert "converted from 'days' to 'years'" in tab.text
    tab.click("Ask about these patients").choose("Patient", "<b>x</b>")
    assert "Patient <b>x</b>" in tab.text
    assert "year 2" in tab.text
    assert "?" not in tab.page.url
    assert "mine.csv" not in visit("patients").page.content() + server_log.read_text()


def test_a_patient_is_typed_kept_over_a_reload_and_corrected(tab):
    tab.click("Type a patient")
    tab.type_into(0, 3, "3,4")
    assert "Row 1 has no time" in tab.text
    tab.type_into(0, 1, "0")
    tab.click("Upload a table").click("Type a patient").type("Patient id", "=1+1")
    assert saved(tab)[["patient", "years", "albumin"]].to_numpy().tolist() == [["'=1+1", 0, 3.4]]
    assert "Patient =1+1" in tab.click("Ask about this patient").text

    tab.open("patients").click("Edit a patient")
    tab.type_into(0, 3, "2.9", confirm=False)  # straight from the open cell to the button
    tab.click("Ask about this patient").go("Your patients").click("Edit a patient")
    assert saved(tab)["albumin"].tolist() == [2.9]


def test_editing_a_demo_patient_changes_one_cell_of_a_copy(tab):
    tab.click("Edit a patient")
    before = saved(tab)
    original = ctp.demo_patients("pbc").select(before["patient"][0]).to_frame()
    assert before["years"].tolist() == original["time"].tolist()
    tab.type_into(0, 3, "1.23")
    tab.click("Ask about this patient").go("Your patients").click("Edit a patient")
    pd.testing.assert_frame_equal(saved(tab), before.assign(albumin=[1.23, *before["albumin"][1:]]))
    tab.choose("Model", ctp.load("pbc").card["source"]["title"])
    pd.testing.assert_frame_equal(saved(tab), before)
