"""What a model learns about its table, and how it reads new ones."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ctp_engine import InputError, read_cohort
from ctp_engine.cohort.schema import Schema, require_enough
from ctp_engine.cohort.suggestion import suggest_roles
from ctp_engine.tables.keys import suggest_keys
from ctp_engine.tables.sources import open_table

SHARED = Path(__file__).parents[3] / "shared" / "cohorts"


def clinic(patients=60, visits=4):
    random, rows = np.random.default_rng(0), patients * visits
    return pd.DataFrame(
        {
            "patient": np.repeat(np.arange(patients), visits),
            "years": np.tile(np.arange(visits), patients) * np.repeat(random.uniform(0.5, 2, patients), visits),
            "albumin": random.normal(3.5, 0.4, rows),
            "bili": random.lognormal(0.5, 1, rows),
            "change": random.normal(0, 1, rows),
            "mmse": np.minimum(30, random.normal(27, 4, rows).round()),
            "stage": random.integers(1, 5, rows),
            "ascites": random.choice(["Yes", "no"], rows),
            "sex": np.repeat(random.choice(["F", "M"], patients), visits),
            "site": np.repeat(random.choice(["N", "S", "W"], patients), visits),
        }
    )


@pytest.fixture(scope="module")
def schema():
    return Schema.infer(read_cohort(clinic(), static=["sex", "site"], missing=[-4, "refused"]))


def new(**cells):
    return read_cohort(pd.DataFrame({"patient": "new", "years": [0], **cells}))


def test_kinds_and_limits_are_inferred(schema):
    assert {name: (column.kind, column.limits) for name, column in schema.columns.items()} == {
        "albumin": ("number", (0, math.inf)),
        "bili": ("number", (0, math.inf)),
        "change": ("number", (-math.inf, math.inf)),
        "mmse": ("number", (0, 30)),
        "stage": ("grade", (1, 4)),
        "ascites": ("yes_no", (0, 1)),
        "sex": ("yes_no", (0, 1)),
        "site": ("category", (0, 2)),
    }
    assert Schema.from_json(json.loads(json.dumps(schema.to_json(), allow_nan=False))) == schema


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"ascites": "TRUE", "sex": "male", "site": "w", "mmse": 20}, [1, 1, 2, 20]),
        ({"ASCITES": "F", "Sex": "f", "site": "N", "mmse": -4}, [0, 0, 0, np.nan]),
        ({"ascites": "n", "sex": "refused", "mmse": "refused"}, [0, np.nan, np.nan, np.nan]),
    ],
)
def test_a_new_table_with_one_level_is_coded_as_at_fitting(schema, cells, expected):
    np.testing.assert_array_equal(schema.numbers(new(**cells), ["ascites", "sex", "site", "mmse"])[0], expected)


@pytest.mark.parametrize(
    ("cohort", "message"),
    [
        (new(bili=1, site="E"), "'site' holds 'E' for patient 'new'.*one of 'N', 'S', 'W'"),
        (new(bili=1, sex=1), "'sex' holds '1'.*one of 'F', 'M'"),
        (new(bili="hemolysed"), "'bili' holds 'hemolysed'.*a number"),
        (new(other=1), "none of the model's features"),
        (read_cohort(b"patient,day,bili\na,0,1\n"), "time in 'days' and the model in 'years'"),
    ],
)
def test_what_a_model_cannot_read_is_refused(schema, cohort, message):
    with pytest.raises(InputError, match=message):
        schema.review(cohort)


def test_a_users_value_becomes_a_number(schema):
    columns = schema.columns
    assert [columns["ascites"].number(value) for value in (True, "no", 1.0)] == [1, 0, 1]
    assert (columns["site"].number("s"), columns["bili"].number("0")) == (1, 0)
    for name, value, message in [("mmse", 31, "from 0 to 30"), ("bili", "x", "not a number"), ("sex", 0.5, "'F', 'M'")]:
        with pytest.raises(InputError, match=message):
            columns[name].number(value)


def test_declarations_override_inference():
    frame = clinic().assign(edema=["none", "Severe", "mild"] * 80, arm=[1, 2, 3] * 80)
    columns = {
        "edema": {"levels": ["none", "mild", "severe"]},
        "stage": {"kind": "number"},
        "arm": {"kind": "category"},
    }
    cohort = read_cohort(frame, treatments=["arm"], settings={"columns": columns})
    schema = Schema.infer(cohort)
    assert [schema.columns[name].kind for name in columns] == ["grade", "number", "category"]
    assert schema.numbers(cohort, ["edema", "arm"])[:3].tolist() == [[0, 0], [2, 1], [1, 2]]


@pytest.mark.parametrize("factor", [10, 0.1])
def test_values_in_another_unit_are_pointed_out(schema, factor):
    notes, suspect = schema.review(new(albumin=3.5 * factor, bili=1.5 * factor, mmse=26 * factor))
    assert "'albumin' of patient 'new'" in notes[1]
    assert "likely a unit error" in notes[1]
    assert suspect.all()


def test_one_wrong_unit_leaves_the_other_features_trusted(schema):
    suspect = schema.review(new(albumin=35, bili=1.5, mmse=26))[1]
    assert np.array(schema.features)[suspect[0]].tolist() == ["albumin"]


def test_the_cohorts_own_patients_are_not_suspected(schema):
    notes, suspect = schema.review(read_cohort(clinic()))
    assert not notes
    assert not suspect.any()


def test_useless_columns_are_read_but_set_aside():
    frame = clinic(21).assign(
        ward=3, blank=np.nan, again=lambda f: f["bili"], name=lambda f: "Ms " + f["patient"].map(str)
    )
    cohort = read_cohort(frame)
    schema = Schema.infer(cohort)
    assert set(cohort.features) - set(schema.columns) == {"ward", "blank", "again", "name"}
    for reason in ("'ward' was set aside: it is constant", "it is empty", "it duplicates 'bili'", "free text"):
        assert any(reason in note for note in schema.notes)
    assert "Ms " not in json.dumps(schema.to_json())


def test_unnamed_columns_that_tell_the_future_or_the_time_are_not_features():
    frame = clinic()
    end = frame.groupby("patient")["years"].transform("max") + 0.3
    frame = frame.assign(
        age_at_stroke=end * 365,
        stroke=frame["patient"] % 2,
        died=frame["patient"] % 3 == 0,
        years_to_end=end - frame["years"],
        month=frame["years"] * 12,
        age=50 + frame["patient"] % 7 + frame["years"],
        smoking_status=frame["patient"] % 5 == 0,
    )
    cohort = read_cohort(frame, time="years")
    future = {name for name, verdict in suggest_roles(cohort).items() if verdict.tells_future}
    assert future == {"age_at_stroke", "stroke", "died", "years_to_end"}
    schema = Schema.infer(cohort)
    assert schema.features == ("albumin", "ascites", "bili", "change", "mmse", "stage")
    assert schema.static == ("age", "sex", "site", "smoking_status")
    assert Schema.infer(read_cohort(frame, time="years", features=["bili", "died"])).features == ("bili", "died")


@pytest.mark.parametrize(
    ("patients", "visits", "enough"), [(60, 3, 1), (20, 5, 1), (500, 1, 0), (5, 50, 0), (20, 2, 0)]
)
def test_too_small_a_cohort_is_told_what_is_needed(patients, visits, enough):
    cohort = read_cohort(clinic(patients, visits))
    if enough:
        assert require_enough(cohort) is None
    else:
        with pytest.raises(InputError, match="needs at least 15 patients measured at two or more visits, and 40"):
            require_enough(cohort)


@pytest.mark.skipif(not SHARED.exists(), reason="the real cohorts are not here")
@pytest.mark.parametrize(
    ("name", "keys", "future", "treatments"),
    [
        ("pbcseq", ("id", "day"), {"futime", "status"}, {"trt"}),
        ("paquid", ("ID", "age"), {"dem", "agedem"}, set()),
        ("prednisone", ("id", "time"), {"survival", "cens"}, {"treatment"}),
        ("icu-demo", ("icustay_id", "hour"), {"hospital_expire_flag"}, {"vasopressor", "ventilator"}),
    ],
)
def test_suggestions_for_real_tables_match_their_documentation(name, keys, future, treatments):
    table = open_table(next((SHARED / name).glob("visits.*")))
    assert suggest_keys(table) == keys
    verdicts = suggest_roles(read_cohort(table, *keys))
    assert {name for name, verdict in verdicts.items() if verdict.tells_future} == future
    assert {name for name, verdict in verdicts.items() if verdict.role == "treatment"} == treatments
