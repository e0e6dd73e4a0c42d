"""The upload page's questions about a table, and the table as it was read."""

import tomllib

import pytest

pytestmark = pytest.mark.browser


def test_changed_cells_are_marked_and_can_be_kept(visit):
    rows = "".join(f"{row // 4},{row % 4},{96 if row == 41 else 20 + row % 11}\n" for row in range(80))
    tab = visit("fit").upload("a.csv", f"id,months,mmse\n{rows}".encode())
    assert "Time is counted in months" in tab.text
    assert tab.page.locator(".ctp-as-read mark del").all_inner_texts() == ["96"]
    tab.click("More").choose("Set nothing aside in", "mmse").page.keyboard.press("Escape")
    assert "Nothing was merged, changed or left out" in tab.text
    assert tomllib.loads(tab.download("Save the settings").decode())["keep"] == ["mmse"]


def test_the_page_asks_for_the_visits_times_and_about_rows_that_differ(visit):
    rows = "".join(
        f"a,{label},{state},{value + len(state)}\n"
        for value, label in enumerate(["sc", "m6", "V02"])
        for state in ("on", "off")
    )
    tab = visit("fit").upload("a.csv", f"id,visit,state,score\n{rows}".encode())
    assert "When were they, in months?" in tab.text
    tab.page.get_by_label("sc", exact=True).fill("-1")
    tab.page.get_by_label("V02", exact=True).fill("12")
    assert "column 'state' tells them apart" in tab.click("Use these times").text
    tab.click("Keep them apart")
    assert tab.rows(".ctp-as-read") == [["a", "-1", "3", "2"], ["a", "6", "4", "3"], ["a", "12", "5", "4"]]


def test_a_calendar_year_is_questioned_and_not_supported(visit):
    tab = visit("?model=pbc").go("Your patients").upload("a.csv", b"id,years,albumin\na,2024,3.5\n")
    assert "A time of patient 'a' lies far from the cohort's" in tab.text
    assert "Outside the data" in tab.click("Ask about these patients").text
