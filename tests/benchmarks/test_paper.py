import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.paper.__main__ import complete, report
from benchmarks.paper.runs import OURS, Run, planned
from benchmarks.paper.scoring import band_figures, graph_figures, inclusion
from benchmarks.paper.tables import TABLES


def test_graph_figures_match_a_count_by_hand():
    edges = [("a", "b", 1.0), ("b", "c", 0.25), ("a", "c", 0.75), ("b", "a", 0), ("c", "a", 0), ("c", "b", 0)]
    votes = pd.DataFrame([*edges, ("hidden", "a", 1.0)], columns=["cause", "effect", "support"])
    votes = votes.assign(strength=votes["support"] / 30, kept=votes["support"] > 0.5)
    true = {("a", "b"), ("b", "c")}
    found = graph_figures(votes, true, ["a", "b", "c"], voted=True)  # one right, one false, one missed
    expected = {"accuracy": 4 / 6, "f1": 1 / 2, "auc": 7 / 8, "sure_edges": 1, "sure_false_share": 0}
    assert found == pytest.approx(expected | {"accuracy_loops": 7 / 9, "f1_loops": 4 / 5, "auc_loops": 19 / 20})
    assert graph_figures(votes, true, ["a", "b", "c"], voted=False)["f1"] == pytest.approx(2 / 3)  # a -> c is too weak


def test_inclusion_of_exchangeable_members_has_its_closed_form():
    draws = np.random.default_rng(0).normal(size=(17, 20_000))
    found = inclusion(draws[1:], draws[0])
    for count in (2, 4, 8, 16):
        assert found[f"inclusion_{count}"] == pytest.approx((count - 1) / (count + 1), abs=0.01)
    assert found["width_2"] == pytest.approx(2 / np.pi**0.5, abs=0.02)
    assert "inclusion_32" not in found


def test_band_figures_match_a_count_by_hand():
    true, low, high = np.array([[1, 0, -1, 0.5], [0.5, 0.1, -2, -1], [0.9, 0.3, 1, 1]])
    found = band_figures((low + high) / 2, low, high, true)
    expected = {"band_skill": 1 - (5.6 + 20 * 0.2) / 50, "effect_inclusion": 2 / 3, "sure": 0.5, "sure_but_wrong": 0.5}
    assert found == pytest.approx(expected)


def test_every_table_gets_a_first_seed_before_any_gets_a_second():
    runs = planned(3)
    first = runs[: len(planned(1))]
    assert {run.seed for run in first} == {0}
    assert set().union(*(run.tables for run in first)) == set(TABLES)
    assert len({run.name for run in runs}) == len(runs)


def test_finished_runs_are_kept_and_shown_beside_the_published_figures(tmp_path):
    runs = [Run("hao", "NGM", 0), Run("hao", "NGM", 1), Run("zheng", OURS, 0)]
    for run, result in zip(runs, [{"model": {"full": full, "seconds": 60}} for full in (0.2, 0.4)] + [{}], strict=True):
        run.result(tmp_path).write_text(json.dumps(result))
    complete(runs, tmp_path, 1.0, "cpu", 1, 1)
    sections = report(runs, tmp_path, "cpu")
    assert "| Hao | NGM | 2 | 0.30 ± 0.14 (0.25) |" in sections["treatment"]
    assert "| Hao | TE-CDE | not rerun | (0.32) |" in sections["treatment"]
    assert "| 3 | zheng-default-0-1024-3-32 | 2 |" in sections["run"]
