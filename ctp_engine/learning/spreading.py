"""Algorithm 3: members start as the identified model, and are pushed apart under treatments while they still fit."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ctp_engine.dynamics.field import FIELD_WEIGHTS, Patient
from ctp_engine.dynamics.network import Network
from ctp_engine.dynamics.solver import advance
from ctp_engine.learning.edges import typical_states
from ctp_engine.learning.training import Trainer

_TREATED = 24  # random treatments in a step
_TOLERANCE = 2.3  # members may lose this many times what draws from the exact posterior would


@dataclass(frozen=True)
class Spreading:
    trainer: Trainer
    centre: Network

    def push(self, members: int, steps: int, size: int, push: float) -> Network:
        """Each member fits its own resample of the patients (Eq. 13), and all gain by disagreeing (Eq. 12)."""
        vectors, outside = typical_states(self.centre, self.trainer.sample, 128)
        weight = push * _degrees_of_freedom(self.centre) ** 0.5 / len(self.trainer.sample) ** 0.5

        def term(network: Network, _: int) -> Tensor:
            effects = random_effects(network, vectors, outside, self.trainer.generator)
            distances = ((effects[:, None] - effects[None]).square().sum(-1) + 1e-6).sqrt()
            return -weight * distances.clamp(max=1.0).mean((1, 2)) / 2

        pools = self.trainer.sample.resampled(members, self.trainer.rng)
        start = self.centre.copies(members)
        return self.trainer.run(start, steps, size, 0.006, term if push else None, pools, only=FIELD_WEIGHTS)

    def tune(self, members: Network) -> tuple[Network, float]:
        """The members around the identified model, at the spread that the validation patients still tolerate.

        With `p` free parameters and `n` patients, the models that the data cannot tell from the best one explain a
        new patient worse by about `p / 2n`. The loss grows with the square of the spread.
        """
        tolerated = _TOLERANCE * _degrees_of_freedom(self.centre) / (2 * len(self.trainer.sample))
        best, spread = self.trainer.held_out(self.centre, 96).mean(), 1.0
        for _ in range(2):
            loss = float(
                (self.trainer.held_out(around(self.centre, members, spread), 96).mean() - best).nan_to_num(1e9)
            )
            spread = min(max(spread * (tolerated / max(loss, 1e-9)) ** 0.5, 0.2), 3.0)
        return around(self.centre, members, spread), spread


def around(centre: Network, members: Network, spread: float = 1.0) -> Network:
    """The members moved so that `centre` is their mean, and `spread` times as far apart."""
    apart = {name: members.weights[name] - members.weights[name].mean(0) for name in FIELD_WEIGHTS}
    return centre.copies(members.models).having({name: centre.weights[name] + spread * apart[name] for name in apart})


def random_effects(network: Network, vectors: Tensor, outside: Tensor, generator: torch.Generator) -> Tensor:
    """What each model says that holding a random feature at a random value does, from a random patient and time
    until a random later time: [model, treatment, state]."""
    states, models = network.layout.states, network.models
    like: dict[str, Any] = {"generator": generator, "device": vectors.device}
    node, other = torch.randint(vectors.shape[1], (2, _TREATED), **like)
    feature = torch.randint(states - 1, (_TREATED, 1), **like)
    held = torch.arange(states, device=vectors.device) == feature
    held = torch.cat([held, torch.zeros_like(held)])
    step = (0.1 + 0.5 * torch.rand(_TREATED, 1, **like)).repeat(2, 1)
    vector, inputs = (part[:, node].repeat(models, 2, 1) for part in (vectors, outside))
    patient = Patient.of(vector[..., states:])
    state = torch.where(held, 1.3 * vectors[:, other, :states].repeat(1, 2, 1), vector[..., :states])
    for _ in range(2):
        state = advance(lambda _, at: network.field(at, patient, inputs) * ~held, state, step)[0]
    treated, untreated = state.chunk(2, dim=1)
    return (treated - untreated) * ~held[:_TREATED]


def _degrees_of_freedom(network: Network) -> float:
    """Roughly: a slope and a bend for each input that a network reads."""
    return 2 * float(network.mask[0].sum())
