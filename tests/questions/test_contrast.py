from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp
from ctp_engine.questions import contrast
from ctp_engine.questions.sensitivity import confounding_sentence
from ctp_engine.simulators.catalogue import simulate

GIVEN, NOT_GIVEN = ctp.Hold("drug", 10, 2.0), ctp.Hold("drug", 0, 2.0)


def test_the_average_is_that_of_the_patients_still_followed_from_their_visits_so_far(mortal, mortal_model):
    cohort = mortal(60, 8)
    frame = mortal_model.compare(cohort, [4, 3], GIVEN, NOT_GIVEN)
    assert list(frame) == ["group", "time", "outcome", "patients", "mean", "low", "high", "supported"]
    followed = cohort.take((cohort.times <= 2) & (cohort.endings.time > 2)[cohort.patient_index])
    assert set(frame["patients"]) == {len(followed.patients)} != {60}
    found = frame.set_index(["time", "outcome"])
    risks = [mortal_model.risk(followed, [4], do, 2.0).mean[:, 0].mean() for do in (GIVEN, NOT_GIVEN)]
    assert found.loc[(4, "death"), "mean"] == pytest.approx(risks[0] - risks[1], abs=1e-6)
    # The planted drug lowers sugar by 15 * 1.5 * (1 - exp(-t / 2)), whoever had it before.
    assert found.loc[(4, "sugar"), "mean"] == pytest.approx(-22.5 * (1 - np.exp(-1)), rel=0.15)
    assert found.loc[(4, "sugar"), "high"] < 0
    assert found.loc[(4, "salt"), "low"] < 0 < found.loc[(4, "salt"), "high"]
    sentences = dict(zip(found.index, frame.attrs["confounding"], strict=True))
    assert "E-value" in sentences[4, "sugar"]
    assert "Chance alone" in sentences[4, "salt"]


def test_subgroups_add_up_and_blocks_change_nothing(planted, planted_model, monkeypatch):
    cohort, do = planted(30, 8, visits=3), ctp.Hold("sugar", 90, 0)
    everyone = planted_model.compare(cohort, [2], do).set_index("outcome")
    assert "confounding" not in everyone.attrs
    for by, groups in (("Site", 3), ("fat", 3), ("swelling", 2)):
        parts = planted_model.compare(cohort, [2], do, by=by)
        assert len(set(parts["group"]) - {"not recorded"}) == groups
        total = (parts["mean"] * parts["patients"]).groupby(parts["outcome"]).sum() / 30
        np.testing.assert_allclose(total, everyone["mean"], atol=1e-6)
    monkeypatch.setattr(contrast, "_ROWS_AT_ONCE", 7)
    pd.testing.assert_frame_equal(planted_model.compare(cohort, [2], do).set_index("outcome"), everyone, atol=1e-4)
    same = planted_model.compare(cohort, [2], do, do)
    assert np.abs(same[["mean", "low", "high"]]).max(axis=None) < 1e-4


def test_late_entrants_count_from_their_entry_and_times_may_be_each_patients_own(planted_model, newcomers):
    visits = newcomers.visits.assign(time=newcomers.times + (newcomers.patient_index >= 4))
    late = replace(newcomers, visits=visits)
    assert planted_model.compare(late, [0.5, 2], ctp.Hold("drug", 10, 0)).groupby("time")[
        "patients"
    ].max().tolist() == [4, 6]
    own = planted_model.compare(late, late.after_last_visit(1), ctp.Hold("drug", 10, late.after_last_visit()))
    assert own["time"][0] == pytest.approx(late.last_times.mean() + 1)


def test_those_already_on_a_drug_gain_from_it_against_not_having_it(planted_model, newcomers):
    on_drug = replace(newcomers, visits=newcomers.visits.assign(drug=10.0))
    given, not_given = (ctp.Hold("drug", dose, 3.7) for dose in (10, 0))
    assert planted_model.benefit(on_drug, "sugar", 5, given).table["effect"].abs().max() < 1e-3
    assert (planted_model.benefit(on_drug, "sugar", 5, given, versus=not_given).table["max"] < -3).all()


def test_comparisons_that_cannot_be_made_are_refused(mortal, mortal_model):
    cohort = mortal(6, 1)
    for arguments, options, message in (
        (([3], ()), {}, "nothing to compare"),
        (([3], GIVEN), {"by": "colour"}, "no column 'colour'"),
        (([30], ctp.Hold("drug", 0, 20)), {}, "No patient is followed"),
        (({"p000": [3], "p001": [3, 4]}, GIVEN), {}, "different numbers of times"),
    ):
        with pytest.raises(ctp.InputError, match=message):
            mortal_model.compare(cohort, *arguments, **options)


def test_the_e_value_is_that_of_its_papers_example():
    """VanderWeele and Ding (2017): formula feeding and respiratory death, a risk ratio of 3.9 (1.8 to 8.7)."""
    assert [ctp.e_value(ratio) for ratio in (3.9, 1.8, 1 / 1.8, 1)] == pytest.approx([7.26, 3, 3, 1], abs=0.005)
    sentence = confounding_sentence(ctp.Column.of_event("death", "Death"), 0.1, 0.29, 0.08, 0.77)
    assert "7.3 times as likely" in sentence
    assert "With 3.0 times" in sentence


@pytest.mark.slow
def test_the_interval_holds_the_true_effect_of_a_drug_whose_higher_doses_add_little():
    simulation = simulate("mixed-drug", 80, 100, variant=100, labs=3, visits=6)
    marker, cohort = simulation.system.drug.indication, simulation.cohort()
    model = ctp.fit(cohort, members=16, effort=0.6, settings=ctp.Settings(voters=4))
    for dose in (0.5, 2):
        arms = [ctp.Hold("drug", each, 0) for each in (dose, 0)]
        treated, control = (simulation.course([2], [arm])[marker].mean() for arm in arms)
        found = model.compare(cohort, [2], *arms).set_index("outcome").loc[marker]
        assert found["low"] < treated - control < found["high"] < 0
