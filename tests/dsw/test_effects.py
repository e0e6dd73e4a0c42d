"""Fits against planted answers."""

import json

import numpy as np
import pytest

import ctp_engine as ctp


def last(table):
    return table.groupby("patient").tail(1)


def test_individual_effects_outcomes_and_propensities_are_the_planted_ones(model, read, table):
    found, now = model.estimate(read(table)), last(table)
    assert list(found) == ["patient", "untreated", "treated", "effect", "min", "max", "propensity", "supported"]
    assert np.abs(found["effect"] - (3 + now["load"].to_numpy())).mean() < 0.3
    assert np.abs(found["untreated"] - (0.5 * now["y"] - 3 * now["load"]).to_numpy()).mean() < 0.3
    assert np.abs(found["propensity"] - 1 / (1 + np.exp(-now["load"].to_numpy()))).mean() < 0.06
    assert ((found["min"] < found["effect"]) & (found["effect"] < found["max"])).all()


def test_the_checks_undo_the_confounding_that_misleads_the_naive_difference(model):
    checks = model.card["checks"]
    assert checks["naive_difference"] < 1.5
    assert checks["average_effect"]["low"] < 3 < checks["average_effect"]["high"] < 3.4
    load = next(row for row in checks["balance"] if row["covariate"] == "load, latest")
    assert load["before"] > 0.7
    assert abs(load["after"]) < 0.12
    assert all(0.5 < arm["effective"] / arm["decisions"] < 0.95 for arm in checks["sample"].values())
    assert model.card["validation"]["rmse"] == pytest.approx(1, abs=0.1)


def test_a_longer_horizon_gives_the_effect_that_is_left_by_then(planted, read, table):
    model = ctp.fit_effects(read(planted(500)), "drug", "y", horizon=2, members=4)
    assert model.card["checks"]["average_effect"]["estimate"] == pytest.approx(1.5, abs=0.3)
    assert model.estimate(read(table))["effect"].mean() == pytest.approx(1.5, abs=0.4)


def test_a_yes_no_outcome_is_a_probability(planted, read):
    from scipy.stats import norm

    def signed(table):
        return read(table.assign(high=1.0 * (table["y"] > 2)))

    model, table = ctp.fit_effects(signed(planted(400)), "drug", "high", members=4), planted(200, seed=1)
    found, now = model.estimate(signed(table)), last(table)
    untreated = 0.5 * now["y"] - 3 * now["load"] - 2
    assert found[["untreated", "treated"]].stack().between(0, 1).all()
    assert np.abs(found["effect"] - (norm.cdf(untreated + 3 + now["load"]) - norm.cdf(untreated))).mean() < 0.1


def test_a_patient_whose_treatment_is_a_foregone_conclusion_is_not_supported(planted, read, table):
    model = ctp.fit_effects(read(planted(rule=lambda load: load > 0)), "drug", "y", members=4)
    clear = last(table)["load"].abs().to_numpy() > 0.8
    assert not model.estimate(read(table))["supported"][clear].any()
    assert model.card["checks"]["overlap"]["share"] < 0.4
    assert "holds only for" in model.failed_checks[0]


def test_arms_that_never_meet_give_no_average_effect(planted, read, table):
    split = planted().assign(drug=lambda t: 1.0 * (t["site"] == "north"))
    model = ctp.fit_effects(read(split), "drug", "y", members=4)
    assert model.card["checks"]["average_effect"] is None
    assert not model.estimate(read(table))["supported"].any()
    assert "No estimate is supported" in model.failed_checks[0]
    json.dumps(model.card, allow_nan=False)


def test_a_seed_fixes_the_fit_and_progress_can_cancel_it(read, table):
    told = []
    fits = [ctp.fit_effects(read(table), "drug", "y", members=2, effort=0.05, progress=lambda *a: told.append(a[0]))]
    fits += [ctp.fit_effects(read(table), "drug", "y", seed=seed, members=2, effort=0.05) for seed in (0, 1)]
    first, again, other = (fit.estimate(read(table)) for fit in fits)
    assert first.equals(again)
    assert not first.equals(other)
    assert told == sorted(told)
    assert (told[0], told[-1]) == (0, 1)

    def cancel(done, stage):
        if done > 0:
            raise ctp.Cancelled

    with pytest.raises(ctp.Cancelled):
        ctp.fit_effects(read(table), "drug", "y", progress=cancel)
