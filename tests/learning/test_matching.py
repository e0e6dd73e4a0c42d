import numpy as np
import pytest
import torch

import ctp_engine as ctp
from ctp_engine.dynamics.histories import Histories
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.edges import states_at_visits
from ctp_engine.learning.matching import derivatives_at, matched, matched_within_noise


def test_matching_undoes_a_change_of_the_weights_that_the_field_is_linear_in():
    members, generator = (
        ctp.load("pbc").ensemble.members.select([0, 9]).to(torch.float64),
        torch.Generator().manual_seed(0),
    )
    index = members.space.input_index
    states, exogenous = torch.randn(1, 300, index.n_inputs, generator=generator).tensor_split([index.n_states], dim=-1)
    points, information = (states, exogenous), torch.full((index.n_states,), 1e12, dtype=torch.float64)
    linear = {name: members.weights[name] for name in ("output_weight", "linear", "interaction", "intercept")}
    moved = members.with_weights(
        {name: each + 0.1 * torch.randn(each.shape, generator=generator) for name, each in linear.items()}
    )
    target = derivatives_at(members, points)
    assert (derivatives_at(moved, points) - target).abs().max() > 0.5
    torch.testing.assert_close(
        derivatives_at(matched(moved, target, points, information), points), target, atol=1e-4, rtol=0
    )


def test_a_draw_is_followed_only_as_far_as_the_visits_allow():
    start = ctp.load("pbc").ensemble.members.select([0])
    dataset = Dataset.of(Histories.of(ctp.demo_patients("pbc"), start.space), torch.device("cpu"))
    augmented, exogenous = states_at_visits(start, dataset, 24)
    points, start = (augmented[..., start.space.state_index.states], exogenous), start.to(torch.float64)
    origin, shifts = derivatives_at(start, points), torch.tensor([0.02, 10.0])[:, None, None]
    information = torch.full(origin.shape[-1:], 1e9, dtype=torch.float64)
    members = matched_within_noise(start.select([0, 0]), origin + shifts, start, points, information, dataset.loader)
    near, far = (derivatives_at(members, points) - origin).mean((1, 2))
    assert near == pytest.approx(0.02, rel=1e-3)
    assert 0 <= far < 1.01


@pytest.mark.parametrize("name", ["hao", "zheng", "mm25", "mm50"])
def test_every_member_of_a_look_alike_cohort_forecasts_far_better_than_the_last_value(name):
    model, patients = ctp.load(name), ctp.demo_patients(name)
    features, now = list(model.schema.features), patients.times.max()
    times = [now, 2 * now - patients.times.min()]
    last, true = ctp.demo_truth(name).course(times)[features].to_numpy().reshape(-1, 2, len(features)).swapaxes(0, 1)
    sd = np.array([model.schema.columns[each].sd for each in features])
    curves = model.sweep(patients, times[1:], [], curves=True).untreated.curves
    assert (((curves - true) / sd) ** 2).mean((1, 2)).max() < (((last - true) / sd) ** 2).mean() / 10
