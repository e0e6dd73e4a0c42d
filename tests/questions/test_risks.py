"""Risks and their promises, on the planted disease with two competing events."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ctp_engine as ctp

TIMES = np.array([0.5, 2.0, 3.7, 3.9, 4.0, 4.4, 5.0])
starts = st.sampled_from([0.0, 1.3, 3.9, 4.17])
scenarios = st.one_of(
    st.builds(ctp.Hold, st.just("fat"), st.floats(0.3, 4), starts),
    st.builds(ctp.Hold, st.just("drug"), st.sampled_from([0, 10]), starts, st.sampled_from([None, 4.6])),
    st.builds(ctp.Shift, st.just("sugar"), st.floats(-20, 20), starts),
)


def with_members(model, **changes):
    return replace(model, ensemble=replace(model.ensemble, members=replace(model.ensemble.members, **changes)))


def test_the_planted_cause_of_death_is_found_and_no_other(mortal_model):
    graph = mortal_model.graph
    assert graph.nodes["death"]["role"] == "event"
    assert graph.edges["fat", "death"]["direction"] == "raises"
    assert {*graph.pred["death"], *graph.pred["moved"]} - {"hidden", "drug"} == {"fat"}
    assert graph.edges["drug", "moved"]["support"] < 0.5
    ratio = mortal_model.relation("fat", "death")
    assert np.polyfit(np.log(ratio["value"]) / 0.6, np.log(ratio["mean"]), 1)[0] == pytest.approx(1.2, abs=0.35)


@settings(max_examples=12)
@given(do=scenarios, origin=st.sampled_from([None, 0.0, 3.8]))
def test_risks_rise_sum_to_at_most_1_and_change_only_after_the_start(mortal_model, newcomers, do, origin):
    untreated, treated, effect = (
        ask(newcomers, TIMES, each, origin)
        for ask, each in ((mortal_model.risk, ()), (mortal_model.risk, do), (mortal_model.risk_effect, do))
    )
    for bound in (treated.min, treated.mean, treated.max):
        assert (np.diff(bound.reshape(6, -1, 2), axis=1) >= 0).all()
    assert treated.mean.sum(1).max() <= 1
    is_known = treated.time <= (newcomers.last_times.repeat(len(TIMES)) if origin is None else origin)
    assert (treated.max[is_known] == 0).all()
    assert (treated.min[~is_known] > 0).all()
    assert not np.abs([effect.min, effect.max])[:, effect.time <= do.start].any()
    np.testing.assert_allclose(effect.mean, treated.mean - untreated.mean, atol=1e-6)


def test_constant_hazards_give_the_closed_form(mortal_model, newcomers):
    weights = {name: each * ("hazard" not in name) for name, each in mortal_model.ensemble.members.weights.items()}
    model = with_members(mortal_model, weights=weights)
    model = replace(model, ensemble=replace(model.ensemble, hazard_coefficients=torch.zeros(2, 3)))
    space = model.ensemble.space
    rates = np.exp(space.baseline.log_rates) / space.time_scale.unit
    expected = rates / rates.sum() * -np.expm1(-rates.sum() * 2.3)
    np.testing.assert_allclose(model.risk(newcomers, [6.3], event_free_at=4).mean, [expected] * 6, rtol=1e-5)


def test_a_risk_is_exactly_unchanged_where_no_event_can_be_reached(mortal_model, newcomers):
    members = mortal_model.ensemble.members
    only_sugar = torch.zeros_like(members.hazard_mask)
    only_sugar[:, 0, members.space.features.index("sugar")] = 1
    alone = members.mask * torch.eye(*members.mask.shape[1:])
    model = with_members(
        mortal_model, hazard_mask=only_sugar, mask=alone, weights=members.weights | {"hazard_weight": only_sugar}
    )
    assert model.reachable(["fat"]) == {"fat"}
    pd.testing.assert_frame_equal(
        model.risk(newcomers, TIMES, ctp.Hold("fat", 3, 3.83)).to_frame(),
        model.risk(newcomers, TIMES).to_frame(),
        atol=1e-7,
    )
    assert not model.risk_effect(newcomers, TIMES, ctp.Hold("fat", 3, 3.83)).max.any()
    competing = model.risk_effect(newcomers, [5.0], ctp.Hold("sugar", 140, 3.83)).mean
    assert (np.sign(competing) == [1, -1]).all()


def test_lowering_the_cause_lowers_the_risk(mortal_model, newcomers):
    effect = mortal_model.risk_effect(newcomers, [5.0], ctp.Shift("fat", -0.3, 3.7))
    assert (effect.finding[:, 0] == "likely").all()
    assert (effect.max[:, 0] < 0).all()
    assert list(effect.to_frame()) == ["patient", "time", "event", "mean", "min", "max", "supported"]


def test_a_risk_depends_on_neither_the_other_patients_nor_the_other_times_nor_saving(mortal_model, newcomers, tmp_path):
    do = ctp.Hold("fat", 0.6, 3.83)
    whole = mortal_model.risk(newcomers, TIMES, do).mean.reshape(6, -1, 2)
    np.testing.assert_allclose(mortal_model.risk(newcomers.select("p002"), [4.4], do).mean[0], whole[2, -2], atol=1e-5)
    mortal_model.save(tmp_path / "model")
    np.testing.assert_array_equal(ctp.load(tmp_path / "model").risk(newcomers, TIMES, do).mean.ravel(), whole.ravel())


def test_the_patients_own_endings_never_inform_an_answer(mortal, mortal_model):
    patients = mortal(8, 5)
    for ask in (mortal_model.risk, mortal_model.predict):
        pd.testing.assert_frame_equal(
            ask(patients, [6]).to_frame(), ask(replace(patients, endings=None), [6]).to_frame()
        )


def test_being_event_free_since_the_last_visit_counts_as_evidence(mortal_model):
    """Of patients with one uninformative visit, those who survive are the ones with less of what kills."""
    patient = ctp.read_cohort(pd.DataFrame({"id": ["a"], "years": [0.0], "salt": [140.0]}))
    members = mortal_model.ensemble.members
    steep = members.weights | {
        "hazard_intercept": members.weights["hazard_intercept"] + 1.5,
        "hazard_baseline": 0 * members.weights["hazard_baseline"],
    }
    model = with_members(mortal_model, weights=steep)
    later, at_once = (model.risk(patient, [origin + 0.01], event_free_at=origin).mean[0, 0] for origin in (1.0, 0.0))
    assert later < 0.8 * at_once


def test_a_course_that_few_would_live_to_have_is_not_supported(mortal_model):
    visits = pd.DataFrame({"id": "a", "years": [0, 0.5], "fat": 3.2, "sugar": 128.0, "drug": 0})
    patient, do = ctp.read_cohort(visits), ctp.Hold("fat", 3.2, 0.5)
    forecast, risks = (
        mortal_model.predict(patient, [0.5, 0.6, 4.5], do),
        mortal_model.risk(patient, [0.5, 0.6, 4.5], do),
    )
    np.testing.assert_allclose(forecast.event_free, 1 - risks.mean.sum(1), atol=1e-9)
    assert forecast.event_free[0] == 1
    assert forecast.event_free[2] < ctp.FEW_LEFT
    assert not forecast.supported[2].any()
    assert "would still be free of any event" in " ".join(forecast.notes)
    assert "event_free" in mortal_model.effect(patient, [1], do).to_frame()


def test_an_event_is_an_outcome_of_the_searches(mortal_model, newcomers):
    patient = newcomers.select("p000")
    assert mortal_model.rank_levers(patient, "death", 3.7, 5.0)["feature"][0] == "fat"
    response = mortal_model.dose_response(patient, "death", 5.0, lambda to: ctp.Hold("fat", to, 3.7), [0.7, 1, 2])
    assert response["mean"].is_monotonic_increasing
    benefit = mortal_model.benefit(newcomers, "death", 5.0, ctp.Hold("fat", 0.7, 3.7))
    np.testing.assert_allclose(benefit.table["treated"][0], response["mean"][0], atol=1e-5)


def test_knowledge_and_late_entry_reach_the_hazards(mortal):
    """Time is age here, and patients enter at 50 to 70. Counting them at risk from birth would give tiny risks."""
    cohort = mortal(80, 4)
    entry = np.random.default_rng(0).uniform(50, 70, 80)
    visits = cohort.visits.assign(time=cohort.times + entry[cohort.patient_index])
    cohort = replace(cohort, visits=visits, endings=replace(cohort.endings, time=cohort.endings.time + entry))
    known = {"required": [["salt", "death"]], "forbidden": [["fat", "death"], ["drug", "moved"]]}
    model = ctp.fit(cohort, members=4, effort=0.05, knowledge=known)
    assert model.graph.edges["salt", "death"]["origin"] == "required"
    assert not model.ensemble.graphs.event_edges[:, model.schema.nodes.index("fat"), 0].any()
    assert not model.graph.has_edge("drug", "moved")
    first = cohort.take(cohort.visit_number == 0)
    observed = np.mean((cohort.endings.event >= 0) & (cohort.endings.time - entry <= 3))
    assert model.risk(first, first.after_last_visit(3)).mean.sum(1).mean() == pytest.approx(observed, abs=0.1)
    with pytest.raises(ctp.InputError, match="causes nothing"):
        ctp.fit(cohort, knowledge={"required": [["death", "fat"]]})


def test_questions_that_have_no_answer_are_refused(mortal_model, planted_model, newcomers):
    for ask, message in (
        (lambda: planted_model.risk(newcomers, [5]), "has no events"),
        (lambda: mortal_model.risk(newcomers, [5], ctp.Hold("death", 0, 1)), "is an event and cannot be set"),
        (lambda: mortal_model.risk(newcomers, [5], event_free_at=-1), "before the first visit"),
        (lambda: mortal_model.risk(newcomers, [5], event_free_at="soon"), "event-free time"),
    ):
        with pytest.raises(ctp.InputError, match=message):
            ask()


def test_d_penicillamine_shows_no_sure_change_in_survival():
    model, patients = ctp.load("pbc"), ctp.demo_patients("pbc")
    entry = patients.take(patients.visit_number == 0)
    arms = model.sweep(entry, [5], [ctp.Hold("trt", arm, 0) for arm in (0, 1)], curves=True).treated
    change = (arms[1].risks.curves - arms[0].risks.curves).mean(1)
    assert (change.min(0) < 0).all()
    assert (change.max(0) > 0).all()


def test_the_alzheimer_models_risks_are_near_the_truth():
    model, patients, truth = ctp.load("alzheimer"), ctp.demo_patients("alzheimer"), ctp.demo_truth("alzheimer")
    for do in ([], [ctp.Hold("tau", 30, patients.after_last_visit())]):
        true = [
            truth.risk(patient, [now + 4], now, do)[0] for patient, now in list(patients.after_last_visit().items())[:8]
        ]
        found = model.risk(patients, patients.after_last_visit(4), do).mean[:8, 0]
        assert np.abs(found - true).mean() < 0.05
