"""Members must differ in their dynamics, not only in their state of the patient."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import ctp_engine as ctp
from ctp_engine.dynamics.histories import Histories
from ctp_engine.learning.edges import typical_states
from ctp_engine.learning.spreading import Spreading, random_effects
from ctp_engine.learning.training import Sample, Trainer


def test_pushing_moves_the_members_effects_apart_while_they_still_fit(planted, planted_model):
    centre = planted_model.ensemble.centre
    sample = Sample.of(Histories.of(planted(100, 5, visits=4), centre.layout), torch.device("cpu"))
    states, disagreement = typical_states(centre, sample, 64), {}
    for push in (0.0, 5.0):
        trainer = Trainer(sample, sample, np.random.default_rng(0), torch.Generator(), True, lambda _: None)
        members = Spreading(trainer, centre).push(4, 15, 12, push)
        disagreement[push] = random_effects(members, *states, torch.Generator().manual_seed(0)).std(0).mean()
        assert trainer.held_out(members).mean() < trainer.held_out(centre).mean() + 1.5
    assert disagreement[5.0] > 1.3 * disagreement[0.0] > 0


def test_members_with_the_same_state_of_the_patient_still_disagree_on_an_effect(planted_model, newcomers):
    ensemble = replace(planted_model.ensemble, draws=0 * planted_model.ensemble.draws)
    spread, alike = (
        replace(planted_model, ensemble=replace(ensemble, members=members)).effect(
            newcomers, [5], ctp.Shift("sugar", 8, 3.7)
        )
        for members in (ensemble.members, ensemble.centre.copies(16))
    )
    fat = spread.features.index("fat")
    assert alike.max == pytest.approx(alike.min, abs=1e-4)
    assert ((spread.max - spread.min)[:, fat] > 0.03 * spread.mean[:, fat]).all()
