"""The members' fixed random numbers. They are stored with the model, so the same question gets the same answer."""

from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

_CANDIDATES = 48
_STATE, _OFFSET, _LOG_RATE, _PROCESS_NOISE, _EXTRAPOLATION = range(5)


@dataclass(frozen=True)
class MemberDraws:
    values: Float[Tensor, "member kind state"]

    @classmethod
    def sample(cls, members: int, states: int, generator: torch.Generator, device: torch.device) -> Self:
        """Moment-matched normal draws in antithetic pairs: neighbouring members have opposite ones.

        With plain random numbers, one feature's band would be half as wide as another's by luck. So each state's four
        normal draws are uncorrelated and have variance 1 over the members. Of many such sets, the one whose envelope is
        most nearly the same in all directions is kept.
        """
        kinds, pairs = len([_STATE, _OFFSET, _LOG_RATE, _PROCESS_NOISE]), members // 2
        draws = torch.randn(states, _CANDIDATES, pairs, kinds, generator=generator, dtype=torch.float64)
        if pairs >= kinds:
            draws = torch.linalg.qr(draws).Q
        draws = draws / draws.square().mean(-2, keepdim=True).sqrt()
        draws = torch.nn.functional.pad(torch.stack([draws, -draws], dim=3).flatten(2, 3), (0, 0, 0, members % 2))
        directions = torch.randn(kinds, 256, generator=generator, dtype=torch.float64)
        best = (draws @ torch.nn.functional.normalize(directions, dim=0)).amax(-2).std(-1).argmin(-1)
        normal = draws[torch.arange(states), best].permute(1, 2, 0).float()
        ranks = torch.rand(members, states, generator=generator).argsort(0)
        offsets = torch.linspace(-1, 1, members)[ranks] * (members > 1)
        return cls(torch.cat([normal, offsets[:, None]], dim=1).to(device))

    @property
    def posterior(self) -> Float[Tensor, "member augmented"]:
        """Where each member lies in the posterior of a patient's augmented state."""
        return self.values[:, _STATE:_PROCESS_NOISE].flatten(1)

    @property
    def process_noise(self) -> Float[Tensor, "member state"]:
        """Where each member lies in the process noise that accumulates after the last visit."""
        return self.values[:, _PROCESS_NOISE]

    @property
    def extrapolation_offsets(self) -> Float[Tensor, "member state"]:
        """Evenly spaced from -1 to 1: how far, and to which side, each member moves when a band is widened."""
        return self.values[:, _EXTRAPOLATION]
