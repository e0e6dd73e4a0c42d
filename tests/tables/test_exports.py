"""Files as people really keep them, each with its right reading. All their values are made up."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp
from ctp_engine.graphs import compare_graphs, read_graph
from ctp_engine.tables import AmbiguousInput

EXPORTS = Path(__file__).parent / "exports"
DOSED = {"treatments": ["AMT"]}
nan = np.nan


def read(name, **options):
    return ctp.read_cohort(EXPORTS / name, **options)


@pytest.mark.parametrize(
    ("name", "options", "size", "features", "first"),
    [
        ("row-counter.csv", {}, (20, 80), ["Reaction"], {}),
        ("stata-missing.csv", {}, (20, 80), ["crp", "oedema", "pain"], {"pain": [1, 2, 3, 0]}),
        ("unit-spellings.csv", {"test": "itemid", "value": "valuenum"}, (20, 80), ["50862", "51274"], {}),
        ("unit-spellings.csv", {}, (20, 80), ["50862", "51274"], {"51274": [10.4, 10.7]}),
        ("sdtm-labs.csv", {}, (20, 80), ["ALB", "BILI", "PLAT"], {"ALB": [41.3], "BILI": [10.4], "PLAT": [227]}),
        ("sdtm-labs.csv", {"time": "LBDY"}, (20, 80), ["ALB", "BILI", "PLAT"], {"time": [1, 183]}),
        ("year-only.csv", {"time": "LBDTC"}, (20, 79), ["BILI"], {"BILI": [10.4, 10.7, 12.8]}),
        ("carried-forward.csv", {"time": "AVISITN", "test": "PARAMCD", "value": "AVAL"}, (20, 68), ["SCORE"], {}),
        ("dosing-placeholders.csv", DOSED, (20, 160), ["DV"], {"DV": [nan, 10.4], "AMT": [100, 0]}),
        ("dosing-spaces.dat", DOSED, (20, 160), ["DV"], {"DV": [nan, 10.4], "AMT": [100, 0]}),
        ("dose-and-sample.csv", DOSED, (20, 80), ["DV"], {"DV": [10.4], "AMT": [100]}),
        ("dose-and-sample.csv", {}, (20, 80), ["DV"], {"DV": [10.4], "AMT": [100]}),
        ("commented-rows.csv", DOSED, (20, 158), ["DV"], {"time": [0, 2, 24, 48]}),
        (
            "redcap-repeating.csv",
            {"static": ["sex"], "treatments": ["arm"]},
            (20, 80),
            ["crp", "mmse"],
            {"sex": ["M"], "arm": [1]},
        ),
        ("redcap-events.csv", {"time": "redcap_event_name"}, (20, 80), ["crp", "mmse"], {"time": [0, 6, 12, 18]}),
        ("wide.csv", {}, (20, 80), ["crp", "mmse"], {"time": [0, 6, 12, 18], "mmse": [27, 28, 26, 26]}),
        ("visits.sav", {}, (20, 80), ["albumin", "crp"], {"albumin": [4.13, 3.94]}),
        ("visits.xls", {}, (20, 80), ["albumin", "crp"], {"albumin": [4.13, 3.94]}),
        ("percent.xlsx", {}, (25, 100), ["LVEF"], {"LVEF": [50, 20, 52]}),
        ("padded-ids.xlsx", {}, (25, 100), ["CRP"], {"patient": ["0500"] * 4}),
        ("hidden-sheet.xlsx", {}, (25, 100), ["CRP"], {"CRP": [9.5]}),
        ("lab-flags.xlsx", {}, (25, 100), ["CRP", "Hb"], {"CRP": [20], "Hb": [12.5]}),
        ("mistyped-date.xlsx", {}, (25, 98), ["CRP"], {"CRP": [0.5, 1.5, 3.5]}),
    ],
)
def test_the_visits_and_what_a_fit_would_model(name, options, size, features, first):
    cohort = read(name, **options)
    assert (len(cohort.patients), len(cohort.times)) == size
    assert list(ctp.Schema.infer(cohort).features) == features
    for column, values in first.items():
        np.testing.assert_array_equal(cohort.to_frame()[column][: len(values)].tolist(), values)


def test_a_survival_time_and_its_status_are_offered_and_are_no_inputs():
    schema = ctp.Schema.infer(read("survival-time.csv", time="year"))
    assert set(schema.columns) == {"albumin", "bili"}
    assert "name 'years' as `end` and 'status' as `status`" in schema.notes[-1]


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [("missing-codes.csv", {"id": "NACCID", "time": "NACCFDYS"}, 14), ("two-units.csv", {}, 4)],
)
def test_values_off_the_scale_are_set_aside_and_a_setting_brings_them_back(name, options, count):
    cohort = read(name, **options)
    assert len(cohort.features) == 2
    assert cohort.to_frame().isna().sum().sum() == count == sum(map(len, cohort.changes.values()))
    kept, written = read(name, **options, keep=cohort.features).to_frame(), pd.read_csv(EXPORTS / name)
    assert all(sorted(kept[column]) == sorted(written[column]) for column in cohort.features)


def test_a_test_in_two_units_asks_and_takes_the_answer():
    options = {"time": "VSDY", "test": "VSTESTCD", "value": "VSORRES"}
    with pytest.raises(AmbiguousInput, match=r"'VSORRESU'.*`units`") as asked:
        read("unit-column.csv", **options)
    cohort = read("unit-column.csv", **options, units=asked.value.answers["Only F"])
    assert (cohort.features, cohort.declared) == (("TEMP",), {"TEMP": {"unit": "F"}})
    assert cohort.visits["TEMP"].isna().sum() == 16
    assert cohort.visits["TEMP"].min() > 90


def test_a_workbooks_own_numbers_say_nothing_on_the_decimal_mark_and_its_units_are_used():
    cohort = read("decimal-comma.xlsx")
    assert 1.25 in set(cohort.visits["TSH"])
    assert cohort.visits["TSH"].max() < 100
    assert cohort.declared == {"TSH": {"unit": "mU/L"}, "Albumin": {"unit": "g/dL"}}
    assert read("percent.xlsx").declared == {"LVEF": {"unit": "%"}}


@pytest.mark.parametrize("name", ["labelled.dot", "igraph.graphml", "reversed.dot", "tetrad-graph.txt"])
def test_graph_files(name):
    model = ctp.load("alzheimer")
    labels = {name: column.label for name, column in model.schema.columns.items()}
    found, is_chain = compare_graphs(model.graph, read_graph(EXPORTS / name), labels), "tetrad" in name
    assert found.shared == (("amyloid", "tau"), *[("atrophy", "decline")] * is_chain, ("tau", "atrophy"))
    assert (found.missing, found.unknown) == (() if is_chain else (("amyloid", "decline"),), ())


def test_tetrads_knowledge():
    expected = ctp.Knowledge(required=[["albumin", "crp"]], tiers=[["albumin"], ["crp"]])
    assert ctp.Knowledge.read(EXPORTS / "tetrad-knowledge.txt") == expected
