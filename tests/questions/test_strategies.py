"""Caps, treatments that wait for a level, and the chance of passing one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctp_engine as ctp
from ctp_engine.simulators.catalogue import simulate

TIMES = np.linspace(3.7, 6.7, 61)


def curves(model, patients, do, times=TIMES):
    """[member, patient, time, outcome], untreated and treated."""
    sweep = model.sweep(patients, times, [do], curves=True).with_risks()
    return [
        each.curves.reshape(model.members, len(patients.patients), len(times), -1)
        for each in (sweep.untreated, *sweep.treated)
    ]


@settings(max_examples=8)
@given(limit=st.floats(80, 125), start=st.sampled_from([1.0, 3.7, 4.33]))
def test_a_cap_holds_its_limit_and_leaves_alone_a_member_that_is_fine(mortal_model, newcomers, limit, start):
    times, sugar = np.linspace(start, 6.7, 41), mortal_model.schema.features.index("sugar")
    untreated, treated = curves(mortal_model, newcomers, ctp.Cap("sugar", start, at_most=limit), times)
    assert treated[..., sugar].max() <= limit
    assert (treated[..., sugar] <= untreated[..., sugar] + 0.1).all()
    is_fine = untreated[..., sugar].max(-1) < limit - 1
    np.testing.assert_array_equal(treated[is_fine], untreated[is_fine])


def test_a_cap_that_always_binds_is_a_hold_and_any_number_is_a_limit(planted_model, newcomers):
    held = curves(planted_model, newcomers, ctp.Hold("sugar", 55, 3.7))[1]
    np.testing.assert_allclose(curves(planted_model, newcomers, ctp.Cap("sugar", 3.7, at_most=55))[1], held, atol=0.02)
    assert not planted_model.effect(newcomers, [5], ctp.Cap("fat", 3.7, at_least=-9, at_most=1e9)).max.any()
    lowest = planted_model.predict(newcomers, [5], ctp.Cap("score", 3.7, at_most=-9))
    assert not lowest.max[:, lowest.features.index("score")].any()
    no_dose = [
        planted_model.predict(newcomers, [5], do).mean for do in (ctp.Cap("drug", 0, at_most=0), ctp.Hold("drug", 0, 0))
    ]
    np.testing.assert_allclose(*no_dose, atol=1e-4)


def test_each_member_starts_at_its_own_crossing(mortal_model, newcomers):
    sugar, dense = mortal_model.schema.features.index("sugar"), np.linspace(3.7, 6.7, 601)
    patient = next(
        each for each in map(newcomers.select, newcomers.patients)
        if not each.to_frame()["drug"].any() and np.ptp(curves(mortal_model, each, ())[0][..., sugar].mean(0)) > 1
    )  # fmt: skip
    course = curves(mortal_model, patient, (), dense)[0][:, 0, :, sugar]
    side = np.sign(course[:, -1].mean() - course[:, 0].mean())
    level = np.median(course[:, 250])
    when = ctp.When("sugar", **{"above" if side > 0 else "below": level}, then=ctp.Hold("drug", 10, 3.7))
    untreated, treated = curves(mortal_model, patient, when)
    starts = np.where(side * (course - level) > 0, dense, np.inf).min(1)
    assert len(np.unique(starts)) > 4
    for member, start in enumerate(starts):
        np.testing.assert_array_equal(
            treated[member, 0, start - 0.1 > TIMES], untreated[member, 0, start - 0.1 > TIMES]
        )
        if start < 6:
            held = curves(mortal_model, patient, ctp.Hold("drug", 10, start))[1]
            np.testing.assert_allclose(treated[member], held[member], rtol=0.02, atol=0.02)


def test_levels_are_passed_in_turn_under_the_other_interventions(planted_model, newcomers):
    do = [
        ctp.When("salt", above=149, then=ctp.Hold("fat", 2.0, 3.7)),
        ctp.When("sugar", above=140, then=ctp.Hold("salt", 150, 3.7)),
        ctp.Schedule("sugar", [3.7, 4.7], [100, 150]),
        ctp.Hold("salt", 140, 3.7),
    ]
    found = (
        planted_model.predict(newcomers, [4.49, 4.51], do)
        .to_frame()
        .pivot_table("mean", "feature", ["time", "patient"])
    )
    assert (found.loc["salt", 4.49] == 140).all()
    assert (found.loc["fat", 4.49] != 2).all()
    assert (found[4.51].loc[["salt", "fat"]].T == [150, 2]).all(axis=None)


@pytest.mark.parametrize(
    "do", [ctp.Cap("sugar", 3.7, at_most=98), ctp.When("sugar", above=98, then=ctp.Cap("fat", 3.0, at_most=0.8))]
)
def test_a_strategys_answer_depends_on_neither_other_patients_nor_other_times(mortal_model, newcomers, do):
    whole = curves(mortal_model, newcomers, do)[1]
    sd = np.array([mortal_model.schema.variables[name].sd for name in mortal_model.schema.outcomes])
    for position, patient in enumerate(newcomers.patients):
        alone = curves(mortal_model, newcomers.select(patient), do, TIMES[[17]])[1]
        assert (np.abs(alone[:, 0, 0] - whole[:, position, 17]) / sd).max() < 1e-3


@pytest.mark.parametrize(
    "do", [ctp.Cap("tau", 3.0, at_most=60), ctp.When("decline", above=70, then=ctp.Hold("tau", 50, 3.0))]
)
def test_strategies_have_their_true_effects(do):
    model, truth = ctp.load("alzheimer"), ctp.demo_truth("alzheimer")
    patients = ctp.demo_patients("alzheimer")
    true = (truth.course([8.0], [do])["decline"] - truth.course([8.0])["decline"]).to_numpy()
    found = model.effect(patients, [8.0], do).mean[:, model.schema.features.index("decline")]
    assert ((found - true) ** 2).sum() < 0.1 * (true**2).sum()


def test_the_chance_of_crossing_rises_and_respects_what_is_certain(planted_model, newcomers):
    def chance(*level, **more):
        return planted_model.crossing(newcomers, [0.1, *TIMES], "sugar", *level, **more).mean.reshape(6, -1)

    found = chance(100)
    assert (np.diff(found) >= -1e-3).all()
    assert not found[:, 0].any()
    assert (chance(110) <= found).all()
    assert not chance(below=-1).any()
    assert (chance(-1)[:, 1:] == 1).all()
    assert not chance(100, do=ctp.Cap("sugar", 0, at_most=100)).any()
    held = chance(130, do=ctp.Hold("sugar", 131, 5.01, 5.02))
    assert (held[:, 1:][:, TIMES > 5.01] == 1).all()
    np.testing.assert_allclose(held[:, :20], chance(130)[:, :20], atol=1e-6)
    frame = planted_model.crossing(newcomers, [5], "SUGAR", above=100).to_frame()
    assert list(frame) == ["patient", "time", "mean", "min", "max", "supported"]


def test_the_chance_of_crossing_is_calibrated_against_the_truth():
    simulation, model = simulate("alzheimer", 300, seed=9, visits=4, follow_up=4, events=False), ctp.load("alzheimer")
    chance = model.crossing(simulation.cohort(), [7], "decline", above=100).mean[:, 0]
    happened = (simulation.course([7])["decline"] > 100).to_numpy()
    brier = np.mean((chance - happened) ** 2)
    assert brier == pytest.approx(np.mean(chance * (1 - chance)), rel=0.35)  # what calibrated chances expect of it
    assert brier < happened.var()
    for low, high in ((0, 0.2), (0.2, 0.8), (0.8, 1.01)):
        group = (chance >= low) & (chance < high)
        assert happened[group].mean() == pytest.approx(chance[group].mean(), abs=0.15)


@pytest.mark.parametrize(
    ("do", "message"),
    [
        (ctp.Cap("sugar", 1), "has no limit"),
        (ctp.Cap("sugar", 1, at_most=1, at_least=2), "Swap the limits"),
        (ctp.Cap("sugar", 1, at_most=float("nan")), "upper limit"),
        (ctp.Cap("swelling", 1, at_most=0), "cannot be capped"),
        ([ctp.Cap("fat", 1, at_most=2), ctp.Hold("fat", 1, 2)], "at the same time"),
        (ctp.When("sugar", then=ctp.Hold("drug", 1, 0)), "either `above` or `below`"),
        (ctp.When("drug", above=1, then=ctp.Hold("fat", 1, 0)), "no feature 'drug' to watch"),
        (ctp.When("sugar", above=1, then=[ctp.Hold("fat", 1, 0)]), "`then` cannot be"),
    ],
)
def test_a_strategy_that_makes_no_sense_is_refused(planted_model, newcomers, do, message):
    with pytest.raises(ctp.InputError, match=message):
        planted_model.predict(newcomers, [5], do)
