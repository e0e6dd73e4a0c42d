"""Each member's course under usual care: a posterior draw up to the last visit, and the ODE's solution after it."""

import math
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ctp_engine.device import chunk_elements
from ctp_engine.dynamics.batches import BatchLoader
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.posterior import PosteriorDraws, posterior_draws
from ctp_engine.dynamics.solver import STEP_SIZE, DenseOutput, Solver, locate_steps, solver_step, within_step
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.dynamics.vector_field import RandomEffects
from ctp_engine.ensemble.bias_correction import bias_regressors
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.exogenous import ExogenousInputs, Exposures, effective_doses, exposure_rate

_MAX_COVARIANCE_ELEMENTS = 12_000_000
_CACHED_ELEMENTS = 1_000_000  # of one knot's covariances, up to which a CPU's cache holds them


@dataclass(frozen=True)
class UntreatedCourse:
    """The knots are the history's and then even steps, so neither the question nor other patients move them."""

    knots: Float[np.ndarray, "patient knot"]  # in the table's time
    first_visit: Float[np.ndarray, " patient"]  # which is a knot only if the past was asked for
    last_visit: Float[np.ndarray, " patient"]
    solution: DenseOutput  # of each member
    random_effects: RandomEffects  # of each member and patient
    exogenous: ExogenousInputs
    last_residual: Float[Tensor, "patient feature"]  # the members' mean; see `PosteriorDraws`
    noise_sd: Float[Tensor, "member patient knot state"]  # of the process noise since the last visit

    def at(self, times: Float[np.ndarray, "patient time"]) -> Float[Tensor, "member patient time state"]:
        return self.solution.at(*locate_steps(self.knots, times, self.solution.start.device))


def steps_until(space: StateSpace, histories: Histories, until: Float[np.ndarray, " patient"]) -> int:
    """After the last visits: one more than reaches `until`."""
    return int(max(np.ceil(((until - histories.last_time) / (STEP_SIZE * space.time_scale.unit)).max()), 0)) + 1


def untreated_course(
    ensemble: Ensemble, histories: Histories, posterior: PosteriorDraws, n_steps: int, solver: Solver = "rk4"
) -> UntreatedCourse:
    """The patients' course from the first knot of the `posterior`, until `n_steps` after their last visit."""
    space = ensemble.space
    rows = histories.padded_rows()[:, -posterior.states.shape[2] :]
    past_knots, past, random_effects = (
        histories.time[rows],
        posterior.states,
        RandomEffects.of(posterior.random_effects),
    )
    exogenous = _exogenous_inputs(ensemble, histories, rows, posterior.exogenous)

    # The solver needs the exogenous inputs at every half step.
    last_visit, step_length = past_knots[:, -1], STEP_SIZE * space.time_scale.unit
    half_steps = last_visit[:, None] + step_length / 2 * np.arange(2 * n_steps + 1)
    elapsed = STEP_SIZE * torch.arange(n_steps + 1, device=ensemble.device)[:, None]
    sd, forcing = _process_noise(ensemble, past[:, :, -1], random_effects, posterior.exogenous[:, :, -1], elapsed)
    noise, forcing = (each * ensemble.draws.process_noise[:, None, None] for each in (sd, forcing))
    # Only a forcing reaches a state's descendants. Format 1 added the noise afterwards, and must answer as it did.
    noise, forcing = (noise, 0 * forcing) if ensemble.is_migrated else (0 * noise, forcing)
    future, quadratic = _solve(ensemble, past[:, :, -1], random_effects, exogenous.at(half_steps), forcing, solver)

    features = space.state_index.features
    regressors = bias_regressors(past[:, :, -1:, features].mean(0), future[..., features].mean(0), elapsed[1:])
    future[..., features] += (regressors * ensemble.bias_coefficients).sum(-1) + noise[..., features]
    states = torch.cat([past, future], dim=2)
    if past.shape[2] > 1:
        of_past = _past_quadratic(ensemble, past_knots, past, random_effects, posterior.exogenous)
        quadratic = torch.cat([of_past, quadratic], dim=2)
    solution = DenseOutput.of(states[:, :, :-1], states[:, :, 1:], quadratic)
    knots = np.hstack([past_knots, half_steps[:, 2::2]])
    noise_sd = torch.cat([0 * past, sd], dim=2)
    first_visit, residual = histories.time[histories.first], posterior.last_residual.mean(0)
    return UntreatedCourse(knots, first_visit, last_visit, solution, random_effects, exogenous, residual, noise_sd)


