"""Work survives reloads, other tabs and a restart of the server."""

import io
import stat
import tomllib

import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect

import ctp_engine as ctp
from benchmarks import browsing
from dashboard.study import demo_title

pytestmark = pytest.mark.browser
BILIRUBIN = "?model=pbc&patient=172&do=hold~bili~1~0~0&outcome=death&ahead=5"


def pins(tab):
    return [row[0] for row in tab.rows(".st-key-pins")]


@pytest.mark.slow
def test_every_page_is_the_same_after_a_reload_and_back_takes_one_press(visit):
    tab = visit(BILIRUBIN).click("Pin to compare")
    for page, act in (("Cohort", "On average"), ("Graph", "Matrix"), ("Model", None), ("Give a drug?", "All patients")):
        before = (tab.go(page).click(act) if act else tab.go(page)).text
        tab.page.reload()
        assert tab.settle().text == before
    assert "Patient 172" in tab.go("What if").text
    assert len(pins(tab)) == 1
    tab.page.go_back()
    assert "give it now?" in tab.settle().text
    assert "Bilirubin" in visit("graph?model=pbc").text


@pytest.mark.parametrize("press", [0, 120])
def test_a_typed_value_reaches_the_click_that_follows_it(visit, press):
    tab = visit(BILIRUBIN)
    page, pin = tab.page, tab.page.locator(".st-key-pin button")
    page.get_by_label("Exact value").fill("2.7")
    pin.click(delay=press)
    tab.settle().page.get_by_label("Exact value").fill("3.3")
    page.get_by_text("Later", exact=True).click(delay=press)
    tab.settle().page.get_by_label("Starts in").fill("1.5")
    pin.click(delay=press)
    first, second = pins(tab.settle())
    assert "at 2.7 mg/dL from now" in first
    assert "at 3.3 mg/dL starting in 1.5 years" in second
    table = pd.read_csv(io.BytesIO(tab.click("Export").download("Numbers as CSV"))).query("is_outcome")
    assert table[["pin", "feature", "unit"]].fillna("").to_numpy().tolist() == [
        [pin, "death", "probability"] for pin in ("", "A", "B")
    ]
    page.keyboard.press("Escape")
    page.get_by_label("Unpin scenario A").dblclick(delay=150)
    assert len(pins(tab.settle())) == 1


def test_choices_outlive_a_look_elsewhere(visit):
    tab = visit("effects")
    tab.page.get_by_role("slider").press("ArrowLeft")
    before = tab.settle().text
    assert tab.click("All patients").click("This patient").text == before

    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Other")):
        sheet.append(["id", "day", "a", "b"])
        for row in range(12):
            sheet.append([row // 2, row % 2 * 5, 1.5 + row / 7, 2.5 + row % 5 / 3])
    book.save(data := io.BytesIO())
    tab.go("Fit your own").upload("a.xlsx", data.getvalue()).click("Known links").choose("Cause", "a").choose(
        "Effect", "b"
    )
    tab.click("Add").choose("Sheet", "Other").choose("Sheet", "Sheet")
    assert tomllib.loads(tab.download("Save the settings").decode())["knowledge"] == {"required": [["a", "b"]]}


def test_a_graph_file_belongs_to_its_model_until_it_is_removed(visit):
    tab = (
        visit("graph").click("An uploaded graph").upload("g.csv", b"cause,effect\ndecline,amyloid\n", until="1 missing")
    )
    tab.choose("Model", demo_title("pbc")).click("An uploaded graph").upload(
        "e.csv", b"\n", until="graph file is empty"
    )
    assert "1 missing" in tab.choose("Model", demo_title("alzheimer")).text
    assert "leaves out" in tab.click("Neighbours").choose("Around", "Brain atrophy").text
    tab.page.get_by_role("button", name="Remove g").click()
    assert "missing" not in tab.settle().text


def test_a_combination_survives_a_lever_and_a_target_that_it_already_meets_says_so(visit):
    tab = visit(BILIRUBIN.replace("do=", "do=hold~albumin~3.5~0~0!")).click("Reach a target")
    tab.type("Target", 25)
    assert "Albumin need not be treated" in tab.text
    tab.click("Which lever matters most?").page.locator(".st-key-levers button", has_text="Bilirubin").click()
    assert "holding Albumin at 3.5 g/dL from now and holding Bilirubin" in tab.settle().text


def test_times_are_worded_as_they_are_used(visit):
    tab = visit("?model=pbc&patient=172&do=hold~bili~1~-15~0&outcome=death&ahead=10.5")
    assert "within 10.5 years" in tab.text
    assert "15 years ago" not in tab.text
    assert "first seen 5.5" in tab.text


def test_the_controls_and_the_whole_table_show_on_a_tablet(visit):
    tab = visit(size=(768, 1024))
    expect(tab.page.get_by_label("Exact value")).to_be_in_viewport()
    assert tab.page.locator(".ctp-live .ctp-table").evaluate("table => table.scrollWidth <= table.clientWidth")
    sidebar, answer = (tab.page.locator(each).bounding_box() for each in ("[data-testid=stSidebar]", ".ctp-live"))
    assert sidebar["x"] + sidebar["width"] <= answer["x"]


@pytest.mark.slow
def test_saved_models_outlive_the_server_and_belong_to_one_browser(visit, tmp_path):
    home = {"XDG_DATA_HOME": str(tmp_path)}
    with browsing.serving(**home) as url:
        tab = visit("fit", url).click("Open a saved model")
        tab.upload("liver.zip", ctp.load("pbc").to_zip(), until="A model holds no patients", place=1)
        tab.go("Fit your own").type("Name", "Ward <7>")
        tab.page.goto("about:blank")
    (folder,) = tmp_path.glob("ctp/models/*")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    with browsing.serving(**home) as tab.url:
        tab.requests.clear()
        assert "Your saved models" not in visit("fit", tab.url).text
        assert ctp.load(tab.open("fit").download("Download")).card == ctp.load("pbc").card
        assert "Ward <7>" in tab.click("Open").text
        tab.go("Fit your own").click("Delete").click("Delete for good")
        assert list(folder.iterdir()) == []
        tab.page.goto("about:blank")


@pytest.mark.slow
def test_the_five_minute_demo_does_what_the_guide_says(visit):
    tab = visit()
    page, value = tab.page, tab.page.locator(".ctp-slider [type=range]")
    assert "Full-time care" in page.inner_text(".ctp-live .ctp-answer")
    opening = page.get_by_label("Exact value").input_value()
    value.press("Home")
    assert "Outside the data" in tab.settle().page.inner_text(".ctp-live")
    tab.type("Exact value", opening)
    assert "True treated course" in tab.click("True course").text
    tab.click("Pin to compare").click("Later")
    now, later = (float(tab.rows(each)[0][3].replace("−", "-")) for each in (".st-key-pins", ".ctp-live"))
    assert now < later < 0
    tab.choose("Treat", "Cognitive decline").choose("Outcome", "Amyloid burden")
    assert "No link was found" in page.inner_text(".ctp-live .ctp-answer")
    tab.go("Graph").click("Amyloid burden raises Phosphorylated tau").click("The true graph")
    assert "0 missing, 0 extra, 0 reversed" in tab.text
    before = tab.go("What if").choose("Model", demo_title("pbc")).rows(".ctp-live")[0]
    assert before[0].startswith("Death")
    assert tab.type("Hide the latest visits", 3).rows(".ctp-live")[0][1] != before[1]
    assert "hidden measurements fell inside" in tab.text
    assert "The 90% range is where" in tab.go("Model").text
