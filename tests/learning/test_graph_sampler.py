"""The graph sampler against the exact posterior, found by listing every graph."""

from itertools import permutations, product

import networkx as nx
import numpy as np
import pytest
from scipy import special, stats

from ctp_engine.learning.graph_sampler import Candidates, GraphSampler, InclusionPrior
from ctp_engine.learning.laplace import _DISCREPANCY
from ctp_engine.learning.spike_and_slab import SpikeAndSlab

EDGES = np.array(list(permutations(range(3), 2)))  # effect, cause
SLAB, ALPHA, BETA = 0.7, 1.5, 2.5


def exact_inclusion(design, outcome, acyclic):
    """Of each coefficient in a regression with unit noise, from the marginal density of the outcome."""
    graphs = np.array(list(product([False, True], repeat=len(EDGES))))
    graphs = graphs[[not acyclic or nx.is_directed_acyclic_graph(nx.DiGraph(EDGES[on].tolist())) for on in graphs]]
    log_posterior = [
        stats.multivariate_normal(cov=np.eye(len(outcome)) + SLAB**2 * design[:, on] @ design[:, on].T).logpdf(outcome)
        + special.betaln(ALPHA + on.sum(), BETA + (~on).sum())
        for on in graphs
    ]
    return special.softmax(log_posterior) @ graphs


@pytest.mark.parametrize("acyclic", [False, True])
@pytest.mark.parametrize("seed", [0, 1])
def test_each_edge_is_drawn_as_often_as_it_is_probable(seed, acyclic):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(12, len(EDGES))) + rng.normal(size=(12, 1))
    outcome = design @ [0.8, 0, 0.6, 0.3, 0, 0] + rng.normal(size=12)
    sampler = GraphSampler(
        design.T @ design,
        design.T @ outcome,
        Candidates(*EDGES.T, np.zeros(len(EDGES), dtype=np.int64), np.full(len(EDGES), SLAB)),
        [InclusionPrior(ALPHA, BETA, len(EDGES))],
        [set(), set(), set()] if acyclic else None,
        rng,
    )
    drawn = np.array([sampler.draw() for _ in range(2_000)])
    np.testing.assert_allclose(drawn.mean(0), exact_inclusion(design, outcome, acyclic), atol=0.04)
    assert not acyclic or all(nx.is_directed_acyclic_graph(nx.DiGraph(EDGES[on].tolist())) for on in drawn[:200])


@pytest.mark.parametrize(
    ("strength", "error", "is_found"),
    [(0.003, 1e-5, False), (0.05, 1e-5, True), (0.3, 0.05, True), (0.02, 0.05, False)],
)
def test_tempering_adds_the_networks_own_error_to_an_edges(strength, error, is_found):
    value, information = np.array([strength]), np.array([error**-2])
    exact = SpikeAndSlab(np.diag(information), information * value, np.array([0.5]), np.array([True]))
    tempered = exact.tempered(1 / (1 + information * _DISCREPANCY**2), value)
    assert 1 / tempered.precision[0, 0] == pytest.approx(error**2 + _DISCREPANCY**2)
    edge = Candidates(np.array([0]), np.array([1]), np.array([0]), np.array([0.5]))
    graphs = tempered.graphs(200, edge, [InclusionPrior(1, 1, 1)], None, np.array([True]), np.random.default_rng(0))
    assert (np.mean(graphs) > 0.9) == is_found
