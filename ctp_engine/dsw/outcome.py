"""The link from the network's output to the outcome in its own units, and the outcome's likelihood."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ctp_engine.cohort.column import Column
from ctp_engine.dsw.estimand import Decisions


@dataclass(frozen=True)
class OutcomeScale:
    """`centre + slope * (last - mean) + spread * output`: the outcome itself, or its log odds if it is yes/no.

    The line through the outcome's latest value makes an untrained network a fair forecaster, and gives every outcome
    an error near 1, however persistent it is. A skewed outcome is not warped, because the mean of a warped outcome
    is not the warp of its mean, and an effect is a difference of means.
    """

    column: Column
    centre: float
    slope: float
    spread: float

    @classmethod
    def fit(cls, column: Column, last: Float[np.ndarray, " visit"], outcome: Float[np.ndarray, " visit"]) -> Self:
        """From the outcome as last measured at each decision (NaN if never), and as measured at the horizon."""
        if column.kind == "yes_no":
            share = (outcome.sum() + 1) / (len(outcome) + 2)
            return cls(column, float(np.log(share / (1 - share))), 0.0, 2.0)
        design = np.column_stack([np.ones(len(outcome)), np.nan_to_num(last - column.mean)])
        centre, slope = np.linalg.lstsq(design, outcome)[0]
        spread = max((outcome - design @ [centre, slope]).std(), 1e-3 * column.sd)
        return cls(column, float(centre), float(slope), float(spread))

    def baseline(self, last: Float[np.ndarray, " visit"]) -> Float[np.ndarray, " visit"]:
        """What an output of 0 stands for."""
        return self.centre + self.slope * np.nan_to_num(last - self.column.mean)

    def target(
        self, baseline: Float[np.ndarray, " visit"], outcome: Float[np.ndarray, " visit"]
    ) -> Float[np.ndarray, " visit"]:
        return outcome if self.column.kind == "yes_no" else (outcome - baseline) / self.spread

    def nll(self, output: Float[Tensor, "*batch"], target: Float[Tensor, "*batch"]) -> Float[Tensor, "*batch"]:
        """The negative log likelihood, up to a constant."""
        if self.column.kind == "yes_no":
            return binary_cross_entropy_with_logits(self.centre + self.spread * output, target, reduction="none")
        return (output - target).square() / 2

    def effect_correction(
        self, decisions: Decisions, predicted: Float[np.ndarray, "visit 3"], among: Bool[np.ndarray, " visit"]
    ) -> float:
        """The constant, in units of the output, that the effects still lack in cross-fitted predictions `among` these.

        Weight decay pulls every effect towards 0. This is one Newton step on that constant, under a
        standard normal prior that keeps it finite where there is no overlap.
        """
        has_outcome = decisions.has_outcome & among
        treatment_residual, fitted = (
            (decisions.treatment - predicted[:, 0])[has_outcome],
            decisions.factual(predicted)[has_outcome],
        )
        score = treatment_residual @ (decisions.outcome[has_outcome] - fitted)
        if self.column.kind == "yes_no":
            return float(self.spread * score / (1 + self.spread**2 * treatment_residual**2 @ (fitted * (1 - fitted))))
        return float(score / self.spread / (1 + treatment_residual @ treatment_residual))

    def inverse(self, baseline: Float[Tensor, "*batch"], output: Float[Tensor, "*batch"]) -> Float[Tensor, "*batch"]:
        value = baseline + self.spread * output.double()
        return torch.sigmoid(value) if self.column.kind == "yes_no" else value.clamp(*self.column.limits)
