"""The right-hand side of the ODE: a masked network per state (Eq. 3 and 4), for a batch of models at once.

    dx_k/dt = rate_k * (network_k(inputs * mask_k) + offset_k - decay_k * x_k)

A network is the sum of a linear term, a layer of tanh units, and an interaction of the state's own value with a second
linear term. The interaction lets a cause act less, or more, as a feature nears a ceiling, which a few tanh units learn
only slowly. `rate` and `offset` are the patient's random effects.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad

from ctp_engine.dynamics.indices import InputIndex
from ctp_engine.dynamics.sparse import MIN_BATCH, SparseNetworks
from ctp_engine.dynamics.state_space import StateSpace

Weights = dict[str, Tensor]  # each with the models along its first axis

VECTOR_FIELD_WEIGHTS = (
    "input_weight", "unit_bias", "output_weight", "linear", "interaction", "intercept", "decay", "feedthrough",
)  # fmt: skip
MAX_LOG_RATE = 1.2  # a patient's log rate saturates at plus and minus this
INTERACTION_SCALE = 3.0  # in the interaction, a state's own value saturates at so many standard deviations


def initial_field_weights(space: StateSpace, units: int, generator: torch.Generator) -> Weights:
    """One model that starts nearly linear, with each feature decaying slowly to the cohort's mean."""
    index = space.input_index
    states, inputs = index.n_states, index.n_inputs

    def normal(sd: float, *shape: int) -> Tensor:
        return sd * torch.randn(1, *shape, generator=generator)

    self_loops = torch.eye(states, inputs)[:, None]
    linear = torch.zeros(1, states, inputs)
    # Without some effect, a hidden state would get no gradient.
    linear[:, :, space.state_index.hidden] = normal(0.1, states, space.state_index.n_hidden)
    return {
        "input_weight": normal(1.0, states, units, inputs) * (0.4 * self_loops + 0.5 / inputs**0.5),
        "unit_bias": normal(0.7, states, units),
        "output_weight": normal(0.03, states, units),
        "linear": linear,
        "interaction": torch.zeros(1, states, inputs),
        "intercept": torch.zeros(1, states),
        "decay": torch.zeros(1, states),
        "feedthrough": torch.zeros(1, states, index.n_exposures),
        "exposure_rate": torch.zeros(1, index.n_exposures),
    } | ({"saturation": torch.zeros(1, index.n_exposures)} if space.has_doses else {})


@dataclass(frozen=True)
class RandomEffects:
    """A patient's own offset and rate multiplier for each state. They are constant, and have no causes in the graph."""

    offset: Float[Tensor, "*batch state"]
    rate: Float[Tensor, "*batch state"]

    @classmethod
    def of(cls, unconstrained: Float[Tensor, "*batch random_effect"]) -> Self:
        """From the `random_effects` slice of an augmented state."""
        offset, log_rate = unconstrained.chunk(2, dim=-1)
        return cls(offset, (MAX_LOG_RATE * (log_rate / MAX_LOG_RATE).tanh()).exp())

    def map(self, function: Callable[[Tensor], Tensor]) -> RandomEffects:
        return RandomEffects(function(self.offset), function(self.rate))


class _Activations(NamedTuple):
    """What the Jacobian needs from a forward pass. Each tanh is a logistic function here; see `_one_layer`."""

    logistic: Float[Tensor, "model batch row state"]  # the units come first
    saturated_state: Float[Tensor, "model batch state"]
    interaction: Float[Tensor, "model batch state"]