def infer_states(ensemble: Ensemble, histories: Histories, with_past: bool) -> PosteriorDraws:
    """At every knot or, without `with_past`, at the last. Each member reads the histories itself. The smoother keeps
    every knot's covariance, so on a long history of a wide table, or for many patients, the members take turns."""
    members, loader = ensemble.state_estimators, BatchLoader.of(histories, ensemble.device, torch.float64)
    knots = int(histories.length.max()) if with_past else 1
    elements = members.n_models * len(histories) * ensemble.space.state_index.n_augmented**2
    turns = max(
        knots * elements / chunk_elements(ensemble.device, _MAX_COVARIANCE_ELEMENTS),
        (ensemble.device.type == "cpu") * elements / _CACHED_ELEMENTS,
    )
    groups = np.array_split(np.arange(members.n_models), min(math.ceil(turns), members.n_models))
    parts = [
        posterior_draws(
            members if len(groups) == 1 else members.select(group),
            loader.all_patients(len(group)),
            ensemble.draws.posterior[group[0] : group[-1] + 1].double(),
            with_past,
        )
        for group in groups
    ]
    return PosteriorDraws(
        *(torch.cat([getattr(each, field.name) for each in parts]).float() for field in fields(PosteriorDraws))
    )


def _exogenous_inputs(
    ensemble: Ensemble,
    histories: Histories,
    rows: Int[np.ndarray, "patient knot"],
    at_knots: Float[Tensor, "member patient knot exogenous"],
) -> ExogenousInputs:
    """After the last visit, the last recorded doses go on."""
    index, knots = ensemble.space.input_index.exogenous, torch.tensor(histories.time[rows], device=ensemble.device)
    doses = effective_doses(ensemble, histories.dose[rows][None, None])
    exposures = Exposures(knots, at_knots[:, None, ..., index.exposures], doses, exposure_rate(ensemble))
    return ExogenousInputs(at_knots[0, :, 0, index.static], exposures, ensemble.space.time_scale)


def _solve(
    ensemble: Ensemble,
    state: Float[Tensor, "member patient state"],
    random_effects: RandomEffects,
    exogenous: Float[Tensor, "member patient half_step exogenous"],
    forcing: Float[Tensor, "member patient step state"],
    solver: Solver,
) -> tuple[Float[Tensor, "member patient step state"], Float[Tensor, "member patient step state"]]:
    """The states at the end of each step, and the steps' quadratic coefficients."""
    field, dt = ensemble.members.vector_field, state.new_full((), STEP_SIZE)
    at_half_steps, rate = exogenous.movedim(2, 0).contiguous().unbind(), random_effects.rate
    forced = [
        RandomEffects(offset, rate) for offset in (random_effects.offset + forcing.movedim(2, 0) / rate).contiguous()
    ]

    def derivative(step: int, fraction: float | Tensor, state: Tensor) -> Tensor:
        return field(state, forced[step], within_step(at_half_steps, step, fraction))

    ends, quadratics = [], []
    for step in range(len(forced)):
        state, quadratic = solver_step(partial(derivative, step), state, dt, solver)
        ends.append(state)
        quadratics.append(quadratic)
    return torch.stack(ends, dim=2), torch.stack(quadratics, dim=2)


def _process_noise(
    ensemble: Ensemble,
    state: Float[Tensor, "member patient state"],
    random_effects: RandomEffects,
    exogenous: Float[Tensor, "member patient exogenous"],
    elapsed: Float[Tensor, "knot 1"],
) -> Float[Tensor, "2 member patient knot-1 state"]:
    """The sd of the process noise as it accumulates, and the smooth forcing of the ODE that gives it.

    Times a member's draw, it keeps each state at a fixed quantile of an Ornstein-Uhlenbeck process, whose mean
    reversion is the Jacobian's diagonal at the last visit. A model with the encoder has no process noise.
    """
    members = ensemble.members
    jacobian = members.vector_field.linearise(state, random_effects, exogenous)[1]
    rate = jacobian.diagonal(dim1=-2, dim2=-1).clamp(max=-0.01)[:, :, None]
    intensity = members.noise.process_factor.square().sum(-1)[:, None, None]
    sd = (intensity * torch.expm1(2 * rate * elapsed) / (2 * rate)).sqrt()
    forcing = (sd[:, :, 1:] - sd[:, :, :-1] * (rate * STEP_SIZE).exp()) * rate / torch.expm1(rate * STEP_SIZE)
    parts = torch.stack([sd[:, :, 1:], forcing])
    return parts * (members.estimator == "filter")


def _past_quadratic(
    ensemble: Ensemble,
    knots: Float[np.ndarray, "patient knot"],
    states: Float[Tensor, "member patient knot state"],
    random_effects: RandomEffects,
    exogenous: Float[Tensor, "member patient knot exogenous"],
) -> Float[Tensor, "member patient knot-1 state"]:
    """The quadratic coefficients between the history's knots, from the derivatives at both ends. They are damped for
    a state that decays within the step, which would otherwise overshoot."""
    field, unit = ensemble.members.vector_field, ensemble.space.time_scale.unit
    at_knots = random_effects.map(lambda effect: effect.repeat_interleave(knots.shape[1], dim=1))
    derivatives = field(states.flatten(1, 2), at_knots, exogenous.flatten(1, 2))
    half_dt = torch.tensor(np.diff(knots) / (2 * unit), dtype=torch.float32, device=ensemble.device)[..., None]
    damping = 1 + (half_dt * (field.decay * random_effects.rate)[:, :, None]) ** 2
    return -derivatives.view(states.shape).diff(dim=2) * half_dt / damping
