"""The map between the features' states and their values in the table's own units."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ctp_engine.cohort.scales import Scale
from ctp_engine.dynamics.likelihoods import LOGISTIC_SCALE
from ctp_engine.dynamics.noise import NoiseModel
from ctp_engine.dynamics.state_space import OPEN_END, StateSpace

_HELD_BINARY_STATE = 2.5  # of a yes/no feature that is held at yes
_HELD_GRADE_MARGIN = 0.6  # how far a held lowest or highest grade lies beyond its threshold


@dataclass(frozen=True)
class Readout:
    """A number has its `Scale`. An ordinal feature, which is yes/no or a grade, has an ordered logit."""

    noise: NoiseModel
    scale: Scale
    limits: Float[Tensor, "2 feature"]
    ordinal: Int[Tensor, " ordinal"]  # positions among the features
    thresholds: Float[Tensor, "ordinal threshold"]  # padded
    increments: Float[Tensor, "ordinal threshold"]  # by how much the value rises at each threshold
    level_states: Float[Tensor, "ordinal threshold+1"]  # the state that stands for each level

    @classmethod
    def of(cls, space: StateSpace, noise: NoiseModel, device: torch.device) -> Self:
        count, most = len(space.thresholds), max(map(len, space.thresholds.values()), default=0)
        thresholds, increments = np.full((count, most), OPEN_END), np.zeros((count, most))
        level_states = np.zeros((count, most + 1))
        for row, (name, own) in enumerate(space.thresholds.items()):
            margin = _HELD_BINARY_STATE if len(own) == 1 else _HELD_GRADE_MARGIN
            thresholds[row, : len(own)] = own
            increments[row, : len(own)] = np.diff(space.schema.columns[name].level_values)
            level_states[row] = own[-1] + margin
            level_states[row, : len(own)] = [own[0] - margin, *np.add(own[1:], own[:-1]) / 2]
        ordinal = np.array([space.features.index(name) for name in space.thresholds], dtype=np.int64)
        arrays = (space.limits, ordinal, thresholds, increments, level_states)
        return cls(noise, space.encoding.feature_scale(device), *(torch.tensor(each, device=device) for each in arrays))

    def expected_values(self, states: Float[Tensor, "member *batch feature"]) -> Float[Tensor, "member *batch feature"]:
        """A number's noise-free value, a yes/no feature's probability, and a grade's expectation."""
        if not len(self.ordinal):
            return self.measured_values(states)
        return self._values(states, LOGISTIC_SCALE / self.measurement_sd(states)[..., self.ordinal, None])

    def measured_values(self, noisy_states: Float[Tensor, "*batch feature"]) -> Float[Tensor, "*batch feature"]:
        """What is recorded if the state plus its measurement noise is this: an ordinal feature gives a whole level."""
        return self._values(noisy_states, 1e12)

    def states_of(self, values: Float[Tensor, "*batch feature"]) -> Float[Tensor, "*batch feature"]:
        """The state that stands for each value. Between an ordinal feature's levels it is interpolated."""
        states = self.scale.transform(values)
        if len(self.ordinal):
            above = (values - self.limits[0])[..., self.ordinal, None] - (self.increments.cumsum(-1) - self.increments)
            passed = (above / self.increments.clamp(min=1e-12)).clamp(0, 1)
            states[..., self.ordinal] = self.level_states[:, 0] + (passed * self.level_states.diff()).sum(-1)
        return states.clamp(-10, 10).float()

    def measurement_sd(self, states: Float[Tensor, "member *batch feature"]) -> Float[Tensor, "member *batch feature"]:
        return self.noise.measurement_sd(states.flatten(1, -2).float()).view(states.shape)

    def ordinal_interval(
        self, states: Float[Tensor, "member *batch feature"], coverage: float
    ) -> Float[Tensor, "2 *batch ordinal"]:
        """The levels between which each ordinal feature is recorded with at least this probability."""
        slope = LOGISTIC_SCALE / self.measurement_sd(states)[..., self.ordinal, None]
        above = ((states[..., self.ordinal, None] - self.thresholds) * slope).sigmoid().mean(0)
        passed = torch.stack([above >= (1 + coverage) / 2, above > (1 - coverage) / 2])
        return self.limits[0, self.ordinal] + (passed * self.increments).sum(-1)

    def _values(self, states: Tensor, logit_slope: Tensor | float) -> Tensor:
        values = self.scale.inverse(states)
        if len(self.ordinal):
            passed = ((states[..., self.ordinal, None] - self.thresholds) * logit_slope).sigmoid()
            values[..., self.ordinal] = self.limits[0, self.ordinal] + (passed * self.increments).sum(-1)
        return values.clamp(self.limits[0], self.limits[1])
