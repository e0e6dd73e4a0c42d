"""Whole fits, on planted graphs."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import linalg

import ctp_engine as ctp
from ctp_engine.learning import descent
from ctp_engine.learning.objective import cyclicity

QUICK = {"effort": 0.02, "members": 4, "device": "cpu"}


def linear_cohort(rates, patients=150, seed=0):
    """x' = rates @ x, in patients who start anywhere."""
    rng, names = np.random.default_rng(seed), list("abcd")[: len(rates)]
    start = rng.normal(size=(patients, len(rates)))
    visits = [
        pd.DataFrame(start @ linalg.expm(np.array(rates) * time).T + rng.normal(0, 0.1, start.shape), columns=names)
        .assign(id=range(patients), time=time)
        for time in (0, 0.5, 1.2, 2.0)
    ]  # fmt: skip
    return ctp.read_cohort(pd.concat(visits), id="id", time="time")


def between_features(model):
    return set(model.graph.subgraph(model.schema.features).edges)


def test_the_planted_graph_is_found_with_its_signs(planted_model):
    planted = {("sugar", "fat"): 1, ("fat", "score"): -1, ("fat", "swelling"): 1, ("sugar", "stage"): 1}
    assert between_features(planted_model) - {("sugar", "swelling")} == set(planted)
    for edge, sign in (planted | {("drug", "sugar"): -1}).items():
        assert planted_model.graph.edges[edge]["sign"] == sign
    assert not planted_model.graph.in_degree("hidden")


def test_every_candidate_edge_keeps_its_votes(planted_model):
    votes = planted_model.votes.set_index(["cause", "effect"])
    assert len(votes) == 6 * 8
    assert votes.loc[("sugar", "fat"), "support"] > 0.9
    assert votes.loc[("salt", "fat"), "support"] < 0.5
    assert set(votes.index[votes["kept"]]) == set(planted_model.graph.edges)


def test_columns_are_modelled_as_what_they_are(planted_model):
    columns = planted_model.schema.columns
    assert [columns[name].kind for name in ("fat", "stage", "swelling", "site")] == [
        "number",
        "grade",
        "yes_no",
        "category",
    ]
    assert planted_model.card["limits"]["score"] == [0, 30]


def test_unseen_patients_are_forecast_well_and_covered_nine_times_in_ten(planted_model, planted):
    figures = planted_model.evaluate(planted(300, 2))
    assert figures["rmse_vs_last_value"] < 0.75
    assert figures["coverage"] == pytest.approx(0.9, abs=0.035)
    assert figures["features"]["swelling"]["auc"] > figures["features"]["swelling"]["last_value_auc"]
    assert planted_model.card["validation"]["beats_last_value"]


def test_the_card_says_when_the_last_value_is_as_good(planted_model, planted):
    frame = planted(20, 3).to_frame()
    still = frame.groupby("patient").transform("first").assign(patient=frame["patient"], time=frame["time"])
    figures = planted_model.evaluate(ctp.read_cohort(still, id="patient", time="time"))
    assert not figures["beats_last_value"]
    assert "does not beat" in figures["verdict"]


@pytest.mark.slow
def test_a_loop_is_found_with_feedback_and_never_kept_without():
    cohort = linear_cohort([[-0.4, 0.6, 0], [-0.6, -0.4, 0], [0, 0, -0.3]])
    free, acyclic = (ctp.fit(cohort, members=4, feedback=feedback, effort=0.3) for feedback in (True, False))
    assert between_features(free) == {("a", "b"), ("b", "a")}
    assert nx.is_directed_acyclic_graph(acyclic.graph)
    votes = acyclic.votes.set_index(["cause", "effect"])["support"]
    assert votes["a", "b"] + votes["b", "a"] == pytest.approx(1)


@pytest.mark.slow
def test_the_papers_encoder_finds_a_planted_edge_and_its_effect():
    cohort = linear_cohort([[-0.4, 0, 0], [0.6, -0.4, 0], [0, 0, -0.3]])
    model = ctp.fit(cohort, members=8, effort=0.5, settings=ctp.Settings(state="encoder"))
    assert between_features(model) == {("a", "b")}
    effect = model.effect(cohort.take(cohort.patient_index < 20), [2], ctp.Shift("a", 1, start=1)).mean[:, 1].mean()
    assert effect == pytest.approx(1.5 * (1 - np.exp(-0.4)), rel=0.25)


