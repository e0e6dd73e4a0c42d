"""The terms that join the likelihood in Eq. 10: priors on the weights, sparsity, and the acyclicity constraint."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.vector_field import Weights
from ctp_engine.learning.settings import Settings

# Standard deviations of normal priors. They matter in small cohorts, which they pull towards simple linear dynamics.
_PRIOR_SDS = {
    "input_weight": 1.0,
    "unit_bias": 1.0,
    "output_weight": 0.12,
    "linear": 0.7,
    "interaction": 0.12,
    "intercept": 1.0,
    "decay": 1.0,
    "feedthrough": 0.3,
    "exposure_rate": 0.5,
    "saturation": 1.0,
    "initial_slopes": 0.3,
    "initial_sd": 1.0,
    "process_noise": 1.5,
    "process_loading": 0.7,
    "measurement_slope": 0.3,
    "measurement_loading": 0.5,
    "degrees_of_freedom": 0.7,
    "jump": 0.5,
    "hazard_weight": 0.7,
    "hazard_curvature": 0.5,
    "hazard_baseline": 0.3,
    "hazard_intercept": 2.0,
    "lstm_weight": 0.3,
    "head_weight": 0.3,
}
# The same for the initial correlations: of a state with its own random effects, of two states, and of all else.
_WITHIN_STATE_SD, _BETWEEN_STATES_SD, _OTHER_CORRELATION_SD = 1.0, 0.25, 0.02
_LOG_PENALTY_SCALE = 0.02  # below this connectivity, the log penalty acts like an L1 penalty
_MULTIPLIER_INTERVAL = 15  # steps between updates of the augmented Lagrangian
_REFERENCE_PATIENTS = 100  # the size of cohort for which `Settings.sparsity` is stated
_PATIENTS_AT_FULL_BAR = 300  # the default bar is then above 5 standard errors, and a higher one drops weak true edges


def prior_precisions(model: NeuralODE) -> Weights:
    """The precision of each weight's prior, without the models' axis."""
    index = model.space.state_index
    correlation = torch.full((index.n_augmented, index.n_augmented), _OTHER_CORRELATION_SD)
    correlation[index.states, index.states] = _BETWEEN_STATES_SD
    correlation[index.hidden, index.features] = 0.7
    state_of = torch.arange(index.n_augmented) % index.n_states
    correlation[state_of[:, None] == state_of] = _WITHIN_STATE_SD
    sds = _PRIOR_SDS | {"initial_correlation": correlation}
    return {
        name: (torch.ones(weight.shape[1:]) / sds.get(name, torch.inf) ** 2).to(weight)
        for name, weight in model.weights.items()
    }


def sparsity_penalty(
    model: NeuralODE, settings: Settings, penalised: Float[Tensor, "#model state input"], patients: float
) -> Float[Tensor, " model"]:
    """The penalty on the `penalised` inputs, per patient.

    The paper's penalty is the sum of the connectivities, which shrinks true edges as hard as false ones. Its logarithm
    is a significance test instead: an edge stays if it is about `2 * sqrt(sparsity)` standard errors from 0. The bar
    rises with the cohort's size, since in a large one a slight misfit is significant too.
    Every interaction must pass the same test, because a false one runs away in a forecast.
    """
    field = model.vector_field
    if settings.penalty == "log":
        sizes = (field.connectivity(), field.interaction.abs())
        edges, interactions = (torch.log1p(size / _LOG_PENALTY_SCALE) for size in sizes)
        growth = math.sqrt(min(patients, _PATIENTS_AT_FULL_BAR) / _REFERENCE_PATIENTS)
        return settings.sparsity * (growth * edges * penalised + interactions).sum((1, 2)) / patients
    if settings.penalty == "group":
        size = (field.input_weight.square().sum(2) + field.linear.square() + field.interaction.square() + 1e-10).sqrt()
    else:
        size = field.connectivity() * (settings.penalty != "none")
    return settings.sparsity * (size * penalised).sum((1, 2))


def cyclicity(connectivity: Float[Tensor, "model node node"]) -> Float[Tensor, " model"]:
    """Eq. 7, the NOTEARS constraint: positive if a graph has a cycle other than a self-loop, and otherwise 0.

    The matrix exponential is `(I + A / 128) ** 128`, which has the same zeros and never waits for the device.
    """
    eye = torch.eye(connectivity.shape[-1], device=connectivity.device, dtype=connectivity.dtype)
    walks = connectivity.clamp(max=2.0) * (1 - eye) / 128
    for _ in range(7):
        walks = torch.baddbmm(walks, walks, walks, beta=2)  # (I + W)² - I, which keeps the small terms
    return walks.diagonal(dim1=-2, dim2=-1).sum(-1).log1p()


class AugmentedLagrangian:
    """Algorithm 1's multiplier `alpha` and penalty `rho` for each model, under the standard update with caps."""

    def __init__(self, model: NeuralODE) -> None:
        self._state = model.mask.new_tensor([[0.0], [0.1], [torch.inf]]).repeat(1, model.n_models)

    def __call__(self, model: NeuralODE, update: Bool[Tensor, ""]) -> Float[Tensor, " model"]:
        features, (alpha, rho, last_violation) = model.space.state_index.features, self._state
        violation = cyclicity(model.vector_field.connectivity()[:, features, features])
        now = violation.detach()
        raised = torch.where(now > last_violation / 4, 3 * rho, rho)
        updated = torch.stack([(alpha + rho * now).clamp(max=3.0), raised.clamp(max=10.0), now])
        alpha, rho, _ = self._state.copy_(torch.where(update, updated, self._state))
        return alpha * violation + rho / 2 * violation**2


@dataclass(frozen=True)
class GraphPenalty:
    """The sparsity penalty, which grows during the `warm_up`, and after it the acyclicity constraint."""

    settings: Settings
    penalised: Float[Tensor, "#model state input"]
    patients: float
    warm_up: float = 0.0  # in steps
    lagrangian: AugmentedLagrangian | None = None

    def __call__(self, models: NeuralODE, step: Float[Tensor, ""]) -> Float[Tensor, " model"]:
        loss = sparsity_penalty(models, self.settings, self.penalised, self.patients)
        if self.warm_up:
            loss = loss * (step / self.warm_up).clamp(max=1.0)
        if self.lagrangian:
            is_warm = step >= self.warm_up
            loss = loss + is_warm * self.lagrangian(models, update=is_warm & (step % _MULTIPLIER_INTERVAL == 0))
        return loss
