"""Cohorts and patients for which an answer must be right, or else not be called supported."""

import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp
from models.build import pbc_visits

RATES = {"driver": 0.4, "quick": 12.0, "load": 0.4, "floored": 0.4, "rare": 0.4}


def hard_visits(patients, seed):
    """driver -> quick, which settles within a tenth of a gap. `load` spans five powers of ten, `floored` is reported
    as "<80" below 80, and `rare` is measured at 3% of the visits. Neither drug does anything, and three patients get
    `seldom`. The columns `true_*` are the states without noise."""
    rng, rates = np.random.default_rng(seed), np.array(list(RATES.values()))[:, None]
    set_point = rng.normal(size=(5, patients))
    state, coin, rows = set_point + 0.6 * rng.normal(size=(5, patients)), rng.integers(0, 2, patients), []
    for visit in range(6):
        driver, quick, load, floored, rare = state + 0.1 * rng.normal(size=state.shape)
        columns = {
            "driver": driver,
            "quick": quick,
            "load": np.exp(7 + 2 * load),
            "floored": np.where(floored < -0.5, "<80", (90 + 20 * floored).round(1).astype(str)),
            "rare": np.where(rng.random(patients) < 0.03, rare, np.nan),
            "true_load": np.exp(7 + 2 * state[2]),
            "true_floored": 90 + 20 * state[3],
        }
        drugs = {"coin": coin, "seldom": 1 * (np.arange(patients) < 3) * (visit > 1)}
        rows.append(pd.DataFrame({"id": range(patients), "time": float(visit), **drugs, **columns}))
        for _ in range(50):
            set_point[1] = state[0]
            state = state + rates * (set_point - state) / 50 + 0.04 * rng.normal(size=state.shape)
    return pd.concat(rows).sort_values(["id", "time"], ignore_index=True)


def read(visits):
    return ctp.read_cohort(visits, id="id", time="time", features=list(RATES), treatments=["coin", "seldom"])


@pytest.fixture(scope="module")
def model():
    return ctp.fit(read(hard_visits(250, 0)), device="cpu", effort=0.6)


@pytest.fixture(scope="module")
def unseen():
    """Patients after their third visit, and the truth at their fourth."""
    visits = hard_visits(103, 1).query("id >= 3")
    patients = read(visits[visits["time"] <= 2])
    return patients, visits[visits["time"] == 3].set_index("id").loc[list(map(int, patients.patients))]


def column(answer, name, field="mean"):
    return getattr(answer, field)[:, answer.features.index(name)]


@pytest.mark.slow
def test_a_marker_that_spans_powers_of_ten_is_as_exact_at_its_low_end(model, unseen):
    patients, truth = unseen
    answer, true = model.predict(patients, [3]), truth["true_load"].to_numpy()
    is_low = true < np.quantile(true, 0.2)
    assert np.median(np.abs(np.log(column(answer, "load") / true))[is_low]) < 0.7
    assert (column(answer, "load", "low") > true / 30)[is_low].all()


@pytest.mark.slow
def test_a_value_below_a_limit_of_detection_is_not_taken_for_the_limit(model, unseen):
    patients, truth = unseen
    is_below = truth["true_floored"].to_numpy() < 70
    assert is_below.sum() > 5
    assert column(model.predict(patients, [3]), "floored")[is_below].mean() < 74


@pytest.mark.slow
def test_a_drug_that_three_patients_got_is_not_supported(model, unseen):
    effect = model.effect(unseen[0], [3], ctp.Hold("seldom", 1, 2))
    assert not effect.supported.any()
    assert any("Too few patients" in note and "seldom" in note for note in effect.notes)


@pytest.mark.slow
def test_a_marker_that_is_rarely_measured_is_not_supported(model, unseen):
    answer = model.predict(unseen[0], [3])
    assert not column(answer, "rare", "supported").any()
    assert column(answer, "driver", "supported").mean() > 0.8
    assert any("rare" in note and "too rarely" in note for note in answer.notes)


@pytest.mark.slow
def test_a_marker_that_settles_between_visits_is_not_supported_soon_after_a_change(model, unseen):
    effect = model.effect(unseen[0], [2.25], ctp.Shift("driver", 0.5, 2))
    assert not column(effect, "quick", "supported").any()
    assert any("quick" in note and "between two" in note for note in effect.notes)


@pytest.mark.slow
def test_a_coin_flip_drug_is_no_finding(model):
    votes = model.votes.query("cause == 'coin'")
    assert (votes["support"] < 0.5).all()
    assert set(votes["direction"]) == {"unclear"}


def test_a_yes_no_features_range_has_whole_levels(planted_model, newcomers):
    answer = planted_model.predict(newcomers, [3.7, 5.0])
    chance, low, high = (column(answer, "swelling", field) for field in ("mean", "low", "high"))
    is_open = (chance > 0.1) & (chance < 0.9)
    assert is_open.any()
    assert (low[is_open] == 0).all()
    assert (high[is_open] == 1).all()


@pytest.fixture(scope="module")
def pbc():
    visits, reading = pbc_visits()
    return ctp.load("pbc"), ctp.read_cohort(visits, **reading)


def test_a_randomised_arm_held_from_entry_is_supported(pbc):
    model, cohort = pbc
    entry = cohort.take(cohort.times == 0)
    for arm in (0, 1):
        assert model.predict(entry, [1.0], ctp.Hold("trt", arm, 0)).supported.mean() > 0.8


def test_a_sudden_rise_is_believed_or_else_named_and_not_supported(pbc):
    model, patient = pbc[0], pbc[1].select("133")
    answer = model.predict(patient, patient.times[-1:])
    is_believed = column(answer, "bili", "max")[0] > 27.2 / 1.2
    is_named = any("latest Bilirubin" in note for note in answer.notes)
    assert is_believed or (is_named and not column(answer, "bili", "supported")[0])


def test_albumin_stays_at_what_a_living_patient_can_have(pbc):
    model, patients = pbc[0], pbc[1].select(["4", "269", "294"])
    for ahead in (3.0, 10.0):
        assert column(model.predict(patients, patients.after_last_visit(ahead)), "albumin", "min").min() > 0.7
