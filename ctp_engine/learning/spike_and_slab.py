"""Draws of a graph and its coefficients, from a Gaussian likelihood under a spike-and-slab prior."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from ctp_engine.learning.graph_sampler import Candidates, GraphSampler, InclusionPrior

EDGE_PRIOR = (1.5, 8.5)  # the beta distribution of the share of the candidate edges that are real
_BURN_IN = 3  # draws


@dataclass(frozen=True)
class Draw:
    """The coordinates that are not 0, their posterior given that, and one draw from it."""

    active: Int[np.ndarray, " active"]
    mean: Float[np.ndarray, " active"]
    covariance: Float[np.ndarray, "active active"]
    prior_precision: Float[np.ndarray, " active"]
    values: Float[np.ndarray, " active"]

    def evidence(self, is_chosen: Bool[np.ndarray, " coordinate"]) -> float:
        """The probability that these coordinates are not all 0, from the Savage-Dickey ratio and the prior odds."""
        own = np.flatnonzero(is_chosen[self.active])
        mean, covariance = self.mean[own], self.covariance[np.ix_(own, own)]
        solved, relative = np.linalg.solve(covariance, mean), covariance * self.prior_precision[own]
        log_determinant = np.linalg.slogdet(relative)[1]
        log_bayes_factor = (mean @ solved + log_determinant) / 2
        return float(1 + np.tanh((log_bayes_factor + np.log(EDGE_PRIOR[0] / EDGE_PRIOR[1])) / 2)) / 2


@dataclass(frozen=True)
class SpikeAndSlab:
    """The likelihood is `exp(shift @ c - c @ precision @ c / 2)`. Only an optional coordinate can be exactly 0."""

    precision: Float[np.ndarray, "coordinate coordinate"]
    shift: Float[np.ndarray, " coordinate"]
    prior_sd: Float[np.ndarray, " coordinate"]
    is_optional: Bool[np.ndarray, " coordinate"]

    def tempered(self, weight: Float[np.ndarray, " coordinate"], centre: Float[np.ndarray, " coordinate"]) -> Self:
        """With each coordinate's information, and its gradient at the `centre`, multiplied by its `weight`."""
        precision, gradient = self.precision * np.sqrt(np.outer(weight, weight)), self.shift - self.precision @ centre
        return replace(self, precision=precision, shift=precision @ centre + weight * gradient)

    def graphs(
        self,
        count: int,
        candidates: Candidates,
        priors: Sequence[InclusionPrior],
        parents: list[set[int]] | None,
        is_initial: Bool[np.ndarray, " candidate"],
        rng: np.random.Generator,
    ) -> list[Bool[np.ndarray, " candidate"]]:
        """The `candidates` describe the optional coordinates. `priors` and `parents` go to the `GraphSampler`."""
        precision, shift, prior_precision = self.precision, self.shift, self.prior_sd**-2.0
        optional, certain = np.flatnonzero(self.is_optional), np.flatnonzero(~self.is_optional)
        regression = np.linalg.solve(
            precision[np.ix_(certain, certain)] + np.diag(prior_precision[certain]),
            precision[np.ix_(certain, optional)],
        )
        sampler = GraphSampler(
            precision[np.ix_(optional, optional)] - precision[np.ix_(optional, certain)] @ regression,
            shift[optional] - regression.T @ shift[certain],
            candidates,
            priors,
            parents,
            rng,
        )
        sampler.include(np.flatnonzero(is_initial).tolist())
        return [sampler.draw() for _ in range(_BURN_IN + count)][_BURN_IN:]

    def draws(self, graphs: Sequence[Bool[np.ndarray, " candidate"]], rng: np.random.Generator) -> Iterator[Draw]:
        """One for each graph."""
        precision, shift, prior_precision, count = self.precision, self.shift, self.prior_sd**-2.0, len(graphs)
        optional, certain = np.flatnonzero(self.is_optional), np.flatnonzero(~self.is_optional)
        normal = rng.standard_normal((count, len(shift)))
        normal[1::2] = -normal[: count - 1 : 2]  # antithetic pairs keep the members' mean at the posterior's
        for included, noise in zip(graphs, normal, strict=True):
            active = np.concatenate([certain, optional[included]])
            covariance = np.linalg.inv(precision[np.ix_(active, active)] + np.diag(prior_precision[active]))
            mean = covariance @ shift[active]
            values = mean + np.linalg.cholesky(covariance) @ noise[active]
            yield Draw(active, mean, covariance, prior_precision[active], values)
