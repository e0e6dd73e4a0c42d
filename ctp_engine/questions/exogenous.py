"""The inputs that do not depend on the states, as functions of time."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.state_space import TimeScale
from ctp_engine.dynamics.vector_field import exposure_after
from ctp_engine.ensemble.ensemble import Ensemble


@dataclass(frozen=True)
class Exposures:
    """The exposures under doses that are constant from one knot to the next."""

    knots: Float[Tensor, "patient knot"]  # in the table's time
    at_knots: Float[Tensor, "member scenario patient knot exposure"]
    doses: Float[Tensor, "#member scenario patient knot exposure"]  # effective ones, in force from each knot on
    rate: Float[Tensor, "member 1 1 1 exposure"]  # per unit of the table's time

    def at(self, times: Float[np.ndarray, "patient time"]) -> Float[Tensor, "member scenario patient time exposure"]:
        asked = torch.tensor(times, device=self.knots.device)
        knot = (torch.searchsorted(self.knots, asked.contiguous(), right=True) - 1).clamp(min=0)
        patient = torch.arange(len(knot), device=knot.device)[:, None]
        elapsed = (asked - self.knots[patient, knot])[..., None].float()
        return exposure_after(
            self.at_knots[..., patient, knot, :], self.doses[..., patient, knot, :], self.rate, elapsed
        )


@dataclass(frozen=True)
class ExogenousInputs:
    """The static columns, the exposures under the recorded doses, and the time."""

    static: Float[Tensor, "patient static"]
    exposures: Exposures
    time_scale: TimeScale

    def at(self, times: Float[np.ndarray, "patient time"]) -> Float[Tensor, "member patient time exogenous"]:
        time = torch.tensor(self.time_scale.as_input(times), dtype=torch.float32, device=self.static.device)[..., None]
        members, count = self.exposures.rate.shape[0], self.exposures.rate.shape[-1]
        exposures = [self.exposures.at(times)[:, 0]] if count else []
        static = self.static[:, None].expand(members, -1, times.shape[1], -1)
        return torch.cat([static, *exposures, time.expand(members, -1, -1, -1)], dim=-1)


def exposure_rate(ensemble: Ensemble) -> Float[Tensor, "member 1 1 1 exposure"]:
    """Per unit of the table's time."""
    return ensemble.members.vector_field.exposure_rate[:, None, None] / ensemble.space.time_scale.unit


def effective_doses(
    ensemble: Ensemble, doses: Float[np.ndarray, "#member scenario patient knot exposure"]
) -> Float[Tensor, "#member scenario patient knot exposure"]:
    given = torch.tensor(doses, dtype=torch.float32, device=ensemble.device)
    return ensemble.members.vector_field.effective_dose(given.flatten(1, 3)).unflatten(1, given.shape[1:4])
