"""The page of a recorded drug's effect."""

import pytest

import ctp_engine as ctp
from benchmarks.browsing import is_rounded
from ctp_engine.simulators.icu import simulate_icu

pytestmark = pytest.mark.browser


def test_the_effect_and_the_checks_are_the_engines(visit):
    model, patients = ctp.load("icu"), ctp.demo_patients("icu")
    estimates, tab = model.estimate(patients).set_index("patient"), visit("effects").click("All patients")
    name = tab.rows(".st-key-effects-largest")[0][0]
    assert name == estimates[estimates["supported"]]["effect"].idxmax()

    tiles = tab.click(name).page.locator(".ctp-figures strong").filter(visible=True).all_inner_texts()
    expected = estimates.loc[name, ["untreated", "treated", "effect", "propensity"]] * [1, 1, 1, 100]
    assert is_rounded(" ".join(tiles), expected.tolist())
    assert "The visits that weighed most" in tab.text

    shown = tab.click("Can it be trusted?").page.locator(".ctp-answer strong").filter(visible=True).inner_text()
    assert is_rounded(shown, [model.card["checks"]["average_effect"]["estimate"]])


@pytest.mark.slow
def test_an_own_table_is_fitted_and_a_treatment_that_is_not_yes_no_refused(visit):
    table = simulate_icu(60).table[["patient", "hours", "vasopressor", "map"]]
    table = table.assign(treatment_dose=table.index % 7).to_csv(index=False).encode()
    tab = visit("effects").click("Fit one to your own cohort")
    tab.upload("ward.csv", table).click("Effect of a drug").choose("Treatment", "treatment_dose").choose(
        "Outcome", "map"
    )
    assert "is not yes/no" in tab.text
    tab.choose("Treatment", "vasopressor").page.get_by_role("button", name="Fit the effect").click()
    tab.page.get_by_text("is ready.").wait_for()
    assert "Giving vasopressor at" in tab.settle().click("Explore the effects").text
