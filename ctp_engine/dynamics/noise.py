"""What is random: where patients start, how their course wanders, and how measurements scatter."""

import torch
from torch import Tensor

from ctp_engine.dynamics.field import Weights
from ctp_engine.dynamics.layout import Layout

LOGISTIC = 1.7  # a normal with this sd is closest to the standard logistic


def noise_weights(layout: Layout) -> Weights:
    states = layout.states
    covariates = layout.dose_inputs.start - states + 1
    return {
        "entry": torch.zeros(1, states),
        "entry_slopes": torch.zeros(1, covariates, states),
        "entry_sd": torch.zeros(1, 3 * states),
        "entry_links": torch.zeros(1, 3 * states, 3 * states),
        "wander": torch.zeros(1, states),
        "shared_wander": torch.full((1, states), 0.02),
        "scatter": torch.zeros(1, states - 1),
        "scatter_slope": torch.zeros(1, states - 1),
        "shared_scatter": torch.full((1, states - 1), 0.02),
        "tails": torch.zeros(1, states - 1),
    }


class Noise:
    """The distributions that `weights` stand for. A patient's vector is the states, the offsets and the log rates."""

    def __init__(self, weights: Weights, yes_no: Tensor | None, constants: bool) -> None:
        self._weights = weights
        states = weights["entry"].shape[1]
        eye = torch.eye(3 * states, device=weights["entry"].device, dtype=weights["entry"].dtype)
        observed = 1 - eye[states - 1, :states]  # the hidden confounder's scale is fixed, and it has no rate
        of_state, of_offset, of_rate = (2 * weights["entry_sd"]).clamp(-6.0, 2.0).exp().chunk(3, dim=-1)
        varies = 1.0 if constants else 1e-3
        of_rate = 0.6 * (of_rate / 3).tanh()  # beyond this, the filter's linearisation in the rate fails
        sd = torch.cat([of_state**observed, 0.25 * varies * of_offset, varies * (of_rate * observed + 1e-3)], dim=-1)
        links = eye + weights["entry_links"].tril(-1)
        self.entry_root = (sd[..., None] * links / links.norm(dim=-1, keepdim=True))[:, None]

        self.wander = _covariance(
            0.2 * (2 * weights["wander"]).clamp(-5.0, 3.0).exp(), weights["shared_wander"] * observed
        )
        self._log_scatter = (2 * weights["scatter"] - 1.2).clamp(-5.5, 1.0)[:, None]
        self._slope = 0.5 * weights["scatter_slope"].tanh()[:, None]
        shared = weights["shared_scatter"]
        if yes_no is not None:
            self._log_scatter = torch.where(yes_no[:-1], -0.1625, self._log_scatter)  # log(LOGISTIC / 2)
            self._slope, shared = self._slope * ~yes_no[:-1], shared * ~yes_no[:-1]
        self._shared = shared[:, None]
        self.freedom = 3 + (2 * weights["tails"] + 2.5).clamp(max=4.5).exp()[:, None]

    def entry_mean(self, static: Tensor, clock: Tensor) -> Tensor:
        """Where patients with these static columns, entering at this time, start. Treatments have no say."""
        state = torch.baddbmm(
            self._weights["entry"][:, None], torch.cat([static, clock], -1), self._weights["entry_slopes"]
        )
        return torch.nn.functional.pad(state, (0, 2 * state.shape[-1]))

    def scatter(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """A measurement's own sd at these values, and its loading on the error that a visit's measurements share."""
        own = torch.addcmul(self._log_scatter, self._slope, features.clamp(-2.5, 2.5)).exp()
        return own, own * self._shared


def _covariance(own: Tensor, shared: Tensor) -> Tensor:
    shared = own * shared
    return (torch.diag_embed(own**2) + shared[..., None] * shared[..., None, :])[:, None]


def interval_evidence(lower: Tensor, upper: Tensor, mean: Tensor, sd: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Minus the log probability of an interval, and the log probability's slope and minus its curvature in `mean`.

    The logistic distribution stands in for the normal: it is stable far out, and gives a yes/no feature its logit.
    """
    sharpness = LOGISTIC / sd
    low, high = (lower - mean) * sharpness, (upper - mean) * sharpness
    softplus = torch.nn.functional.softplus
    cost = softplus(low) + softplus(-high) - torch.log(1e-6 - torch.expm1(low - high))
    below, within = low.sigmoid(), high.sigmoid()
    return cost, (below + within - 1) * sharpness, (below * (1 - below) + within * (1 - within) + 2e-3) * sharpness**2


def student_cost(surprise: Tensor, freedom: Tensor) -> Tensor:
    """Minus the log density of Student's t, without its normalising constant."""
    return (freedom + 1) / 2 * torch.log1p(surprise * surprise / freedom)


def student_constant(freedom: Tensor) -> Tensor:
    return torch.lgamma(freedom / 2) - torch.lgamma((freedom + 1) / 2) + torch.log(freedom * torch.pi) / 2
