"""The terms that join the data's cost in Eq. 10: priors on the weights, sparsity, and the DAG constraint."""

import torch
from torch import Tensor

from ctp_engine.dynamics.network import Network
from ctp_engine.learning.settings import Settings

# Standard deviations of normal priors. They matter in small cohorts, which they pull towards simple linear dynamics.
_PRIORS = {
    "first": 1.0, "bias": 1.0, "second": 0.25, "skip": 0.7, "drift": 1.0, "decay": 1.0, "level": 0.3, "onset": 0.5,
    "entry_slopes": 0.3, "entry_sd": 1.0, "wander": 1.5, "shared_wander": 0.7, "scatter_slope": 0.3,
    "cross": 0.3, "shared_scatter": 0.5, "tails": 0.7, "gates": 0.3, "head": 0.3,
}  # fmt: skip
_OWN_LINK, _STATE_LINK, _OTHER_LINK = 1.0, 0.4, 0.02
_AMPLE = 180  # patients
_SLIGHT = 0.02  # below this connectivity, the log penalty acts like a plain one


def prior_precisions(network: Network) -> dict[str, Tensor]:
    """For one model, the precision of each weight's prior."""
    states = network.layout.states
    links = torch.full((3 * states, 3 * states), _OTHER_LINK)
    links[:states, :states] = _STATE_LINK
    links[torch.eye(states, dtype=torch.bool).repeat(3, 3)] = _OWN_LINK
    sds = _PRIORS | {"entry_links": links}
    return {
        name: (torch.ones(weight.shape[1:]) / sds.get(name, torch.inf) ** 2).to(weight)
        for name, weight in network.weights.items()
    }


def sparsity(network: Network, settings: Settings, open_inputs: Tensor, patients: int) -> Tensor:
    """The penalty on the edges `open_inputs` [state, input], per model and patient.

    The paper's penalty is the sum of the connectivities, which shrinks true edges as hard as false ones. Its logarithm
    is a significance test instead: an edge stays if it is about `2 * sqrt(sparsity)` standard errors from 0.
    Every product with a feature's own level must pass the same test, because a false one runs away in a forecast.
    A small cohort gets a milder test of its edges: a missed edge answers "exactly 0", and a doubtful one has bounds.
    """
    field = network.field
    if settings.penalty == "group":
        each = (field.first.square().sum(2) + field.skip.square() + field.cross.square() + 1e-10).sqrt()
    elif settings.penalty == "log":
        edges, products = (torch.log1p(size / _SLIGHT) for size in (field.connectivity(), field.cross.abs()))
        return (
            settings.sparsity
            * (min(patients / _AMPLE, 1.0) ** 0.6 * edges * open_inputs + products).sum((1, 2))
            / patients
        )
    else:
        each = field.connectivity() * (settings.penalty != "none")
    return settings.sparsity * (each * open_inputs).sum((1, 2))


def cyclicity(connectivity: Tensor) -> Tensor:
    """Eq. 7: positive if the graphs [model, node, node] have a cycle other than a self-loop, and otherwise 0.

    The exponential is `(I + A / 128) ** 128`, which has the same zeros and never waits for the device.
    """
    eye = torch.eye(connectivity.shape[-1], device=connectivity.device, dtype=connectivity.dtype)
    walks = connectivity.clamp(max=2.0) * (1 - eye) / 128
    for _ in range(7):
        walks = torch.baddbmm(walks, walks, walks, beta=2)  # (I + W)² - I, which keeps the small terms
    return walks.diagonal(dim1=-2, dim2=-1).sum(-1).log1p()


class Lagrangian:
    """Algorithm 1's multipliers, one pair per model, under the standard update with caps."""

    def __init__(self, network: Network) -> None:
        self.alpha = network.mask.new_zeros(network.models)
        self.rho = self.alpha + 0.1
        self._before = self.alpha + torch.inf

    def __call__(self, network: Network, update: bool) -> Tensor:
        features = len(network.layout.features)
        violation = cyclicity(network.field.connectivity()[:, :features, :features])
        if update:
            now = violation.detach()
            self.alpha = (self.alpha + self.rho * now).clamp(max=3.0)
            self.rho = torch.where(now > self._before / 4, 3 * self.rho, self.rho).clamp(max=10.0)
            self._before = now
        return self.alpha * violation + self.rho / 2 * violation**2
