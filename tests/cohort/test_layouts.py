"""One cohort in other layouts, and rows that must not be averaged."""

import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp
from ctp_engine.tables import AmbiguousInput, UntimedVisits

RNG = np.random.default_rng(0)
VISITS = pd.DataFrame(
    {
        "id": np.repeat([f"p{number:02}" for number in range(20)], 3),
        "weeks": np.tile([0.0, 4, 12], 20),
        "hb": RNG.normal(13, 1, 60).round(1),
        "il6": RNG.lognormal(1, 0.5, 60).round(2),
    }
)


def assert_same(cohort, expected=VISITS):
    pd.testing.assert_frame_equal(cohort.to_frame(), ctp.read_cohort(expected).to_frame(), check_like=True)


def wide(form, labels):
    table = VISITS.pivot(index="id", columns="weeks")
    return table.set_axis(
        [form.format(name, labels[[0, 4, 12].index(week)]) for name, week in table], axis=1
    ).reset_index()


@pytest.mark.parametrize(
    ("form", "labels", "options"),
    [
        ("{}_{}", ["bl", "w4", "w12"], {}),
        ("{} ({})", ["Baseline", "Week 4", "Week 12"], {}),
        ("{1}.{0}", ["0wk", "4wk", "84d"], {}),
        ("{}.{}", ["0", "4", "12"], {}),
        ("{}_{}", ["V1", "V2", "V3"], {"visits": {"v1": 0, "V2": 4, "V3": 12}}),
    ],
)
def test_one_row_per_patient(form, labels, options):
    table = wide(form, labels)
    table.loc[len(table)] = ["Total", *table.iloc[:, 1:].sum()]
    assert_same(ctp.read_cohort(table, **options))


def test_numbered_visits_ask_for_their_times_unless_each_has_a_date():
    table = wide("{}_{}", "123")
    with pytest.raises(UntimedVisits, match=r"'visit 1', 'visit 2', 'visit 3'.*`visits`"):
        ctp.read_cohort(table)
    dated = table.assign(date_1="2020-01-01", date_2="2020-01-29", date_3="2020-03-25")
    assert_same(ctp.read_cohort(dated, time_unit="weeks"))


def test_a_visit_with_numbered_columns_is_not_spread():
    table = VISITS.groupby("id").head(1).assign(glucose_0h=5.0, glucose_2h=7.0)
    assert ctp.read_cohort(table).features == ("hb", "il6", "glucose_0h", "glucose_2h")


def test_labels_without_a_time_are_asked_for_and_may_be_left_out():
    table = VISITS.assign(visit=np.tile(["sc", "week_4_arm_2", "V02"], 20)).drop(columns="weeks")
    with pytest.raises(UntimedVisits, match="in weeks") as asked:
        ctp.read_cohort(table)
    assert asked.value.answers == {"sc": None, "week_4_arm_2": 4, "V02": None}
    assert_same(ctp.read_cohort(table, visits={"SC": 0, "V02": 12}))
    assert_same(ctp.read_cohort(table, visits={"sc": 0, "V02": "none"}), VISITS.query("weeks < 12"))


@pytest.mark.parametrize("states", [("on", "off"), (1, 2)])
def test_a_column_that_tells_a_visits_rows_apart_is_asked_about(states):
    table = pd.concat([VISITS.assign(state=states[0]), VISITS.assign(state=states[1], hb=VISITS["hb"] + 2)])
    with pytest.raises(AmbiguousInput, match=r"column 'state' tells them apart.*`split`"):
        ctp.read_cohort(table)
    apart = {f"hb ({states[0]})": VISITS["hb"], f"hb ({states[1]})": VISITS["hb"] + 2}
    assert_same(ctp.read_cohort(table, split="state"), VISITS.drop(columns="hb").assign(**apart))
    np.testing.assert_allclose(ctp.read_cohort(table, split=False).visits["hb"], VISITS["hb"] + 1)


def test_tests_are_found_by_how_they_tell_the_rows_apart_and_what_describes_a_result_is_no_feature():
    table = VISITS.melt(["id", "weeks"], var_name="what", value_name="result").assign(sample=RNG.permutation(120) * 7)
    assert_same(ctp.read_cohort(table))
    alone = table.query("what == 'hb'").rename(columns={"what": "test"})
    assert ctp.read_cohort(alone).features == ("hb",)
    twice = pd.concat([table.assign(site="arm"), table.assign(site="ear", result=table["result"] + 1)])
    with pytest.raises(AmbiguousInput, match="'site' tells them apart"):
        ctp.read_cohort(twice, test="what", value="result")
    found = ctp.read_cohort(twice, test="what", value="result", split="site")
    assert found.features == ("hb (arm)", "hb (ear)", "il6 (arm)", "il6 (ear)")


def test_doses_are_not_averaged_and_placeholders_need_no_flag():
    table = pd.concat([VISITS.assign(mg=0.0), VISITS.assign(mg=50.0, hb=0.0, il6=np.nan)])
    assert_same(ctp.read_cohort(table, treatments=["mg"]), VISITS.assign(mg=50.0))
    with pytest.raises(ctp.InputError, match="different doses for one visit"):
        ctp.read_cohort(pd.concat([VISITS.assign(mg=10), VISITS.assign(mg=20)]), treatments=["mg"])


def test_counters_and_other_clocks_are_no_features_whatever_their_names():
    entry = np.repeat(RNG.integers(100, 900, 20), 3)
    extra = {
        "k": np.tile([1, 2, 3], 20),
        "n": RNG.permutation(60),
        "d": entry + 7 * VISITS["weeks"],
        "u": VISITS["weeks"] / 52,
    }
    table = VISITS.assign(**extra, visit_num=extra["k"] * 10)
    assert set(ctp.read_cohort(table).left_out) == {"visit_num"}
    assert set(ctp.Schema.infer(ctp.read_cohort(table)).columns) == {"hb", "il6"}
    assert ctp.Schema.infer(ctp.read_cohort(table, features=["hb", "visit_num"])).features == ("hb", "visit_num")


@pytest.mark.parametrize("mark", [{"how": "LOCF"}, {"imputed": "yes"}])
def test_rows_that_were_filled_in_are_set_aside(mark):
    table = pd.concat([VISITS, VISITS.head(3).assign(weeks=[20, 21, 22], **mark)])
    assert [len(ctp.read_cohort(table, keep=keep).times) for keep in ((), list(mark))] == [60, 63]


@pytest.mark.parametrize("wrong", ["2021-03", "2021", "UN-MAR-2021", "0221-03-04", "1900-01-01", "9999-12-31"])
def test_a_partial_or_impossible_date_is_set_aside_but_shifted_patients_stay(wrong):
    dates = ["2021-01-01", wrong, "2021-05-01", "2180-01-01", "2180-02-01"]
    cohort = ctp.read_cohort(pd.DataFrame({"id": list("aaabb"), "date": dates, "x": 1}), time_unit="days")
    assert cohort.times.tolist() == [0, 120, 0, 31]
    assert "Set aside row 2" in cohort.notes[0]


def test_ids_that_differ_only_in_case_get_a_note():
    assert (
        "'P01', 'p01' differ only in letter case"
        in ctp.read_cohort(pd.concat([VISITS, VISITS[3:4].assign(id="P01")])).notes[0]
    )
