"""The network, the windows and the training loop."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ctp_engine.dsw.network import WINDOW, DSWNetwork
from ctp_engine.dsw.settings import EffectSettings
from ctp_engine.dsw.tensors import scoring_windows
from ctp_engine.dsw.training import Folds, Objective, cross_fitted, train

CPU = torch.device("cpu")


def test_a_member_follows_the_equations_written_with_torchs_own_gru():
    network, generator = (
        DSWNetwork(3, 5, 2, 1, EffectSettings()).requires_grad_(False),
        torch.Generator().manual_seed(0),
    )
    for parameter in network.parameters():
        parameter.normal_(std=0.4, generator=generator)
    inputs, context = (torch.randn(3, 6, 4, columns, generator=generator) for columns in (5, 2))
    reading, w = network(inputs, context), {name: value[2] for name, value in network.named_parameters()}

    cell = torch.nn.GRUCell(18, 16, bias=False).requires_grad_(False)
    cell.weight_ih.copy_(torch.cat([w["gate_input"], w["gate_context"]], 1))
    cell.weight_hh.copy_(w["gate_state"])
    score, h, z, past = (
        torch.cat([w[f"score_{part}"][0] for part in ("now", "then", "product")]),
        None,
        torch.zeros(16),
        [],
    )
    for x, c in zip(inputs[2, :, 1], context[2, :, 1], strict=True):
        h = cell(torch.cat([(w["mix_input"] @ (w["embed"] @ x) + w["mix_confounder"] @ z).tanh(), c]), h)
        past.append(h)
        energy = torch.stack([3 * (score @ torch.cat([h, s, h * s])).tanh() for s in past])
        alpha = (energy + w["score_lag"][-len(past) :]).softmax(0)
        z = (w["pool_state"] @ h + w["pool_attended"] @ (alpha @ torch.stack(past))).tanh()
    out = w["out"] @ (w["head"] @ z + w["head_context"] @ c).tanh() + w["out_context"] @ c
    found = [reading.logit[2, -1, 1], reading.conditional_mean[2, -1, 1, 0], reading.effect[2, -1, 1, 0]]
    assert torch.allclose(torch.stack(found), out + torch.cat([w["skip"] @ x, torch.zeros(1)]), atol=1e-5)
    assert torch.allclose(reading.attention[2, :, 1], alpha, atol=1e-5)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 100), min_size=2, max_size=30), st.integers(2, 16))
def test_each_visit_is_scored_once_by_each_member_that_left_its_patient_out(lengths, members):
    folds = Folds.draw(len(lengths), members, np.random.default_rng(0))
    owner, counts = np.repeat(np.arange(len(lengths)), lengths), np.zeros((members, sum(lengths)))
    for rows, scored in folds.held_out(scoring_windows(np.cumsum([0, *lengths])), CPU):
        assert rows.shape[1] <= WINDOW
        assert (owner[rows] == owner[rows[:, :1]]).all()
        np.add.at(counts, (np.arange(members)[:, None, None], rows.numpy()), scored.numpy())
    assert np.array_equal(counts, folds.member[:, None] == folds.patient[owner])


def test_a_long_history_pads_no_short_one():
    starts = np.cumsum([0, 1000, *[3] * 500])
    assert sum(len(group) * group.longest for group in scoring_windows(starts).by_length()) < 1.25 * starts[-1]


def test_a_member_gets_no_gradient_from_its_own_fold(model, read, table):
    cohort, quick = read(table), EffectSettings(weighting=False)
    folds, fitted = Folds.draw(40, 2, np.random.default_rng(0)), []
    for shift in (0.0, 3.0):
        tensors, network = model.encoding.tensors(cohort, CPU), DSWNetwork(2, *model.encoding.sizes, quick)
        tensors.targets[folds.patient[cohort.patient_index] == 0] += shift
        steps = train(network, tensors, folds, quick, 0.05, np.random.default_rng(0), np.zeros(2))
        for _ in range(4):
            next(steps)
        fitted.append(network.skip.detach())
    assert torch.equal(fitted[0][0], fitted[1][0])
    assert not torch.equal(fitted[0][1], fitted[1][1])


def test_the_outcome_error_carries_the_stabilised_clipped_weight(model, read, table):
    tensors, rows = model.encoding.tensors(read(table), CPU), torch.zeros(1, 1, 1, dtype=torch.long)
    network, losses = DSWNetwork(1, *model.encoding.sizes, EffectSettings()).requires_grad_(False), {}
    tensors.treatment[0], share = 1.0, (table["drug"][1:].sum() + 1) / len(table)
    for propensity, weight in [(0.2, share / 0.2), (0.001, 10)]:
        network.out_context[0, 0, 0] = np.log(propensity / (1 - propensity))
        for weighting in (True, False):
            only_outcome = EffectSettings(treatment_loss=0, forecast_loss=0)
            losses[weighting] = Objective(tensors, only_outcome, np.array([float(weighting)]))(
                network, rows, rows == 0
            ).item()
        assert losses[True] / losses[False] == pytest.approx(weight, rel=1e-3)


def test_training_stays_on_the_device_and_never_reads_a_value_back(model, read, table):
    """A meta tensor has no values, so any `.item()`, mask lookup or stray CPU tensor would raise."""
    meta, defaults = torch.device("meta"), EffectSettings()
    tensors = model.encoding.tensors(read(table.groupby("patient").head(2)), meta)
    network, folds = (
        DSWNetwork(2, *model.encoding.sizes, defaults).to(meta),
        Folds.draw(40, 2, np.random.default_rng(0)),
    )
    assert list(train(network, tensors, folds, defaults, 0.01, np.random.default_rng(0), np.ones(2)))[-1] == 1
    assert cross_fitted(network, tensors, folds).device == meta
