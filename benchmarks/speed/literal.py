"""The method as the paper reads: a network per feature and member in Python loops, dopri5 and the adjoint.

It exists to be timed. It leaves out the penalties and the rounds of identification, which would only slow it.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torchdiffeq import odeint_adjoint

from ctp_engine.cohort.cohort import Cohort

STEPS, BATCH = 3000, 128
UNITS, MEMORY = 16, 48
GRID = 15  # the adjoint restarts at every distinct time in a batch, so irregular visits are rounded to this many
SPAN = 4.0


class Dynamics(nn.Module):
    """Eq. 3 and 4. The last state is the hidden confounder, which reads only itself."""

    mask: Tensor

    def __init__(self, states: int) -> None:
        super().__init__()
        self.networks = nn.ModuleList(
            nn.Sequential(nn.Linear(states, UNITS), nn.Tanh(), nn.Linear(UNITS, 1)) for _ in range(states)
        )
        self.register_buffer("mask", torch.ones(states, states))
        self.mask[-1, :-1] = 0
        self.held: int | None = None

    def forward(self, time: Tensor, state: Tensor) -> Tensor:
        slopes = [network(state * self.mask[k]) for k, network in enumerate(self.networks)]
        if self.held is not None:
            slopes[self.held] = 0 * slopes[self.held]
        return torch.cat(slopes, dim=-1)


class Literal(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(2 * features, MEMORY, batch_first=True)
        self.head = nn.Linear(MEMORY, 2 * (features + 1))
        self.dynamics = Dynamics(features + 1)

    def entry(self, visits: Tensor) -> Tensor:
        """Eq. 1 and 2. `visits` is [patient, time, feature], with NaN where nothing was measured."""
        read = self.encoder(torch.cat([visits.nan_to_num(), visits.isfinite()], dim=-1))[0][:, -1]
        mean, log_sd = self.head(read).chunk(2, dim=-1)
        return mean + log_sd.exp() * torch.randn_like(mean)

    def step(self, visits: Tensor, optimiser: torch.optim.Optimizer) -> None:
        """Eq. 8: the earlier half of the visits is shown, and all must be reproduced."""
        times = torch.linspace(0, SPAN, GRID, device=visits.device)
        course = odeint_adjoint(self.dynamics, self.entry(visits[:, : GRID // 2]), times).transpose(0, 1)
        optimiser.zero_grad()
        (course[..., :-1] - visits)[visits.isfinite()].square().mean().backward()
        optimiser.step()

    @torch.no_grad()
    def effect(self, visits: Tensor, feature: int, times: Tensor) -> Tensor:
        """Treated minus untreated, for a feature that is held at the cohort's mean from the first of `times`."""
        now = odeint_adjoint(self.dynamics, self.entry(visits), torch.stack([0 * times[0], times[0]]))[-1]
        untreated = odeint_adjoint(self.dynamics, now, times)
        self.dynamics.held, now[:, feature] = feature, 0
        treated = odeint_adjoint(self.dynamics, now, times)
        self.dynamics.held = None
        return treated - untreated


def gridded(cohort: Cohort, device: str) -> Tensor:
    """The standardised features as [patient, time, feature]."""
    values = cohort.visits[list(cohort.features)].astype(float)
    elapsed = cohort.times - cohort.first_times[cohort.patient_index]
    grid = np.full((len(cohort.patients), GRID, len(cohort.features)), np.nan)
    grid[cohort.patient_index, np.round(elapsed / elapsed.max() * (GRID - 1)).astype(int)] = (
        values - values.mean()
    ) / values.std()
    return torch.tensor(grid, dtype=torch.float32, device=device)
