"""How far interventions move each member's course from the untreated one.

The departure `d` obeys `d' = f(x + d) - f(x)` along the untreated course `x`. Whatever else moved that course, such as
the wandering that the visits revealed, moves the treated one alike: it is the same patient, replayed.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctp_engine.dynamics.field import Patient, relax
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.layout import Array
from ctp_engine.dynamics.solver import STEP, Path, Solver, advance, locate
from ctp_engine.whatif.ensemble import Ensemble
from ctp_engine.whatif.question import Plan
from ctp_engine.whatif.untreated import Exposure, Untreated, during


@dataclass(frozen=True)
class Departure:
    knots: Array  # [patient, knot]
    path: Path  # [member, scenario, patient, step, state]
    exposure: Exposure | None  # the change in the exposures [scenario, patient, knot, dose]
    outside: Tensor  # [scenario, patient, step, input]
    held: Tensor  # [scenario, patient, step, feature]
    reached: Tensor

    def at(self, times: Array) -> tuple[Tensor, Tensor | None]:
        knots, when = (torch.tensor(part, device=self.path.begin.device) for part in (self.knots, times))
        return self.path.at(*locate(knots, when)), self.exposure.at(when) if self.exposure else None


def set_values(
    ensemble: Ensemble, plan: Plan, active_at: Array, times: Array, usual: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Which features are set [scenario, patient, time, feature], and to what: in their own units, and as states.

    A shift follows each member's untreated states `usual`; without one, the members' axis has length 1.
    """
    parts = plan.setting(np.arange(len(ensemble.layout.features)), active_at, times)
    is_set, relative, value = (torch.tensor(part, device=ensemble.device) for part in parts)
    readout = ensemble.readout
    if not plan.relative.any():
        return is_set > 0, value[None], readout.standard(value[None])
    untreated = readout.natural(usual)
    value = (value + relative * untreated[:, None]).clamp(*readout.limits)
    # Many states show the same grade or ceiling, so a shift moves the patient's own one.
    return (
        is_set > 0,
        value,
        readout.standard(value) + relative.float() * (usual - readout.standard(untreated))[:, None],
    )


def reached(ensemble: Ensemble, plan: Plan, times: Array) -> NDArray[np.bool_]:
    """Whether an intervention on a feature, or upstream of it, has started: [scenario, patient, time, feature]."""
    earliest = np.full((plan.scenarios, len(times), len(ensemble.layout.features)), np.inf)
    np.minimum.at(earliest, plan.scenario, np.where(ensemble.reach[plan.node, None] > 0, plan.start[..., None], np.inf))
    return earliest[:, :, None] <= times[..., None]


def departure(
    ensemble: Ensemble, histories: Histories, usual: Untreated, plan: Plan, until: Array, solver: Solver = "rk4"
) -> Departure:
    layout, field, device = ensemble.layout, ensemble.members.field, ensemble.device
    sets_doses = bool((plan.node >= layout.states).any())
    knots = _knots(plan, usual, until, STEP * layout.clock.unit, histories if sets_doses else None)
    middles = (knots[:, 1:] + knots[:, :-1]) / 2
    times = np.empty((len(knots), 2 * middles.shape[1] + 1))
    times[:, ::2], times[:, 1::2] = knots, middles
    lengths = torch.tensor(np.diff(knots) / layout.clock.unit, dtype=torch.float32, device=device)[..., None]

    # The untreated course rides along as scenario 0, so both sides of the difference are computed in the same way.
    course, outside = usual.at(times), usual.circumstances.at(times)
    doses = slice(layout.dose_inputs.start - layout.states, -1)
    visible = course + field.level(outside[..., doses])
    outside, shifted, exposure = outside.repeat(plan.scenarios + 1, 1, 1, 1), visible[:, None], None
    if sets_doses:
        exposure = _exposure(ensemble, histories, plan, knots, middles)
        change = exposure.at(torch.tensor(times, device=device))
        outside[1:, ..., doses] += change
        shifted = shifted + field.level(change)

    # Each step's start, middle and end, as the intervention that is in force during that step sees them.
    thirds = (2 * np.arange(middles.shape[1])[:, None] + np.arange(3)).ravel()
    is_set, _, set_to = set_values(
        ensemble, plan, middles.repeat(3, axis=1), times[:, thirds], visible[:, :, thirds, :-1]
    )
    pad = partial(torch.nn.functional.pad, pad=(0, 1, 0, 0, 0, 0, 1, 0))  # the hidden state, and scenario 0
    held = pad(is_set[:, :, ::3]).unbind(2)
    targets = pad(set_to - shifted[..., thirds, :-1]).unbind(3)
    courses, outsides = course[:, None].unbind(3), outside.flatten(0, 1).expand(field.models, -1, -1, -1).unbind(2)
    patient = Patient(*(part.repeat(1, plan.scenarios + 1, 1) for part in (usual.patient.offset, usual.patient.rate)))

    def slope(step: int, share: float | Tensor, moved: Tensor) -> Tensor:
        moved = torch.where(held[step], during(targets[3 * step : 3 * step + 3], share), moved)
        stages = slice(2 * step, 2 * step + 3)
        state = (moved + during(courses[stages], share)).flatten(1, 2)
        slopes = field(state, patient, during(outsides[stages], share)).view(moved.shape)
        return slopes - slopes[:, :1]

    moved = torch.zeros_like(targets[0])
    pieces = []
    for step, length in enumerate(lengths.unbind(1)):
        first, middle, last = targets[3 * step : 3 * step + 3]
        begin = torch.where(held[step], first, moved)
        end, bend = advance(partial(slope, step), begin, length, solver)
        moved = torch.where(held[step], last, end)
        pieces.append((begin, moved, torch.where(held[step], 4 * middle - 2 * (first + last), bend)))
    path = Path(*(torch.stack(part, dim=3)[:, 1:] for part in zip(*pieces, strict=True)))
    downstream = torch.tensor(reached(ensemble, plan, middles), device=device)
    return Departure(knots, path, exposure, outside[1:, :, 1::2], is_set[:, :, ::3], downstream)


