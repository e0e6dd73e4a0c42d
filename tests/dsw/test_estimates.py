"""What an estimate may and may not depend on."""

import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp
from ctp_engine.dsw.network import WINDOW
from ctp_engine.dsw.training import Folds, cross_fitted

NUMBERS = ["untreated", "treated", "effect", "min", "max", "propensity"]


def at_every_visit(model, cohort):
    """The path that training and the checks take."""
    everyone = Folds(np.zeros(len(cohort.patients), int), np.zeros(model.members, int))
    return cross_fitted(model.network, model.encoding.tensors(cohort, model.device), everyone).cpu().numpy()


@pytest.mark.parametrize("decision", [0, 5, WINDOW - 1, WINDOW, 45])
def test_nothing_recorded_after_a_decision_reaches_its_estimate(model, planted, read, decision):
    table = planted(3, visits=60, seed=2)
    visit = table.groupby("patient").cumcount()
    changed = table.copy()
    changed.loc[visit > decision, ["time", "load", "y", "noise"]] += 7.0
    changed.loc[visit >= decision, "drug"] = 1 - table["drug"]
    before, after = (at_every_visit(model, read(version)) for version in (table, changed))
    assert np.array_equal(before[visit <= decision], after[visit <= decision])
    assert (before[visit == decision + 1] != after[visit == decision + 1]).all()
    assert at_every_visit(model, read(table[visit <= decision])) == pytest.approx(before[visit <= decision], abs=1e-4)


def test_estimate_is_that_of_the_last_visit_and_ignores_the_treatment_recorded_there(model, read, table):
    found, is_last = model.estimate(read(table)), ~table["patient"].duplicated(keep="last")
    expected = at_every_visit(model, read(table))[is_last]
    assert found[["propensity", "untreated", "treated"]].to_numpy() == pytest.approx(expected, abs=1e-4)
    for value in (0.0, 1.0, np.nan):
        assert model.estimate(read(table.assign(drug=table["drug"].mask(is_last, value)))).equals(found)


def test_an_estimate_depends_on_no_other_patient_and_no_order(model, planted, read, table):
    alone = model.estimate(read(table[table["patient"] == "p1-007"])).iloc[0]
    crowd = pd.concat([table, planted(1, visits=300, seed=3), planted(5, visits=1, seed=4)]).sample(
        frac=1, random_state=0
    )
    found = model.estimate(read(crowd.iloc[:, ::-1])).set_index("patient")
    assert found.loc["p1-007", NUMBERS].tolist() == pytest.approx(alone[NUMBERS].tolist(), abs=1e-4)
    assert np.isfinite(found[NUMBERS]).all(axis=None)


def test_visits_before_the_window_still_count(model, planted, read):
    table = planted(1, visits=2 * WINDOW, seed=2)
    changed = table.assign(load=table["load"] + 2 * (table.index < WINDOW - 1))
    assert model.estimate(read(table))["effect"][0] != model.estimate(read(changed))["effect"][0]


def test_an_empty_treatment_cell_keeps_the_value_before_it(model, read, table):
    repeats = table["drug"] == table.groupby("patient")["drug"].shift()
    assert model.estimate(read(table.assign(drug=table["drug"].mask(repeats)))).equals(model.estimate(read(table)))


def test_a_unit_error_or_an_empty_history_is_not_supported(model, read, table):
    usual = model.estimate(read(table))
    wrong, empty = usual["patient"][usual["supported"]][:2]
    table.loc[table["patient"] == wrong, "noise"] *= 1000
    table.loc[table["patient"] == empty, ["load", "y", "noise"]] = np.nan
    found = model.estimate(read(table))
    assert set(found["patient"][found["supported"] != usual["supported"]]) == {wrong, empty}
    assert "unit error" in found.attrs["notes"][0]


def test_attention_is_shared_among_each_patients_latest_visits(model, planted, read, table):
    found = model.attention(read(pd.concat([table, planted(1, visits=40, seed=2)])))
    assert found.groupby("patient")["attention"].sum().to_numpy() == pytest.approx(1, abs=1e-5)
    assert (found["attention"].tail(40) > 0).tolist() == [False] * (40 - WINDOW) + [True] * WINDOW


def test_a_saved_model_gives_the_same_answers_and_holds_no_patient(model, read, table, tmp_path):
    model.save(tmp_path / "m")
    loaded = ctp.load(tmp_path / "m")
    assert loaded.estimate(read(table)).equals(model.estimate(read(table)))
    assert loaded.card == model.card
    assert "p0-" not in (tmp_path / "m" / "model.json").read_text()
    with pytest.raises(ctp.InputError, match="already holds a model"):
        model.save(tmp_path / "m")


@pytest.mark.gpu
def test_cpu_and_gpu_agree(model, read, table, tmp_path):
    model.save(tmp_path / "m")
    cpu, gpu = (ctp.load(tmp_path / "m", device).estimate(read(table))[NUMBERS] for device in ("cpu", "cuda"))
    assert gpu.to_numpy() == pytest.approx(cpu.to_numpy(), abs=1e-3)


@pytest.mark.parametrize(("column", "value", "said"), [("y", 40, "had the y of"), ("time", 2000, "cover the time")])
def test_values_and_times_that_the_cohort_never_had_are_not_supported(model, read, table, column, value, said):
    usual = model.estimate(read(table))
    patient = usual["patient"][usual["supported"]].iloc[0]
    own = table[table["patient"] == patient].copy()
    own.loc[own.index[-1], column] = value
    found = model.estimate(read(own))
    assert not found["supported"].any()
    assert any(said in note for note in found.attrs["notes"])
