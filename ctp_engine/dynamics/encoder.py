"""The paper's way to a patient's state: an LSTM that reads the visits and proposes where they began (Eq. 1 and 2)."""

from functools import partial

import torch
from torch import Tensor

from ctp_engine.dynamics.field import Field, Patient, Weights, relax
from ctp_engine.dynamics.histories import Batch
from ctp_engine.dynamics.layout import OPEN, Layout
from ctp_engine.dynamics.noise import Noise, interval_evidence, student_constant, student_cost
from ctp_engine.dynamics.solver import advance

MEMORY = 48


def encoder_weights(layout: Layout, generator: torch.Generator) -> Weights:
    read = 2 * len(layout.features) + len(layout.node_of_input) - layout.states + 1 + MEMORY
    bias = torch.zeros(1, 1, 4 * MEMORY)
    bias[..., MEMORY : 2 * MEMORY] = 1  # remember, until told otherwise
    return {
        "gates": torch.randn(1, read, 4 * MEMORY, generator=generator) / read**0.5,
        "gate_bias": bias,
        "head": torch.zeros(1, MEMORY + 2 * len(layout.features), 6 * layout.states),
        "head_bias": torch.zeros(1, 1, 6 * layout.states),
    }


def encode(weights: Weights, batch: Batch, shown: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The mean and sd of a patient's vector at the first visit, in sds of the cohort's, from the nodes `shown`.

    The LSTM reads backwards, to end on the visit that it must describe. It is written out because `torch.nn.LSTM`
    cannot run a batch of models.
    """
    seen = batch.exact + batch.interval
    lower = torch.where(batch.lower > -OPEN, batch.lower, batch.upper - 1)
    upper = torch.where(batch.upper < OPEN, batch.upper, batch.lower + 1)
    cells = torch.cat([(lower + upper) / 2 * seen, seen], dim=-1)
    static = batch.static.expand(len(seen), -1, -1, -1)
    visits = torch.cat([cells, static, batch.dose, batch.clock, batch.step.cumsum(0) / 4], dim=-1)
    read = (seen.sum(-1, keepdim=True) > 0) if shown is None else (seen.sum(-1, keepdim=True) > 0) & shown
    output = memory = visits.new_zeros(*visits.shape[1:3], MEMORY)
    for visit, counts in zip(visits.flip(0), read.flip(0), strict=True):
        gates = torch.baddbmm(weights["gate_bias"], torch.cat([visit, output], dim=-1), weights["gates"])
        admit, retain, emit = gates[..., : 3 * MEMORY].sigmoid().chunk(3, dim=-1)
        memory = torch.where(counts, retain * memory + admit * gates[..., 3 * MEMORY :].tanh(), memory)
        output = torch.where(counts, emit * memory.tanh(), output)
    mean, log_sd = torch.baddbmm(weights["head_bias"], torch.cat([output, cells[0]], -1), weights["head"]).chunk(2, -1)
    return mean, (log_sd - 1).clamp(-7.0, 1.0).exp()


def entry_vector(noise: Noise, batch: Batch, standard: Tensor) -> Tensor:
    return noise.entry_mean(batch.static, batch.clock[0]) + standard @ noise.entry_root[:, 0].mT


def outside_inputs(field: Field, batch: Batch) -> Tensor:
    """The static columns, exposures and clock at each node."""
    exposures = [batch.exposure]
    for dose, step in zip(batch.dose[1:], batch.step[1:], strict=True):
        exposures.append(relax(exposures[-1], dose, field.onset, step))
    return torch.cat([batch.static.expand(len(exposures), -1, -1, -1), torch.stack(exposures), batch.clock], dim=-1)


def decode(field: Field, entry: Tensor, outside: Tensor, steps: Tensor, gumbel: Tensor | None = None) -> Tensor:
    """Eq. 5: the states at each node, for a patient who enters as `entry`."""
    states, patient = [entry[..., : field.states]], Patient.of(entry[..., field.states :])

    def slope(node: int, share: float | Tensor, state: Tensor) -> Tensor:
        inputs = outside[node - 1] + share * (outside[node] - outside[node - 1])
        return field(state, patient, inputs, None if gumbel is None else gumbel[node])

    for node in range(1, len(steps)):
        states.append(advance(partial(slope, node), states[-1], steps[node])[0])
    return torch.stack(states)


def encoder_cost(
    weights: Weights, field: Field, noise: Noise, batch: Batch, generator: torch.Generator, likelihood: bool = True
) -> Tensor:
    """Eq. 8 per history: the earlier visits are shown, and both they and the later ones must be reproduced.

    With `likelihood`, errors are weighed by the learned noise and the KL term that Eq. 8 lacks is added.
    """
    mean, sd = encode(weights, batch, batch.beginnings(generator))
    entry = entry_vector(noise, batch, mean + sd * torch.randn_like(mean, generator=generator))
    outside = outside_inputs(field, batch)
    uniform = mean.new_empty(*batch.step.shape[:-1], field.states).uniform_(generator=generator)
    gumbel = uniform.logit(eps=1e-4)  # the difference of two Gumbel draws
    states = decode(field, entry, outside, batch.step, gumbel)
    expected = torch.stack([field.visible(*node) for node in zip(states, outside, strict=True)])[..., :-1]
    scatter = noise.scatter(expected)[0]
    of_intervals = batch.interval * interval_evidence(batch.lower, batch.upper, expected, scatter)[0]
    if not likelihood:
        return (batch.exact * (batch.lower - expected) ** 2 + of_intervals).sum((0, -1))
    of_numbers = student_cost((batch.lower - expected) / scatter, noise.freedom) + student_constant(noise.freedom)
    divergence = ((mean**2 + sd**2 - 1) / 2 - sd.log()).sum(-1)
    return (batch.exact * (of_numbers + scatter.log()) + of_intervals).sum((0, -1)) + divergence
