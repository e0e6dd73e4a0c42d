import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from ctp_engine.evaluation.metrics import auc, forecast_errors


@settings(max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1))
def test_the_auc_is_scikit_learns_with_ties_and_none_for_one_class(pairs):
    truth, score = np.array(pairs, dtype=float).T
    assert auc(truth, score) == (pytest.approx(roc_auc_score(truth, score)) if np.ptp(truth) else None)


def test_the_errors_are_scikit_learns():
    truth, forecast, last = np.random.default_rng(0).normal(size=(3, 50))
    expected = [root_mean_squared_error(truth, guess) for guess in (forecast, last, np.full(50, 0.3))]
    assert list(forecast_errors(truth, forecast, last, 0.3).values()) == pytest.approx(expected)
