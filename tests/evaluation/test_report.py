"""Validations on other patients, and by folds."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import mixedlm

import ctp_engine as ctp
from ctp_engine.evaluation.mixed_model import mixed_model_forecasts
from ctp_engine.learning import cross_validation

QUICK = {"members": 2, "effort": 0.02, "settings": ctp.Settings(voters=2)}


@pytest.fixture(scope="module")
def others(mortal):
    return mortal(150, 4)


@pytest.fixture(scope="module")
def validation(mortal_model, others):
    return mortal_model.validate(others)


def figure(validation, outcome, method, metric):
    table = validation.to_frame().set_index(["outcome", "horizon", "method", "metric"]).sort_index()
    return table.loc[outcome, np.inf, method, metric]


def test_the_figures_are_those_of_forecasting_the_later_half_by_hand(mortal_model, others, validation):
    visits = others.to_frame()
    is_shown = others.visit_number < visits.groupby("patient")["time"].transform("size") / 2
    later = visits[~is_shown]
    later = later[later["salt"].notna()]
    times = later.groupby("patient")["time"].agg(list).to_dict()
    found = mortal_model.predict(others.take(is_shown.to_numpy()), times).to_frame().query("feature == 'salt'")
    found = found.merge(later, on=["patient", "time"]).dropna(subset="salt")
    error = found["mean"] - found["salt"]
    rmse = figure(validation, "salt", "CTP", "rmse")
    assert (rmse["estimate"], rmse["count"]) == pytest.approx((np.sqrt((error**2).mean()), len(error)), rel=0.01)
    assert rmse["low"] < rmse["estimate"] < rmse["high"]
    assert figure(validation, "salt", "CTP", "bias")["estimate"] == pytest.approx(error.mean(), abs=0.02)
    covered = found["salt"].between(found["low"], found["high"]).mean()
    assert figure(validation, "salt", "CTP", "coverage")["estimate"] == pytest.approx(covered, abs=0.02)
    by_horizon = validation.table.query("outcome == 'salt' and method == 'CTP' and metric == 'rmse' and horizon < inf")
    assert 0.8 * len(error) < by_horizon["count"].sum() <= len(error)
    assert figure(validation, "all", "mixed model", "rmse_ratio")["high"] < 1
    assert set(validation.table.query("outcome == 'death'")["metric"]) == {"auc", "brier", "risk"}


def test_the_mixed_models_forecasts_are_statsmodels_own_predictions(planted_model):
    rng = np.random.default_rng(0)
    patient, years = np.repeat(np.arange(60), 6), np.tile(np.arange(6.0), 60)
    level, slope = rng.normal(size=(2, 60))[:, patient]
    salt = 140 + 2 * level + (0.3 + 0.4 * slope) * years + rng.normal(0, 0.7, 360)
    visits = pd.DataFrame({"id": patient, "years": years, "salt": salt})
    twins = visits.assign(id=patient + 100)
    # The first fold has the visits that its twins are shown, so the library's random effects are theirs.
    cohort = ctp.read_cohort(pd.concat([visits[years < 3], twins]))
    backtest, fold = planted_model._held_out(cohort).backtest, (np.array(cohort.patients, int) >= 100).astype(int)
    found = mixed_model_forecasts(cohort, planted_model.ensemble.space, backtest, fold)
    fitted = mixedlm("salt ~ years", visits[years < 3], groups="id", re_formula="~years").fit()
    own = np.array([fitted.fe_params.to_numpy() + fitted.random_effects[each].to_numpy() for each in range(60)])
    expected = own[:, :1] + own[:, 1:] * [3, 4, 5]
    salt = planted_model.schema.features.index("salt")
    assert found[fold[backtest.patient] == 1, salt] == pytest.approx(expected.ravel(), abs=0.1)


@pytest.mark.slow
def test_each_patient_is_judged_once_by_a_fit_that_never_saw_them(mortal, monkeypatch):
    cohort, seen = mortal(60, 2), []
    monkeypatch.setattr(
        cross_validation, "fit", lambda part, *rest, **named: seen.append(part) or ctp.fit(part, *rest, **named)
    )
    found = ctp.cross_validate(cohort, folds=3, **QUICK)
    left_out = [patient for part in seen for patient in cohort.patients if patient not in part.patients]
    assert sorted(left_out) == sorted(cohort.patients)
    assert found.summary["patients"] == (cohort.follow_up > 0).sum()
    assert {"CTP", "last value", "mixed model"} <= set(found.to_frame()["method"])
    assert "quick look" in found.notes[-1]


@pytest.mark.parametrize(("patients", "folds", "message"), [(60, 1, "from 2 to"), (60, 2.5, "whole"), (12, 2, "few")])
def test_impossible_folds_are_refused(planted, patients, folds, message):
    with pytest.raises(ctp.InputError, match=message):
        ctp.cross_validate(planted(patients, 0), folds)


def test_another_hospitals_name_and_unit_are_noticed_and_can_be_declared(planted, planted_model):
    cohort = planted(30, 5)
    table, expected = cohort.to_frame(), planted_model.validate(cohort)
    assert expected.notes == ()
    other = table.assign(sugar=table["sugar"] / 18)
    assert "likely a unit error" in planted_model.validate(ctp.read_cohort(other)).notes[0]
    other = other.rename(columns={"sugar": "Glucose"})
    assert "no column 'sugar'" in planted_model.evaluate(ctp.read_cohort(other))["notes"][0]
    settings = {"columns": {"sugar": {"alias": "glucose", "factor": 18}}}
    for each in (other, table):
        found = planted_model.validate(ctp.read_cohort(each, settings=settings))
        assert found.verdicts == expected.verdicts
    with pytest.raises(ctp.InputError, match="both 'sugar' and its alias"):
        ctp.read_cohort(other.assign(sugar=1), settings=settings)
