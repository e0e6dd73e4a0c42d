"""Each member's cumulative incidence of competing events, along its own course of the features."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.dynamics.solver import STEP_SIZE, locate_steps
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.ensemble.bias_correction import hazard_regressors
from ctp_engine.questions.forecast import Forecast, Trajectories
from ctp_engine.questions.times import merged_knots

FEW_LEFT = 0.25  # the chance of being event-free below which a course describes few patients
HAZARD_STEP = STEP_SIZE / 2  # in model time; a hazard is constant within one


@dataclass(frozen=True)
class Risks:
    values: Float[Tensor, "member scenario patient time event"]
    supported: Bool[Tensor, "scenario patient time event"]

    @property
    def event_free(self) -> Float[Tensor, "member scenario patient time"]:
        return (1 - self.values.sum(-1)).clamp(min=0)


def solved_until(space: StateSpace, times: Float[np.ndarray, "patient time"]) -> Float[np.ndarray, " patient"]:
    """How far the courses must be solved for these times. A hazard is read up to a step beyond them."""
    return times.max(1) + HAZARD_STEP * space.time_scale.unit * bool(space.events)


def forecast_risks(
    forecast: Forecast, origin: Float[np.ndarray, " patient"], times: Float[np.ndarray, "patient time"]
) -> tuple[Risks, Risks]:
    """The untreated and the treated risks by `times`, for patients who are free of all events at `origin`.

    The untreated hazard is read on even steps from the origin, so no question moves them. The interventions' hazard
    ratio is read on the same steps, split where one starts or ends.
    """
    ensemble, plan, device = forecast.ensemble, forecast.plan, forecast.ensemble.device
    graphs, step_length = ensemble.graphs, HAZARD_STEP * ensemble.space.time_scale.unit
    n_steps = np.floor((times.max(1) - origin).clip(min=0) / step_length) + 1
    even = origin[:, None] + step_length * np.minimum(np.arange(n_steps.max() + 1), n_steps[:, None])
    reaches = graphs.event_paths.max((0, 2))[plan.node] & (forecast.treatment is not None)
    knots = merged_knots([even, plan.switches(reaches)], origin, even[:, -1])
    even_midpoints, midpoints = ((each[:, 1:] + each[:, :-1]) / 2 for each in (even, knots))

    untreated, treated = forecast.at(midpoints) if reaches.any() else (forecast.untreated(midpoints),) * 2
    at_midpoints = log_hazards(forecast, untreated, midpoints)[:, 0]
    is_split = not np.array_equal(even, knots)
    on_even = (
        log_hazards(forecast, forecast.untreated(even_midpoints), even_midpoints)[:, 0] if is_split else at_midpoints
    )
    elapsed = HAZARD_STEP * (torch.arange(on_even.shape[2], device=device)[:, None] + 0.5)
    assert ensemble.members.hazard is not None
    regressors = hazard_regressors(on_even, ensemble.members.hazard.log_rates, elapsed)
    patient, step = torch.arange(len(origin), device=device)[:, None], locate_steps(even, midpoints, device)[0]
    log_hazard = (on_even + (regressors * ensemble.hazard_coefficients).sum(-1))[:, None, patient, step]
    is_read = torch.tensor(graphs.risk_factors, device=device)
    without = _integrate(forecast, log_hazard, (~untreated.supported & is_read).any(-1), knots, times)
    if not reaches.any():
        return without, without

    log_ratio = log_hazards(forecast, treated, midpoints, is_treated=True) - at_midpoints[:, None]
    log_hazard = log_hazard + log_ratio * forecast.is_reached(graphs.event_paths, midpoints)
    is_set = np.zeros((plan.n_scenarios, 1, 1, len(ensemble.space.nodes)), dtype=np.bool_)
    is_set[plan.scenario[reaches], ..., plan.node[reaches]] = True
    is_read = is_read | torch.tensor(is_set[..., : len(is_read)], device=device) & untreated.supported
    treated_risks = _integrate(forecast, log_hazard, (~treated.supported & is_read).any(-1), knots, times)
    # Events compete, so a path to one changes all their risks. Elsewhere the effect must be exactly 0.
    is_affected = forecast.is_reached(graphs.event_paths.max(2, keepdims=True), times)
    values = torch.where(is_affected, treated_risks.values, without.values).contiguous()
    return without, Risks(values, without.supported & (treated_risks.supported | ~is_affected.any(0)))


def cumulative_incidence(
    hazard: Float[Tensor, "*batch patient step event"],
    knots: Float[np.ndarray, "patient knot"],
    times: Float[np.ndarray, "patient time"],
) -> Float[Tensor, "*batch patient time event"]:
    """From the first knot on, exactly, for cause-specific hazards that are constant within each step."""
    step, fraction = locate_steps(knots, times, hazard.device)
    here = (..., torch.arange(len(step), device=step.device)[:, None], step, slice(None))
    total = hazard.sum(-1, keepdim=True).clamp(min=1e-300)
    of_step = total * torch.tensor(np.diff(knots), device=hazard.device)[..., None]

    def before(each: Tensor) -> Tensor:
        return torch.nn.functional.pad(each, (0, 0, 1, -1)).cumsum(-2)

    at_stake = (-before(of_step)).exp() * hazard / total
    in_last_step = -torch.expm1(-of_step[here] * fraction[..., None]) * at_stake[here]
    return before(-torch.expm1(-of_step) * at_stake)[here] + in_last_step


def log_hazards(
    forecast: Forecast, trajectories: Trajectories, times: Float[np.ndarray, "patient time"], is_treated: bool = False
) -> Float[Tensor, "member scenario patient time event"]:
    """Per unit of model time, and before the bias correction."""
    members, space, states = forecast.ensemble.members, forecast.ensemble.space, trajectories.states
    assert members.hazard is not None
    rest = torch.cat(
        [forecast.course.at(times)[..., space.state_index.hidden], forecast.course.exogenous.at(times)], -1
    )
    if members.is_binary is not None:
        states = torch.where(members.is_binary[space.state_index.features], states.tanh(), states)
    inputs = torch.cat([states, rest[:, None].expand(*states.shape[:-1], -1)], dim=-1)
    if is_treated and forecast.treatment and (change := forecast.treatment[0].exposure_change):
        # No dose has changed before the first knot, and its decay must not be run backwards from there.
        inputs[..., space.input_index.exposures] += change.at(np.maximum(times, forecast.treatment[0].knots[:, :1]))
    return members.hazard.log_hazard(inputs.flatten(1, -2)).unflatten(1, inputs.shape[1:-1]).double()


def _integrate(
    forecast: Forecast,
    log_hazard: Float[Tensor, "member scenario patient step event"],
    is_extrapolated: Bool[Tensor, "scenario patient step"],
    knots: Float[np.ndarray, "patient knot"],
    times: Float[np.ndarray, "patient time"],
) -> Risks:
    """A risk is unsupported once its hazard has read an unsupported feature, unless few patients were left by then."""
    hazard, device = log_hazard.exp() / forecast.ensemble.space.time_scale.unit, log_hazard.device
    values = cumulative_incidence(hazard, knots, times) * (1 - 1e-12)  # so that rounding takes no sum above 1
    of_step = hazard.sum(-1) * torch.tensor(np.diff(knots), device=device)
    is_spoiled = (is_extrapolated & ((of_step - of_step.cumsum(-1)).exp().mean(0) >= FEW_LEFT)).cummax(-1).values
    step = locate_steps(knots, times, device)[0]
    is_spoiled = is_spoiled[:, torch.arange(len(step), device=device)[:, None], step]
    is_spoiled &= torch.tensor(times > knots[:, :1], device=device)
    return Risks(values.contiguous(), ~is_spoiled[..., None].expand(values.shape[1:]))
