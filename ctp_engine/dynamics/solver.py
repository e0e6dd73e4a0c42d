"""Solving the ODE (Eq. 5), with each patient on their own steps, and reading the solution between the steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ctp_engine.dynamics.field import BOUND

Solver = Literal["rk4", "dopri5"]
Slope = Callable[[float | Tensor, Tensor], Tensor]  # of the share of the step that has passed, and the state

STEP = 0.25


def advance(slope: Slope, state: Tensor, step: Tensor, solver: Solver = "rk4") -> tuple[Tensor, Tensor]:
    """The state after `step`, which differs between patients, and the bend of the way there (see `Path`).

    "dopri5" is the paper's adaptive solver, with the adjoint method. Its steps are shared by the batch.
    """
    first = slope(0.0, state)
    if solver == "dopri5":
        from torchdiffeq import odeint_adjoint

        span = torch.arange(2, device=state.device, dtype=state.dtype)
        end = odeint_adjoint(
            lambda share, at: step * slope(share, at), state, span, rtol=1e-5, atol=1e-6, adjoint_params=()
        )[-1]
        last = slope(1.0, end)
    else:
        second = slope(0.5, torch.addcmul(state, step, first, value=0.5))
        third = slope(0.5, torch.addcmul(state, step, second, value=0.5))
        last = slope(1.0, torch.addcmul(state, step, third))
        end = torch.addcmul(state, step, (first + last).add_(second + third, alpha=2), value=1 / 6)
    return end.clamp(-BOUND, BOUND), (first - last) * (step / 2)


@dataclass(frozen=True)
class Path:
    """A parabola per step: `begin + share * (end - begin) + share * (1 - share) * bend`.

    The tensors are [..., patient, step, state]. A step may begin elsewhere than the one before ended: a hold jumps.
    """

    begin: Tensor
    end: Tensor
    bend: Tensor

    def at(self, step: Tensor, share: Tensor) -> Tensor:
        """The states [..., patient, time, state] at the places `step`, `share` [patient, time]."""
        index = step + self.begin.shape[-2] * torch.arange(len(step), device=step.device)[:, None]
        begin, end, bend = (
            part.flatten(-3, -2).index_select(-2, index.flatten()).unflatten(-2, step.shape)
            for part in (self.begin, self.end, self.bend)
        )
        share = share[..., None].to(begin.dtype)
        return begin.lerp_(end.addcmul_(bend, 1 - share), share)  # in place, since these are the largest tensors


def locate(knots: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
    """For `times` [patient, time], the step between `knots` [patient, knot] that each is in, and how far into it."""
    step = (torch.searchsorted(knots, times.contiguous(), right=True) - 1).clamp(0, knots.shape[1] - 2)
    begin, end = knots.gather(1, step), knots.gather(1, step + 1)
    return step, ((times - begin) / (end - begin).clamp(min=1e-12)).clamp(0, 1)
