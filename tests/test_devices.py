"""Choosing a device, and whole fits and questions on one that stands in for a GPU."""

import numpy as np
import pytest
import torch

import ctp_engine as ctp
from ctp_engine import device
from ctp_engine.dynamics.histories import Histories
from ctp_engine.ensemble import ensemble
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.descent import Budget
from ctp_engine.learning.objective import AugmentedLagrangian, GraphPenalty
from ctp_engine.learning.training import Trainer
from ctp_engine.learning.workers import Workers
from tests.stand_in import DEVICE, stand_in

DO = [
    ctp.Shift("sugar", -5, 1),
    ctp.Hold("drug", 10, 3),
    ctp.When("fat", above=1, then=ctp.Cap("salt", 2, at_most=140)),
]


@pytest.fixture
def gpu(monkeypatch):
    """Any device but the CPU is the stand-in. It gives the count of transfers."""
    monkeypatch.setattr(device, "choose_device", lambda name: device.CPU if str(name) == "cpu" else DEVICE)
    with stand_in() as kernels:
        yield kernels


@pytest.fixture
def old_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)

    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nMore advice.")

    monkeypatch.setattr(torch, "eye", no_kernel)
    device._fault.cache_clear()
    yield
    device._fault.cache_clear()


def test_the_stand_in_holds_values_and_keeps_a_gpus_rules(gpu):
    ones = torch.ones(2, 2, device=DEVICE)
    assert (ones @ ones).cpu().tolist() == [[2, 2], [2, 2]]
    for mistake in (lambda: ones @ torch.ones(2, 2), lambda: ones.normal_(generator=torch.Generator()), ones.numpy):
        with pytest.raises((AssertionError, RuntimeError, TypeError)):
            mistake()


@pytest.mark.parametrize("state", ["filter", "encoder"])
def test_a_whole_fit_on_the_device_is_that_on_the_cpu(request, planted, mortal, state):
    cohort = mortal(40, 0) if state == "filter" else planted(20, 0, visits=3)
    cohort = cohort.take(cohort.visit_number < 3)
    options = {"members": 2, "effort": 0.005, "settings": ctp.Settings(state=state, voters=1)}
    expected = ctp.fit(cohort, device="cpu", **options).predict(cohort, [3]).mean
    request.getfixturevalue("gpu")
    model = ctp.fit(cohort, device="cuda", **options)
    assert model.device == DEVICE
    np.testing.assert_allclose(
        ctp.load(model.to_zip(), "cpu").predict(cohort, [3]).mean, expected, rtol=5e-3, atol=1e-3
    )


def test_a_training_step_never_needs_the_host(mortal_model, mortal, gpu):
    """Or a CUDA graph could not replay it."""
    models = mortal_model.placed("cuda").ensemble.members.select([0, 1])
    cohort = mortal(4, 0)
    dataset = Dataset.of(Histories.of(cohort, models.space, cohort.endings), DEVICE)
    penalty = GraphPenalty(ctp.Settings(), models.mask, 4, 1, AugmentedLagrangian(models))
    trainer = Trainer(dataset, np.random.default_rng(0), True, lambda _: None, Workers())
    descent, patients = trainer.descent(models, Budget(2, 4, 0.01), [np.arange(4)], penalty), torch.arange(4).to(DEVICE)
    descent.step(dataset.loader.gather(patients.expand(2, -1), [4, 3]))
    before = gpu.transfers
    descent.step(dataset.loader.gather(patients.expand(2, -1), [4, 3]))
    assert gpu.transfers == before


def test_every_question_gets_the_cpus_answer(request, mortal_model, newcomers):
    patients = newcomers.take(newcomers.patient_index < 2)

    def answers(model):
        sweep = model.sweep(patients, [1.5, 4], [DO])
        found = [sweep.untreated.low, sweep.treated[0].high, sweep.effects[0].max, sweep.effects[0].risks.mean]
        return [*found, model.crossing(patients, [4], "fat", above=1).mean, model.relation("sugar", "fat")]

    expected = answers(mortal_model)
    request.getfixturevalue("gpu")
    for own, other in zip(answers(mortal_model.placed("cuda")), expected, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-4, atol=1e-4)


def test_dsw_fits_and_estimates_as_on_the_cpu(request):
    patients = ctp.demo_patients("icu")
    patients, question = patients.take(patients.visit_number < 4), ctp.read_card("icu")["question"]

    def effects(name):
        model = ctp.fit_effects(
            patients, question["treatment"], question["outcome"], members=2, effort=0.01, device=name
        )
        return model.estimate(patients)["effect"]

    expected = effects("cpu")
    request.getfixturevalue("gpu")
    np.testing.assert_allclose(effects("cuda"), expected, atol=1e-2)


def test_auto_takes_the_gpu_only_for_a_large_question(planted_model, newcomers, gpu, monkeypatch):
    model = planted_model.placed("auto")
    small = model.predict(newcomers, [4])
    assert gpu.transfers == 0
    monkeypatch.setattr(ensemble, "_GPU_WORTHY", 100)
    np.testing.assert_allclose(model.predict(newcomers, [4]).mean, small.mean, rtol=1e-4)
    assert gpu.transfers > 0


def test_a_card_without_kernels_gives_way_to_the_cpu_with_a_note(old_card):
    with pytest.warns(RuntimeWarning, match=r"\(CUDA error: no kernel image is available\), so CTP runs on the CPU"):
        assert ctp.choose_device() == device.CPU
    with pytest.raises(ctp.InputError, match="cannot be used"):
        ctp.choose_device("cuda")


def test_a_full_gpu_is_called_that(planted_model, newcomers, gpu, monkeypatch):
    def full(own, target, move=ensemble.Ensemble.to):
        if target == DEVICE:
            raise torch.OutOfMemoryError
        return move(own, target)

    monkeypatch.setattr(ensemble.Ensemble, "to", full)
    monkeypatch.setattr(ensemble, "_GPU_WORTHY", 0)
    with pytest.raises(ctp.InputError, match="out of memory"):
        ctp.load(planted_model.to_zip(), "cuda")
    with pytest.warns(RuntimeWarning, match="out of memory"):
        answer = planted_model.placed("auto").predict(newcomers, [4])
    np.testing.assert_array_equal(answer.mean, planted_model.predict(newcomers, [4]).mean)
