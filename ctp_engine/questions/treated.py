"""The deviation of each member's treated course from its untreated one.

The deviation `d` obeys `d' = f(x + d) - f(x)` along the untreated course `x`. Whatever else moved that course, such as
the process noise that the visits revealed, moves the treated one alike. That makes it a counterfactual for the same
patient (abduction, action, prediction), and keeps `d` at 0 in every state that no intervention can reach.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import (
    STEP_SIZE,
    DenseOutput,
    Solver,
    count_up_to,
    locate_steps,
    solver_step,
    within_step,
)
from ctp_engine.dynamics.state_space import OPEN_END
from ctp_engine.dynamics.vector_field import RandomEffects, VectorField, exposure_after
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.exogenous import Exposures, effective_doses, exposure_rate
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.times import merged_knots
from ctp_engine.questions.untreated import UntreatedCourse


@dataclass(frozen=True)
class Deviation:
    knots: Float[np.ndarray, "patient knot"]
    solution: DenseOutput  # of each member and scenario
    exposure_change: Exposures | None  # of each scenario; None unless a treatment is set
    exogenous: Float[Tensor, "member scenario patient step exogenous"]  # under treatment, at each step's midpoint
    is_set: Bool[Tensor, "scenario patient step feature"]  # or capped, in any member
    is_affected: Bool[Tensor, "scenario patient step feature"]

    def at(
        self, times: Float[np.ndarray, "patient time"], field: VectorField
    ) -> Float[Tensor, "member scenario patient time state"]:
        """The change in the outputs: in the states, and in the treatments' feedthrough."""
        change = self.solution.at(*locate_steps(self.knots, times, self.solution.start.device))
        return change + field.feedthrough_of(self.exposure_change.at(times)) if self.exposure_change else change


class FeatureBounds(NamedTuple):
    """An `Assignment` of the features. While all members agree, their axis has length 1."""

    values: Float[Tensor, "2 member scenario patient time feature"]  # in the table's units
    states: Float[Tensor, "2 member scenario patient time feature"]

    @property
    def is_bounded(self) -> Bool[Tensor, "member scenario patient time feature"]:
        return self.values.isfinite().any(0)


def feature_bounds(
    ensemble: Ensemble,
    plan: InterventionPlan,
    active_at: Float[np.ndarray, "patient time"],
    times: Float[np.ndarray, "patient time"],
    untreated: Float[Tensor, "member patient time feature"],
) -> FeatureBounds:
    """`InterventionPlan.assignment` for the features, with each shift added to the members' `untreated` states."""
    assignment = plan.assignment(np.arange(len(ensemble.space.features)), active_at, times)
    values, is_relative = (torch.tensor(part, device=ensemble.device) for part in assignment)
    readout, remainder = ensemble.readout, untreated.new_zeros(())
    if plan.is_relative.any():
        untreated_values = readout.expected_values(untreated)
        values = torch.where(is_relative, (values + untreated_values[:, None]).clamp(*readout.limits), values)
        # Many states show the same grade or ceiling, so a shift keeps what the value does not tell about the state.
        remainder = is_relative * (untreated - readout.states_of(untreated_values))[:, None]
    states = torch.where(values.isfinite(), readout.states_of(values) + remainder, (OPEN_END * values.sign()).float())
    return FeatureBounds(values, states)


