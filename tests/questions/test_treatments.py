"""What interventions do, against the planted disease's closed forms and the paper's solver."""

import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp


def of(answer, feature, column="mean"):
    """[patient, time]"""
    return getattr(answer, column)[:, answer.features.index(feature)].reshape(len(set(answer.patient)), -1)


@pytest.mark.parametrize("start", [1.0, 3.7])
def test_a_shift_spreads_as_the_equations_say_from_a_past_or_future_start(planted_model, newcomers, start):
    since = np.array([0.5, 1.0, 2.0])
    answers = planted_model.sweep(newcomers, start + since, [ctp.Shift("sugar", 15, start)])
    log_ratio = np.log(of(answers.treated[0], "fat") / of(answers.untreated, "fat")).mean(0)
    np.testing.assert_allclose(log_ratio, 0.6 * (1 - np.exp(-0.5 * since)), rtol=0.2)
    np.testing.assert_allclose(of(answers.effects[0], "sugar"), 15)


def test_a_drug_acts_as_the_equations_say(planted_model, newcomers):
    since = np.array([1.0, 2.0])
    given, withheld = planted_model.sweep(newcomers, 3.7 + since, [ctp.Hold("drug", d, 3.7) for d in (10, 0)]).treated
    difference = (of(given, "sugar") - of(withheld, "sugar")).mean(0)
    np.testing.assert_allclose(difference, -1.5 * 15 * (1 - np.exp(-0.5 * since)), rtol=0.2)


def test_a_drug_does_not_explain_the_visit_at_which_it_began(planted_model, newcomers):
    visits = newcomers.to_frame().groupby("patient").head(1)
    read = [ctp.read_cohort(visits.assign(drug=dose), id="patient", time="time") for dose in (0, 10)]
    without, with_drug = (of(planted_model.predict(cohort, [0, 1]), "sugar") for cohort in read)
    np.testing.assert_allclose(with_drug[:, 0], without[:, 0], atol=1e-3)
    assert (with_drug[:, 1] < without[:, 1] - 3).all()


@pytest.mark.parametrize("feature", ["sugar", "fat", "score", "stage", "drug"])
def test_a_shift_of_nothing_changes_nothing(planted_model, newcomers, feature):
    effect = planted_model.effect(newcomers, [2, 4, 5], ctp.Shift(feature, 0, 1.0, 3.0))
    np.testing.assert_allclose([effect.min, effect.max], 0, atol=2e-3)


def test_after_the_end_a_feature_drifts_back(planted_model, newcomers):
    since = np.array([0, 0.5, 1.5])
    effect = of(planted_model.effect(newcomers, 4 + since, ctp.Shift("sugar", 15, 3.0, 4.0)), "sugar").mean(0)
    np.testing.assert_allclose(effect, 15 * np.exp(-0.5 * since), rtol=0.15)


def test_a_schedule_runs_in_straight_lines_and_then_stays(planted_model, newcomers):
    answer = planted_model.predict(newcomers, [3, 3.5, 4, 4.25, 6], ctp.Schedule("sugar", [3, 4, 4.5], [100, 80, 90]))
    np.testing.assert_allclose(of(answer, "sugar"), [[100, 90, 80, 85, 90]] * 6)


def test_a_ramp_sets_out_from_each_patients_own_untreated_value(planted_model, newcomers):
    times = newcomers.after_last_visit([0.5, 1.0, 1.5, 2.5])
    ramp = ctp.Ramp("sugar", 80, newcomers.after_last_visit(0.5), newcomers.after_last_visit(1.5))
    sweep = planted_model.sweep(newcomers, times, [ramp])
    first = of(sweep.untreated, "sugar")[:, :1]
    assert np.ptp(first) > 5
    np.testing.assert_allclose(of(sweep.treated[0], "sugar"), first + (80 - first) * [0, 0.5, 1, 1], rtol=1e-6)


def test_a_ramp_of_a_drug_is_the_schedule_from_its_recorded_dose(planted_model, newcomers):
    ramped = planted_model.predict(newcomers, [6], ctp.Ramp("drug", 4, 4, 5)).mean
    doses = newcomers.to_frame().groupby("patient")["drug"].last()
    assert doses.nunique() == 2
    for row, (patient, dose) in zip(ramped, doses.items(), strict=True):
        scheduled = planted_model.predict(newcomers.select(patient), [6], ctp.Schedule("drug", [4, 5], [dose, 4]))
        np.testing.assert_allclose(row, scheduled.mean[0], rtol=1e-4)


def test_a_ramp_leaves_alone_the_patients_without_a_start(planted_model, newcomers):
    effect = of(planted_model.effect(newcomers, [5], ctp.Ramp("sugar", 60, {"p002": 4}, 5)), "fat")
    assert (effect[:, 0] != 0).tolist() == [False, False, True, False, False, False]


def test_holding_the_link_between_two_features_blocks_the_effect(planted_model, newcomers):
    cases = [[ctp.Hold("fat", 1.0, 3.7), ctp.Hold("sugar", value, 3.7)] for value in (90, 105)]
    low, high = planted_model.sweep(newcomers, [5], cases).treated
    np.testing.assert_allclose(of(low, "score"), of(high, "score"), atol=0.05)


def test_the_fast_solver_agrees_with_dopri5(planted_model, newcomers):
    question = (newcomers, [2.2, 4.1, 5], [ctp.Hold("sugar", 80, 1.9, 4.4), ctp.Hold("drug", 10, 3.0)])
    fast, reference = (planted_model.predict(*question, solver=solver) for solver in ("rk4", "dopri5"))
    sd = np.array([planted_model.schema.columns[name].sd for name in fast.features])
    np.testing.assert_allclose(fast.mean / sd, reference.mean / sd, atol=1e-3)
    assert (fast.mean != reference.mean).any()


