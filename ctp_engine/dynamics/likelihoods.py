"""One likelihood for each kind of observation. A cell belongs to at most one of them, and to none if it is missing."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

LOGISTIC_SCALE = 1.7  # a normal distribution with this sd is closest to the standard logistic

Cells = Float[Tensor, "*batch feature"]
DegreesOfFreedom = Float[Tensor, "model 1 feature"]


class PseudoObservation(NamedTuple):
    """Observations as the Kalman update takes them. All three parts are 0 in the cells of another likelihood."""

    sqrt_precision: Cells
    innovation: Cells  # observed minus predicted, times `sqrt_precision`
    nll: Cells  # the negative log likelihood, less the Student's t term that the update adds for the innovation

    def merged(self, other: PseudoObservation) -> PseudoObservation:
        return PseudoObservation(*map(torch.add, self, other, strict=True))


class Likelihood(ABC):
    """`mean` and `sd` describe the predicted measurement."""

    @abstractmethod
    def nll(self, mean: Cells, sd: Cells, degrees_of_freedom: DegreesOfFreedom) -> Cells:
        """The negative log likelihood of each cell on its own."""

    @abstractmethod
    def linearise(self, mean: Cells, sd: Cells, degrees_of_freedom: DegreesOfFreedom) -> PseudoObservation:
        """The Gaussian observation that would move the estimate in the same way."""


@dataclass(frozen=True)
class NumberLikelihood(Likelihood):
    """Measured numbers, with Student's t errors."""

    value: Cells
    mask: Cells

    def nll(self, mean: Cells, sd: Cells, degrees_of_freedom: DegreesOfFreedom) -> Cells:
        standardised = student_t_kernel((self.value - mean) / sd, degrees_of_freedom)
        return self.mask * (standardised + student_t_log_normaliser(degrees_of_freedom) + sd.log())

    def linearise(self, mean: Cells, sd: Cells, degrees_of_freedom: DegreesOfFreedom) -> PseudoObservation:
        """The normaliser is left out: it is the same at every visit, so the filter adds it once per history."""
        sqrt_precision = self.mask / sd
        return PseudoObservation(sqrt_precision, (self.value - mean) * sqrt_precision, self.mask * sd.log())


@dataclass(frozen=True)
class IntervalLikelihood(Likelihood):
    """Interval-censored measurements: a yes or no, a grade, or a score on its floor or ceiling.

    The logistic distribution stands in for the normal: it is stable far out, and gives a yes/no feature its logit.
    """

    lower: Cells
    upper: Cells
    mask: Cells

    def nll(self, mean: Cells, sd: Cells, degrees_of_freedom: DegreesOfFreedom) -> Cells:
        return self.mask * self.derivatives(mean, sd)[0]

    def linearise(self, mean: Cells, sd: Cells, degrees_of_freedom: DegreesOfFreedom) -> PseudoObservation:
        """One Newton step on the log likelihood. An interval never counts for more than a number would."""
        nll, score, information = self.derivatives(mean, sd)
        sqrt_information = information.sqrt()
        innovation = score / sqrt_information
        return PseudoObservation(
            self.mask * torch.minimum(sqrt_information, 1 / sd),
            self.mask * innovation,
            self.mask * (nll - student_t_kernel(innovation, degrees_of_freedom)),
        )

    def derivatives(self, mean: Cells, sd: Cells) -> tuple[Cells, Cells, Cells]:
        """The negative log likelihood, the score and the observed information, the last two in `mean`."""
        slope = LOGISTIC_SCALE / sd
        low, high = (self.lower - mean) * slope, (self.upper - mean) * slope
        softplus = torch.nn.functional.softplus
        nll = softplus(low) + softplus(-high) - torch.log(1e-6 - torch.expm1(low - high))
        cdf_low, cdf_high = low.sigmoid(), high.sigmoid()
        score = (cdf_low + cdf_high - 1) * slope
        return nll, score, (cdf_low * (1 - cdf_low) + cdf_high * (1 - cdf_high) + 2e-3) * slope**2


def student_t_kernel(standardised: Cells, degrees_of_freedom: DegreesOfFreedom) -> Cells:
    """The negative log density of Student's t, without its normaliser."""
    return (degrees_of_freedom + 1) / 2 * torch.log1p(standardised * standardised / degrees_of_freedom)


def student_t_log_normaliser(degrees_of_freedom: DegreesOfFreedom) -> DegreesOfFreedom:
    dof = degrees_of_freedom
    return torch.lgamma(dof / 2) - torch.lgamma((dof + 1) / 2) + torch.log(dof * torch.pi) / 2
