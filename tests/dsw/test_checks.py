import numpy as np
import pytest
from scipy import stats

from ctp_engine.dsw.checks import doubly_robust, effective_size, run_checks
from ctp_engine.dsw.estimand import Decisions


@pytest.fixture(scope="module")
def confounded():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 40_000)
    propensity = 1 / (1 + np.exp(-x))
    given = 1.0 * (random.random(len(x)) < propensity)
    return x, propensity, given, -2 * x + 1.5 * given + random.normal(size=len(x))


@pytest.mark.parametrize(("right_propensity", "right_outcome"), [(True, False), (False, True), (False, False)])
def test_the_average_effect_needs_only_one_of_its_two_models(confounded, right_propensity, right_outcome):
    x, propensity, given, outcome = confounded
    outcomes = np.multiply([-2 * x, 1.5 - 2 * x], right_outcome)
    predicted = np.column_stack([np.where(right_propensity, propensity, 0.5), *outcomes])
    found = doubly_robust(given, outcome, predicted, np.arange(len(x)))
    assert (abs(found["estimate"] - 1.5) < 0.1) == (right_propensity or right_outcome)


@pytest.mark.parametrize("patients", [5, 12, 200])
def test_the_interval_is_students_on_the_patients_however_often_each_is_repeated(patients):
    scores = np.random.default_rng(1).normal(size=patients)
    repeated = np.repeat(scores, 7)
    predicted = np.column_stack([np.full(len(repeated), 0.5), np.zeros(len(repeated)), repeated])
    found = doubly_robust(np.ones(len(repeated)), repeated, predicted, np.repeat(np.arange(patients), 7))
    assert (found["low"], found["high"]) == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval(), abs=5e-3)


def test_true_weights_balance_the_arms(confounded):
    x, propensity, given, outcome = confounded
    decisions = Decisions(given, x, outcome, np.arange(len(x)))
    checks = run_checks(decisions, np.column_stack([propensity, x, x]), [("x", x), ("constant", 0 * x)])
    treated, untreated = x[given == 1], x[given == 0]
    before = (treated.mean() - untreated.mean()) / np.sqrt((treated.var() + untreated.var()) / 2)
    assert checks["balance"] == [
        {"covariate": "x", "before": pytest.approx(before), "after": pytest.approx(0, abs=0.03)}
    ]
    assert sum(checks["overlap"]["treated"]) == checks["sample"]["treated"]["decisions"] == len(treated)
    assert checks["overlap"]["share"] == 1


def test_effective_size_is_kishs():
    assert effective_size(np.array([2.0, 2, 2, 0])) == 3
    assert effective_size(np.array([1.0, 3])) == 1.6
