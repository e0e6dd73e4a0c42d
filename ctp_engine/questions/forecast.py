"""The members' trajectories for one chunk of patients, on the device."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import Solver
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.extrapolation import treated_extrapolation, untreated_extrapolation
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.treated import Deviation, set_features, treated_deviation
from ctp_engine.questions.untreated import UntreatedCourse, untreated_course


@dataclass(frozen=True)
class Trajectories:
    states: Float[Tensor, "member scenario patient time feature"]
    values: Float[Tensor, "member scenario patient time feature"]  # in the table's units
    supported: Bool[Tensor, "scenario patient time feature"]
    out_of_support: Bool[Tensor, "scenario patient time feature"]  # see `Extrapolation`


@torch.inference_mode()
def forecast(
    ensemble: Ensemble,
    histories: Histories,
    times: Float[np.ndarray, "patient time"],
    plan: InterventionPlan,
    solver: Solver = "rk4",
) -> tuple[Trajectories, Trajectories]:
    """The untreated trajectories, as one scenario, and the treated ones."""
    course = untreated_course(ensemble, histories, times.max(1), solver)
    untreated = _untreated_trajectories(ensemble, course, times)
    if not len(plan.node):
        return untreated, untreated
    deviation = treated_deviation(ensemble, histories, course, plan, times.max(1), solver)
    return untreated, _treated_trajectories(ensemble, course, untreated, deviation, plan, times)


def _untreated_trajectories(
    ensemble: Ensemble, course: UntreatedCourse, times: Float[np.ndarray, "patient time"]
) -> Trajectories:
    features, outputs = ensemble.space.state_index.features, course.at(times)
    if ensemble.space.schema.treatments:
        outputs = outputs + ensemble.members.vector_field.feedthrough_of(course.exogenous.exposures.at(times))
    extrapolation = untreated_extrapolation(ensemble, course, times)
    offsets = ensemble.draws.extrapolation_offsets[:, None, None, features]
    states = (outputs[..., features] + offsets * extrapolation.widening()).contiguous()
    values = ensemble.readout.expected_values(states)
    return Trajectories(
        states[:, None], values[:, None], ~extrapolation.unsupported[None], extrapolation.out_of_support[None]
    )


def _treated_trajectories(
    ensemble: Ensemble,
    course: UntreatedCourse,
    untreated: Trajectories,
    deviation: Deviation,
    plan: InterventionPlan,
    times: Float[np.ndarray, "patient time"],
) -> Trajectories:
    features = ensemble.space.state_index.features
    change = deviation.at(times, ensemble.members.vector_field)[..., features]
    extrapolation = treated_extrapolation(ensemble, course, deviation, times)
    widening = ensemble.draws.extrapolation_offsets[:, None, None, None, features] * extrapolation.effect_widening(
        change
    )
    states = untreated.states + ensemble.support.saturate(untreated.states, change) + widening
    assigned = set_features(ensemble, plan, times, times, untreated.states[:, 0])
    states = torch.where(assigned.is_set, assigned.states, states)
    values = torch.where(assigned.is_set, assigned.values, ensemble.readout.expected_values(states))

    # Where no intervention has reached, the deviation is 0 up to rounding. The untreated cells are copied there, and
    # laid out alike so that they are summed in the same order, which makes the effect exactly 0.
    has_started = plan.affected(ensemble.reachable, np.nextafter(times, -np.inf))
    is_affected = assigned.is_set | torch.tensor(has_started, device=ensemble.device)
    return Trajectories(
        torch.where(is_affected, states, untreated.states).contiguous(),
        torch.where(is_affected, values, untreated.values).contiguous(),
        untreated.supported & ~(is_affected & extrapolation.unsupported),
        untreated.out_of_support | (is_affected & extrapolation.out_of_support),
    )
