"""The masked per-feature networks (Eq. 3 and 4), for a batch of models at once.

    dx_k/dt = rate_k * (network_k(inputs * mask_k) + offset_k - decay_k * x_k)

A network is the sum of a linear path, a layer of tanh units, and a product of the feature's own level with a second
linear path. The product lets a cause act less, or more, as the feature nears a ceiling, which a few tanh units learn
only slowly. `rate` and `offset` are a patient's constants.
Tensors have the shape [model, patient, ...].
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ctp_engine.dynamics.layout import Layout

Weights = dict[str, Tensor]  # each with the models along its first axis

FIELD_WEIGHTS = ("first", "bias", "second", "skip", "cross", "drift", "decay", "level")
LOG_RATE = 1.2  # a rate multiplier levels off at exp(±this)
GATE = 3.0  # in the product, a feature's own level saturates at so many standard deviations
BOUND = 12.0  # no state leaves this many standard deviations


def field_weights(layout: Layout, units: int, generator: torch.Generator) -> Weights:
    """One model that starts nearly linear, with each feature drifting slowly to the cohort's mean."""
    states, inputs = layout.states, len(layout.node_of_input)
    doses = layout.dose_inputs.stop - layout.dose_inputs.start

    def normal(sd: float, *shape: int) -> Tensor:
        return sd * torch.randn(1, *shape, generator=generator)

    own = torch.eye(states, inputs)[:, None]
    skip = torch.zeros(1, states, inputs)
    skip[:, :, states - 1] = normal(0.1, states)  # without some effect, the hidden confounder would get no gradient
    return {
        "first": normal(1.0, states, units, inputs) * (0.4 * own + 0.5 / inputs**0.5),
        "bias": normal(0.7, states, units),
        "second": normal(0.03, states, units),
        "skip": skip,
        "cross": torch.zeros(1, states, inputs),
        "drift": torch.zeros(1, states),
        "decay": torch.zeros(1, states),
        "level": torch.zeros(1, states, doses),
        "onset": torch.zeros(1, doses),
    }


@dataclass(frozen=True)
class Patient:
    """A patient's constants, which have no causes."""

    offset: Tensor
    rate: Tensor

    @classmethod
    def of(cls, constants: Tensor) -> "Patient":
        offset, log_rate = constants.chunk(2, dim=-1)
        return cls(offset, (LOG_RATE * (log_rate / LOG_RATE).tanh()).exp())


