import numpy as np
import pytest

from ctp_engine.errors import InputError
from ctp_engine.simulators.icu import simulate_icu


def test_the_drug_goes_to_the_sick_yet_the_arms_overlap():
    ward = simulate_icu(1000)
    treated = ward.table["vasopressor"] == 1
    assert ward.table["map"][treated].mean() < ward.table["map"][~treated].mean() - 2
    assert np.mean((ward.propensity > 0.03) & (ward.propensity < 0.95)) > 0.95


def test_weighting_by_the_true_propensity_recovers_the_stated_effect():
    ward = simulate_icu(8000, gamma=0.7)
    given, change = ward.table["vasopressor"], -ward.table.groupby("patient")["map"].diff(-1)
    weighted = change * (given / ward.propensity - (1 - given) / (1 - ward.propensity))
    assert weighted.mean() == pytest.approx(ward.effect[change.notna()].mean(), abs=0.15)


def test_gamma_moves_the_decision_from_the_chart_to_the_hidden_severity():
    charted = [np.corrcoef(w.propensity, w.table["map"])[0, 1] for w in (simulate_icu(300, g) for g in (0.1, 0.9))]
    assert charted[0] < -0.7 < charted[1]


def test_the_truth_is_in_the_cohorts_row_order():
    ward = simulate_icu(12, seed=3)
    assert ward.cohort().times.tolist() == ward.table["hours"].tolist()


def test_gamma_is_a_share():
    with pytest.raises(InputError, match="from 0 to 1"):
        simulate_icu(gamma=1.5)
