"""Keeping courses within what a living patient can have, as far as the cohort shows it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.state_space import OPEN_END, StateSpace
from ctp_engine.ensemble.ensemble import Ensemble


@dataclass(frozen=True)
class PlausibleRange:
    """Beyond the range of the cohort's states and of the patient's own measurements, a course levels off: within one
    standard deviation, and within half the way to a limit, such as 0, that nobody came near. That nobody did says
    less the longer ago the cohort's follow-up ended, so over as long again the rest of the way opens."""

    ends: Float[Tensor, "2 patient 1 feature"]
    room: Float[Tensor, "2 patient 1 feature"]  # from each end to the limit

    @classmethod
    def of(cls, ensemble: Ensemble, histories: Histories) -> Self:
        rows, cohort = histories.padded_rows(), ensemble.plausible_range
        measured = np.where(histories.lower[rows] == histories.upper[rows], histories.lower[rows], np.nan)
        own = torch.tensor(np.stack([np.fmin.reduce(measured, axis=1), np.fmax.reduce(measured, axis=1)])).to(cohort)
        ends = torch.stack([torch.fmin(own[0], cohort[0]), torch.fmax(own[1], cohort[1])])
        outward = torch.tensor([-1.0, 1.0]).to(cohort)[:, None, None]
        room = (ensemble.readout.scale.transform(ensemble.readout.limits).to(cohort)[:, None] - ends) * outward
        return cls(ends[:, :, None], torch.where(room > 0, room, torch.inf)[:, :, None])

    def confine(
        self, states: Float[Tensor, "*batch patient time feature"], overrun: Float[np.ndarray, "patient time"]
    ) -> Float[Tensor, "*batch patient time feature"]:
        """`overrun` is the time past what the cohort covers, as a share of its follow-up."""
        share = torch.tensor((1 + overrun.clip(max=1)) / 2).to(states)[..., None]
        within, (below, above) = states.clamp(*self.ends), (self.room * share).clamp(max=1.0)
        margin = torch.where(states < within, below, above)
        return within + margin * ((states - within) / margin).tanh()


def cohort_range(space: StateSpace, inputs: Float[Tensor, "point input"]) -> Float[Tensor, "2 feature"]:
    """Nearly the lowest and the highest of the features' states in the cohort. An ordinal one needs no range."""
    ends = inputs[:, space.state_index.features].quantile(inputs.new_tensor([0.001, 0.999]), dim=0).round(decimals=1)
    is_ordinal = torch.tensor([name in space.thresholds for name in space.features], device=inputs.device)
    return torch.where(is_ordinal, inputs.new_tensor([[-OPEN_END], [OPEN_END]]), ends)
