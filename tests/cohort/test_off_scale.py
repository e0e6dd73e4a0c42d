"""Codes and second units are set aside, real extremes stay, and a model judges new tables by its own."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctp_engine as ctp
from ctp_engine.cohort.column import Column

RNG = np.random.default_rng(1)
SCORE, GRADE = RNG.integers(0, 31, 200) * 1.0, RNG.integers(0, 4, 200) * 1.0
ALBUMIN, CREATININE = RNG.normal(3.6, 0.35, 200).round(2), RNG.lognormal(0, 0.35, 200).round(2)
ROWS = [5, 41, 42, 90, 133]


def table(values, wrong=(), rows=ROWS):
    values = np.array(values)
    values[rows[: len(wrong)]] = wrong
    return pd.DataFrame({"id": np.arange(len(values)) // 4, "day": np.arange(len(values)) % 4, "x": values})


@pytest.mark.parametrize(
    ("values", "wrong"),
    [
        (SCORE, [99]),
        (SCORE, [-4, -4, 77]),
        (GRADE, [8, 9, 9]),
        (GRADE > 1.0, []),
        (ALBUMIN, [-1]),
        (ALBUMIN - 4, [-999]),
        (CREATININE, [99.9]),
        (ALBUMIN, [35, 41, 29]),
        (CREATININE, [71, 88, 140, 95]),
        (CREATININE * 88, [0.8, 1.1, 0.9]),
    ],
)
def test_codes_and_second_units_are_set_aside(values, wrong):
    cohort = ctp.read_cohort(table(values * 1.0, wrong))
    assert (
        np.flatnonzero(cohort.visits.astype({"patient": int}).sort_values(["patient", "time"])["x"].isna()).tolist()
        == ROWS[: len(wrong)]
    )


@pytest.mark.parametrize(
    ("values", "extremes", "rows"),
    [
        (CREATININE, [27], [5]),
        (CREATININE, [27, 25, 31], [3, 43, 91]),  # each at a patient's last visit
        (ALBUMIN, [0.9], [5]),
        (GRADE, [-1, -2, -3, -4], ROWS),
        (np.exp(RNG.normal(1, 1.2, 200)).clip(max=50), [96], [5]),
        (RNG.integers(80, 100, 200) * 1.0, [], []),
    ],
)
def test_real_extremes_stay(values, extremes, rows):
    assert not ctp.read_cohort(table(values, extremes, rows)).visits["x"].isna().any()


@given(st.integers(0, 10**6), st.integers(12, 400), st.floats(0.02, 2), st.sampled_from([0, 1, 2]))
def test_a_plain_lab_value_loses_nothing(seed, count, spread, digits):
    values = np.random.default_rng(seed).lognormal(2, spread, count).round(digits)
    assert not ctp.read_cohort(table(values)).set_aside


@pytest.mark.parametrize("settings", [None, {"columns": {"x": {"limits": [0, 30]}}}])
def test_a_model_sets_aside_in_one_patient_what_it_did_in_its_own_table(settings):
    visits = table(SCORE, [96, 95, 96])
    stored = ctp.Schema.infer(ctp.read_cohort(visits, settings=settings)).columns["x"].to_json()
    column, patient = Column.from_json(stored), visits.query("id == 1")
    np.testing.assert_array_equal(column.coded(ctp.read_cohort(patient)), patient["x"].replace(96, np.nan))


def test_an_answer_does_not_depend_on_who_else_is_in_the_file(planted, planted_model):
    visits = planted(40, 2).to_frame()
    visits.loc[[1, 9, 17], "salt"] = 999
    crowd, alone = ctp.read_cohort(visits).select("p000"), ctp.read_cohort(visits.query("patient == 'p000'"))
    assert crowd.visits["salt"].isna()[1]
    answers = [planted_model.predict(each, [6]).to_frame() for each in (crowd, alone)]
    pd.testing.assert_frame_equal(*answers)


@pytest.mark.parametrize("albumin", [0, 9.5])
def test_one_impossible_albumin_among_usual_ones_is_questioned(albumin):
    patient = ctp.read_cohort(
        pd.DataFrame({"id": "a", "years": [0, 1, 2], "albumin": [3.5, 3.4, albumin], "bili": 1.0})
    )
    answer = ctp.load("pbc").predict(patient, [3])
    assert not answer.to_frame().set_index("feature")["supported"]["albumin"]
    assert any("'albumin' of patient 'a' lies far outside" in note for note in answer.notes)
