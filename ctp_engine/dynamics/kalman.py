"""A continuous-discrete extended Kalman filter over the augmented state, and its Rauch-Tung-Striebel smoother."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from ctp_engine.dynamics.batches import Batch, Index
from ctp_engine.dynamics.covariance import Conditioning, InverseCholesky, Propagation
from ctp_engine.dynamics.hazard import Hazard
from ctp_engine.dynamics.likelihoods import PseudoObservation, student_t_log_normaliser
from ctp_engine.dynamics.noise import NoiseModel
from ctp_engine.dynamics.solver import STATE_BOUND
from ctp_engine.dynamics.vector_field import MAX_LOG_RATE, RandomEffects, VectorField, exposure_after

_MAX_LOG_HAZARD_VARIANCE = 4.0  # beyond it, the expected hazard would be that of a few impossible states


@dataclass(frozen=True)
class Gaussian:
    mean: Float[Tensor, "model patient augmented"]
    covariance: Float[Tensor, "model patient augmented augmented"]


class Survival(NamedTuple):
    """The events' likelihood at one knot: a Poisson count whose mean has a gamma frailty of the state's uncertainty."""

    happened: Float[Tensor, "model patient event"]
    expected: Float[Tensor, "model patient event"]  # the count, given the visits so far
    frailty: Float[Tensor, "model patient event"]  # its variance
    inputs: Float[Tensor, "model patient input"]
    covariance: Float[Tensor, "model patient event state"]  # of the log hazard with the states' inputs


@dataclass(frozen=True)
class FilterStep:
    """The filter at one knot."""

    predicted: Gaussian
    updated: Gaussian
    cross_covariance: Float[Tensor, "model patient state augmented"] | None
    """Of the predicted states with the augmented state at the knot before. None at the first knot."""
    exogenous: Float[Tensor, "model patient exogenous"]
    nll: Float[Tensor, "model patient outcome"]
    """Of each whitened innovation, without the normaliser of Student's t, and then of each event."""
    unexplained: Float[Tensor, "model patient feature"]  # the part of each innovation that the robust update left out
    survival: Survival | None


def kalman_filter(
    field: VectorField, noise: NoiseModel, batch: Batch, hazard: Hazard | None = None
) -> Iterator[FilterStep]:
    """The filter's steps, knot by knot. Each has the patients that are still active."""
    index, (at_knots, midway) = noise.index, exogenous_inputs(field, batch)
    mean = noise.initial_mean(batch.static, batch.time[0])
    estimate = Gaussian(mean, noise.initial_covariance.expand(*mean.shape, -1))
    of_states, cross_covariance = estimate.covariance[..., index.states, index.states], None
    for knot, (active, exogenous, within) in enumerate(zip(batch.n_active, at_knots, midway, strict=True)):
        if active < estimate.mean.shape[1]:
            estimate = Gaussian(estimate.mean[:, :active], estimate.covariance[:, :active])
        here, exogenous = (knot, slice(None), slice(active)), exogenous[:, :active]
        if knot:
            estimate, of_states, cross_covariance = _predict(field, noise, estimate, within[:, :active], batch.dt[here])
        predicted, expected = estimate, field.output(estimate.mean[..., index.states], exogenous)[..., index.features]
        estimate, nll, unexplained = _update(noise, predicted, of_states, expected, batch, here)
        survival = None
        if hazard:
            estimate, of_events, survival = _survive(
                field, hazard, estimate, exogenous, batch.at_risk[here], batch.event[here]
            )
            nll = torch.cat([nll, of_events], dim=-1)
        yield FilterStep(predicted, estimate, cross_covariance, exogenous, nll, unexplained, survival)


def exogenous_inputs(field: VectorField, batch: Batch) -> Float[Tensor, "2 knot model patient exogenous"]:
    """At each knot, and midway between it and the one before."""
    exposures = batch.dose.expand(2, *batch.dose.shape)
    if field.index.n_exposures:
        doses = field.effective_dose(batch.dose)
        remaining, ends = torch.exp(-field.exposure_rate * batch.dt), [doses[0]]
        for dose, share in zip(doses, remaining, strict=True):
            ends.append(dose.lerp(ends[-1], share))
        midway = exposure_after(torch.stack(ends[:-1]), doses, field.exposure_rate, batch.dt / 2)
        exposures = torch.stack([torch.stack(ends[1:]), midway])
    times = torch.stack([batch.time, (batch.time + batch.time.roll(1, 0)) / 2])
    return torch.cat([batch.static.expand(*times.shape[:2], -1, -1, -1), exposures, times], dim=-1)


def marginal_nll(steps: Iterable[FilterStep], noise: NoiseModel, batch: Batch) -> Float[Tensor, "model patient"]:
    """The negative log marginal likelihood of each history."""
    terms = [step.nll for step in steps]
    missing = [terms[0].shape[1] - each.shape[1] for each in terms]
    padded = [pad(each, (0, 0, 0, count)) if count else each for each, count in zip(terms, missing, strict=True)]
    normalisers = batch.is_number.sum(0) * student_t_log_normaliser(noise.degrees_of_freedom)
    return torch.stack(padded).sum((0, -1)) + normalisers.sum(-1)


