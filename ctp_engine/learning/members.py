"""Algorithm 3: members that are driven to disagree about effects while they still fit."""

import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.solver import solver_step
from ctp_engine.dynamics.vector_field import VECTOR_FIELD_WEIGHTS, RandomEffects
from ctp_engine.learning.descent import Budget
from ctp_engine.learning.edges import states_at_visits
from ctp_engine.learning.training import Resamples, Trainer, mean_size, torch_generator

_RANDOM_HOLDS = 24  # in each step


def diverse_members(
    trainer: Trainer, members: NeuralODE, resamples: Resamples, budget: Budget, diversity: float
) -> NeuralODE:
    """Each member fits a bootstrap of its own windows (Eq. 13), with a reward of weight `diversity` for the distance
    between the members' effects (Eq. 12)."""
    states, exogenous = states_at_visits(members, trainer.dataset, 32)
    weight = diversity * (_free_parameters(members) / mean_size(resamples)) ** 0.5
    generator = torch_generator(trainer.rng)

    def regulariser(models: NeuralODE, _: Tensor) -> Tensor:
        effects = random_hold_effects(models, states, exogenous, generator)
        distances = ((effects[:, None] - effects[None]).square().sum(-1) + 1e-6).sqrt()
        return -weight * distances.clamp(max=1.0).mean((1, 2)) / 2

    bootstraps = [trainer.rng.choice(windows, len(windows)) for windows in resamples]
    descent = trainer.descent(members, budget, bootstraps, regulariser if diversity else None, VECTOR_FIELD_WEIGHTS)
    windows = trainer.dataset.shuffled(bootstraps, budget.steps, budget.batch_size, trainer.rng)
    for batch in trainer.dataset.loader.batches(windows):
        descent.step(batch)
        trainer.on_progress(1 / budget.steps)
    return descent.model


def random_hold_effects(
    members: NeuralODE,
    states: Float[Tensor, "member point augmented"],
    exogenous: Float[Tensor, "member point exogenous"],
    generator: torch.Generator | None,
) -> Float[Tensor, "member hold state"]:
    """Each member's effect of holding a random feature at a random value, from a random one of `states` for a random
    time. The first half of the batch is treated, and the second half is the same points untreated."""
    index, device = members.space.state_index, states.device
    point, other = torch.randint(states.shape[1], (2, _RANDOM_HOLDS), generator=generator).to(device)
    feature = torch.randint(index.n_features, (_RANDOM_HOLDS, 1), generator=generator).to(device)
    is_held = torch.arange(index.n_states, device=device) == feature
    is_held = torch.cat([is_held, torch.zeros_like(is_held)])
    dt = (0.1 + 0.5 * torch.rand(_RANDOM_HOLDS, 1, generator=generator).to(device)).repeat(2, 1)
    start, inputs = (part[:, point].repeat(1, 2, 1) for part in (states, exogenous))
    random_effects = RandomEffects.of(start[..., index.random_effects])
    state = torch.where(is_held, 1.3 * states[:, other, index.states].repeat(1, 2, 1), start[..., index.states])
    for _ in range(2):
        state = solver_step(lambda _, at: members.vector_field(at, random_effects, inputs) * ~is_held, state, dt)[0]
    treated, untreated = state.chunk(2, dim=1)
    return (treated - untreated) * ~is_held[:_RANDOM_HOLDS]


def _free_parameters(model: NeuralODE) -> float:
    """Roughly: a slope and a curvature for each input that a network reads."""
    return 2 * float(model.mask.sum()) / model.n_models
