"""How the network's output becomes the outcome in its own units, and what an error in it costs."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ctp_engine.cohort.column import Column
from ctp_engine.dsw.question import Decisions

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Outcome:
    """`centre + slope * (latest - mean) + spread * output`: the outcome itself, or its log odds if it is yes/no.

    The line through the outcome's latest value makes an untrained network a fair forecaster, and gives every outcome
    an error near 1, however persistent it is. A skewed outcome is not warped, because the mean of a warped outcome
    is not the warp of its mean, and an effect is a difference of means.
    """

    column: Column
    centre: float
    slope: float
    spread: float

    @classmethod
    def fit(cls, column: Column, latest: Array, later: Array) -> "Outcome":
        """From the outcome as last measured at each decision (NaN if never), and as measured at the horizon."""
        if column.kind == "yes_no":
            share = (later.sum() + 1) / (len(later) + 2)
            return cls(column, float(np.log(share / (1 - share))), 0.0, 2.0)
        design = np.column_stack([np.ones(len(later)), np.nan_to_num(latest - column.mean)])
        centre, slope = np.linalg.lstsq(design, later)[0]
        spread = max((later - design @ [centre, slope]).std(), 1e-3 * column.sd)
        return cls(column, float(centre), float(slope), float(spread))

    def anchor(self, latest: Array) -> Array:
        """What an output of 0 stands for."""
        return self.centre + self.slope * np.nan_to_num(latest - self.column.mean)

    def target(self, anchor: Array, later: Array) -> Array:
        return later if self.column.kind == "yes_no" else (later - anchor) / self.spread

    def error(self, output: Tensor, target: Tensor) -> Tensor:
        """Minus the log likelihood, up to a constant."""
        if self.column.kind == "yes_no":
            return binary_cross_entropy_with_logits(self.centre + self.spread * output, target, reduction="none")
        return (output - target).square() / 2

    def missed_effect(self, decisions: Decisions, predicted: Array) -> float:
        """The constant, in units of the output, that the effects still lack on patients who were not trained on.

        Early stopping and weight decay pull every effect towards 0. This is one Newton step on that constant, under a
        standard normal prior that keeps it finite where there is no overlap.
        """
        judged = decisions.judged
        surprise, fitted = (decisions.given - predicted[:, 0])[judged], decisions.factual(predicted)[judged]
        score = surprise @ (decisions.later[judged] - fitted)
        if self.column.kind == "yes_no":
            return float(self.spread * score / (1 + self.spread**2 * surprise**2 @ (fitted * (1 - fitted))))
        return float(score / self.spread / (1 + surprise @ surprise))

    def natural(self, anchor: Tensor, output: Tensor) -> Tensor:
        value = anchor + self.spread * output.double()
        return torch.sigmoid(value) if self.column.kind == "yes_no" else value.clamp(*self.column.limits)