def test_knowledge_overrules_the_data_and_is_recorded():
    knowledge = {"required": [["c", "a"]], "forbidden": [["a", "b"]]}
    model = ctp.fit(linear_cohort([[-0.4, 0, 0], [0.6, -0.4, 0], [0, 0, -0.3]]), knowledge=knowledge, **QUICK)
    assert model.graph.edges["c", "a"]["origin"] == "required"
    assert not model.graph.has_edge("a", "b")
    assert model.card["knowledge"] == knowledge | {"tiers": []}


def test_a_seed_fixes_the_fit_and_the_global_generators_are_left_alone():
    cohort, before = linear_cohort([[-0.4, 0], [0.6, -0.4]], 30), torch.get_rng_state()
    first, again, other = (ctp.fit(cohort, seed=seed, **QUICK).predict(cohort, [3]).mean for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    assert torch.equal(before, torch.get_rng_state())


def test_one_feature_and_one_member_are_enough():
    cohort = linear_cohort([[-0.4]], 30)
    answer = ctp.fit(cohort, members=1, effort=0.05).predict(cohort, [2])
    np.testing.assert_array_equal(answer.min, answer.max)
    assert (answer.low < answer.high).all()


def test_progress_rises_to_one_and_can_cancel():
    cohort, shares = linear_cohort([[-0.4]], 30), []
    ctp.fit(cohort, progress=lambda share, _: shares.append(share), **QUICK)
    assert shares == sorted(shares)
    assert shares[-1] == 1

    def cancel(share, stage):
        raise ctp.Cancelled

    with pytest.raises(ctp.Cancelled):
        ctp.fit(cohort, progress=cancel)


def test_a_fit_that_diverges_says_so(monkeypatch):
    monkeypatch.setattr(descent, "_schedule", lambda _: float("nan"))
    with pytest.raises(ctp.FitError, match="diverged"):
        ctp.fit(linear_cohort([[-0.4, 0], [0.6, -0.4]], 30), **QUICK)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"members": 0}, "members"),
        ({"seed": -1}, "seed"),
        ({"effort": "high"}, "effort"),
        ({"device": "tpu"}, "device"),
    ],
)
def test_a_bad_option_is_named(option, message):
    with pytest.raises(ctp.InputError, match=message):
        ctp.fit(linear_cohort([[-0.4]], 30), **option)


def test_the_constraint_is_the_matrix_exponentials_and_zero_only_on_a_dag():
    dag = np.triu(np.random.default_rng(0).random((6, 6)))
    loop = dag.copy()
    loop[5, 0] = 0.3
    found = cyclicity(torch.tensor(np.stack([dag, loop])))
    assert found[0] == 0
    assert found[1].expm1().item() == pytest.approx(np.trace(linalg.expm(loop - np.diag(np.diag(loop)))) - 6, rel=0.03)


@pytest.mark.gpu
def test_a_fit_on_the_gpu_finds_the_cpus_graph(planted, planted_model):
    model = ctp.fit(planted(300, 0), device="cuda", effort=0.6)
    assert model.device.type == "cuda"
    assert between_features(model) ^ between_features(planted_model) <= {("sugar", "swelling")}


@pytest.mark.parametrize(
    ("settings", "field", "value"),
    [
        (ctp.Settings, "threshold", float("nan")),
        (ctp.Settings, "push", float("inf")),
        (ctp.Settings, "units", 2.5),
        (ctp.Settings, "voters", 0),
        (ctp.Settings, "state", "lstm"),
        (ctp.Settings, "clock", None),
        (ctp.EffectSettings, "learning_rate", float("nan")),
        (ctp.EffectSettings, "width", -1),
    ],
)
def test_a_bad_setting_is_named(settings, field, value):
    with pytest.raises(ctp.InputError, match=f"'{field}' must be .*, not '{value}'"):
        settings(**{field: value})


def test_numpy_numbers_become_plain_ones_that_a_card_can_hold():
    settings = ctp.Settings(units=np.int64(3), threshold=np.float32(0.5))
    assert json.dumps([settings.units, settings.threshold]) == "[3, 0.5]"
