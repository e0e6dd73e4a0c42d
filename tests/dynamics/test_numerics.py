"""The field, solver and filter against autograd, SciPy and the exact Gaussian posterior of a linear model."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, linalg, stats

import ctp_engine as ctp
from ctp_engine.cohort.scales import Scale
from ctp_engine.cohort.schema import Schema
from ctp_engine.dynamics.field import Patient
from ctp_engine.dynamics.filter import run_filter, smooth
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.layout import Layout
from ctp_engine.dynamics.network import Network
from ctp_engine.dynamics.noise import LOGISTIC, interval_evidence
from ctp_engine.dynamics.solver import advance
from ctp_engine.dynamics.state import member_draws

CPU = torch.device("cpu")


def random_network(cohort, units=4, shake=0.3, seed=0):
    layout = Layout.fit(cohort, Schema.infer(cohort))
    mask = torch.ones(1, layout.states, len(layout.node_of_input), dtype=torch.float64)
    network, generator = Network.start(layout, mask, units, "filter", True, seed), torch.Generator().manual_seed(seed)
    return network.having(
        {k: w + shake * torch.randn(w.shape, generator=generator) for k, w in network.weights.items()}
    )


def somewhere(network):
    generator, states = torch.Generator().manual_seed(1), network.layout.states
    widths = [states, 2 * states, network.mask.shape[-1] - states]
    state, constants, outside = torch.randn(1, 1, sum(widths), generator=generator).double().split(widths, -1)
    return state, Patient.of(0.3 * constants), outside


@pytest.mark.parametrize("units", [0, 4])
def test_the_closed_form_jacobian_is_autograds(planted, units):
    network = random_network(planted(40, 0), units)
    state, patient, outside = somewhere(network)
    expected = torch.autograd.functional.jacobian(lambda at: network.field(at, patient, outside), state).squeeze()
    torch.testing.assert_close(network.field.linearised(state, patient, outside)[1][0, 0], expected)


def test_the_solver_converges_to_scipy_at_fourth_order(planted):
    network = random_network(planted(40, 0))
    start, patient, outside = somewhere(network)

    def slope(_, state):
        return network.field(torch.as_tensor(state).view(start.shape), patient, outside)

    exact = integrate.solve_ivp(lambda *at: slope(*at).flatten(), (0, 2), start.flatten(), rtol=1e-11, atol=1e-12)
    errors = []
    for steps in (8, 16, 32):
        state = start
        for _ in range(steps):
            state = advance(slope, state, torch.tensor(2 / steps, dtype=torch.float64))[0]
        errors.append(np.abs(state.numpy().ravel() - exact.y[:, -1]).max())
    assert errors[0] < 1e-3
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 4, atol=0.5)


def test_on_a_linear_model_the_filter_and_smoother_give_the_exact_posterior():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.repeat(range(30), 5), "t": np.tile([0, 0.2, 0.3, 0.6, 0.8], 30)})
    frame = frame.assign(a=rng.normal(size=150), b=rng.normal(size=150))
    network = random_network(ctp.read_cohort(frame, id="id", time="t"), units=0, shake=0.15)
    network.weights["skip"][..., -1] = network.weights["cross"][:] = network.weights["scatter_slope"][:] = 0
    network.weights["entry_sd"][:, 6:] = -9  # no rate multipliers, which would make the model bilinear
    field, noise = network.field, network.noise
    noise.freedom = torch.full_like(noise.freedom, 1e7)
    visits = pd.DataFrame({"id": 0, "t": [0, 0.1, 0.25, 0.3], "a": [0.5, np.nan, 0.8, 0.4], "b": [-1, -0.6, np.nan, 0]})
    histories = Histories.of(ctp.read_cohort(visits, id="id", time="t"), network.layout)
    batch = histories.on(CPU, torch.float64).whole()
    cost, stops = run_filter(field, noise, batch, keep=True)

    # The vector is 3 states, 3 offsets and the constant 1. Van Loan's exponential gives each step exactly.
    drift, diffusion = np.zeros((2, 7, 7))
    drift[:3] = np.c_[field.skip[0, :, :3] - field.decay[0, 0].diag(), np.eye(3), network.weights["drift"][0]]
    diffusion[:3, :3] = noise.wander[0, 0]
    root = noise.entry_root[0, 0, :6].numpy()
    mean, covariance = (
        np.r_[noise.entry_mean(batch.static, batch.clock[0])[0, 0, :6], 1],
        linalg.block_diag(root @ root.T, 0),
    )
    for step in histories.step[1:]:
        whole = linalg.expm(np.block([[-drift, diffusion], [0 * drift, drift.T]]) * step)
        move = whole[7:, 7:].T
        cross = move @ covariance[-7:]
        mean = np.r_[mean, move @ mean[-7:]]
        covariance = np.block([[covariance, cross.T], [cross, cross[:, -7:] @ move.T + move @ whole[:7, 7:]]])
    own, shared = (part[0, 0].numpy() for part in noise.scatter(torch.zeros(1, 1, 2, dtype=torch.float64)))
    seen = ~np.isnan(histories.lower.ravel())
    rows, measured = (7 * np.arange(4)[:, None] + [0, 1]).ravel()[seen], histories.lower.ravel()[seen]
    total = (
        covariance[np.ix_(rows, rows)]
        + np.kron(np.eye(4), np.diag(own**2) + np.outer(shared, shared))[np.ix_(seen, seen)]
    )
    gain = covariance[:, rows] @ np.linalg.inv(total)

    assert cost.item() == pytest.approx(-stats.multivariate_normal(mean[rows], total).logpdf(measured), abs=0.01)
    beliefs = smooth(stops, 3)
    means = (mean + gain @ (measured - mean[rows])).reshape(4, 7)[:, :6]
    variances = np.diag(covariance - gain @ covariance[rows]).reshape(4, 7)[:, :6]
    np.testing.assert_allclose([belief.mean[0, 0, :6] for belief in beliefs], means, atol=5e-3)
    np.testing.assert_allclose([belief.covariance[0, 0].diag()[:6] for belief in beliefs], variances, rtol=0.02)


@settings(max_examples=50)
@given(lower=st.floats(-3, 3), width=st.floats(0.2, 50), mean=st.floats(-4, 4), sd=st.floats(0.5, 3))
def test_an_intervals_evidence_is_the_logistic_distributions(lower, width, mean, sd):
    lower, upper, mean, sd = (torch.tensor(x, dtype=torch.float64) for x in (lower, lower + width, mean, sd))
    cost, pull, _ = interval_evidence(lower, upper, mean.requires_grad_(), sd)
    distribution = stats.logistic(mean.item(), sd.item() / LOGISTIC)
    assert cost.item() == pytest.approx(-np.log(distribution.sf(lower) - distribution.sf(upper)), abs=1e-4)
    assert pull.item() == pytest.approx(-torch.autograd.grad(cost, mean)[0].item(), abs=1e-6)


def test_a_skewed_lab_gets_a_logarithm_and_an_even_one_none(planted):
    cohort = planted(200, 0)
    columns, values = Schema.infer(cohort).columns, np.exp(np.linspace(-1, 1, 20))
    assert np.corrcoef(Scale.fit(columns["fat"], cohort).standard(values), np.log(values))[0, 1] > 0.998
    assert abs(Scale.fit(columns["sugar"], cohort).curvature) < 1e-5


@settings(max_examples=50)
@given(curvature=st.sampled_from([-0.7, 1e-6, 1.4]), value=st.floats(-1e3, 1e3))
def test_a_scale_turns_any_value_back(curvature, value):
    scale = Scale(5.0, 2.0, curvature, 0.2, 0.1, 0.9)
    assert scale.natural(scale.standard(torch.tensor(value, dtype=torch.float64))).item() == pytest.approx(
        value, abs=1e-6
    )


def test_the_members_draws_are_centred_uncorrelated_and_equally_wide():
    draws = member_draws(16, 3, torch.Generator().manual_seed(0))[:, :4].permute(2, 0, 1)
    torch.testing.assert_close(draws.mean(1), torch.zeros(3, 4))
    torch.testing.assert_close(draws.mT @ draws / 16, 1.1**2 * torch.eye(4).expand(3, -1, -1))
