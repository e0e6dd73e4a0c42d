import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctp_engine as ctp
from ctp_engine.cohort.column import Column
from ctp_engine.cohort.grids import round_values, trial_values

START, TIME = 3.7, 5.0
SUGARS = (80.0, 90.0, 100.0, 110.0, 120.0)


def hold_sugar(value):
    return [ctp.Hold("sugar", value, START)]


@pytest.fixture(scope="module")
def patient(planted_model, newcomers):
    """The newcomer for whom the cohort covers most of the sugars."""
    covered = sum(planted_model.effect(newcomers, [TIME], hold_sugar(value)).supported.all(1) for value in SUGARS)
    return newcomers.select(newcomers.patients[covered.argmax()])


def fat(model, patient, do, ask="predict"):
    return getattr(model, ask)(patient, [TIME], do).to_frame().set_index("feature").loc["fat"]


@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e5), st.integers(4, 40))
def test_round_values_cover_the_range_evenly(low, width, most):
    values = np.array(round_values(low, low + width, most))
    steps = np.diff(values)
    assert values[0] <= low + 1e-6 * width and values[-1] >= low + width - 1e-6 * width
    assert len(values) <= most + 1
    assert np.allclose(steps, steps[0], rtol=1e-3)


def test_round_values_are_round():
    assert round_values(0.12, 0.58, 6) == (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)


def test_trial_values_follow_the_kind_of_column():
    assert trial_values(Column("a", "a", kind="yes_no", levels=("no", "yes"))) == (0, 1)
    assert trial_values(Column("a", "a", kind="grade", grades=(0, 0.5, 1))) == (0, 0.5, 1)
    score = trial_values(Column("a", "a", limits=(1, 29), usual=(1, 29), mean=20))
    assert (score[0], score[-1]) == (1, 29)
    skewed = np.array(trial_values(Column("a", "a", usual=(0.3, 28), mean=3)))
    assert (skewed < 3).sum() >= len(skewed) / 3


def test_a_dose_response_is_the_answers_one_by_one(planted_model, patient):
    table = planted_model.dose_response(patient, "fat", TIME, hold_sugar, SUGARS)
    assert table["mean"].is_monotonic_increasing  # as planted
    for row in table.to_dict("records"):
        treated, effect = (fat(planted_model, patient, hold_sugar(row["value"]), ask) for ask in ("predict", "effect"))
        expected = [fat(planted_model, patient, ())["mean"], *treated[["mean", "min", "max"]], *effect[["mean", "max"]]]
        found = [row[name] for name in ("untreated", "mean", "min", "max", "effect", "effect_max")]
        assert found == pytest.approx(expected, abs=1e-3)
        assert row["supported"] == effect["supported"]


@pytest.mark.parametrize("lower", [True, False])
def test_levers_are_the_causes_each_at_its_best_supported_value(planted_model, patient, lower):
    ranked = planted_model.rank_levers(patient, "fat", START, TIME, lower)
    causes, findings = (
        nx.ancestors(planted_model.graph, "fat") - {"hidden", "site"},
        ranked.set_index("feature")["finding"],
    )
    assert causes == {"drug", "sugar"}
    assert (findings.drop(list(causes)) == "no sign").all()  # levers that only a stray member has
    sign = 1 if lower else -1
    assert (sign * ranked["effect"][ranked["supported"]]).is_monotonic_increasing
    tried = [
        fat(planted_model, patient, hold_sugar(value), "effect")
        for value in trial_values(planted_model.schema.columns["sugar"])
    ]
    best = min(sign * effect["mean"] for effect in tried if effect["supported"])
    assert sign * ranked.set_index("feature")["effect"]["sugar"] == pytest.approx(best, abs=1e-3)


def test_only_what_can_reach_the_outcome_is_a_lever(planted_model, patient):
    settable = [*planted_model.schema.features, "drug"]
    levers = {name for name in settable if name != "sugar" and "sugar" in planted_model.reachable([name])}
    assert set(planted_model.rank_levers(patient, "sugar", START, TIME)["feature"]) == levers
    assert "drug" in levers
    assert len(levers) < len(settable) - 1


def test_a_target_is_reached_by_the_mildest_value(planted_model, patient):
    table = planted_model.dose_response(patient, "fat", TIME, hold_sugar, SUGARS)
    best = table[table["supported"]].iloc[-1]
    target = best["mean"] - 0.2 * best["effect"]
    found = planted_model.find_target(patient, "fat", TIME, hold_sugar, SUGARS, target, lower_is_better=False)
    value = found.reaching["value"]
    assert fat(planted_model, patient, hold_sugar(value))["mean"] >= target - 1e-4
    assert fat(planted_model, patient, hold_sugar(value - 1))["mean"] < target


def test_a_target_that_only_unsupported_values_reach_is_not_reached(planted_model, patient):
    values = (*SUGARS, 400.0)
    table = planted_model.dose_response(patient, "fat", TIME, hold_sugar, values)
    best = table["mean"][table["supported"]].max()
    assert table["mean"].iloc[-1] > best + 1e-3
    found = planted_model.find_target(patient, "fat", TIME, hold_sugar, values, best + 1e-3, lower_is_better=False)
    assert found.reaching is None and not found.already_met
    assert found.closest["mean"] == pytest.approx(best)


def test_a_target_may_need_no_treatment(planted_model, patient):
    found = planted_model.find_target(patient, "fat", TIME, hold_sugar, SUGARS, 1e3)
    assert found.already_met and found.reaching is None


def test_bad_questions_name_their_cause(planted_model, patient, newcomers):
    with pytest.raises(ctp.InputError, match="one patient, not 6"):
        planted_model.rank_levers(newcomers, "fat", START, TIME)
    with pytest.raises(ctp.InputError, match="no feature 'fatt'"):
        planted_model.dose_response(patient, "fatt", TIME, hold_sugar, SUGARS)
    with pytest.raises(ctp.InputError, match="finite"):
        planted_model.find_target(patient, "fat", TIME, hold_sugar, SUGARS, np.nan)
