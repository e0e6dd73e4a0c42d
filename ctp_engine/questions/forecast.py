"""The members' trajectories for one chunk of patients, on the device."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import Solver
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.format_1 import migrated_change
from ctp_engine.questions.extrapolation import Extrapolation, treated_extrapolation, untreated_extrapolation
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.plausible import PlausibleRange
from ctp_engine.questions.treated import set_features, treated_deviation
from ctp_engine.questions.untreated import untreated_course

_DISCOUNTED = 3.0  # standard deviations of the measurement noise


@dataclass(frozen=True)
class Trajectories:
    states: Float[Tensor, "member scenario patient time feature"]
    values: Float[Tensor, "member scenario patient time feature"]  # in the table's units
    supported: Bool[Tensor, "scenario patient time feature"]
    out_of_support: Bool[Tensor, "scenario patient time feature"]  # see `Extrapolation`
    is_discounted: Bool[Tensor, "patient feature"]  # the members do not believe the latest measurement


@torch.inference_mode()
def forecast(
    ensemble: Ensemble,
    histories: Histories,
    times: Float[np.ndarray, "patient time"],
    plan: InterventionPlan,
    solver: Solver = "rk4",
) -> tuple[Trajectories, Trajectories]:
    """The untreated trajectories, as one scenario, and the treated ones."""
    space, features, until = ensemble.space, ensemble.space.state_index.features, times.max(1)
    with_past = bool((np.minimum(times.min(1), plan.start.min(0, initial=np.inf)) < histories.last_time).any())
    course = untreated_course(ensemble, histories, until, with_past, solver)
    outputs = course.at(times)
    if space.schema.treatments:
        outputs = outputs + ensemble.members.vector_field.feedthrough_of(course.exogenous.exposures.at(times)[:, 0])
    extrapolation = untreated_extrapolation(ensemble, course, times)
    unconfined = (
        outputs[..., features]
        + ensemble.draws.extrapolation_offsets[:, None, None, features] * extrapolation.widening()
    )
    limits = PlausibleRange.of(ensemble, histories)
    states = limits.confine(unconfined[:, None]).contiguous()
    is_discounted = course.last_residual.abs() > _DISCOUNTED
    untreated = Trajectories(
        states,
        ensemble.readout.expected_values(states),
        ~extrapolation.unsupported[None],
        extrapolation.out_of_support[None],
        is_discounted,
    )
    if not len(plan.node):
        return untreated, untreated
    deviation = treated_deviation(ensemble, histories, course, plan, until, solver)
    change = deviation.at(times, ensemble.members.vector_field)[..., features]
    extrapolation = treated_extrapolation(ensemble, course, deviation, times)
    widening = ensemble.draws.extrapolation_offsets[:, None, None, None, features] * extrapolation.effect_widening(
        change
    )
    if ensemble.is_migrated:
        change = migrated_change(ensemble, change, untreated.states)
    states = limits.confine(unconfined[:, None] + change + widening)
    return untreated, _treated_trajectories(ensemble, untreated, states, extrapolation, plan, times)


def _treated_trajectories(
    ensemble: Ensemble,
    untreated: Trajectories,
    states: Float[Tensor, "member scenario patient time feature"],
    extrapolation: Extrapolation,
    plan: InterventionPlan,
    times: Float[np.ndarray, "patient time"],
) -> Trajectories:
    assigned = set_features(ensemble, plan, times, times, untreated.states[:, 0])
    states = torch.where(assigned.is_set, assigned.states, states)
    values = torch.where(assigned.is_set, assigned.values, ensemble.readout.expected_values(states))

    # Where no path of a member's own graph has reached, its deviation is 0 up to rounding. The untreated cells are
    # copied there, and laid out alike so that they are summed in the same order, which makes the effect exactly 0.
    reached_at = torch.tensor(plan.earliest_starts(ensemble.graphs.paths), device=ensemble.device)[:, :, :, None]
    is_affected = assigned.is_set | (reached_at < torch.tensor(times, device=ensemble.device)[..., None])
    in_any_member = is_affected.any(0)
    return Trajectories(
        torch.where(is_affected, states, untreated.states).contiguous(),
        torch.where(is_affected, values, untreated.values).contiguous(),
        untreated.supported & ~(in_any_member & extrapolation.unsupported),
        untreated.out_of_support | (in_any_member & extrapolation.out_of_support),
        untreated.is_discounted,
    )