def treated_deviation(
    ensemble: Ensemble,
    histories: Histories,
    untreated: UntreatedCourse,
    plan: InterventionPlan,
    until: Float[np.ndarray, " patient"],
    solver: Solver = "rk4",
) -> Deviation:
    """The deviation from the plan's first start until at least `until`."""
    space, field, device = ensemble.space, ensemble.members.vector_field, ensemble.device
    features, exposures = space.state_index.features, space.input_index.exogenous.exposures
    sets_doses = bool((plan.node >= space.nodes.index(HIDDEN)).any())  # only treatments can be set beyond the features
    knots = treated_knots(plan, untreated, until, STEP_SIZE * space.time_scale.unit, histories if sets_doses else None)
    midpoints = (knots[:, 1:] + knots[:, :-1]) / 2
    half_steps = np.empty((len(knots), 2 * midpoints.shape[1] + 1))
    half_steps[:, ::2], half_steps[:, 1::2] = knots, midpoints

    states, untreated_exogenous = untreated.at(half_steps), untreated.exogenous.at(half_steps)
    outputs = field.output(states.flatten(1, 2), untreated_exogenous.flatten(1, 2)).view(states.shape)
    exogenous = untreated_exogenous[:, None].expand(-1, plan.n_scenarios, -1, -1, -1)
    dosed_outputs, exposure_change = outputs[:, None], None
    if sets_doses:
        exposure_change = _exposure_change(ensemble, histories, plan, knots, midpoints)
        change = exposure_change.at(half_steps)
        exogenous = exogenous.clone()
        exogenous[..., exposures] += change
        dosed_outputs = dosed_outputs + field.feedthrough_of(change)

    # A set value may jump at a knot, so each step has its own start, midpoint and end.
    stages = (2 * np.arange(midpoints.shape[1])[:, None] + np.arange(3)).ravel()
    bounds = feature_bounds(
        ensemble, plan, midpoints.repeat(3, axis=1), half_steps[:, stages], outputs[:, :, stages, features]
    )
    solution = _solve(
        ensemble,
        states,
        untreated.random_effects.rate,
        untreated_exogenous,
        exogenous,
        bounds.states - dosed_outputs[..., stages, features],
        torch.tensor(np.diff(knots) / space.time_scale.unit, dtype=torch.float32, device=device),
        solver,
    )
    reached_at = plan.earliest_starts(ensemble.graphs.paths).min(0)
    is_set = bounds.is_bounded[..., ::3, :].any(0)
    is_affected = torch.tensor(reached_at[:, :, None] <= midpoints[..., None], device=device)
    return Deviation(knots, solution, exposure_change, exogenous[..., 1::2, :], is_set, is_affected)


def _solve(
    ensemble: Ensemble,
    untreated: Float[Tensor, "member patient half_step state"],
    rate: Float[Tensor, "member patient state"],
    untreated_exogenous: Float[Tensor, "member patient half_step exogenous"],
    exogenous: Float[Tensor, "member scenario patient half_step exogenous"],
    bounds: Float[Tensor, "2 member scenario patient stage feature"],
    dt: Float[Tensor, "patient step"],
    solver: Solver,
) -> DenseOutput:
    """Integrate the deviation, projected into its `bounds` at every stage. `f(x)` is known beforehand, and takes the
    place of the patient's own offset, which cancels."""
    field, n_hidden, shape = ensemble.members.vector_field, ensemble.space.state_index.n_hidden, exogenous.shape[:3]

    def by_time(values: Tensor) -> Tensor:
        """With time as the first axis, and the scenarios' patients as one batch."""
        return values.expand(*shape, -1, -1).movedim(3, 0).flatten(2, 3).contiguous()

    negated = RandomEffects(rate.new_zeros(1), rate.new_full((1,), -1.0))
    offsets = field(untreated.flatten(1, 2), negated, untreated_exogenous.flatten(1, 2)).view(untreated.shape)
    lower, upper = (
        by_time(torch.nn.functional.pad(bound, (0, n_hidden), value=free))
        for bound, free in zip(bounds, (-OPEN_END, OPEN_END), strict=True)
    )
    lowers, uppers = lower.unbind(), upper.unbind()
    states, controls, inputs = (by_time(each).unbind() for each in (untreated[:, None], offsets[:, None], exogenous))
    rate = rate.repeat(1, shape[1], 1)

    def derivative(step: int, fraction: float | Tensor, deviation: Tensor) -> Tensor:
        state = deviation.clamp(within_step(lowers, step, fraction, 3), within_step(uppers, step, fraction, 3))
        effects = RandomEffects(within_step(controls, step, fraction), rate)
        return field(state.add_(within_step(states, step, fraction)), effects, within_step(inputs, step, fraction))

    deviation, steps = torch.zeros_like(lowers[0]), []
    for step, step_size in enumerate(dt.T.repeat(1, shape[1])[..., None]):
        start = deviation.clamp(lowers[3 * step], uppers[3 * step])
        end, quadratic = solver_step(partial(derivative, step), start, step_size, solver)
        deviation = end.clamp(lowers[3 * step + 2], uppers[3 * step + 2])
        steps.append((start, end, quadratic))
    start, end, quadratic = map(torch.stack, zip(*steps, strict=True))
    midway = start.lerp(end, 0.5).add_(quadratic, alpha=0.25).clamp_(lower[1::3], upper[1::3])
    end = end.clamp_(lower[2::3], upper[2::3])
    parts = (start, end, midway.mul_(4).sub_(start + end, alpha=2))
    return DenseOutput.of(*(each.unflatten(2, shape[1:]).movedim(0, 3) for each in parts))