class Field:
    """The derivatives of the states. `mask` [model, state, input] says which inputs each network may read.

    A treatment acts through its exposure, which follows the dose at the rate `onset`. The exposure is an input, and
    it also shifts a feature's level at once: what is measured, and what other features see, is `state + level`.
    `outside` holds the inputs that are not states: the static columns, the exposures and the clock.
    """

    def __init__(self, weights: Weights, mask: Tensor, yes_no: Tensor | None, doses: slice) -> None:
        self.models, self.states, self.units, inputs = weights["first"].shape
        self.yes_no = yes_no
        self.first = weights["first"] * mask[:, :, None]
        self.second = weights["second"]
        self.skip = weights["skip"] * mask * (1 - torch.eye(self.states, inputs, device=mask.device, dtype=mask.dtype))
        self.cross = weights["cross"] * (mask / 2)
        self.decay = 3.2 * torch.sigmoid(2 * weights["decay"] - 2.4)[:, None]  # bounded, so that fixed steps are stable
        self.levels = weights["level"] * mask[:, :, doses]
        self.onset = (2 * weights["onset"] + 1).clamp(-1.0, 3.5).exp()[:, None]
        self._doses = slice(doses.start - self.states, doses.stop - self.states)
        self._first = self.first.flatten(1, 2)
        self._bias = weights["bias"].flatten(1)[..., None]
        self._second = self.second.flatten(0, 1)[:, None]
        self._drift = weights["drift"][..., None]
        self._slopes: tuple[Tensor, Tensor] | None = None

    def visible(self, state: Tensor, outside: Tensor) -> Tensor:
        return torch.baddbmm(state, outside[..., self._doses], self.levels.mT) if self.levels.shape[-1] else state

    def level(self, exposures: Tensor) -> Tensor:
        """Each model's shift of the levels [model, ..., state] under the same `exposures` [..., dose]."""
        return (exposures.flatten(0, -2) @ self.levels.mT).unflatten(1, exposures.shape[:-1])

    def inputs(self, state: Tensor, outside: Tensor, noise: Tensor | None = None) -> Tensor:
        """Eq. 3. A yes/no feature enters as its expectation on -1..1 or, given `noise`, as a Gumbel-sigmoid draw."""
        seen = self.visible(state, outside)
        if self.yes_no is not None:
            seen = torch.where(self.yes_no, (seen if noise is None else 2 * seen + noise).tanh(), seen)
        return torch.cat([seen, outside], dim=-1)

    def drive(self, inputs: Tensor) -> Tensor:
        """The networks' outputs."""
        return self._networks(inputs)[0]

    def __call__(self, state: Tensor, patient: Patient, outside: Tensor, noise: Tensor | None = None) -> Tensor:
        return self._derivative(self.drive(self.inputs(state, outside, noise)), state, patient)

    def linearised(self, state: Tensor, patient: Patient, outside: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives, and in closed form their Jacobian [model, patient, effect, cause]."""
        inputs = self.inputs(state, outside)
        drive, *inner = self._networks(inputs)
        if self._slopes is None:
            self._slopes = self._paths(self.states)
        jacobian = self._jacobian(self._slopes, *inner)
        if self.yes_no is not None:
            jacobian = jacobian * torch.where(self.yes_no, 1 - inputs[..., : self.states] ** 2, 1.0)[..., None, :]
        jacobian = (jacobian - torch.diag_embed(self.decay)) * patient.rate[..., None]
        return self._derivative(drive, state, patient), jacobian

    def sensitivity(self, inputs: Tensor) -> Tensor:
        """The slope of each network in each input: [model, patient, state, input]."""
        return self._jacobian(self._paths(inputs.shape[-1]), *self._networks(inputs)[1:])

    def connectivity(self) -> Tensor:
        """Eq. 6, with the linear path and the product added: [model, state, input]."""
        return (self.second.abs()[..., None] * self.first.abs()).sum(2) + self.skip.abs() + self.cross.abs()

    def _networks(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        # The patients go on the last axis, where the many small products are quickest.
        columns, count = inputs.mT, inputs.shape[1]
        units = torch.baddbmm(self._bias, self._first, columns).tanh()
        units = units.view(self.models * self.states, self.units, count)
        gate, gated = (columns[:, : self.states] / GATE).tanh(), torch.bmm(self.cross, columns)
        direct = torch.baddbmm(self._drift, self.skip, columns).addcmul(gate, gated, value=GATE).view(-1, 1, count)
        return torch.baddbmm(direct, self._second, units).view(self.models, self.states, count).mT, units, gate, gated

    def _paths(self, inputs: int) -> tuple[Tensor, Tensor]:
        """The parts of the slopes in the first `inputs`: the fixed one, and those that `_jacobian` weighs."""
        own = torch.eye(*self.skip.shape[1:], device=self.skip.device, dtype=self.skip.dtype).expand_as(self.skip)
        weighed = torch.cat([self.first * self.second[..., None], torch.stack([GATE * self.cross, own], 2)], 2)
        return self.skip[..., :inputs].flatten(0, 1)[:, None], weighed[..., :inputs].flatten(0, 1)

    def _jacobian(self, paths: tuple[Tensor, Tensor], units: Tensor, gate: Tensor, gated: Tensor) -> Tensor:
        of_product = torch.stack([gate, gated * (1 - gate * gate)], dim=2).flatten(0, 1)
        jacobian = torch.baddbmm(paths[0], torch.cat([1 - units * units, of_product], dim=1).mT, paths[1])
        return jacobian.unflatten(0, (self.models, self.states)).transpose(1, 2)

    def _derivative(self, drive: Tensor, state: Tensor, patient: Patient) -> Tensor:
        return (torch.addcmul(patient.offset, self.decay, state, value=-1) + drive) * patient.rate


def relax(exposure: Tensor, dose: Tensor, onset: Tensor, step: Tensor) -> Tensor:
    """The exposure after `step` on a constant dose."""
    return dose + (exposure - dose) * torch.exp(-onset * step)
