"""The paper's state estimator: an LSTM that maps the visits to a distribution of the initial state (Eq. 1 and 2)."""

from functools import partial

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.dynamics.batches import Batch
from ctp_engine.dynamics.indices import StateIndex
from ctp_engine.dynamics.kalman import exogenous_inputs
from ctp_engine.dynamics.noise import NoiseModel
from ctp_engine.dynamics.solver import solver_step
from ctp_engine.dynamics.state_space import OPEN_END, StateSpace
from ctp_engine.dynamics.vector_field import RandomEffects, VectorField, Weights

LSTM_WIDTH = 48


def initial_encoder_weights(space: StateSpace, generator: torch.Generator) -> Weights:
    cells = 2 * len(space.features)  # the values and their mask
    inputs = cells + space.input_index.n_exogenous + 1 + LSTM_WIDTH
    outputs = 2 * space.state_index.n_augmented  # the means and the log sds
    bias = torch.zeros(1, 1, 4 * LSTM_WIDTH)
    bias[..., LSTM_WIDTH : 2 * LSTM_WIDTH] = 1  # the forget gate starts open
    return {
        "lstm_weight": torch.randn(1, inputs, 4 * LSTM_WIDTH, generator=generator) / inputs**0.5,
        "lstm_bias": bias,
        "head_weight": torch.zeros(1, LSTM_WIDTH + cells, outputs),
        "head_bias": torch.zeros(1, 1, outputs),
    }


def encode(
    weights: Weights, batch: Batch, assimilate: Bool[Tensor, "knot model patient 1"] | None = None
) -> tuple[Float[Tensor, "model patient augmented"], Float[Tensor, "model patient augmented"]]:
    """The mean and sd of the whitened initial state (see `initial_state`), from the visits in `assimilate`.

    The LSTM runs backwards, to end on the visit that it must describe. It is written out because `torch.nn.LSTM`
    cannot run a batch of models.
    """
    mask = batch.is_number + batch.is_interval
    lower = torch.where(batch.lower > -OPEN_END, batch.lower, batch.upper - 1)
    upper = torch.where(batch.upper < OPEN_END, batch.upper, batch.lower + 1)
    cells = torch.cat([(lower + upper) / 2 * mask, mask], dim=-1)
    static = batch.static.expand(len(mask), -1, -1, -1)
    visits = torch.cat([cells, static, batch.dose, batch.time, batch.dt.cumsum(0) / 4], dim=-1)
    is_read = mask.sum(-1, keepdim=True) > 0
    is_read = is_read if assimilate is None else is_read & assimilate
    hidden = cell = visits.new_zeros(*visits.shape[1:3], LSTM_WIDTH)
    for visit, read in zip(visits.flip(0), is_read.flip(0), strict=True):
        gates = torch.baddbmm(weights["lstm_bias"], torch.cat([visit, hidden], dim=-1), weights["lstm_weight"])
        input_gate, forget_gate, output_gate = gates[..., : 3 * LSTM_WIDTH].sigmoid().chunk(3, dim=-1)
        cell = torch.where(read, forget_gate * cell + input_gate * gates[..., 3 * LSTM_WIDTH :].tanh(), cell)
        hidden = torch.where(read, output_gate * cell.tanh(), hidden)
    head = torch.baddbmm(weights["head_bias"], torch.cat([hidden, cells[0]], -1), weights["head_weight"])
    mean, log_sd = head.chunk(2, -1)
    return mean, (log_sd - 1).clamp(-7.0, 1.0).exp()


def initial_state(
    noise: NoiseModel, batch: Batch, whitened: Float[Tensor, "model patient augmented"]
) -> Float[Tensor, "model patient augmented"]:
    """The augmented state at the first visit, from coordinates in which its prior is standard normal."""
    return noise.initial_mean(batch.static, batch.time[0]) + whitened @ noise.initial_cholesky[:, 0].mT


def decode(
    field: VectorField,
    index: StateIndex,
    initial: Float[Tensor, "model patient augmented"],
    exogenous: Float[Tensor, "knot model patient exogenous"],
    dt: Float[Tensor, "knot model patient 1"],
    logistic_noise: Float[Tensor, "knot model patient state"] | None = None,
) -> Float[Tensor, "knot model patient state"]:
    """Eq. 5: the solution of the ODE at each knot."""
    states, random_effects = [initial[..., index.states]], RandomEffects.of(initial[..., index.random_effects])

    def derivative(knot: int, fraction: float | Tensor, state: Tensor) -> Tensor:
        inputs = exogenous[knot - 1] + fraction * (exogenous[knot] - exogenous[knot - 1])
        return field(state, random_effects, inputs, None if logistic_noise is None else logistic_noise[knot])

    for knot in range(1, len(dt)):
        states.append(solver_step(partial(derivative, knot), states[-1], dt[knot])[0])
    return torch.stack(states)


def encoder_loss(
    weights: Weights,
    field: VectorField,
    noise: NoiseModel,
    batch: Batch,
    generator: torch.Generator | None,
    likelihood: bool = True,
) -> Float[Tensor, "model patient"]:
    """Eq. 8: the encoder reads a random prefix of each history, and the whole history must be reconstructed.

    With `likelihood` it is the negative ELBO. Without, it is the squared error that the paper prints.
    """
    index, dof = noise.index, noise.degrees_of_freedom
    mean, sd = encode(weights, batch, batch.random_prefixes(generator))
    initial = initial_state(noise, batch, mean + sd * torch.randn(mean.shape, generator=generator).to(mean))
    exogenous = exogenous_inputs(field, batch)[0]
    uniform = torch.rand(*batch.dt.shape[:-1], index.n_states, generator=generator).to(mean)
    states = decode(field, index, initial, exogenous, batch.dt, uniform.logit(eps=1e-4))
    expected = torch.stack([field.output(*knot) for knot in zip(states, exogenous, strict=True)])[..., index.features]
    noise_sd = noise.measurement_noise(expected)[0]
    of_intervals = batch.intervals().nll(expected, noise_sd, dof)
    if not likelihood:
        return (batch.is_number * (batch.lower - expected) ** 2 + of_intervals).sum((0, -1))
    kl_divergence = ((mean**2 + sd**2 - 1) / 2 - sd.log()).sum(-1)
    return (batch.numbers().nll(expected, noise_sd, dof) + of_intervals).sum((0, -1)) + kl_divergence
