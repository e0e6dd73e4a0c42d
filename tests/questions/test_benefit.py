import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp


def benefit(effects, supported=True, lower_is_better=True):
    effects = np.array(effects, dtype=float)
    table = pd.DataFrame({"patient": [f"p{i:03}" for i in range(len(effects))], "effect": effects})
    return ctp.Benefit(table.assign(min=effects - 1, max=effects + 1, supported=supported), lower_is_better)


def test_a_benefit_has_each_patients_own_effect(planted_model, newcomers):
    do = ctp.Hold("sugar", 90, newcomers.after_last_visit())
    found = planted_model.benefit(newcomers, "fat", newcomers.after_last_visit(1), do).to_frame()
    for row in found.itertuples():
        patient = newcomers.select(row.patient)
        now = patient.times[-1]
        alone = planted_model.effect(patient, [now + 1], ctp.Hold("sugar", 90, now)).to_frame().set_index("feature")
        assert (row.time, row.effect, row.min) == pytest.approx(
            alone.loc["fat", ["time", "mean", "min"]].tolist(), abs=1e-4
        )
        assert row.treated - row.untreated == pytest.approx(row.effect)


def test_only_supported_patients_count_unless_there_is_none():
    some = benefit([-9, -3, -0.5, 2], [False, True, True, True])
    assert (some.n_gaining, some.n_gaining_in_all_members, some.n_unsupported) == (2, 1, 1)
    assert some.quartiles == (-1.75, -0.5, 0.75)
    assert some.ranked()["effect"].tolist() == [-3, -0.5, 2, -9]
    none = benefit([-9, -3, -0.5, 2], False, lower_is_better=False)
    assert (none.is_supported, none.n_gaining, none.ranked()["effect"].iloc[0]) == (False, 1, 2)


def test_a_modifier_is_found_where_there_is_one_and_not_in_noise(planted, planted_model):
    patients, schema = planted(80, 4), planted_model.schema
    salt = patients.to_frame().groupby("patient")["salt"].last()
    found = benefit(salt).modifier(patients, schema)
    assert (found.name, found.correlation) == ("salt", pytest.approx(-1))
    assert benefit(np.random.default_rng(0).normal(size=80)).modifier(patients, schema) is None
