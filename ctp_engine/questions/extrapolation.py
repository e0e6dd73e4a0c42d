"""Where a course leaves the cohort's support, and by how much the members are then moved apart."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.dynamics.solver import locate_steps
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.treated import Deviation
from ctp_engine.questions.untreated import UntreatedCourse

_WIDENING_RATE = 0.4  # standard deviations per unit of model time by which dynamics that no data informs may be wrong
_MAX_WIDENING = 2.0
_MAX_EXCESS = 3.0  # in radii of the support. Beyond, a state is no less known for being further out.
_EFFECT_WIDENING = 0.5  # the further share of a predicted effect that may be wrong there


@dataclass(frozen=True)
class Extrapolation:
    """How far each feature's course has been extrapolated by each of the times asked for."""

    out_of_support: Bool[Tensor, "*scenario patient time feature"]  # the feature, jointly with its parents
    unsupported: Bool[Tensor, "*scenario patient time feature"]  # the feature or an ancestor, or the time
    duration: Float[Tensor, "*scenario patient time feature"]  # model time out of support, weighted by the distance

    def widening(self) -> Float[Tensor, "*scenario patient time feature"]:
        """In standard deviations, to either side."""
        return _MAX_WIDENING * torch.tanh(self.duration * (_WIDENING_RATE / _MAX_WIDENING))

    def effect_widening(
        self, effects: Float[Tensor, "member scenario patient time feature"]
    ) -> Float[Tensor, "scenario patient time feature"]:
        """The same for an effect. Like `widening`, it is 0 wherever the answer is supported."""
        return self.widening() - _EFFECT_WIDENING * effects.mean(0).abs() * torch.expm1(-self.duration)


@dataclass(frozen=True)
class ExtrapolationSteps:
    """The same for each step of a course."""

    knots: Float[np.ndarray, "patient knot"]
    out_of_support: Bool[Tensor, "*scenario patient step feature"]
    unsupported: Bool[Tensor, "*scenario patient step feature"]
    duration: Float[Tensor, "*scenario patient step feature"]  # that the step adds

    def at(self, times: Float[np.ndarray, "patient time"]) -> Extrapolation:
        step, fraction = locate_steps(self.knots, times, self.duration.device)
        here = (..., torch.arange(len(step), device=step.device)[:, None], step, slice(None))
        duration = self.duration.cumsum(-2)[here] - (1 - fraction.float())[..., None] * self.duration[here]
        return Extrapolation(self.out_of_support[here], self.unsupported[here], duration.clamp(min=0))


def untreated_extrapolation(ensemble: Ensemble, untreated: UntreatedCourse) -> ExtrapolationSteps:
    """Past states are judged one by one, since visits determine them. From the last visit on, extrapolation adds up."""
    starts = untreated.knots[:, :-1]
    distance = ensemble.support.distance(_inputs(ensemble, untreated.solution.start, untreated.exogenous.at(starts)))
    is_future = torch.tensor(starts >= untreated.last_visit[:, None], device=ensemble.device)[..., None]
    out_of_support = (distance > 1) | ((distance > 1) & is_future).cummax(-2).values
    return _steps(ensemble, out_of_support, (distance - 1) * is_future, untreated.knots)


def with_overrun(
    ensemble: Ensemble, untreated: UntreatedCourse, in_state: Extrapolation, times: Float[np.ndarray, "patient time"]
) -> Extrapolation:
    """With the times that the cohort does not cover."""
    overrun, device = ensemble.time_out_of_support(times, untreated.first_visit[:, None]), ensemble.device
    last_visit = untreated.last_visit[:, None]
    ahead = times - last_visit
    forecast_overrun = overrun.clip(max=ahead).clip(min=0)
    duration = torch.tensor(forecast_overrun / ensemble.space.time_scale.unit / 2, dtype=torch.float32, device=device)
    unsupported = in_state.unsupported | torch.tensor(overrun > 0, device=device)[..., None]
    return Extrapolation(in_state.out_of_support, unsupported, in_state.duration + duration[..., None])


def treated_extrapolation(ensemble: Ensemble, untreated: UntreatedCourse, deviation: Deviation) -> ExtrapolationSteps:
    """What the interventions add to the untreated one. A feature that is set is judged by its own range alone."""
    support, starts = ensemble.support, deviation.knots[:, :-1]
    states = untreated.at(starts)
    untreated_distance = support.distance(_inputs(ensemble, states, untreated.exogenous.at(starts)))
    inputs = _inputs(ensemble, states[:, None] + deviation.solution.start, deviation.exogenous)
    distance = torch.where(deviation.is_set, support.marginal_distance(inputs), support.distance(inputs))
    distance = distance * deviation.is_affected
    excess = distance - untreated_distance.clamp(min=1)
    found = _steps(ensemble, (distance > 1).cummax(-2).values, excess, deviation.knots)
    # A value that no patient had spoils the answer along any member's path, however doubtful.
    paths = torch.tensor(ensemble.graphs.possible_paths[ensemble.space.state_index.features]).to(distance)
    downstream = (deviation.is_set & (distance > 1)).cummax(-2).values.float() @ paths > 0
    return replace(found, unsupported=found.unsupported | downstream)


def _inputs(
    ensemble: Ensemble,
    states: Float[Tensor, "member *batch state"],
    exogenous: Float[Tensor, "member *batch exogenous"],
) -> Float[Tensor, "*batch input"]:
    """The members' mean inputs."""
    field = ensemble.members.vector_field
    inputs = field.inputs(states.flatten(1, -2), exogenous.flatten(1, -2)).mean(0)
    if field.is_binary is not None:  # the cohort shows certain yeses and noes, even if no inferred state is certain
        outputs, ranges = inputs[:, field.index.states], ensemble.support.ranges[:, field.index.states]
        inputs[:, field.index.states] = torch.where(field.is_binary, outputs.clamp(*ranges), outputs)
    return inputs.unflatten(0, states.shape[1:-1])


def _steps(
    ensemble: Ensemble,
    out_of_support: Bool[Tensor, "*scenario patient step feature"],
    excess: Float[Tensor, "*scenario patient step feature"],
    knots: Float[np.ndarray, "patient knot"],
) -> ExtrapolationSteps:
    """From the `excess` distance beyond the support. Likely descendants inherit half of it."""
    device, features = ensemble.device, ensemble.space.state_index.features
    descendants = torch.tensor(ensemble.graphs.likely_paths[features], dtype=torch.float32, device=device)
    dt = torch.tensor(np.diff(knots) / ensemble.space.time_scale.unit, dtype=torch.float32, device=device)[..., None]
    excess = excess.clamp(0, _MAX_EXCESS)
    duration = torch.maximum(excess, (excess @ descendants).clamp(max=_MAX_EXCESS) / 2) * dt
    return ExtrapolationSteps(knots, out_of_support, out_of_support.float() @ descendants > 0, duration)
