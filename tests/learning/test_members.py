"""Members must differ in their dynamics, not only in their state of the patient."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import ctp_engine as ctp
from ctp_engine.dynamics.histories import Histories
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.descent import Budget
from ctp_engine.learning.edges import states_at_visits
from ctp_engine.learning.members import diverse_members, random_hold_effects
from ctp_engine.learning.training import Trainer
from ctp_engine.learning.workers import Workers


def test_pushing_moves_the_members_effects_apart_while_they_still_fit(planted, planted_model):
    clones = planted_model.ensemble.members.select([0] * 4)
    dataset = Dataset.of(Histories.of(planted(100, 5, visits=4), clones.space), torch.device("cpu"))
    states, everyone, disagreement = states_at_visits(clones, dataset, 64), dataset.loader.all_patients(4), {}
    for push in (0.0, 5.0):
        trainer = Trainer(dataset, np.random.default_rng(0), True, lambda _: None, Workers())
        members = diverse_members(trainer, clones, [np.arange(100)] * 4, Budget(15, 12, 0.006), push)
        disagreement[push] = random_hold_effects(members, *states, torch.Generator().manual_seed(0)).std(0).mean()
        assert members.loss(everyone, None).mean() < clones.loss(everyone, None).mean() + 1.5
    assert disagreement[5.0] > 1.3 * disagreement[0.0] > 0


def test_members_with_the_same_state_of_the_patient_still_disagree_on_an_effect(planted_model, newcomers):
    ensemble = replace(planted_model.ensemble, draws=MemberDraws(0 * planted_model.ensemble.draws.values))
    spread, alike = (
        replace(planted_model, ensemble=replace(ensemble, members=members)).effect(
            newcomers, [5], ctp.Shift("sugar", 8, 3.7)
        )
        for members in (ensemble.members, ensemble.members.select([0] * planted_model.members))
    )
    fat = spread.features.index("fat")
    assert alike.max == pytest.approx(alike.min, abs=1e-4)
    assert ((spread.max - spread.min)[:, fat] > 0.03 * spread.mean[:, fat]).all()
