"""Each member's course under usual care: a posterior draw up to the last visit, and the ODE's solution after it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.batches import BatchLoader
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.posterior import PosteriorDraws, posterior_draws
from ctp_engine.dynamics.solver import STEP_SIZE, DenseOutput, Solver, locate_steps, solver_step, within_step
from ctp_engine.dynamics.vector_field import RandomEffects
from ctp_engine.ensemble.bias_correction import bias_regressors
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.exogenous import ExogenousInputs, Exposures, exposure_rate


@dataclass(frozen=True)
class UntreatedCourse:
    """The knots are the history's and then even steps, so neither the question nor other patients move them."""

    knots: Float[np.ndarray, "patient knot"]  # in the table's time
    last_visit: Float[np.ndarray, " patient"]
    solution: DenseOutput  # of each member
    random_effects: RandomEffects  # of each member and patient
    exogenous: ExogenousInputs

    def at(self, times: Float[np.ndarray, "patient time"]) -> Float[Tensor, "member patient time state"]:
        return self.solution.at(*locate_steps(self.knots, times, self.solution.start.device))


def untreated_course(
    ensemble: Ensemble, histories: Histories, until: Float[np.ndarray, " patient"], solver: Solver = "rk4"
) -> UntreatedCourse:
    """The course of these patients from their first visit until at least `until`."""
    batch = BatchLoader(histories, ensemble.device, torch.float64).all_patients()
    posterior = posterior_draws(ensemble.state_estimator, batch, ensemble.draws.posterior.double())
    past_knots, past = histories.time[histories.padded_rows()], posterior.states.float()
    exogenous = _exogenous_inputs(ensemble, histories, posterior)

    last_visit, state_now = past_knots[:, -1], past[:, :, -1]
    mean_now, exogenous_now = state_now.mean(0, keepdim=True), exogenous.at(last_visit[:, None])[None, :, 0]
    random_effects = _member_random_effects(ensemble, posterior, mean_now, exogenous_now)

    # One step more than reaches `until`. The solver needs the exogenous inputs at every half step.
    step_length = STEP_SIZE * ensemble.space.time_scale.unit
    n_steps = int(max(np.ceil(((until - last_visit) / step_length).max()), 0)) + 1
    half_steps = last_visit[:, None] + step_length / 2 * np.arange(2 * n_steps + 1)
    future, future_quadratic = _solve(ensemble, state_now, random_effects, exogenous.at(half_steps), solver)

    elapsed = STEP_SIZE * torch.arange(1, n_steps + 1, device=ensemble.device)[:, None]
    noise = _accumulated_process_noise(ensemble, mean_now, random_effects, exogenous_now, elapsed)
    bias = (bias_regressors(mean_now[0, :, None], future.mean(0), elapsed) * ensemble.bias_coefficients).sum(-1)
    states = torch.cat([past, future + noise + bias], dim=2)
    past_quadratic = _past_quadratic(ensemble, past_knots, past, random_effects, posterior.exogenous.float())
    solution = DenseOutput(states[:, :, :-1], states[:, :, 1:], torch.cat([past_quadratic, future_quadratic], dim=2))
    return UntreatedCourse(
        np.hstack([past_knots, half_steps[:, 2::2]]), last_visit, solution, random_effects, exogenous
    )


def _exogenous_inputs(ensemble: Ensemble, histories: Histories, posterior: PosteriorDraws) -> ExogenousInputs:
    """After the last visit, the last recorded doses go on."""
    index, rows = ensemble.space.input_index.exogenous, histories.padded_rows()
    at_knots = posterior.exogenous.float()
    knots = torch.tensor(histories.time[rows], device=ensemble.device)
    doses = torch.tensor(histories.dose[rows], dtype=torch.float32, device=ensemble.device)
    exposures = Exposures(knots, at_knots[..., index.exposures], doses, exposure_rate(ensemble))
    return ExogenousInputs(at_knots[:, 0, index.static], exposures, ensemble.space.time_scale)