def _knots(plan: Plan, usual: Untreated, until: Array, step: float, histories: Histories | None) -> Array:
    """Even steps from the first start until past `until`, split wherever an intervention or a recorded dose changes."""
    last = usual.last
    stop = last + step * (np.floor((until - last) / step) + 1)
    start = np.minimum(plan.start.min(0), until)
    first = np.floor((start - last) / step)
    even = last[:, None] + step * (first[:, None] + np.arange(int(np.round((stop - last) / step - first).max()) + 1))
    points = [even, plan.start.T, plan.end.T]
    if histories is not None:
        nodes = histories.nodes()
        changes = np.diff(histories.dose[nodes], axis=1, prepend=0.0).any(-1)
        points.append(np.where(changes, histories.time[nodes], -np.inf))
    knots = np.sort(np.clip(np.hstack(points), start[:, None], stop[:, None]), axis=1)
    knots[:, 1:][np.diff(knots) == 0] = np.inf
    knots = np.sort(knots, axis=1)[:, : max(np.isfinite(knots).sum(1).max(), 2)]
    return np.minimum(knots, stop[:, None])


def _exposure(ensemble: Ensemble, histories: Histories, plan: Plan, knots: Array, middles: Array) -> Exposure:
    """The change in the exposures when the plan's doses replace the recorded ones. A dose is even within a step."""
    layout, device = ensemble.layout, ensemble.device
    names, nodes = layout.schema.treatments, histories.nodes()
    place = torch.searchsorted(torch.tensor(histories.time[nodes]), torch.tensor(middles), right=True)
    rows = np.take_along_axis(nodes, (place.numpy() - 1).clip(min=0), axis=1)
    is_set, relative, value = plan.setting(np.array([layout.nodes.index(name) for name in names]), middles, middles)
    given = np.where(is_set > 0, value + relative * histories.recorded[rows], histories.recorded[rows])
    coded = [
        layout.inputs(name, given[..., k].clip(*layout.schema.columns[name].limits)) for k, name in enumerate(names)
    ]
    changes = np.concatenate(coded, axis=-1) - histories.dose[rows]
    doses = torch.tensor(changes, dtype=torch.float32, device=device)
    rate = ensemble.centre.field.onset[0, 0] / layout.clock.unit
    lengths = torch.tensor(np.diff(knots), dtype=torch.float32, device=device)[..., None]
    at_knots = [torch.zeros_like(doses[:, :, 0])]
    for dose, length in zip(doses.unbind(2)[:-1], lengths.unbind(1)[:-1], strict=True):
        at_knots.append(relax(at_knots[-1], dose, rate, length))
    return Exposure(torch.tensor(knots[:, :-1], device=device).contiguous(), torch.stack(at_knots, dim=2), doses, rate)
