"""Each member's course of some patients under usual care: the past that their visits imply, and then the ODE."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ctp_engine.dynamics.field import Patient, relax
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.layout import Array
from ctp_engine.dynamics.solver import STEP, Path, Solver, advance, locate
from ctp_engine.dynamics.state import infer_past
from ctp_engine.whatif.correction import correction_terms
from ctp_engine.whatif.ensemble import Ensemble


@dataclass(frozen=True)
class Exposure:
    """The exposures at `knots` [patient, knot], and the doses in force from each: [..., patient, knot, dose]."""

    knots: Tensor
    at_knots: Tensor
    doses: Tensor
    rate: Tensor  # per unit of the table's time

    def at(self, times: Tensor) -> Tensor:
        knot = (torch.searchsorted(self.knots, times.contiguous(), right=True) - 1).clamp(min=0)
        patient = torch.arange(len(knot), device=knot.device)[:, None]
        since = (times - self.knots[patient, knot])[..., None].float()
        return relax(self.at_knots[..., patient, knot, :], self.doses[..., patient, knot, :], self.rate, since)


@dataclass(frozen=True)
class Circumstances:
    """The inputs that do not depend on the states, at any time."""

    ensemble: Ensemble
    static: Tensor
    exposure: Exposure

    def at(self, times: Array) -> Tensor:
        """[patient, time, input]"""
        device = self.static.device
        clock = torch.tensor(self.ensemble.layout.clock.reading(times), dtype=torch.float32, device=device)[..., None]
        doses = self.exposure.at(torch.tensor(times, device=device)) if self.exposure.rate.numel() else clock[..., :0]
        return torch.cat([self.static[:, None].expand(-1, times.shape[1], -1), doses, clock], dim=-1)


@dataclass(frozen=True)
class Untreated:
    """The knots are a patient's nodes and then even steps: neither the question nor other patients move them."""

    knots: Array  # [patient, knot], in the table's time
    last: Array  # the last visit
    path: Path  # [member, patient, step, state]
    patient: Patient  # [member, patient, state]
    circumstances: Circumstances

    def at(self, times: Array) -> Tensor:
        device = self.path.begin.device
        return self.path.at(*locate(torch.tensor(self.knots, device=device), torch.tensor(times, device=device)))


def untreated_course(ensemble: Ensemble, histories: Histories, until: Array, solver: Solver = "rk4") -> Untreated:
    layout, device, field = ensemble.layout, ensemble.device, ensemble.members.field
    members, unit = field.models, layout.clock.unit
    draws = ensemble.draws[:, :3].flatten(1).double()
    past = infer_past(ensemble.reader, histories.on(device, torch.float64).whole(), draws)
    states, outside = past.states.float(), past.outside.float()
    nodes = histories.nodes()
    times = histories.time[nodes]
    static, exposures = outside[:, 0, : histories.static.shape[1]], outside[..., histories.static.shape[1] : -1]
    doses = torch.tensor(histories.dose[nodes], dtype=torch.float32, device=device)
    exposure = Exposure(torch.tensor(times, device=device), exposures, doses, field.onset[0, 0] / unit)
    circumstances = Circumstances(ensemble, static, exposure)

    # A member with other dynamics would have read the same visits as another offset. To first order, that offset
    # makes up the member's difference from the identified model, as far as the visits pin the offset down.
    now, outside_now = states[:, :, -1], circumstances.at(times[:, -1:])[:, 0].expand(members, -1, -1)
    centre, typical = ensemble.centre.field, now.mean(0, keepdim=True)
    plain = Patient(typical.new_zeros(()), typical.new_ones(()))
    difference = field(typical.expand_as(now), plain, outside_now) - centre(typical, plain, outside_now[:1])
    patient = Patient.of(past.constants.float())
    patient = Patient(patient.offset - past.pinned.float() * difference, patient.rate)

    count = int(max(np.ceil(((until - times[:, -1]) / (STEP * unit)).max()), 0)) + 1
    ahead = times[:, -1:] + STEP * unit / 2 * np.arange(2 * count + 1)
    stages = circumstances.at(ahead).expand(members, -1, -1, -1).unbind(2)

    def slope(step: int, share: float | Tensor, state: Tensor) -> Tensor:
        return field(state, patient, during(stages[2 * step : 2 * step + 3], share))

    future, bends, length = [now], [], now.new_full((), STEP)
    for step in range(count):
        end, bend = advance(partial(slope, step), future[-1], length, solver)
        future.append(end)
        bends.append(bend)

    # The course also wanders. Each member keeps one side of that spread, which its feature's own decay limits.
    mean_patient = Patient(patient.offset.mean(0, keepdim=True), patient.rate.mean(0, keepdim=True))
    own = centre.linearised(typical, mean_patient, outside_now[:1])[1].diagonal(dim1=-2, dim2=-1)
    pull = 2 * own.clamp(max=-0.01)[:, :, None]
    elapsed = STEP * torch.arange(1, count + 1, device=device)[:, None]
    variance = ensemble.centre.noise.wander[0, 0].diagonal() * torch.expm1(pull * elapsed) / pull
    wandering = variance.sqrt() * ensemble.draws[:, 3, None, None] * (ensemble.centre.reader == "filter")

    # Between past nodes, the way bends as the dynamics do. The divisor keeps a fast feature from overshooting.
    each = Patient(*(part.repeat_interleave(times.shape[1], dim=1) for part in (patient.offset, patient.rate)))
    slopes = field(states.flatten(1, 2), each, outside.flatten(0, 1).expand(members, -1, -1)).view(states.shape)
    steps = torch.tensor(np.diff(times) / (2 * unit), dtype=torch.float32, device=device)[..., None]
    past_bends = -slopes.diff(dim=2) * steps / (1 + (steps * (field.decay * patient.rate)[:, :, None]) ** 2)

    later = torch.stack(future[1:], dim=2)
    correction = (correction_terms(typical[0, :, None], later.mean(0), elapsed) * ensemble.correction).sum(-1)
    course = torch.cat([states, later + wandering + correction], dim=2)
    path = Path(course[:, :, :-1], course[:, :, 1:], torch.cat([past_bends, torch.stack(bends, dim=2)], dim=2))
    return Untreated(np.hstack([times, ahead[:, 2::2]]), times[:, -1], path, patient, circumstances)


def during(stages: tuple[Tensor, ...], share: float | Tensor) -> Tensor:
    """What is known at the start, middle and end of a step, at any `share` of it."""
    if not isinstance(share, Tensor):
        return stages[round(2 * share)]
    begin, middle, end = stages
    return begin + share * (end - begin + (1 - share) * (4 * middle - 2 * begin - 2 * end))
