"""Where a course leaves what the cohort covers, and how much further the members then move apart."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ctp_engine.dynamics.layout import Array
from ctp_engine.dynamics.solver import locate
from ctp_engine.whatif.ensemble import Ensemble
from ctp_engine.whatif.treated import Departure
from ctp_engine.whatif.untreated import Untreated

_DRIFT = 0.4  # standard deviations per unit of time by which dynamics that no data informs may be wrong
_MOST = 2.0
_OF_EFFECT = 0.5  # and the share of a predicted effect
_OF_FORM = 0.55  # members that agree more closely than this share of an effect may all have the wrong form of equation


@dataclass(frozen=True)
class Doubt:
    """At the times asked for: [..., patient, time, feature]."""

    strayed: Tensor  # the feature and its causes have been in a state that the cohort does not cover
    unsupported: Tensor  # that, or the same upstream
    time_outside: Tensor  # weighted by how far outside

    def widening(self) -> Tensor:
        """In standard deviations, to either side."""
        return _MOST * torch.tanh(self.time_outside * (_DRIFT / _MOST))

    def effect_widening(self, effects: Tensor) -> Tensor:
        """The same for the members' `effects` [member, ...]."""
        mean = effects.mean(0)
        too_sure = (_OF_FORM * mean.abs() - 2 * (effects - mean).abs().mean(0)).clamp(min=0)
        return self.widening() + too_sure - _OF_EFFECT * mean.abs() * torch.expm1(-self.time_outside)


def untreated_doubt(ensemble: Ensemble, usual: Untreated, times: Array) -> Doubt:
    """Past states are judged one by one, since visits pin them down. From the last visit on, doubt only grows."""
    layout, device = ensemble.layout, ensemble.device
    begins = usual.knots[:, :-1]
    distance = ensemble.support.distance(_inputs(ensemble, usual.path.begin.mean(0), usual.circumstances.at(begins)))
    ahead = torch.tensor(begins >= usual.last[:, None], device=device)[..., None]
    strayed = (distance > 1) | ((distance > 1) & ahead).cummax(-2).values
    doubt = _at(ensemble, strayed, (distance - 1) * ahead, usual.knots, times)

    uncovered = ensemble.uncovered_time(times, usual.knots[:, :1])
    late = torch.tensor(uncovered > 0, device=device)[..., None]
    beyond = np.minimum(uncovered, times - usual.last[:, None]).clip(min=0) / layout.clock.unit
    beyond_time = torch.tensor(beyond / 2, dtype=torch.float32, device=device)[..., None]
    return Doubt(doubt.strayed, doubt.unsupported | late, doubt.time_outside + beyond_time)


def treated_doubt(ensemble: Ensemble, usual: Untreated, moved: Departure, times: Array) -> Doubt:
    """The doubt that the interventions add. A feature that is set is judged by its own range alone."""
    support, begins = ensemble.support, moved.knots[:, :-1]
    course, outside = usual.at(begins).mean(0), usual.circumstances.at(begins)
    before = support.distance(_inputs(ensemble, course, outside))
    inputs = _inputs(ensemble, course + moved.path.begin.mean(0), moved.outside)
    distance = torch.where(moved.held, support.own_distance(inputs), support.distance(inputs)) * moved.reached
    return _at(ensemble, (distance > 1).cummax(-2).values, distance - before.clamp(min=1), moved.knots, times)


def _inputs(ensemble: Ensemble, states: Tensor, outside: Tensor) -> Tensor:
    field = ensemble.centre.field
    inputs = field.inputs(states.flatten(0, -2)[None], outside.flatten(0, -2)[None])[0]
    if field.yes_no is not None:  # the cohort shows certain yeses and noes, even if no inferred state is certain
        own = inputs[:, : field.states]
        inputs[:, : field.states] = torch.where(field.yes_no, own.clamp(*ensemble.support.ends[:, : field.states]), own)
    return inputs.unflatten(0, states.shape[:-1])


def _at(ensemble: Ensemble, strayed: Tensor, excess: Tensor, knots: Array, times: Array) -> Doubt:
    device = ensemble.device
    step, share = locate(torch.tensor(knots, device=device), torch.tensor(times, device=device))
    patient = torch.arange(len(step), device=device)[:, None]
    downstream = ensemble.downstream
    lengths = torch.tensor(np.diff(knots) / ensemble.layout.clock.unit, dtype=torch.float32, device=device)[..., None]
    excess = excess.clamp(0, 2)
    gained = torch.maximum(excess, (excess @ downstream).clamp(max=2) / 2) * lengths
    outside = gained.cumsum(-2)[..., patient, step, :] - (1 - share.float())[..., None] * gained[..., patient, step, :]
    strayed = strayed[..., patient, step, :]
    return Doubt(strayed, strayed.float() @ downstream > 0, outside.clamp(min=0))
