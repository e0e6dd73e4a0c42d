"""The events' likelihood and the cumulative incidence, against closed forms and quadrature."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import ctp_engine as ctp
from ctp_engine.dynamics.batches import BatchLoader
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.kalman import Gaussian, _survive
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.hazards import _PoissonRegression
from ctp_engine.questions.risks import cumulative_incidence
from models.build import pbc_visits

CPU = torch.device("cpu")


@given(st.lists(st.floats(1e-4, 20), min_size=1, max_size=3), st.floats(0, 5))
def test_constant_hazards_give_the_exponential_incidence(rates, time):
    hazard = torch.tensor(rates, dtype=torch.float64).expand(1, 3, -1)
    found = cumulative_incidence(hazard, np.array([[0, 0.3, 2.0, 5.0]]), np.array([[time]]))[0, 0]
    np.testing.assert_allclose(found, np.divide(rates, sum(rates)) * -np.expm1(-sum(rates) * time), atol=1e-12)


def test_a_gompertz_hazard_beside_a_constant_one_converges_at_second_order():
    exact = integrate.quad(lambda t: 0.05 * np.exp(0.6 * t - 0.05 / 0.6 * np.expm1(0.6 * t) - 0.1 * t), 0, 4)[0]
    errors = []
    for steps in (8, 16):
        knots = np.linspace(0, 4, steps + 1)
        hazard = np.column_stack([0.05 * np.exp(0.3 * (knots[1:] + knots[:-1])), np.full(steps, 0.1)])
        errors.append(cumulative_incidence(torch.tensor(hazard[None]), knots[None], np.array([[4.0]]))[0, 0, 0] - exact)
    assert abs(errors[1]) < 1e-3
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("event", [0, 1])
def test_the_filters_update_for_an_event_is_nearly_the_exact_integral(mortal_model, event):
    model = mortal_model.ensemble.state_estimators.select([0])
    space, weights = model.space, {name: 0 * each for name, each in model.weights.items() if "hazard" in name}
    fat, size = space.features.index("fat"), space.state_index.n_augmented
    weights["hazard_weight"][0, 0, fat], weights["hazard_intercept"][0, 1] = 0.8, -50
    model = type(model).of(space, model.weights | weights, model.mask, True, torch.ones_like(model.hazard_mask))
    before = Gaussian(torch.full((1, 1, size), 0.5).double(), 0.6**2 * torch.eye(size).double()[None, None])
    exogenous = torch.zeros(1, 1, space.input_index.n_exogenous).double()
    at_risk, code = torch.tensor([[[0.9]]]).double(), torch.tensor([[[event]]])
    after, nll, _ = _survive(model.vector_field, model.hazard, before, exogenous, at_risk, code)

    def moment(power):
        def integrand(state):
            hazard = np.exp(space.baseline.log_rates[0] + 0.8 * state)
            return state**power * hazard**event * np.exp(-0.9 * hazard) * stats.norm.pdf(state, 0.5, 0.6)

        return integrate.quad(integrand, -6, 6)[0]

    assert float(nll.sum()) == pytest.approx(-np.log(moment(0)), abs=0.02)
    assert float(after.mean[0, 0, fat]) == pytest.approx(moment(1) / moment(0), abs=0.03)


def test_the_time_at_risk_runs_from_entry_to_the_end_however_histories_are_cut(mortal, mortal_model):
    cohort, space = mortal(40, 2), mortal_model.ensemble.space
    histories = Histories.of(cohort, space, cohort.endings)
    batch = BatchLoader.of(histories, CPU).all_patients()
    followed = (cohort.endings.time - cohort.first_times) / space.time_scale.unit
    np.testing.assert_allclose(batch.at_risk.sum(0).ravel(), followed, rtol=1e-5)
    np.testing.assert_array_equal(batch.event.sum(0).ravel(), cohort.endings.event + 1)

    long = Histories.of(cohort, space, type(cohort.endings).event_free(cohort.endings.time + 100))
    windows = Dataset.of(long, CPU).loader.all_patients()
    assert windows.at_risk.shape[2] > 40
    assert float(windows.at_risk.sum()) == pytest.approx((followed + 100 / space.time_scale.unit).sum(), rel=1e-5)


def test_one_wild_state_does_not_set_a_members_level():
    regressors = np.append(np.zeros(999), 25.0)[:, None, None]
    happened, frailty = (np.arange(1000)[:, None] < 100) * 1.0, np.append(np.full(999, 0.01), 50.0)[:, None]
    regression = _PoissonRegression(regressors, happened, np.full((1000, 1), 0.1), frailty)
    assert regression.log_level(np.ones((1, 1)), np.array([50.0])) == pytest.approx(np.log(0.5), abs=0.01)


def test_every_member_of_the_real_model_expects_about_the_deaths_that_there_were():
    visits, read = pbc_visits()
    cohort = ctp.read_cohort(visits, **read)
    model, entry = ctp.load("pbc"), cohort.take(cohort.visit_number == 0)
    # A member's draws put all the patients at the same quantile of their state, which hides its own level.
    central = replace(model, ensemble=replace(model.ensemble, draws=MemberDraws(0 * model.ensemble.draws.values)))
    assert central.sweep(entry, [5], [], curves=True).untreated.risks.curves[..., 0].mean(1) == pytest.approx(
        0.25, abs=0.1
    )
    drawn = model.sweep(entry, [5], [], curves=True).untreated.risks.curves[..., 0].mean(1)
    assert drawn.mean() == pytest.approx(0.28, abs=0.05)  # the Aalen-Johansen estimate
    assert drawn.reshape(-1, 2).mean(1) == pytest.approx(0.28, abs=0.1)  # neighbours have opposite draws
