"""A continuous-discrete extended Kalman filter over a patient's states and constants, and its smoother."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ctp_engine.dynamics.field import BOUND, LOG_RATE, Field, Patient, relax
from ctp_engine.dynamics.histories import Batch
from ctp_engine.dynamics.noise import Noise, interval_evidence, student_constant, student_cost


@dataclass(frozen=True)
class Belief:
    """A normal distribution over the states, the offsets and the log rates."""

    mean: Tensor
    covariance: Tensor


@dataclass(frozen=True)
class Stop:
    """The filter at one node."""

    before: Belief
    after: Belief
    carried: Tensor | None  # the covariance of these states with the whole vector at the node before
    outside: Tensor


def run_filter(
    field: Field, noise: Noise, batch: Batch, keep: bool = False, shown: Tensor | None = None
) -> tuple[Tensor, list[Stop]]:
    """Minus the log likelihood of each history [model, patient], and with `keep` the belief at each node.

    A node that is not `shown` [node, model, patient, 1] is forecast and scored, but not learned from.
    """
    mean = noise.entry_mean(batch.static, batch.clock[0])
    belief = Belief(mean, (noise.entry_root @ noise.entry_root.mT).expand(*mean.shape, -1))
    exposure, static = batch.exposure, batch.static
    cost = (batch.exact.sum(0) * student_constant(noise.freedom)).sum(-1)
    stops, carried = [], None
    for node, count in enumerate(batch.active):
        if count < static.shape[1]:
            belief = Belief(belief.mean[:, :count], belief.covariance[:, :count])
            exposure, static = exposure[:, :count], static[:, :count]
        step, clock, dose = (part[node, :, :count] for part in (batch.step, batch.clock, batch.dose))
        if node:
            halfway = relax(exposure, dose, field.onset, step / 2) if dose.shape[-1] else exposure
            exposure = relax(halfway, dose, field.onset, step / 2) if dose.shape[-1] else exposure
            outside = torch.cat([static, halfway, (clock + batch.clock[node - 1, :, :count]) / 2], dim=-1)
            belief, carried = _predict(field, noise, belief, outside, step)
        outside = torch.cat([static, exposure, clock], dim=-1)
        expected = field.visible(belief.mean[..., : field.states], outside)[..., :-1]
        before, (belief, surprise) = belief, _update(noise, belief, expected, batch, node, shown)
        cost = cost + torch.nn.functional.pad(surprise, (0, cost.shape[1] - count))
        if keep:
            stops.append(Stop(before, belief, carried, outside))
    return cost, stops


def smooth(stops: list[Stop], states: int) -> list[Belief]:
    """What all the visits say about each node (Rauch, Tung and Striebel)."""
    beliefs = [stops[-1].after]
    for stop, later in zip(stops[-2::-1], stops[:0:-1], strict=True):
        assert later.carried is not None
        joint = torch.cat([later.carried, stop.after.covariance[..., states:, :]], dim=-2)
        gain = torch.linalg.solve_ex(later.before.covariance, joint).result[..., :states].mT
        mean = stop.after.mean[..., :states] + (gain @ (beliefs[-1].mean - later.before.mean)[..., None])[..., 0]
        learned = gain @ (beliefs[-1].covariance - later.before.covariance)
        # The constants are the same at every node, so only the states' rows change.
        own = stop.after.covariance[..., :states, :states] + learned @ gain.mT
        cross = stop.after.covariance[..., :states, states:] + learned[..., states:]
        last = beliefs[0]
        beliefs.append(Belief(torch.cat([mean, last.mean[..., states:]], -1), _joined(own, cross, last.covariance)))
    return beliefs[::-1]


def _predict(field: Field, noise: Noise, belief: Belief, outside: Tensor, step: Tensor) -> tuple[Belief, Tensor]:
    """One second-order step of the field linearised at the midpoint. Each state's own decay is integrated
    exponentially, which keeps the step stable however fast that is."""
    states = field.states
    start, constants = belief.mean[..., :states], belief.mean[..., states:]
    patient = Patient.of(constants)
    lead = field(start, patient, outside) * _effective(step / 2, -field.decay * patient.rate)
    slope, jacobian = field.linearised(start + lead, patient, outside)
    own = jacobian.diagonal(dim1=-2, dim2=-1)
    time = _effective(step, own)
    integral = (jacobian * (time[..., None] * time[..., None, :] / 2)).diagonal_scatter(time, dim1=-2, dim2=-1)
    of_state = integral @ jacobian
    end = start + (integral * slope[..., None, :] - of_state * lead[..., None, :]).sum(-1)
    of_state = of_state + torch.eye(states, device=start.device, dtype=start.dtype)
    of_rate = slope * (1 - (patient.rate.log() / LOG_RATE) ** 2)
    transition = torch.cat([of_state, integral * patient.rate[..., None, :], integral * of_rate[..., None, :]], dim=-1)
    carried = transition @ belief.covariance
    spread = (_effective(step, 2 * own) + 1e-12).sqrt()
    covariance = torch.addcmul(carried @ transition.mT, noise.wander, spread[..., None] * spread[..., None, :])
    covariance = _joined((covariance + covariance.mT) / 2, carried[..., states:], belief.covariance)
    return Belief(torch.cat([end.clamp(-BOUND, BOUND), constants], dim=-1), covariance), carried


def _effective(step: Tensor, rate: Tensor) -> Tensor:
    """The integral of `exp(rate * t)` over the step, as a Padé approximant: smooth at 0, and never overflowing."""
    z = step * rate
    return step / (1 + z * (z / 12 - 0.5))


def _joined(own: Tensor, cross: Tensor, rest: Tensor) -> Tensor:
    states = own.shape[-1]
    return torch.cat([torch.cat([own, cross], -1), torch.cat([cross.mT, rest[..., states:, states:]], -1)], dim=-2)


def _update(
    noise: Noise, belief: Belief, expected: Tensor, batch: Batch, node: int, shown: Tensor | None
) -> tuple[Belief, Tensor]:
    """Take in one visit, and return its cost.

    Each cell has a `weight`, the root of the information that it carries: 0 if it is missing, and for an interval
    that of the normal measurement with the same effect. Surprises follow Student's t, so a stray value moves the
    belief little.
    """
    count, features = expected.shape[1:]
    lower, upper, exact, interval = (
        part[node, :, :count] for part in (batch.lower, batch.upper, batch.exact, batch.interval)
    )
    own, shared = noise.scatter(expected)
    rows = belief.covariance[..., :features, :]
    joint = torch.addcmul(rows[..., :features], shared[..., None], shared[..., None, :])
    sd = torch.addcmul(joint.diagonal(dim1=-2, dim2=-1), own, own).clamp(min=1e-6).sqrt()
    weight = exact / sd
    surprise, cost = (lower - expected) * weight, exact * sd.log()
    if batch.any_interval:
        improbability, pull, information = interval_evidence(lower, upper, expected, sd)
        root = information.sqrt()
        residual = interval * pull / root
        weight, surprise = weight + interval * torch.minimum(root, 1 / sd), surprise + residual
        cost = cost + interval * improbability - student_cost(residual, noise.freedom)
    correlation = joint * (weight[..., None] * weight[..., None, :])
    correlation = correlation.diagonal_scatter(torch.full_like(weight, 1 + 1e-4), dim1=-2, dim2=-1)
    factor = torch.linalg.cholesky_ex(correlation).L
    scaled = torch.cat([rows * weight[..., None], surprise[..., None]], dim=-1)
    whitened = torch.linalg.solve_triangular(factor, scaled, upper=False)
    gain, surprise = whitened[..., :-1], whitened[..., -1]
    cost = cost + student_cost(surprise, noise.freedom) + factor.diagonal(dim1=-2, dim2=-1).log()
    trust = ((noise.freedom + 1) / (noise.freedom + surprise * surprise)).clamp(max=1.0)
    if shown is not None:
        trust = trust * shown[node, :, :count]
    change = (gain * trust[..., None]).mT @ whitened
    return Belief(belief.mean + change[..., -1], belief.covariance - change[..., :-1]), cost.sum(-1)
