"""Solving a plan whose interventions depend on each member's own course: those that wait for a level, and caps."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import STEP_SIZE, Solver
from ctp_engine.questions.forecast import Forecast, TreatedTrajectories
from ctp_engine.questions.levels import first_passage
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.times import merged_knots

_JUST_BEFORE = 1e-6  # in model time
_AT_LIMIT = 1e-5  # standard deviations


def solve_plan(
    untreated: Forecast,
    histories: Histories,
    plan: InterventionPlan,
    until: Float[np.ndarray, " patient"],
    solver: Solver = "rk4",
) -> Forecast:
    """A level can only be passed under what has started before it, so each round finds the next one of each member and
    scenario, and solves again."""
    forecast = untreated.treated(histories, plan, until, solver)
    first_piece = [int((plan.trigger == level).argmax()) for level in range(len(plan.levels))]
    scenario, start = plan.scenario[first_piece], plan.start[first_piece]
    for _ in range(np.bincount(scenario).max(initial=0)):
        times = watched_times(forecast, np.minimum(start.min(0), until), until)
        values = forecast.at(times)[1].values.cpu().numpy()
        found = np.stack(
            [
                first_passage(
                    level.sign * (values[:, own % values.shape[1], ..., level.position] - level.value), times, begin
                )
                for level, own, begin in zip(plan.levels, scenario, start, strict=True)
            ],
            axis=1,
        )
        found = np.where(np.isfinite(plan.passed_at), np.inf, found)
        is_next = np.stack(
            [found[:, level] <= found[:, scenario == own].min(1) for level, own in enumerate(scenario)], 1
        )
        plan = replace(plan, passed_at=np.minimum(plan.passed_at, np.where(is_next, found, np.inf)))
        forecast = forecast.treated(histories, plan, until, solver)
    return _with_binding_times(forecast, until)


def watched_times(
    forecast: Forecast, since: Float[np.ndarray, " patient"], until: Float[np.ndarray, " patient"]
) -> Float[np.ndarray, "patient time"]:
    """Times between which the courses are nearly straight, to the end of the solver's step that holds `until`. They are
    even steps from the last visit, and both sides of each moment at which an intervention can make a course jump."""
    unit, last_visit, switches = (
        forecast.ensemble.space.time_scale.unit,
        forecast.course.last_visit,
        forecast.plan.switches(),
    )
    first, last = (np.floor((each - last_visit) / (STEP_SIZE * unit)) for each in (since, until))
    steps = first[:, None] + np.arange(2 * (last - first).max() + 3) / 2
    stop = np.maximum(last_visit + STEP_SIZE * unit * (last + 1) - _JUST_BEFORE * unit, since)
    return merged_knots(
        [last_visit[:, None] + STEP_SIZE * unit * steps, switches, switches - _JUST_BEFORE * unit], since, stop
    )


def _with_binding_times(forecast: Forecast, until: Float[np.ndarray, " patient"]) -> Forecast:
    """So that a cap changes exactly nothing in a member whose course has not met it."""
    plan, space = forecast.plan, forecast.ensemble.space
    caps = np.flatnonzero(plan.is_cap & (plan.node < len(space.features)))
    if not len(caps) or forecast.treatment is None:
        return forecast
    times = watched_times(forecast, np.minimum(plan.start[caps].min(0), until), until)
    treated = forecast.at(times)[1]
    assert isinstance(treated, TreatedTrajectories)
    is_met = ((treated.bounds.states - treated.states).abs() < _AT_LIMIT).any(0).cpu().numpy()
    binds_at = plan.binds_at.repeat(len(is_met), axis=0)
    for cap in caps:
        scenario, node, start = plan.scenario[cap], plan.node[cap], plan.start[cap, :, None]
        has_started = times >= start
        is_binding = is_met[:, scenario, ..., node] & has_started
        binds_at[:, cap] = np.where(is_binding, times - _JUST_BEFORE * space.time_scale.unit, np.inf).min(-1)
    return replace(forecast, plan=replace(plan, binds_at=binds_at))