def test_bands_are_smooth(planted_model, newcomers):
    answer = planted_model.predict(newcomers, np.arange(3.8, 6, 0.02), ctp.Hold("sugar", 80, 3.7))
    for column in ("min", "max"):
        assert np.abs(np.diff(of(answer, "fat", column), 2)).max() < 0.01


def test_a_value_that_no_patient_had_is_unsupported_downstream_with_wider_bounds(planted_model, newcomers):
    holds = [ctp.Hold("sugar", value, 3.7) for value in (95, 250)]
    usual, wild = planted_model.sweep(newcomers, [3.0, 4.7], holds).treated
    assert of(usual, "fat", "supported").mean() > 0.8
    assert not of(wild, "fat", "supported")[:, 1].any()
    assert not of(wild, "score", "supported")[:, 1].any()
    np.testing.assert_array_equal(of(wild, "fat", "supported")[:, 0], of(usual, "fat", "supported")[:, 0])
    for name in set(usual.features) - planted_model.reachable(["sugar"]):
        np.testing.assert_array_equal(of(wild, name, "supported"), of(usual, name, "supported"))
    # Upwards, the bounds end at what a living patient can have. Downwards they have room.
    assert (of(wild, "fat") / of(wild, "fat", "min") > of(usual, "fat") / of(usual, "fat", "min"))[:, 1].all()
    low = planted_model.predict(newcomers, [3.0, 4.7], ctp.Hold("sugar", 10, 3.7))
    narrow, wide = (np.log(of(each, "fat", "max") / of(each, "fat", "min"))[:, 1] for each in (usual, low))
    assert (wide > 2 * narrow).all()
    assert any("sugar" in note for note in wild.notes)


def test_a_time_past_the_follow_up_is_unsupported(planted_model, newcomers):
    answer = planted_model.predict(newcomers, [15])
    assert not answer.supported.any()
    assert any("does not cover this time" in note for note in answer.notes)


def test_one_visit_and_a_feature_never_measured_give_wider_ranges(planted_model, newcomers):
    frame = newcomers.to_frame()
    tables = (frame, frame.groupby("patient").head(1), frame.drop(columns="salt"))
    answers = [planted_model.predict(ctp.read_cohort(table, id="patient", time="time"), [3.7]) for table in tables]
    full, *sparse = ((of(answer, "salt", "high") - of(answer, "salt", "low")).mean() for answer in answers)
    assert min(sparse) > 1.1 * full


def test_each_patient_may_have_their_own_times(planted_model, newcomers):
    frame = planted_model.predict(newcomers, {"p003": [5, 4], "p001": [1]}).to_frame().query("feature == 'salt'")
    assert frame[["patient", "time"]].to_numpy().tolist() == [["p001", 1], ["p003", 5], ["p003", 4]]


def test_the_shape_of_an_edge_is_the_planted_line(planted_model):
    shape = planted_model.relation("sugar", "fat")
    slope = np.polyfit(shape["value"], shape["mean"], 1)[0]
    assert slope == pytest.approx(0.5 * 0.6 / 15 * planted_model.schema.columns["fat"].mean, rel=0.25)
    with pytest.raises(ctp.InputError, match="no edge"):
        planted_model.relation("salt", "fat")


@pytest.mark.parametrize(
    ("times", "do", "message"),
    [
        ([-1], None, "before the first visit of patient 'p000'"),
        ([1e9], None, "too far ahead"),
        ([], None, "No time"),
        (["soon"], None, "time cannot be"),
        ([np.nan], None, "finite numbers"),
        ([pd.Timestamp("2020-01-01")], None, "time cannot be"),
        ({"p9": [1]}, None, "no patient 'p9'"),
        ([1], "sugar", "not an intervention"),
        ([1], ctp.Hold("suger", 1, 0), "no feature or treatment 'suger'.*sugar"),
        ([1], ctp.Hold("site", "north", 0), "describes the patient"),
        ([1], ctp.Hold("sugar", "high", 0), "not a number"),
        ([1], ctp.Hold("score", 31, 0), "from 0 to 30"),
        ([1], ctp.Hold("swelling", "maybe", 0), "Choose from"),
        ([1], ctp.Hold("sugar", 90, 2, 1), "does not end after it starts"),
        ([1], ctp.Shift("swelling", 1, 0), "cannot be shifted"),
        ([1], ctp.Ramp("swelling", 1, 0, 1), "cannot be ramped"),
        ([1], ctp.Ramp("sugar", 90, 0, None), "has no end"),
        ([1], ctp.Ramp("score", 31, 0, 1), "from 0 to 30"),
        ([1], ctp.Schedule("sugar", [2, 1], [90, 80]), "times that rise"),
        ([1], [ctp.Hold("sugar", 90, 0), ctp.Shift("sugar", 1, 2)], "at the same time"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(planted_model, newcomers, times, do, message):
    with pytest.raises(ctp.InputError, match=message):
        planted_model.predict(newcomers, times, do)


def test_every_question_needs_a_cohort(planted_model, newcomers):
    table = newcomers.to_frame()
    questions = {"predict": [[5]], "evaluate": [], "benefit": ["fat", 5, ()], "rank_levers": ["fat", 4, 5]}
    for method, arguments in questions.items():
        with pytest.raises(ctp.InputError, match=r"not a DataFrame.*read_cohort"):
            getattr(planted_model, method)(table, *arguments)
