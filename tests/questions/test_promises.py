"""The promises of docs/library.md. The seventh is in test_certainty.py."""

import json
import subprocess
import sys
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

import ctp_engine as ctp
from ctp_engine.dynamics.histories import Histories
from ctp_engine.questions.forecast import Forecast
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.treated import treated_deviation

TIMES = np.array([0.0, 0.7, 1.5, 2.0, 3.1, 4.0, 5.5])
NUMBERS = ("mean", "min", "max", "low", "high")
VALUES = {
    "sugar": st.floats(0, 400),
    "fat": st.floats(0, 50),
    "score": st.floats(0, 30),
    "salt": st.floats(0, 1e4),
    "stage": st.floats(1, 4),
    "swelling": st.sampled_from([0, 1]),
    "drug": st.floats(0, 100),
}


@st.composite
def interventions(draw):
    feature, start = draw(st.sampled_from(sorted(VALUES))), draw(st.floats(0, 5))
    end = draw(st.none() | st.floats(0.01, 3).map(lambda length: start + length))
    kind = draw(st.sampled_from(["hold", "schedule"] + ["shift"] * (feature != "swelling")))
    if kind == "hold":
        return ctp.Hold(feature, draw(VALUES[feature]), start, end)
    if kind == "shift":
        return ctp.Shift(feature, draw(st.floats(-50, 50)), start, end)
    return ctp.Schedule(feature, [start, start + 1], [draw(VALUES[feature]), draw(VALUES[feature])])


scenarios = st.lists(interventions(), min_size=1, max_size=3, unique_by=lambda act: act.feature)


def reread(frame):
    return ctp.read_cohort(frame, id="patient", time="time")


def reachable(model, cause):
    """In any member's own graph, as read from its mask."""
    space, found = model.ensemble.space, {cause}
    for mask in model.ensemble.members.mask[:, space.state_index.features, : space.input_index.time.start]:
        graph = nx.DiGraph((space.nodes[space.node_of_input[a]], space.features[b]) for b, a in mask.nonzero().tolist())
        found |= nx.descendants(graph, cause)
    assert found == model.reachable([cause])
    return found


def assert_close(model, answer, other, rows=slice(None), within=1e-3):
    sd = np.array([model.schema.columns[name].sd for name in answer.features])
    for name in NUMBERS:
        np.testing.assert_allclose(getattr(answer, name)[rows] / sd, getattr(other, name) / sd, atol=within, rtol=0)


@settings(max_examples=25)
@given(do=scenarios)
def test_an_intervention_reaches_only_descendants_after_its_start(planted_model, newcomers, do):
    usual, treated = planted_model.predict(newcomers, TIMES), planted_model.predict(newcomers, TIMES, do)
    effect = planted_model.effect(newcomers, TIMES, do)
    untouched = np.ones(effect.mean.shape, dtype=bool)
    for act in do:
        start = act.times[0] if isinstance(act, ctp.Schedule) else act.start
        reach = np.isin(effect.features, list(reachable(planted_model, act.feature)))
        untouched &= ~((effect.time >= start)[:, None] & reach)
    for name in (*NUMBERS, "supported"):
        np.testing.assert_array_equal(getattr(treated, name)[untouched], getattr(usual, name)[untouched])
    assert not any(getattr(effect, name)[untouched].any() for name in ("mean", "min", "max"))
    np.testing.assert_allclose(effect.mean, treated.mean - usual.mean, atol=1e-9, rtol=1e-9)


@settings(max_examples=15)
@given(do=scenarios)
def test_the_dynamics_themselves_move_only_descendants(planted_model, newcomers, do):
    """An answer copies the untreated cells that nothing reaches, which would hide a leak in the solver beneath it."""
    ensemble, times = planted_model.ensemble, np.tile(TIMES, (6, 1))
    space = ensemble.space
    histories, nodes = Histories.of(newcomers, space), np.array(space.nodes)
    plan = InterventionPlan.of([do], newcomers, planted_model.schema, None)
    untreated = Forecast.untreated_only(ensemble, histories, times[:, -1], with_past=True).course
    deviation = treated_deviation(ensemble, histories, untreated, plan, times[:, -1])
    change = deviation.at(times, ensemble.members.vector_field).abs().amax((0, 1, 2)).numpy()  # [time, state]
    is_free = np.ones(change.shape, dtype=bool)
    for act in do:
        start = act.times[0] if isinstance(act, ctp.Schedule) else act.start
        reached = list(reachable(planted_model, act.feature))
        is_free &= ~((start <= TIMES)[:, None] & np.isin(nodes[space.node_of_input[: change.shape[1]]], reached))
    # The first knot is the start itself, so the times before it have no step of their own.
    is_free &= (deviation.knots[:, 0].max() <= TIMES)[:, None]
    assert change[is_free].max(initial=0) < 1e-5


def test_every_members_jacobian_is_zero_exactly_off_its_own_graph(planted_model):
    space, field = planted_model.ensemble.space, replace(planted_model.ensemble.members).vector_field
    inputs = torch.randn(field.n_models, 1, space.input_index.n_inputs, generator=torch.Generator().manual_seed(0))
    jacobian = torch.autograd.functional.jacobian(lambda at: field.networks(at).sum((0, 1)), inputs)[:, :, 0]
    is_read = (jacobian != 0).transpose(0, 1).numpy()
    np.testing.assert_array_equal(space.by_edge(is_read).swapaxes(1, 2) > 0, planted_model.ensemble.graphs.edges)
    assert not is_read[:, space.state_index.hidden, space.state_index.features].any()


