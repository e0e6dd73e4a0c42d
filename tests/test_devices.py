"""Without a GPU, meta tensors stand in for one. They hold no values, so a copy to the host or a wait for the device
fails, and so does meeting a tensor that was made on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ctp_engine as ctp
from ctp_engine.dsw.settings import EffectSettings
from ctp_engine.dsw.training import Folds, cross_fitted, train
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.ensemble.storage import ensemble_contents, restore_ensemble
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.edges import states_at_visits
from ctp_engine.learning.members import random_hold_effects
from ctp_engine.learning.objective import AugmentedLagrangian, sparsity_penalty
from ctp_engine.learning.training import Budget, Trainer
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.risks import forecast_risks
from ctp_engine.questions.strategies import solve_forecast
from ctp_engine.questions.summaries import effect_columns, forecast_columns

META = torch.device("meta")


class OneDevice(TorchDispatchMode):
    """Some meta kernels accept CPU tensors that a GPU's would refuse."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        tensors = [leaf for leaf in tree_leaves([arguments, options]) if isinstance(leaf, torch.Tensor) and leaf.dim()]
        if function.overloadpacket not in (torch.ops.aten.index, torch.ops.aten.index_put_):
            assert len({tensor.device for tensor in tensors}) <= 1, function
        return function(*arguments, **options or {})


@pytest.fixture(autouse=True)
def one_device():
    with OneDevice():
        yield


def test_the_check_catches_a_stray_tensor():
    with pytest.raises(AssertionError):
        torch.ones(2, 2, device=META) @ torch.ones(2, 2)


@pytest.mark.parametrize("state", ["filter", "encoder"])
def test_a_training_step_stays_on_the_device(planted_model, planted, state):
    space, mask = planted_model.ensemble.space, planted_model.ensemble.members.mask[:2].to(META)
    dataset = Dataset.of(Histories.of(planted(4, 0, visits=2), space), META)
    network = NeuralODE.untrained(space, mask, 2, state, True, torch.Generator())
    lagrangian, states = AugmentedLagrangian(network), states_at_visits(network, dataset, 4)

    def term(models, _):
        penalty = sparsity_penalty(models, ctp.Settings(), mask, 4) + lagrangian(models, update=True)
        return penalty + random_hold_effects(models, *states, None).sum()

    trainer = Trainer(dataset, np.random.default_rng(0), None, True, lambda _: None)
    assert trainer.run(network, Budget(1, 4, 0.01), [np.arange(4)] * 2, term).weights["linear"].is_meta


def test_a_what_if_stays_on_the_device(mortal_model, newcomers):
    own = mortal_model.ensemble
    description, tensors = ensemble_contents(own)
    ensemble = restore_ensemble(description, {name: each.to(META) for name, each in tensors.items()})
    vars(ensemble)["graphs"] = own.graphs  # read from the mask once per model
    do = [ctp.Shift("sugar", -5, 3), ctp.Hold("drug", 10, 3)]
    histories, plan = (
        Histories.of(newcomers, own.space),
        InterventionPlan.of([do], newcomers, own.space.schema, lambda *_: 0),
    )
    times = np.full((6, 1), 3.8)
    forecast = solve_forecast(ensemble, histories, times[:, 0], times[:, 0] + 1, plan)
    untreated, treated = forecast.at(times)
    columns = [*forecast_columns(ensemble, treated).values(), *effect_columns(untreated, treated).values()]
    columns += effect_columns(*forecast_risks(forecast, histories.last_time, times)).values()
    assert all(column.is_meta for column in columns)


def test_dsw_trains_and_predicts_on_the_device():
    model, patients, random = ctp.load("icu", "cpu"), ctp.demo_patients("icu"), np.random.default_rng(0)
    patients = patients.take((patients.patient_index < 8) & (patients.times == patients.times[0]))
    histories, folds = model.encoding.tensors(patients, META), Folds.draw(8, model.members, random)
    network = model.network.to(META).requires_grad_()
    next(
        train(
            network, histories, folds, replace(EffectSettings(), batch_visits=8), 0.01, random, np.ones(model.members)
        )
    )
    assert cross_fitted(network, histories, folds).is_meta
