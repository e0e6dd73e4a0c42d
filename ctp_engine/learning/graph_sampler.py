"""Sampling graphs from a spike-and-slab posterior with a Gaussian likelihood, by Metropolis moves."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg.blas import dger

_SWEEPS = 12  # proposals per candidate between two draws


@dataclass(frozen=True)
class Candidates:
    """Coefficients that may be 0. Each lets one state read one input."""

    effect: Int[np.ndarray, " candidate"]
    cause: Int[np.ndarray, " candidate"]
    family: Int[np.ndarray, " candidate"]  # candidates of one family share their prior probability of inclusion
    slab_sd: Float[np.ndarray, " candidate"]


@dataclass(frozen=True)
class InclusionPrior:
    """Beta-binomial: a family's probability of inclusion is itself unknown, which corrects for multiplicity."""

    alpha: float
    beta: float
    size: int  # of the family, with the candidates that were screened out

    def log_odds(self, others: int) -> float:
        """Of including one more, beside so many others."""
        return math.log((self.alpha + others) / (self.beta + self.size - 1 - others))


class GraphSampler:
    """The likelihood is `exp(shift @ c - c @ precision @ c / 2)` in the coefficients `c`, which are integrated out.

    The sweep operator keeps the effect of any one change at hand, so only an accepted move costs more than a few
    operations. `parents` has the edges among the features that are always there, and is None if cycles are allowed.
    """

    def __init__(
        self,
        precision: Float[np.ndarray, "candidate candidate"],
        shift: Float[np.ndarray, " candidate"],
        candidates: Candidates,
        priors: Sequence[InclusionPrior],
        parents: list[set[int]] | None,
        rng: np.random.Generator,
    ) -> None:
        self._candidates, self._priors, self._parents, self._rng = candidates, priors, parents, rng
        blocks = [[precision + np.diag(candidates.slab_sd**-2), shift[:, None]], [shift, np.zeros(1)]]
        self._swept = np.ascontiguousarray(np.block(blocks), dtype=np.float64)
        self._edges = list(zip(candidates.effect.tolist(), candidates.cause.tolist(), strict=True))
        self._family, self._log_slab = candidates.family.tolist(), np.log(candidates.slab_sd).tolist()
        self._included, self._counts = [False] * len(shift), [0] * len(priors)
        position = {edge: index for index, edge in enumerate(self._edges)}
        self._reverse = [position.get((cause, effect)) for effect, cause in self._edges]
        self._rivals = {effect: np.flatnonzero(candidates.effect == effect).tolist() for effect, _ in self._edges}

    def include(self, chosen: Iterable[int]) -> None:
        """Add these candidates, unless one closes a forbidden cycle."""
        for candidate in chosen:
            self._apply(None, candidate)

    def draw(self) -> Bool[np.ndarray, " candidate"]:
        """The candidates that are included after further moves: add or drop an edge, reverse it, or swap its cause."""
        count = len(self._included)
        for _ in range(_SWEEPS):
            randoms = self._rng.random((count, 2)).tolist()
            for one, (kind, pick), noise in zip(range(count), randoms, self._rng.exponential(size=count), strict=True):
                rivals = self._rivals[self._edges[one][0]]
                other = None if kind < 0.4 else self._reverse[one] if kind < 0.7 else rivals[int(pick * len(rivals))]
                if other is not None and self._included[other] == self._included[one]:
                    continue
                dropped, added = (one, other) if self._included[one] else (other, one)
                if self._log_ratio(dropped, added) > -noise:
                    self._apply(dropped, added)
        return np.array(self._included, dtype=np.bool_)

    def _log_ratio(self, dropped: int | None, added: int | None) -> float:
        """Of the posterior after this move to that before it."""
        swept, counts, ratio = self._swept, self._counts.copy(), 0.0
        if dropped is not None:
            variance, mean, family = -swept.item(dropped, dropped), swept.item(dropped, -1), self._family[dropped]
            counts[family] -= 1
            ratio -= (mean**2 / variance + math.log(variance)) / 2 - self._log_slab[dropped]
            ratio -= self._priors[family].log_odds(counts[family])
        if added is not None:
            precision, shift, family = swept.item(added, added), swept.item(added, -1), self._family[added]
            if dropped is not None:
                coupling = swept.item(added, dropped)
                precision, shift = precision + coupling**2 / variance, shift + coupling * mean / variance
            ratio += (shift**2 / precision - math.log(precision)) / 2 - self._log_slab[added]
            ratio += self._priors[family].log_odds(counts[family])
        return ratio

    def _apply(self, dropped: int | None, added: int | None) -> None:
        if added is not None and self._closes_cycle(added, dropped):
            return
        for candidate, sign in ((dropped, -1), (added, 1)):
            if candidate is not None:
                column = self._swept[candidate].copy()
                scaled = column / column[candidate]
                dger(-1.0, scaled, column, a=self._swept.T, overwrite_a=True)  # minus their outer product, in place
                self._swept[candidate] = self._swept[:, candidate] = sign * scaled
                self._swept[candidate, candidate] = -1 / column[candidate]
                self._included[candidate] = sign > 0
                self._counts[self._family[candidate]] += sign
                effect, cause = self._edges[candidate]
                if self._parents is not None and cause < len(self._parents):
                    self._parents[effect] ^= {cause}

    def _closes_cycle(self, added: int, dropped: int | None) -> bool:
        (effect, cause), parents = self._edges[added], self._parents
        if parents is None or cause >= len(parents):
            return False
        without, ancestors, stack = None if dropped is None else self._edges[dropped], {cause}, [cause]
        while stack:
            node = stack.pop()
            found = {parent for parent in parents[node] if (node, parent) != without} - ancestors
            ancestors |= found
            stack += found
        return effect in ancestors