def rts_smoother(steps: list[FilterStep], noise: NoiseModel) -> Iterator[Gaussian]:
    """The posterior at each knot given all the visits, from the last knot backwards.

    The random effects are constant, so theirs is the last knot's. A jump counts as process noise before its visit.
    """
    states, effects = noise.index.states, noise.index.random_effects
    smoothed = last = steps[-1].updated
    yield last
    for step, following in zip(steps[-2::-1], steps[:0:-1], strict=True):
        assert following.cross_covariance is not None
        filtered, (shift, variance) = step.updated, _jump(noise, following.unexplained)
        predicted = Gaussian(following.predicted.mean + shift, following.predicted.covariance.clone())
        predicted.covariance.diagonal(dim1=-2, dim2=-1)[..., noise.index.features] += variance
        cross_covariance = torch.cat([following.cross_covariance, filtered.covariance[..., effects, :]], dim=-2)
        # Not `linalg.solve`: once the number of threads has been set, MKL's batched LU fails on large matrices.
        factor = torch.linalg.cholesky_ex(predicted.covariance).L
        gain = torch.cholesky_solve(cross_covariance[..., states], factor).mT
        mean = filtered.mean[..., states] + (gain @ (smoothed.mean - predicted.mean)[..., None])[..., 0]
        change = gain @ (smoothed.covariance - predicted.covariance)
        covariance = _block_covariance(
            filtered.covariance[..., states, states] + change @ gain.mT,
            filtered.covariance[..., states, effects] + change[..., effects],
            last.covariance[..., effects, effects],
        )
        smoothed = Gaussian(torch.cat([mean, last.mean[..., effects]], -1), covariance)
        yield smoothed


def _predict(
    field: VectorField,
    noise: NoiseModel,
    estimate: Gaussian,
    exogenous: Float[Tensor, "model patient exogenous"],
    dt: Float[Tensor, "model patient 1"],
) -> tuple[Gaussian, Float[Tensor, "model patient state state"], Float[Tensor, "model patient state augmented"]]:
    """The time update, with the last two outputs of `Propagation`: one second-order step of the field, linearised at
    the midpoint. The Jacobian's diagonal is integrated exponentially, which keeps the step stable however fast a state
    decays."""
    n, half_dt, eye = noise.index.n_states, dt / 2, field.identity
    start, unconstrained = estimate.mean.split([n, 2 * n], dim=-1)
    effects = RandomEffects.of(unconstrained)
    half_step = field(start, effects, exogenous) * _exponential_integral(half_dt, field.decay * effects.rate, -1)
    derivative, jacobian = field.linearise(start + half_step, effects, exogenous)
    spans = torch.stack([dt, half_dt, 2 * dt])
    duration, half, double = _exponential_integral(spans, jacobian.diagonal(dim1=-2, dim2=-1)).unsqueeze(-1)
    between = jacobian * (1 - eye)
    # `integral` approximates that of exp(jacobian * t) over the step.
    integral = torch.addcmul(eye, between, duration.mT, value=0.5) * duration
    slope = derivative - torch.linalg.vecdot(jacobian, half_step.unsqueeze(-2))
    end = start + torch.linalg.vecdot(integral, slope.unsqueeze(-2))

    # The transition matrix is the Jacobian of `end` in the states, the offsets and the log rates.
    by_state = torch.baddbmm(eye, integral.flatten(0, 1), jacobian.flatten(0, 1)).view(jacobian.shape)
    log_rate = effects.rate.log()
    by_log_rate = torch.addcmul(derivative, derivative * log_rate, log_rate, value=-(MAX_LOG_RATE**-2))
    transition = torch.cat([by_state, *(integral * each.unsqueeze(-2) for each in (effects.rate, by_log_rate))], -1)
    # Noise enters a state midway on average, and has the rest of the step to reach that state's effects.
    carry = torch.addcmul(eye, between, half) * (double / 2 + 1e-12).sqrt().mT
    noise_factor = torch.bmm(carry.flatten(1, 2), noise.process_factor).view(*carry.shape[:-1], -1)
    covariance, of_states, cross_covariance = Propagation.apply(estimate.covariance, transition, noise_factor)
    mean = torch.cat([end.clamp(-STATE_BOUND, STATE_BOUND), unconstrained], dim=-1)
    return Gaussian(mean, covariance), of_states, cross_covariance


