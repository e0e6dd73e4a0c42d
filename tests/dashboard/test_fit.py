"""From a clinic's export to a what-if chart, in the browser alone."""

import io
import re
import tomllib
import zipfile

import pandas as pd
import pytest
from playwright.sync_api import expect

import ctp_engine as ctp
from ctp_engine.cohort.schema import Schema

pytestmark = pytest.mark.browser
BOLD, LINK = "<b>x</b>", "[a](b)"
NAME = "secret-ward.csv"
FIT = 240_000  # milliseconds, for a machine under load


@pytest.fixture(scope="module")
def export(planted):
    """As a German spreadsheet saves it, with a title, dates, a remark and a column that tells the future."""
    visits = planted(40, 3, visits=4).to_frame()
    frame = pd.DataFrame(
        {
            "Patient": "Zoë-" + visits["patient"],
            "Datum": (pd.Timestamp("2015-01-20") + pd.to_timedelta(visits["time"] * 365, "D")).dt.strftime("%d.%m.%Y"),
            "Größe": visits["site"],
            BOLD: visits["sugar"].round(1).astype(str).str.replace(".", ",").mask(visits.index == 5, "hemolysed"),
            LINK: visits["fat"].round(2),
            "=1+1": visits["salt"].round(1),
            "died": visits["site"] == "west",
        }
    )
    return f"Ambulanz 3, Export\n\n{frame.to_csv(sep=';', decimal=',', index=False)}".encode("cp1252")


@pytest.mark.slow
def test_an_export_goes_from_upload_to_a_what_if_chart(visit, export, server_log, tmp_path):
    tab = visit("fit").upload(NAME, export)
    page, main = tab.page, tab.page.get_by_test_id("stMain")
    for shown in ("40 patients with 160 visits", "tell the future: died", "'hemolysed' in row 9", "Zoë-p000"):
        assert shown in tab.text
    assert f"Features: {BOLD}, =1+1 and {LINK}" in tab.text
    assert main.locator("b, a[href='b']").count() == 0

    tab.click("Courses over time")
    expect(main.locator(".ctp-panel .scatterlayer .trace").first).to_be_attached()
    tab.click("Known links").choose("Cause", BOLD).choose("Effect", LINK).click("Add")
    tab.choose("Link", "cannot affect").click("Add")
    assert "is also forbidden" in tab.text
    expect(page.get_by_role("button", name="Fit the model")).to_be_disabled()
    page.get_by_role("button", name="Remove").last.click()
    settings = tab.settle().download("Save the settings")

    page.get_by_role("button", name="Quick look").first.click()
    page.get_by_role("button", name="Cancel the fit").wait_for()
    page.reload()
    page.get_by_text("is ready.").wait_for(timeout=FIT)
    assert "Your saved models (1)" in tab.open("fit").text

    zipfile.ZipFile(io.BytesIO(tab.download("Download the model"))).extractall(tmp_path)
    model, cohort = ctp.load(tmp_path / "ctp-model"), ctp.read_cohort(export, settings=settings)
    assert model.schema == Schema.infer(cohort)
    assert model.graph.has_edge(BOLD, LINK)
    assert cohort.knowledge == {"required": [[BOLD, LINK]]}
    assert not re.search("p0\\d\\d|secret", (tmp_path / "ctp-model" / "model.json").read_text())

    tab.click("Explore what-ifs").page.reload()
    tab.settle()
    expect(main.locator(".ctp-panel .scatterlayer .trace").first).to_be_attached()
    assert "Patient Zoë-p" in tab.text
    assert BOLD in tab.text
    assert main.locator("b, a[href='b']").count() == 0
    assert not re.search("Zo%|Zoë|secret|hemolysed", " ".join([page.url, *tab.requests, server_log.read_text()]))

    stranger = visit("fit")
    assert "Fit a model to your own cohort" in stranger.text
    assert "secret" not in stranger.page.content()
    stranger.go("Your patients").page.get_by_role("combobox", name="Model").click()
    expect(stranger.page.get_by_role("option").first).to_be_visible()
    assert "secret" not in stranger.page.content()


@pytest.mark.slow
def test_roles_and_labels_can_be_changed_and_a_fit_cancelled_from_another_page(visit, export):
    tab = visit("fit", size=(1366, 1200)).upload(NAME, export)
    chosen = f'id = "Patient"\ntime = "Datum"\nfeatures = ["{BOLD}", "{LINK}", "=1+1"]\ncolumns."=1+1".unit = "mM"'
    tab.click("Load a settings file").upload("settings.toml", chosen.encode(), until="Ready to fit.")
    tab.click("Roles").choose("Treatments", "=1+1").page.keyboard.press("Escape")
    assert "Treatments: =1+1" in tab.text

    tab.type_into(0, 2, "Sugar")
    stored = tomllib.loads(tab.settle().download("Save the settings").decode())
    assert (stored["features"], stored["treatments"]) == ([BOLD, LINK], ["=1+1"])
    assert stored["columns"] == {"=1+1": {"unit": "mM"}, BOLD: {"label": "Sugar"}}

    tab.page.get_by_role("button", name="Fit the model").click()
    tab.page.get_by_role("button", name="Cancel the fit").wait_for()
    tab.go("Your patients")
    assert "The columns that this model reads" in tab.text
    tab.page.get_by_test_id("stSidebar").get_by_role("button", name="Cancel the fit").click()
    assert "The fit was cancelled." in tab.settle().go("Fit your own").text
    expect(tab.page.get_by_role("button", name="Fit the model")).to_be_enabled()


def test_unclear_dates_are_asked_about_and_bad_tables_refused(visit):
    tab = visit("fit").upload(NAME, b"id,date,x\na,01/02/2024,1\na,01/03/2024,2\n")
    assert "day and month cannot be told apart" in tab.text
    assert "A fit needs at least 15 patients" in tab.click("The day comes first").text
    expect(tab.page.get_by_role("button", name="Fit the model")).to_be_disabled()
    assert (
        "not an xlsx, xls or ods workbook"
        in tab.click("Use another table").upload(NAME, b"PK\x03\x04 and no more").text
    )
