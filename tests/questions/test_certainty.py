"""Bounds and supports are what the members say, with nothing added."""

from dataclasses import replace

import numpy as np
import pytest

import ctp_engine as ctp
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.questions.answers import findings

HOLD = ctp.Hold("sugar", 80, 3.7)


@pytest.fixture(scope="module")
def doubtful(planted):
    """Too few patients to settle the graph."""
    return ctp.fit(planted(25, 3, visits=4), device="cpu", effort=0.4)


def test_identical_members_have_no_band(planted_model, newcomers):
    ensemble, first = planted_model.ensemble, [0] * planted_model.members
    clones = replace(ensemble, members=ensemble.members.select(first), draws=MemberDraws(ensemble.draws.values[first]))
    effect = replace(planted_model, ensemble=clones).effect(newcomers, [4.5], HOLD)
    assert np.abs(effect.mean[:, effect.features.index("fat")]).max() > 0.1
    np.testing.assert_allclose(effect.min, effect.max, atol=1e-4)


def test_bounds_are_the_lowest_and_the_highest_of_the_members(planted_model, newcomers):
    sweep = planted_model.sweep(newcomers, [2.0, 4.5], [HOLD], curves=True)
    for answer in (sweep.untreated, *sweep.treated, *sweep.effects):
        np.testing.assert_array_equal([answer.min, answer.max], [answer.curves.min(0), answer.curves.max(0)])


def test_support_is_the_share_of_members_with_the_edge_and_the_graph_is_their_consensus(doubtful):
    space, learned = doubtful.ensemble.space, doubtful.votes.query("origin == 'learned'")
    shares = doubtful.ensemble.graphs.edges.mean(0)
    expected = [shares[space.nodes.index(a), space.features.index(b)] for a, b in learned[["cause", "effect"]].values]
    np.testing.assert_allclose(learned["support"], expected)
    assert learned["support"].between(0.1, 0.9).any()
    assert (learned["kept"] == (learned["support"] > 0.5)).all()


def test_a_doubtful_path_gives_a_band_that_includes_0_and_is_not_0(doubtful, newcomers):
    space, shares = doubtful.ensemble.space, doubtful.ensemble.graphs.paths.mean(0)
    for cause in ("sugar", "fat", "salt"):
        column, share = space.schema.columns[cause], shares[space.nodes.index(cause)]
        effect = doubtful.effect(newcomers, [4.5], ctp.Hold(cause, column.usual[0], 3.7))
        is_doubtful, is_supported = (share > 0) & (share < 1), effect.supported
        assert is_doubtful.any()
        assert ((effect.min <= 0) & (effect.max >= 0))[is_doubtful & is_supported].all()
        assert (effect.max > effect.min)[:, is_doubtful].any(0).all()
        assert not np.any([effect.min[:, share == 0], effect.max[:, share == 0]])
        assert doubtful.reachable([cause]) == set(np.array(space.features)[share > 0])


def test_a_finding_is_likely_without_0_and_unclear_unless_it_is_negligible():
    low, high = np.array([[0.001, -3, 0, -0.4, 0, -0.6]]), np.array([[0.002, -1, 2, 0.4, 0, 0.1]])
    said = ["likely", "likely", "unclear", "no sign", "no sign", "unclear"]
    assert findings(low, high, np.full(6, 10.0))[0].tolist() == said


@pytest.mark.parametrize("name", ["pbc", "alzheimer"])
def test_a_links_word_matches_its_curve(name):
    model = ctp.load(name)
    for cause, effect, direction in model.graph.edges(data="direction"):
        if direction in ("raises", "lowers"):
            curve = model.relation(cause, effect)["mean"]
            assert (curve.iloc[-1] > curve.iloc[0]) == (direction == "raises")
    assert "raises" in {direction for *_, direction in model.graph.edges(data="direction")}
