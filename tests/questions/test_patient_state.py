"""Further questions about one patient, and questions that are cut into parts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctp_engine as ctp
from ctp_engine.questions import chunks, forecast
from ctp_engine.questions.plan import InterventionPlan

QUESTIONS = [
    lambda model, who: model.effect(who, [4, 5], ctp.Hold("sugar", 90, 3.7)),
    lambda model, who: model.predict(who, [4, 7], ctp.Ramp("fat", 1, 3.7, 5)),
    lambda model, who: model.predict(who, [1, 5], ctp.Shift("sugar", 5, 0.5)),
    lambda model, who: model.risk(who, [5], event_free_at=4),
    lambda model, who: model.crossing(who, [4, 5], "fat", above=1.2),
]


@pytest.mark.parametrize("ids", [["p001"], ["p001", "p003"]])
def test_a_state_gives_exactly_the_patients_answers_and_is_inferred_once(mortal_model, newcomers, monkeypatch, ids):
    patient, inferred, infer = newcomers.select(ids), [], forecast.infer_states
    expected = [ask(mortal_model, patient).to_frame() for ask in QUESTIONS]
    monkeypatch.setattr(forecast, "infer_states", lambda *arguments: inferred.append(1) or infer(*arguments))
    state = mortal_model.patient_state(patient)
    for ask, frame in zip(QUESTIONS * 2, expected * 2, strict=True):
        assert ask(mortal_model, state).to_frame().equals(frame)
    assert len(inferred) == 3  # at the last visit, at all the visits, and at the later event-free time


def test_a_state_keeps_the_chunks_of_its_patients_apart(planted_model, newcomers, monkeypatch):
    monkeypatch.setattr(chunks, "_CPU_BUDGET", 1)
    state = planted_model.patient_state(newcomers)
    for times in ({"p000": 4, "p001": 4}, {"p001": 4, "p002": 4}):
        np.testing.assert_array_equal(*(planted_model.predict(who, times).mean for who in (state, newcomers)))


def test_a_state_is_of_one_model(planted_model, mortal_model, newcomers):
    with pytest.raises(ctp.InputError, match="another model's"):
        mortal_model.predict(planted_model.patient_state(newcomers.select("p001")), [4])


def test_a_sweep_in_groups_is_the_whole_sweep(mortal_model, newcomers, monkeypatch):
    patients, hold = newcomers.select(["p000", "p001"]), ctp.Hold("sugar", 90, 3.7)
    scenarios = [
        hold,
        (),
        ctp.When("fat", above=1, then=hold),
        (),
        ctp.Cap("fat", 3.7, at_most=1),
        ctp.Hold("drug", 10, 4),
    ]
    whole = mortal_model.sweep(patients, [4, 5], scenarios)
    monkeypatch.setattr(chunks, "_MAX_TOGETHER", 1)
    parts = mortal_model.sweep(patients, [4, 5], scenarios)
    sd = np.array([mortal_model.schema.columns[name].sd for name in whole.untreated.features])
    for own, other in zip([parts.untreated, *parts.effects], [whole.untreated, *whole.effects], strict=True):
        np.testing.assert_allclose(own.mean / sd, other.mean / sd, atol=3e-3)
        np.testing.assert_allclose(own.risks.mean, other.risks.mean, atol=1e-3)


def test_a_sweep_over_starts_shares_few_steps(planted_model, newcomers):
    scenarios = [ctp.Hold("sugar", 90, start) for start in np.linspace(4, 6, 500)]
    bounds, splits = chunks._scenario_groups(InterventionPlan.of(scenarios, newcomers, planted_model.schema, None), 32)
    assert (bounds[0], bounds[-1], len(bounds), splits) == (0, 500, 9, 64)


@settings(max_examples=25)
@given(points=st.dictionaries(st.integers(0, 60), st.floats(50, 150), min_size=1, max_size=30))
def test_a_schedule_is_the_line_through_its_points(planted_model, newcomers, points):
    times, values = np.array(sorted(points.items())).T
    plan = InterventionPlan.of([ctp.Schedule("sugar", times / 10, values)], newcomers, planted_model.schema, None)
    asked = np.random.default_rng(0).uniform(0, 7, (6, 20))
    found = plan.assignment(plan.node[:1], asked, asked).bounds[1, 0, 0, ..., 0]
    np.testing.assert_allclose(found, np.interp(asked, times / 10, values, left=np.inf))