def _update(
    noise: NoiseModel,
    estimate: Gaussian,
    of_states: Float[Tensor, "model patient state state"],
    expected: Float[Tensor, "model patient feature"],
    batch: Batch,
    here: Index,
) -> tuple[Gaussian, Float[Tensor, "model patient feature"], Float[Tensor, "model patient feature"]]:
    """The measurement update for the visits `here`, with the `nll` and the `unexplained` part of a `FilterStep`.
    `of_states` is that block of the estimate's covariance.

    The whitened innovations follow Student's t, so each gets a robust weight and an outlier moves the estimate little.
    A missing cell has precision 0, which lets all patients share one batch of full matrices.
    """
    index, dof = noise.index, noise.degrees_of_freedom
    independent_sd, loading = noise.measurement_noise(expected)
    loading = loading.unsqueeze(-1)
    correlated = torch.addcmul(of_states[..., index.features, index.features], loading, loading.mT)
    sd = torch.addcmul(correlated.diagonal(dim1=-2, dim2=-1), independent_sd, independent_sd).clamp(min=1e-6).sqrt()
    observations = [likelihood.linearise(expected, sd, dof) for likelihood in batch.likelihoods(here)]
    sqrt_precision, innovation, nll = reduce(PseudoObservation.merged, observations)

    sqrt_precision = sqrt_precision.unsqueeze(-2)
    correlation = (correlated * sqrt_precision * sqrt_precision.mT).masked_fill(noise.is_same_feature, 1 + 1e-4)
    whitening = InverseCholesky.apply(correlation)
    whitened, pivot = torch.linalg.vecdot(whitening, innovation.unsqueeze(-2)), whitening.diagonal(dim1=-2, dim2=-1)
    relative, power = whitened * whitened / dof, noise.student_t_power
    nll = torch.addcmul(nll - pivot.log(), power, relative.log1p())
    robust_weight = (2 * power / torch.addcmul(dof, whitened, whitened)).clamp(max=1.0)
    unexplained = torch.addcmul(whitened, whitened, robust_weight, value=-1) * (sd / pivot) * batch.is_number[here]
    root, (shift, variance) = robust_weight.sqrt(), _jump(noise, unexplained)
    change, covariance = Conditioning.apply(
        estimate.covariance, whitening * root.unsqueeze(-1) * sqrt_precision, whitened * root, variance
    )
    return Gaussian(estimate.mean + change + shift, covariance), nll, unexplained


def _survive(
    field: VectorField,
    hazard: Hazard,
    estimate: Gaussian,
    exogenous: Float[Tensor, "model patient exogenous"],
    at_risk: Float[Tensor, "model patient 1"],
    event: Float[Tensor, "model patient 1"],
) -> tuple[Gaussian, Float[Tensor, "model patient event"], Survival]:
    """The update for having had an event at a knot, or none, and its negative log likelihood.

    The log hazard is normal. A gamma distribution with the same two moments stands in for its exponential, which
    gives the likelihood a closed form. The mean moves so that the expected hazard is the posterior's.
    """
    states = field.index.states
    inputs = field.inputs(estimate.mean[..., states], exogenous)
    input_slope = field.input_slope(inputs)[:, :, None]
    slope = hazard.jacobian(inputs)[..., states] * input_slope
    # The visits settle the covariance. What the events would add to its gradient is slight, and costly.
    cross_covariance = slope @ estimate.covariance.detach()[..., states, :]
    variance = (cross_covariance[..., states] * slope).sum(-1) + 1e-4
    shrinkage = (_MAX_LOG_HAZARD_VARIANCE / variance).clamp(max=1.0)
    variance, cross_covariance = variance * shrinkage, cross_covariance * shrinkage[..., None]
    log_hazard, frailty = hazard.log_hazard(inputs, variance / 2), variance.expm1()
    happened = (event == torch.arange(1, variance.shape[-1] + 1, device=event.device)).to(variance)
    expected = at_risk * log_hazard.exp()
    depletion = torch.log1p(frailty * expected)
    nll = (happened + 1 / frailty) * depletion - happened * log_hazard
    mean = estimate.mean + ((happened - depletion / variance)[..., None] * cross_covariance).sum(-2)
    survival = Survival(happened, expected, frailty, inputs, cross_covariance[..., states] * input_slope)
    return Gaussian(mean, estimate.covariance), nll, survival


def _jump(
    noise: NoiseModel, unexplained: Float[Tensor, "model patient feature"]
) -> tuple[Float[Tensor, "model patient augmented"], Float[Tensor, "model patient feature"]]:
    """What joins the mean and the variances because a state may have jumped by what its outlying measurement left
    unexplained. They are the moments of the mixture of a jump and none, so the next visit can settle which it was."""
    shift = noise.jump_probability * unexplained
    return pad(shift, (0, noise.index.n_augmented - noise.index.n_features)), shift * (unexplained - shift)


def _exponential_integral(dt: Tensor, rate: Tensor, sign: int = 1) -> Tensor:
    """The integral of `exp(sign * rate * t)` from 0 to `dt`, as a Padé approximant: smooth at 0, and never
    overflowing."""
    return dt / torch.addcmul(dt.new_ones(()), rate, torch.addcmul(dt * (-sign / 2), dt * dt, rate, value=1 / 12))


def _block_covariance(of_states: Tensor, cross: Tensor, of_random_effects: Tensor) -> Tensor:
    return torch.cat([torch.cat([of_states, cross], -1), torch.cat([cross.mT, of_random_effects], -1)], dim=-2)
