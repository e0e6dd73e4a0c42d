import numpy as np
import pytest
import torch

import ctp_engine as ctp
from ctp_engine.learning.matching import derivatives_at, matched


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


@pytest.mark.parametrize("name", ["hao", "zheng", "mm25"])
def test_every_member_of_a_look_alike_cohort_forecasts_better_than_the_last_value(name):
    model, patients = ctp.load(name), ctp.demo_patients(name)
    features, now = list(model.schema.features), patients.times.max()
    times = [now, 2 * now - patients.times.min()]
    last, true = ctp.demo_truth(name).course(times)[features].to_numpy().reshape(-1, 2, len(features)).swapaxes(0, 1)
    sd = np.array([model.schema.columns[each].sd for each in features])
    curves = model.sweep(patients, times[1:], [], curves=True).untreated.curves
    relative = (((curves - true) / sd) ** 2).mean((1, 2)) / (((last - true) / sd) ** 2).mean()
    assert relative.max() < 0.5
    assert np.median(relative) < 0.05