@pytest.mark.parametrize(
    ("feature", "value"), [("sugar", 87.3), ("fat", 0), ("score", 30), ("stage", 3), ("swelling", 1)]
)
def test_a_held_feature_shows_the_held_value(planted_model, newcomers, feature, value):
    frame = planted_model.predict(newcomers, TIMES, [ctp.Hold(feature, value, start=2.0)]).to_frame()
    held = frame[(frame["feature"] == feature) & (frame["time"] >= 2.0)]
    assert len(held) == 24
    assert (held[["mean", "min", "max"]] == value).all(axis=None)


def test_a_saved_model_answers_alike_in_another_process(planted_model, newcomers, tmp_path):
    planted_model.save(tmp_path / "model")
    newcomers.to_frame().to_parquet(tmp_path / "patients.parquet")
    script = (
        "import ctp_engine as ctp; patients = ctp.read_cohort('patients.parquet', id='patient', time='time');"
        "answer = ctp.load('model', device='cpu').predict(patients, [2, 5], [ctp.Hold('sugar', 80, 1.5)]);"
        "answer.to_frame().to_parquet('answer.parquet')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    here = planted_model.predict(newcomers, [2, 5], [ctp.Hold("sugar", 80, 1.5)]).to_frame()
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "answer.parquet"), here, check_exact=True)


@settings(max_examples=15)
@given(do=scenarios, patient=st.integers(0, 5), time=st.integers(0, len(TIMES) - 1))
def test_an_answer_ignores_other_patients_times_ids_and_order(planted_model, newcomers, do, patient, time):
    together, frame = planted_model.predict(newcomers, TIMES, do), newcomers.to_frame()
    own = frame[frame["patient"] == newcomers.patients[patient]].assign(patient="renamed").iloc[::-1, ::-1]
    alone = planted_model.predict(reread(own), [TIMES[time]], do)
    assert_close(planted_model, together, alone, [patient * len(TIMES) + time])


def test_a_sweep_answers_as_its_scenarios_do_alone(planted_model, newcomers):
    cases = [ctp.Hold("sugar", 80, 1.3, 3.3), ctp.Hold("drug", 10, 2.1), None, ctp.Shift("fat", 0.5, 3.9)]
    for do, answer in zip(cases, planted_model.sweep(newcomers, TIMES, cases).treated, strict=True):
        # In a sweep, each scenario's steps are also split where another one starts or ends.
        assert_close(planted_model, answer, planted_model.predict(newcomers, TIMES, do), within=3e-3)


@pytest.mark.gpu
def test_the_gpu_answers_as_the_cpu_does(planted_model, newcomers, tmp_path):
    planted_model.save(tmp_path / "model")
    do = [ctp.Hold("drug", 10, 1.0), ctp.Shift("fat", 0.5, 2.0)]
    answer = ctp.load(tmp_path / "model", device="cuda").predict(newcomers, TIMES, do)
    assert_close(planted_model, answer, planted_model.predict(newcomers, TIMES, do))


@settings(max_examples=15)
@given(do=scenarios, factor=st.sampled_from([1, 1e-3, 1e3]))
def test_answers_are_finite_and_possible(planted_model, newcomers, do, factor):
    frame = newcomers.to_frame()
    frame[["fat", "sugar"]] *= factor
    answer = planted_model.predict(reread(frame), [*TIMES, 25.0], do)
    lowest, highest = np.array([planted_model.schema.columns[name].limits for name in answer.features]).T
    for name in NUMBERS:
        values = getattr(answer, name)
        assert (np.isfinite(values) & (lowest <= values) & (values <= highest)).all()
    assert ((answer.min <= answer.mean) & (answer.mean <= answer.max)).all()
    is_number = [planted_model.schema.columns[name].kind == "number" for name in answer.features]
    assert ((answer.low <= answer.mean) & (answer.mean <= answer.high))[:, is_number].all()
    assert (answer.low <= answer.high).all()


def test_a_folder_holds_no_pickle_and_no_patient(planted_model, planted, tmp_path):
    planted_model.save(tmp_path / "model")
    assert sorted(path.suffix for path in (tmp_path / "model").iterdir()) == [".json", ".safetensors"]
    text, cohort = (tmp_path / "model/model.json").read_text(), planted(300, 0)
    assert json.loads(text)["format"]
    assert not any(patient in text for patient in cohort.patients)
    assert not any(f"{value:.9f}"[:-1] in text for value in cohort.to_frame()["sugar"].dropna())
    assert max(max(tensor.shape) for tensor in load_file(tmp_path / "model/weights.safetensors").values()) < 100
    with pytest.raises(ctp.InputError, match="already holds"):
        planted_model.save(tmp_path / "model")


@pytest.mark.parametrize("name", ["alzheimer", "pbc", "mm25"])
@pytest.mark.parametrize("follow_ups", [0.9, 1.3, 2.5])
def test_a_late_answer_is_the_same_whether_or_not_the_past_is_asked_for_too(name, follow_ups):
    model, patients = ctp.load(name), ctp.demo_patients(name)
    patient = patients.select(patients.patients[0])
    late = max(patient.times[0] + follow_ups * model.ensemble.horizon, patient.times[-1] + 0.1)
    alone, both = (model.predict(patient, times) for times in ([late], [patient.times[0], late]))
    sd = np.array([model.schema.columns[each].sd for each in alone.features])
    for column in ("mean", "min", "max", "low", "high"):
        assert (np.abs(getattr(alone, column)[0] - getattr(both, column)[1]) / sd).max() < 1e-3
    np.testing.assert_array_equal(alone.supported[0], both.supported[1])
