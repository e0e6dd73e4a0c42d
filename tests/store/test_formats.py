"""Folders that a released version saved, beside the answers that it gave for `patients.csv`.

Format 1 is from commit 3d1315d. The models were fitted on `planted_visits(120, 0)`.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import ctp_engine as ctp

FORMAT_1 = Path(__file__).parent / "format_1"


def assert_recorded(frame, name):
    pd.testing.assert_frame_equal(frame, pd.read_csv(FORMAT_1 / f"{name}.csv"), check_dtype=False, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["filter", "encoder"])
def test_a_format_1_model_opens_whole_and_answers_as_it_did(name, tmp_path):
    model, patients = ctp.Model.load(FORMAT_1 / name), ctp.read_cohort(FORMAT_1 / "patients.csv")
    assert_recorded(model.predict(patients, [1, 5], ctp.Hold("sugar", 85, 3.0)).to_frame(), name)
    model.save(tmp_path / name)
    before, after = (json.loads((folder / name / "model.json").read_text()) for folder in (FORMAT_1, tmp_path))
    assert (after["description"], after["weights_sha256"]) == (before["description"], before["weights_sha256"])


def test_a_format_1_dsw_model_opens_and_answers_as_it_did():
    table = pd.read_csv(FORMAT_1 / "patients.csv")
    assert_recorded(
        ctp.EffectModel.load(FORMAT_1 / "dsw").estimate(ctp.read_cohort(table.assign(drug=table["drug"] > 0))), "dsw"
    )


def test_load_gives_either_kind_and_each_class_only_its_own():
    assert [type(ctp.load(FORMAT_1 / name)) for name in ("filter", "dsw")] == [ctp.Model, ctp.EffectModel]
    with pytest.raises(ctp.InputError, match=r"ctp\.EffectModel"):
        ctp.Model.load(FORMAT_1 / "dsw")