class VectorField:
    """The time derivatives of the states. `mask` says which inputs each state's network may read.

    A treatment acts through its exposure, a first-order lag of the effective dose. The exposure is an input of the
    networks, and also has a direct feedthrough: what is measured, and what other features see, is the output
    `state + feedthrough @ exposure`.
    """

    def __init__(
        self,
        weights: Weights,
        mask: Float[Tensor, "#model state input"],
        is_binary: Bool[Tensor, " state"] | None,
        index: InputIndex,
        typical_dose: Float[Tensor, " exposure"],
    ) -> None:
        self.n_models, self.n_states, self.n_units, _ = weights["input_weight"].shape
        self.is_binary, self.index = is_binary, index
        self.input_weight = weights["input_weight"] * mask[:, :, None]
        self.output_weight = weights["output_weight"]
        self_loops = torch.eye(index.n_states, index.n_inputs, device=mask.device, dtype=mask.dtype)
        self.linear = weights["linear"] * mask * (1 - self_loops)
        self.interaction = weights["interaction"] * (mask / 2)
        self.decay = 3.2 * torch.sigmoid(2 * weights["decay"] - 2.4)[:, None]  # bounded, so that fixed steps are stable
        self._mask, self._self_loops, self.identity = mask, self_loops, self_loops[:, index.states]
        self._decay_matrix = self.identity * self.decay[:, None]
        self.feedthrough = weights["feedthrough"] * mask[:, :, index.exposures]
        self.exposure_rate = (2 * weights["exposure_rate"] + 1).clamp(-1.0, 3.5).exp()[:, None]
        self._typical_dose = typical_dose
        # From -0.1 to 0.98, so that a straight line lies inside the range and the curve has no pole.
        self._saturation = 0.44 + 0.54 * weights["saturation"].tanh() if "saturation" in weights else None
        self._weight, self._bias = self._one_layer(weights, self_loops)
        self._output_weight = pad(2 * self.output_weight, (0, 3)).mT.contiguous()[:, None]
        self._state_jacobian_factors: tuple[Tensor, Tensor] | None = None

    def __call__(
        self,
        state: Float[Tensor, "model batch state"],
        random_effects: RandomEffects,
        exogenous: Float[Tensor, "model batch exogenous"],
        logistic_noise: Float[Tensor, "model batch state"] | None = None,
    ) -> Float[Tensor, "model batch state"]:
        return self._derivative(self.networks(self.inputs(state, exogenous, logistic_noise)), state, random_effects)

    def effective_dose(
        self, dose: Float[Tensor, "*batch #model patient exposure"]
    ) -> Float[Tensor, "*batch #model patient exposure"]:
        """What the exposure tends to: pharmacology's Emax curve, from straight (saturation 0) to all or nothing (1).
        It leaves the typical dose as it is, and so a drug that is only given or not."""
        if self._saturation is None:
            return dose
        return dose / (1 + self._saturation[:, None] * (dose.abs() / self._typical_dose - 1))

    def output(
        self, state: Float[Tensor, "model batch state"], exogenous: Float[Tensor, "model batch exogenous"]
    ) -> Float[Tensor, "model batch state"]:
        """The states plus the treatments' feedthrough."""
        if not self.index.n_exposures:
            return state
        return torch.baddbmm(state, exogenous[..., self.index.exogenous.exposures], self.feedthrough.mT)

    def feedthrough_of(self, exposures: Float[Tensor, "#model *batch exposure"]) -> Float[Tensor, "model *batch state"]:
        return (exposures.flatten(1, -2) @ self.feedthrough.mT).unflatten(1, exposures.shape[1:-1])

    def inputs(
        self,
        state: Float[Tensor, "model batch state"],
        exogenous: Float[Tensor, "model batch exogenous"],
        logistic_noise: Float[Tensor, "model batch state"] | None = None,
    ) -> Float[Tensor, "model batch input"]:
        """Eq. 3. A yes/no feature enters as its expectation on -1..1 or, given noise, as a Gumbel-sigmoid draw."""
        output = self.output(state, exogenous)
        if self.is_binary is not None:
            half_logit = output if logistic_noise is None else 2 * output + logistic_noise
            output = torch.where(self.is_binary, half_logit.tanh(), output)
        return torch.cat([output, exogenous], dim=-1)

    def input_slope(self, inputs: Float[Tensor, "model batch input"]) -> Float[Tensor, "model batch state"]:
        """The derivative of each state's input in that state."""
        own = inputs[..., self.index.states]
        return torch.ones_like(own) if self.is_binary is None else torch.where(self.is_binary, 1 - own**2, 1.0)

    def networks(self, inputs: Float[Tensor, "model batch input"]) -> Float[Tensor, "model batch state"]:
        """The networks' outputs, before decay and random effects."""
        if (
            inputs.shape[1] >= MIN_BATCH
            and inputs.is_cpu
            and inputs.dtype == torch.float32
            and not torch.is_grad_enabled()
        ):
            return self._sparse(inputs)
        return self._forward(inputs)[0]

    def linearise(
        self,
        state: Float[Tensor, "model batch state"],
        random_effects: RandomEffects,
        exogenous: Float[Tensor, "model batch exogenous"],
    ) -> tuple[Float[Tensor, "model batch state"], Float[Tensor, "model batch state state"]]:
        """The derivatives and, in closed form, their Jacobian in the states: a row per effect, a column per cause."""
        inputs = self.inputs(state, exogenous)
        outputs, activations = self._forward(inputs)
        if self._state_jacobian_factors is None:
            self._state_jacobian_factors = self._jacobian_factors(self.index.states)
        jacobian = self._jacobian(self._state_jacobian_factors, activations)
        if self.is_binary is not None:
            jacobian = jacobian * self.input_slope(inputs)[..., None, :]
        jacobian = (jacobian.contiguous() - self._decay_matrix) * random_effects.rate.unsqueeze(-1)
        return self._derivative(outputs, state, random_effects), jacobian

    def input_jacobian(self, inputs: Float[Tensor, "model batch input"]) -> Float[Tensor, "model batch state input"]:
        """The Jacobian of `networks`."""
        return self._jacobian(self._jacobian_factors(slice(None)), self._forward(inputs)[1])

    def linear_terms(
        self, inputs: Float[Tensor, "model batch input"]
    ) -> dict[str, Float[Tensor, "model state batch _"]]:
        """The derivative of `networks` in each of the weights that it is linear in."""
        logistic, saturated, _ = self._forward(inputs)[1]
        read = inputs[:, None] * self._mask[:, :, None]
        return {
            "output_weight": 2 * logistic[:, :, : self.n_units].permute(0, 3, 1, 2) - 1,
            "linear": read * (1 - self._self_loops[:, None]),
            "interaction": read * INTERACTION_SCALE * (saturated.mT[..., None] - 0.5),
            "intercept": torch.ones_like(read[..., :1]),
        }

    def connectivity(self) -> Float[Tensor, "model state input"]:
        """Eq. 6, the sum of absolute path weights, with the linear term and the interaction added."""
        through_units = (self.output_weight.abs()[..., None] * self.input_weight.abs()).sum(2)
        return through_units + self.linear.abs() + self.interaction.abs()

    def _one_layer(self, weights: Weights, self_loops: Tensor) -> tuple[Tensor, Tensor]:
        """One affine map from the inputs to each state's units, own value, interaction and linear term.

        It is scaled for `tanh(x) = 2 * sigmoid(2 * x) - 1`, since the logistic function is up to three times quicker.
        """
        interaction, own = INTERACTION_SCALE * self.interaction, self_loops.expand_as(self.linear)
        others = torch.stack([2 / INTERACTION_SCALE * own, 2 * interaction, self.linear - interaction], dim=2)
        weight = torch.cat([2 * self.input_weight, others], dim=2).permute(0, 3, 2, 1).flatten(2)
        intercept = (weights["intercept"] - self.output_weight.sum(-1))[..., None]
        bias = torch.cat([2 * weights["unit_bias"], pad(intercept, (2, 0))], dim=2)
        return weight.contiguous(), bias.mT.flatten(1)[:, None]

    @cached_property
    def _sparse(self) -> SparseNetworks:
        return SparseNetworks(self._weight, self._bias, self._output_weight[:, :, : self.n_units])

    def _forward(self, inputs: Tensor) -> tuple[Tensor, _Activations]:
        rows = torch.baddbmm(self._bias, inputs, self._weight).view(*inputs.shape[:2], -1, self.n_states)
        logistic = rows.sigmoid()  # of all the rows, which is quicker than of a part
        saturated, interaction = logistic.select(2, -3), rows.select(2, -2)
        outputs = torch.linalg.vecdot(logistic, self._output_weight, dim=2).add_(rows.select(2, -1))
        return outputs.addcmul_(saturated, interaction), _Activations(logistic, saturated, interaction)

    def _jacobian_factors(self, inputs: slice) -> tuple[Tensor, Tensor]:
        """The Jacobian in these inputs is `constant + coefficients @ basis`, and only the coefficients depend on the
        state. This gives the constant and the basis."""
        rows = self._weight[:, inputs].unflatten(2, (-1, self.n_states)).permute(0, 3, 2, 1)
        basis = rows[:, :, :-1] * pad(2 * self.output_weight, (0, 2), value=1.0)[..., None]
        return rows[:, :, -1].flatten(0, 1)[:, None], basis.flatten(0, 1).contiguous()

    def _jacobian(self, factors: tuple[Tensor, Tensor], activations: _Activations) -> Tensor:
        (constant, basis), (logistic, saturated, interaction) = factors, activations
        units = logistic[:, :, : self.n_units]
        of_own = torch.addcmul(saturated, saturated, saturated, value=-1) * interaction
        parts = [torch.addcmul(units, units, units, value=-1), torch.stack([of_own, saturated], dim=2)]
        coefficients = torch.cat(parts, dim=2).permute(0, 3, 1, 2).contiguous().flatten(0, 1)
        return torch.baddbmm(constant, coefficients, basis).unflatten(0, (self.n_models, -1)).transpose(1, 2)

    def _derivative(self, outputs: Tensor, state: Tensor, random_effects: RandomEffects) -> Tensor:
        return outputs.add_(random_effects.offset).addcmul_(self.decay, state, value=-1) * random_effects.rate


def exposure_after(
    exposure: Float[Tensor, "*#batch exposure"],
    dose: Float[Tensor, "*#batch exposure"],
    rate: Float[Tensor, "*#batch exposure"],
    elapsed: Float[Tensor, "*#batch 1"],
) -> Float[Tensor, "*batch exposure"]:
    """The solution of `exposure' = rate * (dose - exposure)` under a constant dose."""
    return dose + (exposure - dose) * torch.exp(-rate * elapsed)
