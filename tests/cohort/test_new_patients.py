"""From an untidy table to a fitted model's answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp
from ctp_engine.cohort.editing import in_model_terms, read_typed, with_patient


@pytest.fixture
def table(newcomers):
    return newcomers.to_frame()


def forecast(model, frame):
    answer = model.predict(ctp.read_cohort(frame), [4.5])
    return answer.to_frame().set_index(["feature", "patient"]), " ".join(answer.notes)


def width(answers, feature):
    return (answers["high"] - answers["low"])[feature]


def test_the_order_of_rows_and_columns_changes_no_answer(planted_model, table):
    shuffled = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    pd.testing.assert_frame_equal(forecast(planted_model, shuffled)[0], forecast(planted_model, table)[0])


def test_one_visit_or_a_feature_never_measured_gives_wider_ranges(planted_model, table):
    whole = width(forecast(planted_model, table)[0], "salt")
    for less in (table.groupby("patient").tail(1), table.assign(salt=np.nan), table.drop(columns="salt")):
        wider = width(forecast(planted_model, less)[0], "salt")
        assert np.isfinite(wider).all()
        assert wider.mean() > 1.05 * whole.mean()


@pytest.mark.parametrize("word", ["Yes", "y", "TRUE"])
def test_a_new_table_that_shows_one_level_is_read_as_at_fitting(planted_model, table, word):
    swollen = forecast(planted_model, table.assign(swelling=word, site="WEST"))[0]
    both = pd.concat([table.assign(swelling=1, site="west"), table.assign(swelling=0, site="north", patient="other")])
    expected = forecast(planted_model, both)[0].drop("other", level="patient")
    pd.testing.assert_frame_equal(swollen, expected, atol=0.01)


def test_values_ten_times_the_cohorts_are_a_likely_unit_error_and_not_supported(planted_model, table):
    wrong = table["patient"] == "p001"
    table.loc[wrong, ["sugar", "fat", "score", "salt"]] *= 10
    answers, notes = forecast(planted_model, table)
    assert "'sugar' of patient 'p001' lies far outside" in notes
    assert "likely a unit error" in notes
    assert not answers["supported"].xs("p001", level="patient").any()
    assert answers["supported"].drop("p001", level="patient").any()


def test_a_clock_that_may_not_be_the_models_is_pointed_out(planted_model, newcomers):
    assert "counts time in 'age'" in planted_model.schema.review(replace(newcomers, time_unit="age"))[0][0]


def test_fit_sets_useless_columns_aside_and_takes_patients_with_one_visit(planted):
    frame = planted(30, 2, visits=3).to_frame()[["patient", "time", "sugar", "fat"]]
    frame = frame.drop([1, 2, 4, 5]).assign(ward=3, blank=np.nan, sugar_again=lambda frame: frame["sugar"])
    model = ctp.fit(ctp.read_cohort(frame), members=2, feedback=True, effort=0.01)  # no note on directions
    assert model.schema.features == ("fat", "sugar")
    assert [note.split(": ")[1] for note in model.card["notes"]] == [
        "it is constant.",
        "it is empty.",
        "it duplicates 'sugar'.",
    ]


def test_fit_refuses_too_few_patients_and_says_what_is_needed(planted):
    with pytest.raises(ctp.InputError, match=r"needs at least 15 patients.*has 8 such patients"):
        ctp.fit(planted(8, 0))


def test_typed_cells_mean_what_they_do_in_a_file(planted_model):
    rows = [["1,5", "<80", "Y", "West"], [None, "", None, None], ["0", " 95,5 ", "", None]]
    typed = read_typed(planted_model.schema, "=1+1", pd.DataFrame(rows, columns=["time", "sugar", "swelling", "site"]))
    found = in_model_terms(planted_model.schema, typed)
    assert found[["patient", "time", "sugar"]].to_numpy().tolist() == [["=1+1", 0, 95.5], ["=1+1", 1.5, "<80"]]
    assert found.loc[1, ["swelling", "site"]].tolist() == ["yes", "west"]
    assert "'<80' in row 1" in typed.notes[0]


@pytest.mark.parametrize(
    ("patient", "rows", "message"),
    [
        (" ", [["0", "90"]], "no id"),
        ("p", [["0", "90"], ["", "95"]], "Row 2 has no time"),
        ("p", [["0", ""]], "at least one value"),
        ("p", [["0", "high"]], "'sugar' holds 'high'"),
        ("p", [["0", "90"], ["soon", "95"]], "'soon' in row 2"),
        ("p", [["soon", "low"], ["1", "95"]], "'soon' in row 1"),
    ],
)
def test_typed_mistakes_are_named(planted_model, patient, rows, message):
    with pytest.raises(ctp.InputError, match=message):
        read_typed(planted_model.schema, patient, pd.DataFrame(rows, columns=["time", "sugar"]))


def test_a_typed_patient_replaces_one_of_the_same_id_and_leaves_the_others_alone(planted_model, newcomers):
    schema = planted_model.schema
    typed = read_typed(schema, "p002", pd.DataFrame({"time": ["0"], "sugar": ["90"]}))
    changed = with_patient(schema, newcomers, typed)
    assert changed.patients == newcomers.patients
    assert changed.select("p002").values("sugar").tolist() == [90]
    before, after = (schema.numbers(each.select("p003"), list(schema.columns)) for each in (newcomers, changed))
    np.testing.assert_array_equal(after, before)


def test_an_unnamed_treatment_is_pointed_out_and_suggested(planted):
    table = planted(30, 2).to_frame()
    cohort = ctp.read_cohort(table)
    assert any("'drug' may be a treatment" in note for note in ctp.Schema.infer(cohort).notes)
    settings = ctp.cohort.with_suggested_roles(ctp.tables.TableSettings(), ctp.cohort.suggest_roles(cohort))
    assert (settings.treatments, settings.static) == (("drug",), ("site",))
    assert ctp.Schema.infer(ctp.read_cohort(table, settings=settings)).notes == ()


def test_times_can_count_from_each_patients_last_visit():
    cohort = ctp.read_cohort(pd.DataFrame({"patient": ["a", "b", "a"], "time": [0, 1, 4], "x": 1}))
    assert cohort.after_last_visit(-1) == {"a": 3, "b": 0}
    assert cohort.after_last_visit([0, 2]) == {"a": [4, 6], "b": [1, 3]}
    with pytest.raises(ctp.InputError, match="delay cannot be 'soon'"):
        cohort.after_last_visit("soon")
