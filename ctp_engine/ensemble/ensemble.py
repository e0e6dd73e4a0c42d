"""The fitted ensemble, as tensors on one device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.device import CPU, run_on
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.ensemble.draws import MemberDraws
from ctp_engine.ensemble.evidence import Evidence
from ctp_engine.ensemble.graphs import MemberGraphs
from ctp_engine.ensemble.readout import Readout
from ctp_engine.ensemble.support import Support

_GPU_WORTHY = 20_000  # states that a question solves for, over all its members, patients and scenarios


@dataclass(frozen=True)
class Ensemble:
    members: NeuralODE  # each with its own graph, dynamics and noise
    draws: MemberDraws
    support: Support
    evidence: Evidence
    plausible_range: Float[Tensor, "2 feature"]  # of the states; see `PlausibleRange`
    interval_quantiles: Float[Tensor, "2 feature"]  # how many predictive sds `low` and `high` lie from the mean
    bias_coefficients: Float[Tensor, "feature regressor"]  # see `bias_regressors`
    horizon: float  # the longest time after a first visit that the cohort covers
    hazard_coefficients: Float[Tensor, "event regressor"]  # see `hazard_regressors`
    is_migrated: bool = False  # from format 1
    is_auto: bool = False  # it is on the CPU, and a copy on a GPU answers large questions

    @property
    def space(self) -> StateSpace:
        return self.members.space

    @property
    def device(self) -> torch.device:
        return self.members.mask.device

    def to(self, device: torch.device) -> Ensemble:
        """A copy on this device."""
        tensors: dict[str, Any] = {
            name: each.to(device) for name, each in vars(self).items() if isinstance(each, Tensor)
        }
        support = Support(*(each.to(device) for each in vars(self.support).values()))
        draws = MemberDraws(self.draws.values.to(device))
        return replace(self, members=self.members.to(device), draws=draws, support=support, is_auto=False, **tensors)

    def run[Result](self, job: Callable[[Ensemble], Result], courses: int) -> Result:
        """The result of a `job` that solves so many `courses` in each member, on the device that suits it."""

        def on(device: torch.device) -> Result:
            if self.is_auto and device != CPU and device not in self._copies:
                self._copies[device] = self.to(device)
            return job(self._copies.get(device, self))

        is_large = courses * self.members.n_models * self.space.state_index.n_states > _GPU_WORTHY
        return run_on("auto" if self.is_auto else self.device, on, is_large)

    @cached_property
    def _copies(self) -> dict[torch.device, Ensemble]:
        return {}

    @cached_property
    def state_estimators(self) -> NeuralODE:
        """The members in double precision, in which a long history's covariance stays positive definite."""
        return self.members.to(torch.float64)

    @cached_property
    def readout(self) -> Readout:
        return Readout.of(self.space, self.members.noise, self.device)

    @cached_property
    def graphs(self) -> MemberGraphs:
        mask, hazard_mask = self.members.mask.cpu().numpy(), self.members.hazard_mask.cpu().numpy()
        return MemberGraphs.of(self.space.by_edge(mask) > 0, self.space.by_node(hazard_mask) > 0)

    def time_out_of_support(
        self, times: Float[np.ndarray, "*batch"], first_visit: Float[np.ndarray, "*#batch"]
    ) -> Float[np.ndarray, "*batch"]:
        """By how much `times` lie outside those that the cohort covers, in the table's unit."""
        scale, slack = self.space.time_scale, 0.05 * self.horizon
        latest = np.minimum(first_visit + self.horizon, scale.last + slack)
        return np.maximum(times - latest, scale.first - slack - times).clip(min=0)
