"""Answering a question for one batch of patients, on the device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.layout import Array
from ctp_engine.dynamics.solver import Solver
from ctp_engine.whatif.doubt import treated_doubt, untreated_doubt
from ctp_engine.whatif.ensemble import Ensemble
from ctp_engine.whatif.question import Plan
from ctp_engine.whatif.treated import departure, reached, set_values
from ctp_engine.whatif.untreated import untreated_course


@dataclass(frozen=True)
class Courses:
    """[member, scenario, patient, time, feature], without the members where they agree."""

    states: Tensor
    values: Tensor  # in the table's own units
    supported: Tensor
    strayed: Tensor


@torch.inference_mode()
def forecast(
    ensemble: Ensemble, histories: Histories, times: Array, plan: Plan, solver: Solver = "rk4"
) -> tuple[Courses, Courses]:
    """The untreated courses, as one scenario, and the treated ones at `times` [patient, time]."""
    layout, until = ensemble.layout, times.max(1)
    sides = ensemble.draws[:, -1, None, None, :-1]
    usual = untreated_course(ensemble, histories, until, solver)
    doubt = untreated_doubt(ensemble, usual, times)
    visible = usual.at(times)
    if layout.schema.treatments:
        exposure = usual.circumstances.exposure.at(torch.tensor(times, device=ensemble.device))
        visible = visible + ensemble.members.field.level(exposure)
    states = (visible[..., :-1] + sides * doubt.widening()).contiguous()
    untreated = Courses(
        states[:, None], ensemble.readout.natural(states)[:, None], ~doubt.unsupported[None], doubt.strayed[None]
    )
    if not len(plan.node):
        return untreated, untreated

    moved = departure(ensemble, histories, usual, plan, until, solver)
    change, dosed = moved.at(times)
    change = (change if dosed is None else change + ensemble.members.field.level(dosed))[..., :-1]
    added = treated_doubt(ensemble, usual, moved, times)
    widening = sides[:, None] * added.effect_widening(change)
    treated = untreated.states + ensemble.support.confined(untreated.states, change) + widening
    is_set, set_to, as_states = set_values(ensemble, plan, times, times, states)
    treated = torch.where(is_set, as_states, treated)
    values = torch.where(is_set, set_to, ensemble.readout.natural(treated))

    # What no intervention has reached is the untreated course itself, to the last bit, and is summed in the same order.
    touched = is_set | torch.tensor(reached(ensemble, plan, np.nextafter(times, -np.inf)), device=ensemble.device)
    return untreated, Courses(
        torch.where(touched, treated, untreated.states).contiguous(),
        torch.where(touched, values, untreated.values).contiguous(),
        untreated.supported & ~(touched & added.unsupported),
        untreated.strayed | (touched & added.strayed),
    )


def measurement_spread(ensemble: Ensemble, states: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and standard deviation of a measurement, from the members' `states`."""
    centre = states.mean(0)
    return centre, ((states - centre).square().mean(0) + ensemble.readout.scatter(centre) ** 2).sqrt()


def summary(ensemble: Ensemble, courses: Courses) -> dict[str, Tensor]:
    columns = _envelope(courses.values)
    centre, sd = measurement_spread(ensemble, courses.states)
    low, high = (ensemble.readout.measured(centre + side * sd) for side in (-ensemble.ranges[0], ensemble.ranges[1]))
    low, high = torch.minimum(low, columns["mean"]), torch.maximum(high, columns["mean"])
    return columns | {"low": low, "high": high, "supported": courses.supported, "curves": courses.values}


def effect_summary(untreated: Courses, treated: Courses) -> dict[str, Tensor]:
    differences = treated.values - untreated.values
    columns = _envelope(differences)
    agreeing = (differences * columns["mean"].sign() > 0).sum(0)
    return columns | {"agreeing": agreeing, "supported": treated.supported, "curves": differences}


def _envelope(values: Tensor) -> dict[str, Tensor]:
    least, most = values.amin(0), values.amax(0)
    # Summed as departures from the least: members that agree give exactly their value.
    return {"mean": least + (values - least).mean(0), "min": least, "max": most}
