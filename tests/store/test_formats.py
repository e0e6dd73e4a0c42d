"""Folders of each format, beside the answers that it gave for `patients.csv`.

Format 1 and its answers are from commit 3d1315d. The models were fitted on `planted_visits(120, 0)`, and that of
format 2 with its endings.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import ctp_engine as ctp

FORMAT_1 = Path(__file__).parent / "format_1"
FORMAT_2 = Path(__file__).parent / "format_2"
SCENARIOS = [ctp.Hold("sugar", 85, 3.0), None, ctp.Hold("fat", 1.5, 3.0), ctp.Hold("drug", 10, 2.0)]


def answers(model):
    patients = ctp.read_cohort(FORMAT_1 / "patients.csv")
    return pd.concat([model.predict(patients, [1, 4, 5], do).to_frame() for do in SCENARIOS], ignore_index=True)


def assert_recorded(frame, name, folder=FORMAT_1):
    pd.testing.assert_frame_equal(frame, pd.read_csv(folder / f"{name}.csv"), check_dtype=False, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["filter", "encoder"])
def test_a_format_1_model_opens_whole_and_answers_nearly_as_it_did(name, tmp_path):
    model = ctp.Model.load(FORMAT_1 / name)
    stored = json.loads((FORMAT_1 / name / "model.json").read_text())["description"]
    assert model.card == stored["card"]
    assert model.votes.drop(columns="direction").to_dict("list") == stored["votes"]

    found, recorded = answers(model), pd.read_csv(FORMAT_1 / f"{name}.csv")
    sd = recorded["feature"].map(lambda feature: model.schema.columns[feature].sd)
    assert (((found["mean"] - recorded["mean"]) / sd) ** 2).mean() ** 0.5 < 0.03
    assert ((found["max"] - found["min"]) / sd).sum() > 0.8 * ((recorded["max"] - recorded["min"]) / sd).sum()

    model.save(tmp_path / name)
    again = ctp.Model.load(tmp_path / name)
    pd.testing.assert_frame_equal(answers(again), found, check_exact=True)
    assert "Fit the model again" in again.predict(ctp.read_cohort(FORMAT_1 / "patients.csv"), [4]).notes[-1]


def test_a_format_2_model_answers_as_it_did():
    assert_recorded(answers(ctp.Model.load(FORMAT_2 / "filter")), "filter", FORMAT_2)


def test_a_format_1_dsw_model_opens_and_answers_as_it_did():
    table = pd.read_csv(FORMAT_1 / "patients.csv")
    assert_recorded(
        ctp.EffectModel.load(FORMAT_1 / "dsw").estimate(ctp.read_cohort(table.assign(drug=table["drug"] > 0))), "dsw"
    )


def test_load_gives_either_kind_and_each_class_only_its_own():
    assert [type(ctp.load(FORMAT_1 / name)) for name in ("filter", "dsw")] == [ctp.Model, ctp.EffectModel]
    with pytest.raises(ctp.InputError, match=r"ctp\.EffectModel"):
        ctp.Model.load(FORMAT_1 / "dsw")
