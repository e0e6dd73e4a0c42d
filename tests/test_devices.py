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
from ctp_engine.dynamics.network import Network
from ctp_engine.learning.edges import typical_states
from ctp_engine.learning.objective import Lagrangian, sparsity
from ctp_engine.learning.spreading import random_effects
from ctp_engine.learning.training import Sample, Trainer
from ctp_engine.whatif.ensemble import Ensemble
from ctp_engine.whatif.forecast import effect_summary, forecast, summary
from ctp_engine.whatif.question import Plan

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
    layout, mask = planted_model.ensemble.layout, planted_model.ensemble.centre.mask.to(META)
    sample = Sample.of(Histories.of(planted(4, 0, visits=2), layout), META)
    network = Network.start(layout, mask, 2, state, True, 0)
    lagrangian, states = Lagrangian(network), typical_states(network, sample, 4)

    def term(models, _):
        penalty = sparsity(models, ctp.Settings(), mask[0], 4) + lagrangian(models, update=True)
        return penalty + random_effects(models, *states, None).sum()

    trainer = Trainer(sample, sample, np.random.default_rng(0), None, True, lambda _: None, ahead=True)
    assert trainer.run(network, 1, 4, 0.01, term).weights["skip"].is_meta


def test_a_what_if_stays_on_the_device(planted_model, newcomers):
    own = planted_model.ensemble
    ensemble = Ensemble.restore(own.layout, own.tensors(), True, own.horizon, META)
    vars(ensemble)["edges"] = own.edges  # read from the mask once per model
    do = [ctp.Shift("sugar", -5, 3), ctp.Hold("drug", 10, 3)]
    histories, plan = Histories.of(newcomers, own.layout), Plan.of([do], newcomers, own.layout)
    untreated, treated = forecast(ensemble, histories, np.full((6, 1), 3.8), plan)
    columns = [*summary(ensemble, treated).values(), *effect_summary(untreated, treated).values()]
    assert all(column.is_meta for column in columns)


def test_dsw_trains_and_predicts_on_the_device():
    model, patients, random = ctp.load("icu", "cpu"), ctp.demo_patients("icu"), np.random.default_rng(0)
    patients = patients.take((patients.owners < 8) & (patients.times == patients.times[0]))
    histories, folds = model.encoding.histories(patients, META), Folds.draw(8, model.members, random)
    network = model.network.to(META).requires_grad_()
    next(train(network, histories, folds, replace(EffectSettings(), batch_visits=8), 0.01, random))
    assert cross_fitted(network, histories, folds).is_meta
