"""Algorithm 3: members start at the point estimate, and are driven to disagree about effects while they still fit."""

import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.solver import solver_step
from ctp_engine.dynamics.vector_field import VECTOR_FIELD_WEIGHTS, RandomEffects
from ctp_engine.learning.edges import states_at_visits
from ctp_engine.learning.training import Budget, Trainer

_RANDOM_HOLDS = 24  # in each step
_TOLERANCE = 2.3  # members may lose this many times the likelihood that draws from the exact posterior would


def diverse_members(
    trainer: Trainer, point_estimate: NeuralODE, count: int, budget: Budget, diversity: float
) -> NeuralODE:
    """Each member fits its own bootstrap resample (Eq. 13), with a reward of weight `diversity` for the distance
    between the members' effects (Eq. 12)."""
    states, exogenous = states_at_visits(point_estimate, trainer.dataset, 128)
    weight = diversity * _free_parameters(point_estimate) ** 0.5 / len(trainer.dataset) ** 0.5

    def regulariser(members: NeuralODE, _: int) -> Tensor:
        effects = random_hold_effects(members, states, exogenous, trainer.generator)
        distances = ((effects[:, None] - effects[None]).square().sum(-1) + 1e-6).sqrt()
        return -weight * distances.clamp(max=1.0).mean((1, 2)) / 2

    resamples, members = trainer.dataset.bootstrap(count, trainer.rng), point_estimate.repeated(count)
    return trainer.run(members, budget, regulariser if diversity else None, resamples, trainable=VECTOR_FIELD_WEIGHTS)


def tolerated_spread(trainer: Trainer, point_estimate: NeuralODE, members: NeuralODE) -> float:
    """The `spread` for `recentred` at which the members lose as much validation likelihood as is tolerated.

    With `p` free parameters and `n` patients, a draw from the posterior explains a new patient worse than its mode by
    about `p / 2n`. That loss grows with the square of the spread.
    """
    tolerated = _TOLERANCE * _free_parameters(point_estimate) / (2 * len(trainer.dataset))
    at_mode, spread = trainer.validation_loss(point_estimate, 96).mean(), 1.0
    for _ in range(2):
        at_spread = trainer.validation_loss(recentred(members, point_estimate, spread), 96).mean()
        loss = float((at_spread - at_mode).nan_to_num(1e9))
        spread = min(max(spread * (tolerated / max(loss, 1e-9)) ** 0.5, 0.2), 3.0)
    return spread


def recentred(members: NeuralODE, point_estimate: NeuralODE, spread: float = 1.0) -> NeuralODE:
    """The members moved so that the point estimate is their mean, and `spread` times as far apart."""
    weights = {
        name: point_estimate.weights[name] + spread * (members.weights[name] - members.weights[name].mean(0))
        for name in VECTOR_FIELD_WEIGHTS
    }
    return point_estimate.repeated(members.n_models).with_weights(weights)


def random_hold_effects(
    members: NeuralODE,
    states: Float[Tensor, "1 point augmented"],
    exogenous: Float[Tensor, "1 point exogenous"],
    generator: torch.Generator | None,
) -> Float[Tensor, "member hold state"]:
    """Each member's effect of holding a random feature at a random value, from a random one of `states` for a random
    time. The first half of the batch is treated, and the second half is the same points untreated."""
    index, device = members.space.state_index, states.device
    point, other = torch.randint(states.shape[1], (2, _RANDOM_HOLDS), generator=generator, device=device)
    feature = torch.randint(index.n_features, (_RANDOM_HOLDS, 1), generator=generator, device=device)
    is_held = torch.arange(index.n_states, device=device) == feature
    is_held = torch.cat([is_held, torch.zeros_like(is_held)])
    dt = (0.1 + 0.5 * torch.rand(_RANDOM_HOLDS, 1, generator=generator, device=device)).repeat(2, 1)
    start, inputs = (part[:, point].repeat(members.n_models, 2, 1) for part in (states, exogenous))
    random_effects = RandomEffects.of(start[..., index.random_effects])
    state = torch.where(is_held, 1.3 * states[:, other, index.states].repeat(1, 2, 1), start[..., index.states])
    for _ in range(2):
        state = solver_step(lambda _, at: members.vector_field(at, random_effects, inputs) * ~is_held, state, dt)[0]
    treated, untreated = state.chunk(2, dim=1)
    return (treated - untreated) * ~is_held[:_RANDOM_HOLDS]


def _free_parameters(model: NeuralODE) -> float:
    """Roughly: a slope and a curvature for each input that a network reads."""
    return 2 * float(model.mask[0].sum())
