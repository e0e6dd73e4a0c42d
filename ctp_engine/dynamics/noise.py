"""The random parts of the model: the initial distribution, the process noise and the measurement noise."""

from functools import cached_property

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.dynamics.indices import StateIndex
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.dynamics.vector_field import Weights

_BINARY_LOG_SD = -0.1625  # log(LOGISTIC_SCALE / 2), with which a yes/no feature's state is half its logit


def initial_noise_weights(space: StateSpace) -> Weights:
    index, covariates = space.state_index, space.input_index.n_static + 1  # the static columns and the time
    return {
        "initial_mean": torch.zeros(1, index.n_states),
        "initial_slopes": torch.zeros(1, covariates, index.n_states),
        "initial_sd": torch.zeros(1, index.n_augmented),
        "initial_correlation": torch.zeros(1, index.n_augmented, index.n_augmented),
        "process_noise": torch.zeros(1, index.n_states),
        "process_loading": torch.full((1, index.n_states), 0.02),
        "measurement_noise": torch.zeros(1, index.n_features),
        "measurement_slope": torch.zeros(1, index.n_features),
        "measurement_loading": torch.full((1, index.n_features), 0.02),
        "degrees_of_freedom": torch.zeros(1, index.n_features),
        "jump": torch.zeros(1, index.n_features),
    }


class NoiseModel:
    """The distributions that the unconstrained `weights` parametrise.

    Process and measurement noise each have an independent part and one factor that all features load on. Without
    `random_effects`, the variance of the offsets and rates is all but 0.
    """

    initial_cholesky: Float[Tensor, "model 1 augmented augmented"]  # of the covariance at a patient's first visit
    process_factor: Float[Tensor, "model state source"]  # times its transpose, the covariance per unit of model time
    degrees_of_freedom: Float[Tensor, "model 1 feature"]  # of the measurements' Student's t
    is_same_feature: Bool[Tensor, "feature feature"]
    jump_probability: Float[Tensor, "model 1 feature"]  # that an outlier is a jump of the state, and no error

    def __init__(
        self, weights: Weights, index: StateIndex, is_binary: Bool[Tensor, " state"] | None, random_effects: bool
    ) -> None:
        self._weights, self.index = weights, index
        eye = torch.eye(index.n_augmented, device=weights["initial_sd"].device, dtype=weights["initial_sd"].dtype)
        is_feature = eye[index.features, index.states].sum(0)  # a hidden state has a fixed scale, and no rate
        sds = (2 * weights["initial_sd"]).clamp(-6.0, 2.0).exp()
        state_sd, offset_sd, rate_sd = (sds[:, part] for part in (index.states, index.offsets, index.log_rates))
        varies = 1.0 if random_effects else 1e-3
        rate_sd = 0.6 * (rate_sd / 3).tanh()  # beyond this, the filter's linearisation in the rate fails
        sd = torch.cat([state_sd**is_feature, 0.25 * varies * offset_sd, varies * (rate_sd * is_feature + 1e-3)], -1)
        rows = eye + weights["initial_correlation"].tril(-1)
        self.initial_cholesky = (sd[..., None] * rows / rows.norm(dim=-1, keepdim=True))[:, None]

        process_sd = 0.2 * (2 * weights["process_noise"]).clamp(-5.0, 3.0).exp()
        common = process_sd * weights["process_loading"] * is_feature
        self.process_factor = torch.cat([torch.diag_embed(process_sd), common[..., None]], dim=-1)
        self.is_same_feature = eye[index.features, index.features] > 0
        self._log_sd = (2 * weights["measurement_noise"] - 1.2).clamp(-5.5, 1.0)[:, None]
        self._log_sd_slope = 0.5 * weights["measurement_slope"].tanh()[:, None]
        loading = weights["measurement_loading"]
        if is_binary is not None:
            binary = is_binary[index.features]
            self._log_sd = torch.where(binary, _BINARY_LOG_SD, self._log_sd)
            self._log_sd_slope, loading = self._log_sd_slope * ~binary, loading * ~binary
        self._loading = loading[:, None]
        self.degrees_of_freedom = 3 + (2 * weights["degrees_of_freedom"] + 2.5).clamp(max=4.5).exp()[:, None]
        self.jump_probability = (2 * weights["jump"] - 0.5).sigmoid()[:, None]

    @cached_property
    def initial_covariance(self) -> Float[Tensor, "model 1 augmented augmented"]:
        return self.initial_cholesky @ self.initial_cholesky.mT

    @cached_property
    def student_t_power(self) -> Float[Tensor, "model 1 feature"]:
        return (self.degrees_of_freedom + 1) / 2

    def initial_mean(
        self, static: Float[Tensor, "model patient static"], time: Float[Tensor, "model patient 1"]
    ) -> Float[Tensor, "model patient augmented"]:
        """The mean at the first visit, linear in the static columns and the time. The random effects have mean 0."""
        covariates = torch.cat([static, time], -1)
        state = torch.baddbmm(self._weights["initial_mean"][:, None], covariates, self._weights["initial_slopes"])
        return torch.nn.functional.pad(state, (0, self.index.n_augmented - self.index.n_states))

    def measurement_sd(self, expected: Float[Tensor, "model point feature"]) -> Float[Tensor, "model point feature"]:
        """Of both parts of `measurement_noise` together."""
        return torch.hypot(*self.measurement_noise(expected))

    def measurement_noise(
        self, features: Float[Tensor, "*knot model batch feature"]
    ) -> tuple[Float[Tensor, "*knot model batch feature"], Float[Tensor, "*knot model batch feature"]]:
        """The sd of each measurement's independent error at these values, and its loading on a visit's common error."""
        sd = torch.addcmul(self._log_sd, self._log_sd_slope, features.clamp(-2.5, 2.5)).exp()
        return sd, sd * self._loading