def treated_knots(
    plan: InterventionPlan,
    untreated: UntreatedCourse,
    until: Float[np.ndarray, " patient"],
    step_length: float,
    histories: Histories | None,
) -> Float[np.ndarray, "patient knot"]:
    """Even steps from the first start until past `until`, aligned with the last visit and padded with the last knot.

    They are split wherever an intervention starts or ends and, given `histories`, wherever a recorded dose changes.
    """
    last_visit = untreated.last_visit
    stop = last_visit + step_length * (np.floor((until - last_visit) / step_length) + 1)
    start = np.minimum(plan.start.min(0), until)
    first_step = np.floor((start - last_visit) / step_length)
    n_steps = int(np.round((stop - last_visit) / step_length - first_step).max())
    even = last_visit[:, None] + step_length * (first_step[:, None] + np.arange(n_steps + 1))
    points = [even, plan.switches()]
    if histories is not None:
        rows = histories.padded_rows()
        dose_changes = np.diff(histories.dose[rows], axis=1, prepend=0.0).any(-1)
        points.append(np.where(dose_changes, histories.time[rows], -np.inf))
    return merged_knots(points, start, stop)


def _exposure_change(
    ensemble: Ensemble,
    histories: Histories,
    plan: InterventionPlan,
    knots: Float[np.ndarray, "patient knot"],
    midpoints: Float[np.ndarray, "patient knot-1"],
) -> Exposures:
    """The change in the exposures when the plan's doses replace the recorded ones. A dose is constant within a step."""
    space, device, names = ensemble.space, ensemble.device, ensemble.space.schema.treatments
    rows = histories.padded_rows()
    knots_so_far = count_up_to(histories.time[rows], midpoints)
    in_force = np.take_along_axis(rows, (knots_so_far - 1).clip(min=0), axis=1)
    bounds, is_relative = plan.assignment(np.array(list(map(space.nodes.index, names))), midpoints, midpoints)
    recorded = histories.recorded_dose[in_force]
    given = recorded.clip(*(bounds + is_relative * recorded))
    inputs = [
        space.exogenous_input(name, given[..., k].clip(*space.schema.columns[name].limits))
        for k, name in enumerate(names)
    ]
    planned, usual = np.concatenate(inputs, axis=-1), histories.dose[in_force][None, None]
    # An unchanged dose must give exactly 0, however the two are rounded.
    is_changed = torch.tensor(planned != usual, device=device)
    changes = (effective_doses(ensemble, planned) - effective_doses(ensemble, usual)) * is_changed
    lengths, rate = torch.tensor(np.diff(knots), dtype=torch.float32, device=device)[..., None], exposure_rate(ensemble)
    at_knots = [changes.new_zeros(len(rate), *changes[0, :, :, 0].shape)]
    for change, length in zip(changes.unbind(3)[:-1], lengths.unbind(1)[:-1], strict=True):
        at_knots.append(exposure_after(at_knots[-1], change, rate[:, 0], length))
    starts = torch.tensor(knots[:, :-1], device=device).contiguous()
    return Exposures(starts, torch.stack(at_knots, dim=3), changes, rate)
