"""A cohort's decisions as tensors with a row per visit."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ctp_engine.cohort.windows import Windows
from ctp_engine.dsw.network import WINDOW, DSWNetwork, NetworkOutput
from ctp_engine.dsw.outcome import OutcomeScale

_WARM_UP = 8  # visits that a later window of a long history shares with the one before, and only reads

WindowRows = Int[Tensor, "member step batch"]


@dataclass(frozen=True)
class DecisionTensors:
    """Every visit is a decision. A row of `inputs` or `context` holds only what was known when it was taken."""

    inputs: Float[Tensor, "visit input"]
    context: Float[Tensor, "visit context"]
    treatment: Float[Tensor, " visit"]  # NaN before it is first recorded
    targets: Float[Tensor, "visit target"]  # the outcome at the horizon, then the next visit's features; NaN if none
    baseline: Float[Tensor, " visit"]  # see `OutcomeScale`
    outcome: OutcomeScale
    starts: Int[np.ndarray, " boundary"]  # as in a `Cohort`

    def run(self, network: DSWNetwork, rows: WindowRows) -> NetworkOutput:
        return network.forward(self.inputs[rows], self.context[rows])

    def predicted(self, output: NetworkOutput, rows: WindowRows) -> Float[Tensor, "member step batch 3"]:
        """The propensity, and the untreated and treated potential outcomes in their own units."""
        arms = (self.outcome.inverse(self.baseline[rows], output.under(arm)[..., 0]) for arm in (0.0, 1.0))
        return torch.stack([output.logit.double().sigmoid(), *arms], -1)


def scoring_windows(starts: Int[np.ndarray, " boundary"]) -> Windows:
    """Windows that score each visit once."""
    return Windows.overlapping(starts, WINDOW, _WARM_UP)
