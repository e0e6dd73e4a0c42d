"""Solving the ODE (Eq. 5) with a step size per patient, and interpolating the solution between the steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

Solver = Literal["rk4", "dopri5"]
Derivative = Callable[[float | Tensor, Tensor], Tensor]  # of the fraction of the step that has passed, and the state
Steps = Float[Tensor, "*batch patient step state"]

STEP_SIZE = 0.25  # in model time
STATE_BOUND = 12.0  # states are clipped at so many standard deviations


def solver_step(
    derivative: Derivative,
    state: Float[Tensor, "*batch patient state"],
    dt: Float[Tensor, ""] | Float[Tensor, "... patient 1"],
    solver: Solver = "rk4",
) -> tuple[Float[Tensor, "*batch patient state"], Float[Tensor, "*batch patient state"]]:
    """The state after `dt`, and the step's quadratic coefficient for `DenseOutput`.

    "rk4" is one classical Runge-Kutta step. "dopri5" is the paper's adaptive solver, whose steps the batch shares.
    """
    k1 = derivative(0.0, state)
    if solver == "dopri5":
        from torchdiffeq import odeint_adjoint

        span = torch.arange(2, device=state.device, dtype=state.dtype)
        end = odeint_adjoint(
            lambda fraction, at: dt * derivative(fraction, at), state, span, rtol=1e-5, atol=1e-6, adjoint_params=()
        )[-1]
        k4 = derivative(1.0, end)
    else:
        k2 = derivative(0.5, torch.addcmul(state, dt, k1, value=0.5))
        k3 = derivative(0.5, torch.addcmul(state, dt, k2, value=0.5))
        k4 = derivative(1.0, torch.addcmul(state, dt, k3))
        end = torch.addcmul(state, dt, (k1 + k4).add_(k2 + k3, alpha=2), value=1 / 6)
    return end.clamp(-STATE_BOUND, STATE_BOUND), (k1 - k4) * (dt / 2)


@dataclass(frozen=True)
class DenseOutput:
    """A solution as one parabola per step: `start + s * (end - start) + s * (1 - s) * quadratic`, for s from 0 to 1.

    A step need not start where the one before ended, because an intervention can make a state jump.
    """

    coefficients: Float[Tensor, "*batch patient step 3 state"]

    @classmethod
    def of(cls, start: Steps, end: Steps, quadratic: Steps) -> Self:
        return cls(torch.stack([start, end, quadratic], dim=-2).contiguous())

    @property
    def start(self) -> Steps:
        return self.coefficients[..., 0, :]

    def at(
        self, step: Int[Tensor, "patient time"], fraction: Float[Tensor, "patient time"]
    ) -> Float[Tensor, "*batch patient time state"]:
        """The states at the positions that `locate_steps` gives. An embedding bag gathers and weighs the coefficients
        in one pass, so the result is the only large tensor."""
        *batch, n_steps, _, n_states = self.coefficients.shape
        rows = torch.arange(math.prod(batch) * n_steps * 3, device=step.device).view(*batch, -1)
        index, rest = rows[..., None, :3] + 3 * step[..., None], 1 - fraction
        weights = torch.stack([rest, fraction, fraction * rest], dim=-1).to(self.coefficients).expand(index.shape)
        states = embedding_bag(
            index.view(-1, 3),
            self.coefficients.view(-1, n_states),
            mode="sum",
            per_sample_weights=weights.reshape(-1, 3),
        )
        return states.view(*index.shape[:-1], n_states)


def locate_steps(
    knots: Float[np.ndarray, "patient knot"], times: Float[np.ndarray, "patient time"], device: torch.device
) -> tuple[Int[Tensor, "patient time"], Float[Tensor, "patient time"]]:
    """The step between two knots that each time lies in, and the fraction of that step that has passed."""
    step = (count_up_to(knots, times) - 1).clip(0, knots.shape[1] - 2)
    patient = np.arange(len(step))[:, None]
    start, end = knots[patient, step], knots[patient, step + 1]
    fraction = ((times - start) / np.maximum(end - start, 1e-12)).clip(0, 1)
    return torch.as_tensor(step, device=device), torch.as_tensor(fraction, device=device)


def count_up_to(
    knots: Float[np.ndarray, "patient knot"], times: Float[np.ndarray, "patient time"]
) -> Int[np.ndarray, "patient time"]:
    """How many of a patient's rising `knots` lie at or before each of their `times`."""
    return torch.searchsorted(
        *(torch.from_numpy(np.array(each, order="C")) for each in (knots, times)), right=True
    ).numpy()


def within_step(values: Sequence[Tensor], step: int, fraction: float | Tensor, stride: int = 2) -> Tensor:
    """Quadratic interpolation of an input that is known at each step's start, midpoint and end.

    With a `stride` of 2, a step's end is the next one's start. With 3, the input may jump between steps.
    """
    if not isinstance(fraction, Tensor):
        return values[stride * step + round(2 * fraction)]
    start, midpoint, end = values[stride * step : stride * step + 3]
    return start + fraction * (end - start + (1 - fraction) * (4 * midpoint - 2 * start - 2 * end))
