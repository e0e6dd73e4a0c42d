"""TE-CDE (Seedat et al., 2022) and CF-ODE (De Brouwer et al., 2022), two baselines with a latent state and no graph.

Both need a recorded treatment, and these cohorts have none. So a held feature takes its place: in training, the decoder
is given the real course of one random feature, or of none, and must forecast all of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
import torchcde
import torchsde
from jaxtyping import Float
from torch import Tensor, nn

LATENT, UNITS = 24, 64
_DIFFUSION, _KL_WEIGHT = 0.05, 1e-4  # of CF-ODE
_BALANCE = 0.1  # of TE-CDE: the weight of the adversary

Path = Float[Tensor, "patient visit channel"]  # the time, then a value and a 0 or 1 for each feature
Latent = Float[Tensor, "patient visit latent"]


class LatentModel(nn.Module, ABC):
    """Both are solved in the number of the visit, with the time as a channel, so each patient has their own times."""

    samples = 1  # that a forecast averages

    def __init__(self, features: int) -> None:
        super().__init__()
        self.channels, self.readout = 1 + 2 * features, _network(LATENT, features)

    @abstractmethod
    def encode(self, visits: Path) -> Latent:
        """The state at each visit, from the visits so far."""

    @abstractmethod
    def decode(self, state: Float[Tensor, "patient latent"], treatment: Path) -> tuple[Latent, Tensor]:
        """The states from this one on, and the method's own term of the loss."""


class TECDE(LatentModel):
    """A neural CDE reads the history, and a second one follows the treatment. Behind a reversed gradient, an adversary
    tries to tell the treatment from the state."""

    def __init__(self, features: int) -> None:
        super().__init__(features)
        self.initial, self.adversary = nn.Linear(self.channels, LATENT), _network(LATENT, features)
        self.encoder, self.decoder = (_network(LATENT, LATENT * self.channels).append(nn.Tanh()) for _ in range(2))

    def encode(self, visits: Path) -> Latent:
        return self._solve(self.encoder, self.initial(visits[:, 0]), visits)

    def decode(self, state: Float[Tensor, "patient latent"], treatment: Path) -> tuple[Latent, Tensor]:
        values, is_given = treatment[:, min(1, treatment.shape[1] - 1), 1:].chunk(2, dim=-1)
        guess = self.adversary(2 * state.detach() - state)
        return self._solve(self.decoder, state, treatment), _BALANCE * ((guess - values) ** 2 * is_given).sum(-1).mean()

    def _solve(self, network: nn.Module, state: Tensor, path: Path) -> Latent:
        if path.shape[1] == 1:
            return state[:, None]
        control = torchcde.LinearInterpolation(torchcde.linear_interpolation_coeffs(path))

        def field(_: Tensor, at: Tensor) -> Tensor:
            return network(at).unflatten(-1, (LATENT, -1)) / self.channels**0.5

        # The midpoint rule reads the control's slope at a step's start too, where it is still that of the step before.
        times = control.grid_points + 1e-4
        return torchcde.cdeint(control, field, state, times, adjoint=False, method="midpoint")


class CFODE(LatentModel):
    """A GRU reads the history, and the state then follows a neural SDE that the treatment drives. Its divergence from
    an Ornstein-Uhlenbeck prior makes the fit variational."""

    samples = 16

    def __init__(self, features: int) -> None:
        super().__init__(features)
        self.encoder, self.drift = (
            nn.GRU(self.channels, LATENT, batch_first=True),
            _network(LATENT + self.channels, LATENT),
        )

    def encode(self, visits: Path) -> Latent:
        return self.encoder(visits)[0]

    def decode(self, state: Float[Tensor, "patient latent"], treatment: Path) -> tuple[Latent, Tensor]:
        if treatment.shape[1] == 1:
            return state[:, None], state.new_zeros(())
        visits = torch.arange(treatment.shape[1], dtype=state.dtype, device=state.device)
        dynamics, entropy = _Dynamics(self.drift, treatment), int(torch.randint(2**31, ()))
        noise = torchsde.BrownianInterval(
            0.0, len(visits) - 1.0, (len(state), LATENT + 1), device=state.device, entropy=entropy
        )
        states, divergence = torchsde.sdeint(dynamics, state, visits, noise, method="euler", dt=0.5, logqp=True)
        return states.transpose(0, 1), _KL_WEIGHT * divergence.mean()


class _Dynamics:
    """CF-ODE's drift `f`, prior drift `h` and diffusion `g`, under torchsde's names."""

    noise_type, sde_type = "diagonal", "ito"

    def __init__(self, drift: Callable[[Tensor], Tensor], treatment: Path) -> None:
        self._drift, self._treatment, self._gaps = drift, treatment[:, 1:], treatment[..., :1].diff(dim=1) + 1e-6

    def f(self, visit: Tensor, state: Tensor) -> Tensor:
        return self._drift(torch.cat([state, self._treatment[:, int(visit)]], dim=-1)) * self._gaps[:, int(visit)]

    def h(self, visit: Tensor, state: Tensor) -> Tensor:
        return -state * self._gaps[:, int(visit)]

    def g(self, visit: Tensor, state: Tensor) -> Tensor:
        return (_DIFFUSION * self._gaps[:, int(visit)].sqrt()).expand_as(state)


def _network(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, UNITS), nn.Tanh(), nn.Linear(UNITS, outputs))
