"""A continuous-discrete extended Kalman filter over the augmented state, and its Rauch-Tung-Striebel smoother."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.batches import Batch
from ctp_engine.dynamics.hazard import Hazard
from ctp_engine.dynamics.likelihoods import Likelihood, PseudoObservation, student_t_kernel, student_t_log_normaliser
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
    doses = field.effective_dose(batch.dose)
    index, exposure, static = noise.index, doses[0], batch.static
    mean = noise.initial_mean(static, batch.time[0])
    estimate = Gaussian(mean, (noise.initial_cholesky @ noise.initial_cholesky.mT).expand(*mean.shape, -1))
    cross_covariance = None
    for knot, active in enumerate(batch.n_active):
        if active < static.shape[1]:
            estimate = Gaussian(estimate.mean[:, :active], estimate.covariance[:, :active])
            exposure, static = exposure[:, :active], static[:, :active]
        here = (knot, slice(None), slice(active))
        dt, time, dose = batch.dt[here], batch.time[here], doses[here]
        if knot:
            midway = exposure
            if field.index.n_exposures:
                midway = exposure_after(exposure, dose, field.exposure_rate, dt / 2)
                exposure = exposure_after(midway, dose, field.exposure_rate, dt / 2)
            exogenous = torch.cat([static, midway, (time + batch.time[knot - 1, :, :active]) / 2], dim=-1)
            estimate, cross_covariance = _predict(field, noise, estimate, exogenous, dt)
        exogenous, predicted = torch.cat([static, exposure, time], dim=-1), estimate
        expected = field.output(predicted.mean[..., index.states], exogenous)[..., index.features]
        estimate, nll, unexplained = _update(noise, predicted, expected, batch.likelihoods(here))
        unexplained = unexplained * batch.is_number[here]
        estimate = _jumped(noise, estimate, unexplained)
        survival = None
        if hazard:
            estimate, of_events, survival = _survive(
                field, hazard, estimate, exogenous, batch.at_risk[here], batch.event[here]
            )
            nll = torch.cat([nll, of_events], dim=-1)
        yield FilterStep(predicted, estimate, cross_covariance, exogenous, nll, unexplained, survival)


def marginal_nll(steps: Iterable[FilterStep], noise: NoiseModel, batch: Batch) -> Float[Tensor, "model patient"]:
    """The negative log marginal likelihood of each history."""
    nll = (batch.is_number.sum(0) * student_t_log_normaliser(noise.degrees_of_freedom)).sum(-1)
    for step in steps:
        nll = nll + torch.nn.functional.pad(step.nll.sum(-1), (0, nll.shape[1] - step.nll.shape[1]))
    return nll


def rts_smoother(steps: list[FilterStep], noise: NoiseModel) -> Iterator[Gaussian]:
    """The posterior at each knot given all the visits, from the last knot backwards.

    The random effects are constant, so theirs is the last knot's. A jump counts as process noise before its visit.
    """
    states, effects = noise.index.states, noise.index.random_effects
    smoothed = last = steps[-1].updated
    yield last
    for step, following in zip(steps[-2::-1], steps[:0:-1], strict=True):
        assert following.cross_covariance is not None
        filtered, predicted = step.updated, _jumped(noise, following.predicted, following.unexplained)
        cross_covariance = torch.cat([following.cross_covariance, filtered.covariance[..., effects, :]], dim=-2)
        gain = torch.linalg.solve_ex(predicted.covariance, cross_covariance).result[..., states].mT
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
) -> tuple[Gaussian, Float[Tensor, "model patient state augmented"]]:
    """The time update and its cross-covariance: one second-order step of the field, linearised at the midpoint.

    The Jacobian's diagonal is integrated exponentially, which keeps the step stable however fast a state decays.
    """
    index = noise.index
    start, unconstrained = estimate.mean[..., index.states], estimate.mean[..., index.random_effects]
    effects = RandomEffects.of(unconstrained)
    half_step = field(start, effects, exogenous) * _exponential_integral(dt / 2, -field.decay * effects.rate)
    derivative, jacobian = field.linearise(start + half_step, effects, exogenous)
    diagonal = jacobian.diagonal(dim1=-2, dim2=-1)
    # `integral` approximates that of exp(jacobian * t) over the step.
    duration = _exponential_integral(dt, diagonal)
    integral = jacobian * (duration[..., None] * duration[..., None, :] / 2)
    integral = integral.diagonal_scatter(duration, dim1=-2, dim2=-1)
    by_state = integral @ jacobian
    end = start + (integral * derivative[..., None, :] - by_state * half_step[..., None, :]).sum(-1)

    # The transition matrix is the Jacobian of `end` in the states, the offsets and the log rates.
    by_state = by_state + torch.eye(index.n_states, device=start.device, dtype=start.dtype)
    by_log_rate = derivative * (1 - (effects.rate.log() / MAX_LOG_RATE) ** 2)
    blocks = [by_state, integral * effects.rate[..., None, :], integral * by_log_rate[..., None, :]]
    transition = torch.cat(blocks, dim=-1)
    cross_covariance = transition @ estimate.covariance
    noise_scale = (_exponential_integral(dt, 2 * diagonal) + 1e-12).sqrt()
    # Noise enters a state midway on average, and has the rest of the step to reach that state's effects.
    carry = jacobian * _exponential_integral(dt / 2, diagonal)[..., None]
    carry = carry.diagonal_scatter(torch.ones_like(diagonal), dim1=-2, dim2=-1) * noise_scale[..., None, :]
    covariance = cross_covariance @ transition.mT + carry @ noise.process_covariance @ carry.mT
    covariance = _block_covariance(
        (covariance + covariance.mT) / 2,
        cross_covariance[..., index.random_effects],
        estimate.covariance[..., index.random_effects, index.random_effects],
    )
    mean = torch.cat([end.clamp(-STATE_BOUND, STATE_BOUND), unconstrained], dim=-1)
    return Gaussian(mean, covariance), cross_covariance


def _update(
    noise: NoiseModel,
    estimate: Gaussian,
    expected: Float[Tensor, "model patient feature"],
    likelihoods: list[Likelihood],
) -> tuple[Gaussian, Float[Tensor, "model patient feature"], Float[Tensor, "model patient feature"]]:
    """The measurement update for one visit, with the `nll` and the `unexplained` part of a `FilterStep`.

    The whitened innovations follow Student's t, so each gets a robust weight and an outlier moves the estimate little.
    A missing cell has precision 0, which lets all patients share one batch of full matrices.
    """
    features, dof = noise.index.features, noise.degrees_of_freedom
    independent_sd, loading = noise.measurement_noise(expected)
    cross_covariance = estimate.covariance[..., features, :]
    correlated = torch.addcmul(cross_covariance[..., features], loading[..., None], loading[..., None, :])
    sd = torch.addcmul(correlated.diagonal(dim1=-2, dim2=-1), independent_sd, independent_sd).clamp(min=1e-6).sqrt()
    observations = [likelihood.linearise(expected, sd, dof) for likelihood in likelihoods]
    sqrt_precision, innovation, nll = reduce(PseudoObservation.merged, observations)

    correlation = correlated * (sqrt_precision[..., None] * sqrt_precision[..., None, :])
    correlation = correlation.diagonal_scatter(torch.full_like(sqrt_precision, 1 + 1e-4), dim1=-2, dim2=-1)
    cholesky = torch.linalg.cholesky_ex(correlation).L
    # The innovation is one more column beside the cross-covariance, so one solve and one product serve both.
    stacked = torch.cat([cross_covariance * sqrt_precision[..., None], innovation[..., None]], dim=-1)
    whitened = torch.linalg.solve_triangular(cholesky, stacked, upper=False)
    covariance_columns, innovation_column = slice(noise.index.n_augmented), noise.index.n_augmented
    gain, innovation = whitened[..., covariance_columns], whitened[..., innovation_column]
    nll = nll + student_t_kernel(innovation, dof) + cholesky.diagonal(dim1=-2, dim2=-1).log()
    robust_weight = ((dof + 1) / (dof + innovation * innovation)).clamp(max=1.0)
    unexplained = (1 - robust_weight) * innovation * cholesky.diagonal(dim1=-2, dim2=-1) * sd
    change = (gain * robust_weight[..., None]).mT @ whitened
    mean = estimate.mean + change[..., innovation_column]
    return Gaussian(mean, estimate.covariance - change[..., covariance_columns]), nll, unexplained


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


def _jumped(noise: NoiseModel, estimate: Gaussian, unexplained: Float[Tensor, "model patient feature"]) -> Gaussian:
    """The estimate after each state may have jumped by what its outlying measurement left unexplained.

    It has the moments of the mixture of a jump and none, so the next visit can settle which it was.
    """
    pad = partial(torch.nn.functional.pad, pad=(0, noise.index.n_augmented - noise.index.n_features))
    shift = noise.jump_probability * unexplained
    variance = torch.diag_embed(pad(shift * (unexplained - shift)))
    return Gaussian(estimate.mean + pad(shift), estimate.covariance + variance)


def _exponential_integral(dt: Tensor, rate: Tensor) -> Tensor:
    """The integral of `exp(rate * t)` from 0 to `dt`, as a Padé approximant: smooth at 0, and never overflowing."""
    z = dt * rate
    return dt / (1 + z * (z / 12 - 0.5))


def _block_covariance(of_states: Tensor, cross: Tensor, of_random_effects: Tensor) -> Tensor:
    return torch.cat([torch.cat([of_states, cross], -1), torch.cat([cross.mT, of_random_effects], -1)], dim=-2)
