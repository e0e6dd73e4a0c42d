import os

import joblib
import numpy as np
import pytest
import torch

import ctp_engine as ctp
from ctp_engine.learning import cost
from ctp_engine.learning.cost import FitCost
from ctp_engine.learning.workers import Workers


@pytest.mark.slow
def test_two_processes_fit_the_model_that_one_does(mortal, monkeypatch):
    monkeypatch.setattr(cost, "_WORTH_SPLITTING", 0)
    cohort = mortal(40, 0)
    cohort, options = cohort.take(cohort.visit_number < 3), {"members": 2, "effort": 0.07, "device": "cpu"}
    alone, shared = (ctp.fit(cohort, workers=workers, **options) for workers in (1, 2))
    assert shared.card["validation"] == alone.card["validation"]
    for name, weight in alone.ensemble.members.weights.items():
        assert torch.equal(shared.ensemble.members.weights[name], weight)
    np.testing.assert_array_equal(shared.risk(cohort, [4]).mean, alone.risk(cohort, [4]).mean)


@pytest.mark.slow
def test_folds_side_by_side_give_the_same_report(planted):
    cohort, stages, options = planted(36, 0, visits=3), [], {"members": 1, "effort": 0.01, "device": "cpu"}
    in_turn = ctp.cross_validate(cohort, 3, workers=1, **options)
    with joblib.parallel_config("sequential"):  # the tasks go through joblib, and no process needs to start
        together = ctp.cross_validate(cohort, 3, workers=3, progress=lambda _, stage: stages.append(stage), **options)
    assert "Fitting 3 folds side by side" in stages
    assert together.to_frame().equals(in_turn.to_frame())


def test_the_default_follows_the_job_the_cores_and_joblibs_configuration(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 6)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 12)
    short, long, vast = FitCost(1, 0.01), FitCost(100, 0.01), FitCost(100, 1e6)
    assert [Workers.of(None, each, 8).count for each in (short, long, vast)] == [1, 6, 1]
    assert Workers.of(None, long, 4).count == 4
    with joblib.parallel_config("threading", n_jobs=20):
        assert Workers.of(None, short, 8).count == 20


@pytest.mark.parametrize("workers", [0, -1, 1.5, "all", True])
def test_a_bad_number_of_workers_is_named(planted, workers):
    with pytest.raises(ctp.InputError, match="workers"):
        ctp.fit(planted(20, 0), workers=workers)


def test_a_worker_that_is_killed_ends_the_fit_with_a_reason():
    with pytest.raises(ctp.FitError, match="lack of memory"):
        list(Workers(2).map(os._exit, [(1,)]))
