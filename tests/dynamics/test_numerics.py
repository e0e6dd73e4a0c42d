"""The field, solver and filter against autograd, SciPy and the exact Gaussian posterior of a linear model."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, linalg, stats

import ctp_engine as ctp
from ctp_engine.cohort.schema import Schema
from ctp_engine.dynamics.batches import BatchLoader
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.indices import InputIndex, StateIndex
from ctp_engine.dynamics.kalman import kalman_filter, marginal_nll, rts_smoother
from ctp_engine.dynamics.likelihoods import LOGISTIC_SCALE, IntervalLikelihood, NumberLikelihood
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.solver import solver_step
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.dynamics.vector_field import RandomEffects

CPU = torch.device("cpu")


def random_network(cohort, units=4, jitter=0.3, seed=0):
    space = StateSpace.fit(cohort, Schema.infer(cohort))
    mask = torch.ones(1, space.state_index.n_states, len(space.node_of_input), dtype=torch.float64)
    generator = torch.Generator().manual_seed(seed)
    network = NeuralODE.untrained(space, mask, units, "filter", True, torch.Generator().manual_seed(seed))
    return network.with_weights(
        {k: w + jitter * torch.randn(w.shape, generator=generator) for k, w in network.weights.items()}
    )


def somewhere(network):
    generator, states = torch.Generator().manual_seed(1), network.space.state_index.n_states
    widths = [states, 2 * states, network.mask.shape[-1] - states]
    state, unconstrained, exogenous = torch.randn(1, 1, sum(widths), generator=generator).double().split(widths, -1)
    return state, RandomEffects.of(0.3 * unconstrained), exogenous


@pytest.mark.parametrize("units", [0, 4])
def test_the_closed_form_jacobian_is_autograds(planted, units):
    network = random_network(planted(40, 0), units)
    state, effects, exogenous = somewhere(network)
    expected = torch.autograd.functional.jacobian(
        lambda at: network.vector_field(at, effects, exogenous), state
    ).squeeze()
    torch.testing.assert_close(network.vector_field.linearise(state, effects, exogenous)[1][0, 0], expected)


def test_the_solver_converges_to_scipy_at_fourth_order(planted):
    network = random_network(planted(40, 0))
    start, effects, exogenous = somewhere(network)

    def slope(_, state):
        return network.vector_field(torch.as_tensor(state).view(start.shape), effects, exogenous)

    exact = integrate.solve_ivp(lambda *at: slope(*at).flatten(), (0, 2), start.flatten(), rtol=1e-11, atol=1e-12)
    errors = []
    for steps in (8, 16, 32):
        state = start
        for _ in range(steps):
            state = solver_step(slope, state, torch.tensor(2 / steps, dtype=torch.float64))[0]
        errors.append(np.abs(state.numpy().ravel() - exact.y[:, -1]).max())
    assert errors[0] < 1e-3
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 4, atol=0.5)


def test_on_a_linear_model_the_filter_and_smoother_give_the_exact_posterior():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.repeat(range(30), 5), "t": np.tile([0, 0.2, 0.3, 0.6, 0.8], 30)})
    frame = frame.assign(a=rng.normal(size=150), b=rng.normal(size=150))
    network = random_network(ctp.read_cohort(frame, id="id", time="t"), units=0, jitter=0.15)
    network.weights["linear"][..., -1] = network.weights["interaction"][:] = network.weights["measurement_slope"][:] = 0
    network.weights["initial_sd"][:, 6:] = -9  # no rate multipliers, which would make the model bilinear
    field, noise = network.vector_field, network.noise
    noise.degrees_of_freedom = torch.full_like(noise.degrees_of_freedom, 1e7)
    visits = pd.DataFrame({"id": 0, "t": [0, 0.1, 0.25, 0.3], "a": [0.5, np.nan, 0.8, 0.4], "b": [-1, -0.6, np.nan, 0]})
    histories = Histories.of(ctp.read_cohort(visits, id="id", time="t"), network.space)
    batch = BatchLoader.of(histories, CPU, torch.float64).all_patients()
    steps = list(kalman_filter(field, noise, batch))
    nll = marginal_nll(steps, noise, batch)

    # The vector is 3 states, 3 offsets and the constant 1. Van Loan's exponential gives each step exactly.
    drift, diffusion = np.zeros((2, 7, 7))
    drift[:3] = np.c_[field.linear[0, :, :3] - field.decay[0, 0].diag(), np.eye(3), network.weights["intercept"][0]]
    diffusion[:3, :3] = noise.process_factor[0] @ noise.process_factor[0].T
    root = noise.initial_cholesky[0, 0, :6].numpy()
    mean, covariance = (
        np.r_[noise.initial_mean(batch.static, batch.time[0])[0, 0, :6], 1],
        linalg.block_diag(root @ root.T, 0),
    )
    for step in histories.dt[1:]:
        whole = linalg.expm(np.block([[-drift, diffusion], [0 * drift, drift.T]]) * step)
        move = whole[7:, 7:].T
        cross = move @ covariance[-7:]
        mean = np.r_[mean, move @ mean[-7:]]
        covariance = np.block([[covariance, cross.T], [cross, cross[:, -7:] @ move.T + move @ whole[:7, 7:]]])
    own, shared = (part[0, 0].numpy() for part in noise.measurement_noise(torch.zeros(1, 1, 2, dtype=torch.float64)))
    seen = ~np.isnan(histories.lower.ravel())
    rows, measured = (7 * np.arange(4)[:, None] + [0, 1]).ravel()[seen], histories.lower.ravel()[seen]
    total = (
        covariance[np.ix_(rows, rows)]
        + np.kron(np.eye(4), np.diag(own**2) + np.outer(shared, shared))[np.ix_(seen, seen)]
    )
    gain = covariance[:, rows] @ np.linalg.inv(total)

    assert nll.item() == pytest.approx(-stats.multivariate_normal(mean[rows], total).logpdf(measured), abs=0.01)
    smoothed = list(rts_smoother(steps, noise))[::-1]
    means = (mean + gain @ (measured - mean[rows])).reshape(4, 7)[:, :6]
    variances = np.diag(covariance - gain @ covariance[rows]).reshape(4, 7)[:, :6]
    np.testing.assert_allclose([each.mean[0, 0, :6] for each in smoothed], means, atol=5e-3)
    np.testing.assert_allclose([each.covariance[0, 0].diag()[:6] for each in smoothed], variances, rtol=0.02)


@settings(max_examples=50)
@given(lower=st.floats(-3, 3), width=st.floats(0.2, 50), mean=st.floats(-4, 4), sd=st.floats(0.5, 3))
def test_an_intervals_likelihood_is_the_logistic_distributions(lower, width, mean, sd):
    lower, upper, mean, sd = (torch.tensor(x, dtype=torch.float64) for x in (lower, lower + width, mean, sd))
    nll, score, _ = IntervalLikelihood(lower, upper, torch.ones(())).derivatives(mean.requires_grad_(), sd)
    distribution = stats.logistic(mean.item(), sd.item() / LOGISTIC_SCALE)
    assert nll.item() == pytest.approx(-np.log(distribution.sf(lower) - distribution.sf(upper)), abs=1e-4)
    assert score.item() == pytest.approx(-torch.autograd.grad(nll, mean)[0].item(), abs=1e-6)


@settings(max_examples=50)
@given(value=st.floats(-9, 9), mean=st.floats(-4, 4), sd=st.floats(0.05, 3), dof=st.floats(3, 90))
def test_a_numbers_likelihood_is_students_t(value, mean, sd, dof):
    likelihood = NumberLikelihood(torch.tensor([value, value], dtype=torch.float64), torch.tensor([1.0, 0.0]))
    nll = likelihood.nll(*(torch.tensor(each, dtype=torch.float64) for each in (mean, sd, dof)))
    assert nll.tolist() == pytest.approx([-stats.t(dof, mean, sd).logpdf(value), 0])


def test_the_named_slices_divide_their_vectors():
    state, inputs = StateIndex(n_features=3, n_hidden=2), InputIndex(n_states=5, n_static=2, n_exposures=1)
    augmented, given = list(range(state.n_augmented)), list(range(inputs.n_inputs))
    parts = [augmented[part] for part in (state.features, state.hidden, state.offsets, state.log_rates)]
    assert parts == [[0, 1, 2], [3, 4], [5, 6, 7, 8, 9], [10, 11, 12, 13, 14]]
    assert augmented[state.states] + augmented[state.random_effects] == augmented
    assert [given[part] for part in (inputs.static, inputs.exposures, inputs.time)] == [[5, 6], [7], [8]]
    assert given[5:][inputs.exogenous.exposures] == [7]


@pytest.mark.parametrize("batch", [1, 700])
@pytest.mark.parametrize("units", [0, 8])
def test_the_dense_and_the_sparse_networks_are_those_of_the_equation(planted, batch, units):
    network, generator = random_network(planted(20, 0), units=units), torch.Generator().manual_seed(0)
    mask = (torch.rand(network.mask.shape, generator=generator) < 0.4).float()
    network = NeuralODE.of(network.space, network.weights, mask, True)
    field, weights = network.vector_field, network.weights
    inputs = torch.randn(1, batch, mask.shape[-1], generator=generator)
    hidden = (torch.einsum("mbi,msui->mbsu", inputs, field.input_weight) + weights["unit_bias"][:, None]).tanh()
    expected = (hidden * weights["output_weight"][:, None]).sum(-1) + inputs @ field.linear.mT + weights["intercept"]
    expected += 3 * (inputs[..., : field.n_states] / 3).tanh() * (inputs @ field.interaction.mT)
    with torch.no_grad():
        np.testing.assert_allclose(field.networks(inputs), expected, atol=2e-5)
