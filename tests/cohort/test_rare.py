"""A model stores nothing that only a few patients have, and a fit that cannot be held is refused."""

import json

import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp


@pytest.mark.parametrize("static", [[], ["comment", "clinic"]])
def test_rare_words_are_pooled_and_rare_columns_set_aside(planted, static):
    visits = planted(40, 0).to_frame()
    number = visits["patient"].str[1:].astype(int)
    visits["comment"] = number.map({3: "secret one", 4: "secret two"})
    visits["clinic"] = number.map(lambda own: f"secret {own}" if own < 2 else "AB"[own % 2])
    visits["ferritin"] = np.where(number == 7, 4321 + visits["time"] ** 2, np.nan)
    schema = ctp.Schema.infer(ctp.read_cohort(visits, static=static))
    assert not {"comment", "ferritin"} & set(schema.columns)
    assert "secret" not in json.dumps(schema.to_json())
    assert schema.columns["clinic"].levels == ("A", "B", "other (pooled)")
    assert set(schema.columns["clinic"].coded(ctp.read_cohort(visits[number < 2]))) == {2}


def test_too_many_features_or_levels_are_refused_before_the_fit(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 16e9}))
    rows = np.arange(270)
    wide = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(270, 900)))
        .add_prefix("x")
        .assign(id=rows // 9, day=rows % 9)
    )
    with pytest.raises(ctp.InputError, match=r"900 features would need about \d+ GB.*has 16 GB"):
        ctp.fit(ctp.read_cohort(wide))
    settings = {"columns": {"ward": {"kind": "category", "levels": list(range(5000))}}}
    with pytest.raises(ctp.InputError, match="5,000 levels"):
        ctp.fit(ctp.read_cohort(wide.assign(ward=rows // 9), features=["x0"], static=["ward"], settings=settings))