def _member_random_effects(
    ensemble: Ensemble,
    posterior: PosteriorDraws,
    state: Float[Tensor, "1 patient state"],
    exogenous: Float[Tensor, "1 patient exogenous"],
) -> RandomEffects:
    """The drawn random effects, adapted to each member's own vector field.

    Only the point estimate runs the filter. A member would have explained the same visits with another offset: to
    first order, one that cancels its difference from the point estimate, as far as the visits determine the offset.
    """
    members, none = ensemble.members.n_models, RandomEffects(state.new_zeros(1), state.new_ones(1))
    of_members = ensemble.members.vector_field(state.expand(members, -1, -1), none, exogenous.expand(members, -1, -1))
    difference = of_members - ensemble.point_estimate.vector_field(state, none, exogenous)
    drawn = RandomEffects.of(posterior.random_effects.float())
    return RandomEffects(drawn.offset - posterior.offset_variance_explained.float() * difference, drawn.rate)


def _solve(
    ensemble: Ensemble,
    state: Float[Tensor, "member patient state"],
    random_effects: RandomEffects,
    exogenous: Float[Tensor, "patient half_step exogenous"],
    solver: Solver,
) -> tuple[Float[Tensor, "member patient step state"], Float[Tensor, "member patient step state"]]:
    """The states at the end of each step, and the steps' quadratic coefficients."""
    field, dt = ensemble.members.vector_field, state.new_full((), STEP_SIZE)
    at_half_steps = exogenous.expand(field.n_models, -1, -1, -1).unbind(2)

    def derivative(step: int, fraction: float | Tensor, state: Tensor) -> Tensor:
        return field(state, random_effects, within_step(at_half_steps, step, fraction))

    ends, quadratics = [], []
    for step in range(len(at_half_steps) // 2):
        state, quadratic = solver_step(partial(derivative, step), state, dt, solver)
        ends.append(state)
        quadratics.append(quadratic)
    return torch.stack(ends, dim=2), torch.stack(quadratics, dim=2)


def _accumulated_process_noise(
    ensemble: Ensemble,
    state: Float[Tensor, "1 patient state"],
    random_effects: RandomEffects,
    exogenous: Float[Tensor, "1 patient exogenous"],
    elapsed: Float[Tensor, "step 1"],
) -> Float[Tensor, "member patient step state"]:
    """Each member's fixed draw times the sd of an Ornstein-Uhlenbeck process, whose mean reversion is the Jacobian's
    diagonal at the last visit. A model with the encoder has no process noise."""
    model = ensemble.point_estimate
    jacobian = model.vector_field.linearise(
        state, random_effects.map(partial(torch.mean, dim=0, keepdim=True)), exogenous
    )[1]
    variance_rate = 2 * jacobian.diagonal(dim1=-2, dim2=-1).clamp(max=-0.01)[:, :, None]
    variance = model.noise.process_covariance[0, 0].diagonal() * torch.expm1(variance_rate * elapsed) / variance_rate
    return variance.sqrt() * ensemble.draws.process_noise[:, None, None] * (model.estimator == "filter")


def _past_quadratic(
    ensemble: Ensemble,
    knots: Float[np.ndarray, "patient knot"],
    states: Float[Tensor, "member patient knot state"],
    random_effects: RandomEffects,
    exogenous: Float[Tensor, "patient knot exogenous"],
) -> Float[Tensor, "member patient knot-1 state"]:
    """The quadratic coefficients between the history's knots, from the derivatives at both ends. They are damped for
    a state that decays within the step, which would otherwise overshoot."""
    field, unit = ensemble.members.vector_field, ensemble.space.time_scale.unit
    at_knots = random_effects.map(lambda effect: effect.repeat_interleave(knots.shape[1], dim=1))
    derivatives = field(states.flatten(1, 2), at_knots, exogenous.flatten(0, 1).expand(field.n_models, -1, -1))
    half_dt = torch.tensor(np.diff(knots) / (2 * unit), dtype=torch.float32, device=ensemble.device)[..., None]
    damping = 1 + (half_dt * (field.decay * random_effects.rate)[:, :, None]) ** 2
    return -derivatives.view(states.shape).diff(dim=2) * half_dt / damping
