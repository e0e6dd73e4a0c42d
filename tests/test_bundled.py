import shutil

import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp
from ctp_engine.demos import demo_truth
from ctp_engine.simulators.catalogue import simulate
from ctp_engine.store.bundled import MODELS, bundled_names, locate_model
from models.build import PBC_TABLE, RECIPES


def test_every_bundled_model_has_a_recipe():
    assert set(bundled_names()) <= set(RECIPES)


@pytest.mark.parametrize("name", bundled_names("ctp"))
def test_a_bundled_model_is_small_credited_and_answers_for_its_demo_patients(name):
    model, patients = ctp.load(name), ctp.demo_patients(name)
    assert sum(path.stat().st_size for path in (MODELS / name).iterdir()) < 5e6
    assert model.card["source"]["command"].startswith(f"python -m models.build {name}")
    assert model.card["source"]["simulated"] == (demo_truth(name) is not None)
    assert np.median(np.diff(patients.starts)) >= 3
    assert np.isfinite(model.predict(patients.select(patients.patients[0]), [patients.times.max()]).mean).all()


@pytest.mark.parametrize("name", [name for name in bundled_names("ctp") if name != "pbc"])
def test_the_truth_is_that_of_the_demo_patients_who_were_not_fitted_on(name):
    truth, demo = demo_truth(name), ctp.demo_patients(name).to_frame()
    visits = truth.table.drop(columns=["end", "status"], errors="ignore")
    pd.testing.assert_frame_equal(demo[visits.columns], visits, check_dtype=False, rtol=1e-4, atol=1e-12)
    fitted_on = simulate(name, ctp.load(name).card["cohort"]["patients"], visits=2, follow_up=0.1).population
    assert not (fitted_on.initial[:, None, 0] == truth.population.initial[:, 0]).any()


def test_pbc_leaves_out_its_demo_patients_and_the_future():
    model, demo = ctp.load("pbc"), ctp.demo_patients("pbc")
    assert model.card["cohort"]["patients"] + len(demo.patients) == pd.read_csv(PBC_TABLE)["id"].nunique()
    assert not {"futime", "status"} & {*model.schema.columns, *demo.to_frame()}
    assert tuple(model.schema.events) == ("death", "transplant")
    assert demo.endings.time[demo.endings.event == 0].min() < 2
    assert (model.schema.time_unit, model.schema.columns["bili"].unit) == ("years", "mg/dL")


def test_only_a_users_own_model_hides_a_bundled_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pbc").mkdir()
    assert locate_model("pbc") == MODELS / "pbc"
    shutil.copytree(MODELS / "alzheimer", tmp_path / "pbc", dirs_exist_ok=True)
    assert "tau" in ctp.load("pbc").schema.features


def test_unknown_names_are_refused_with_the_choices():
    for ask in (ctp.load, ctp.demo_patients):
        with pytest.raises(ctp.InputError, match=r"'flu'.*alzheimer"):
            ask("flu")
