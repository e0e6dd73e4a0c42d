"""The gradient and the Fisher information of one model's marginal likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ctp_engine.device import chunk_elements
from ctp_engine.dynamics.batches import BatchLoader
from ctp_engine.dynamics.neural_ode import NeuralODE

_CHUNK_ELEMENTS = 8_000_000  # of covariance, over a chunk's knots


@dataclass(frozen=True)
class Scores:
    """Gradients of the negative log likelihood, as flat vectors."""

    by_patient: Float[np.ndarray, "patient parameter"]
    randomised: Float[np.ndarray, "sample parameter"]
    """With each innovation's term multiplied by a random sign. The innovations are uncorrelated, so `randomised.T @
    randomised` estimates the Fisher information, and has full rank where a cohort has few patients."""


def likelihood_scores(
    model: NeuralODE,
    names: Sequence[str],
    loader: BatchLoader,
    windows: Int[np.ndarray, " window"],
    samples: int,
    generator: torch.Generator | None,
) -> Scores:
    """For one model, in its mask and then in the weights of these `names`, with about so many randomised `samples`.

    Each window gets a copy of the model, so that one backward pass gives every window's own gradient.
    """
    lengths, most = loader.length, chunk_elements(loader.device, _CHUNK_ELEMENTS)
    windows, repeats = windows[np.argsort(lengths[windows], kind="stable")], max(round(samples / len(windows)), 1)
    elements = int(lengths[windows].sum()) * model.space.state_index.n_augmented**2
    by_patient: list[np.ndarray] = []
    randomised: list[np.ndarray] = []
    for chunk in np.array_split(windows, min(-(-elements // most), len(windows))):
        copies = model.select([0] * len(chunk))
        leaves = [each.requires_grad_() for each in (copies.mask, *(copies.weights[name] for name in names))]
        batch = next(loader.batches(chunk[None, :, None]))
        nll = torch.stack([step.nll for step in copies.filter(batch)])
        signs = torch.randint(2, (repeats, *nll.shape), generator=generator, dtype=torch.int8).to(nll) * 2 - 1
        # On a small cohort, one backward pass serves many sets of signs.
        passes = torch.stack([torch.ones_like(nll), *signs]).split(max(most // elements, 1))
        plain, *others = np.concatenate([_gradients(nll, leaves, each) for each in passes])
        by_patient.append(plain)
        randomised += others
    return Scores(np.concatenate(by_patient), np.concatenate(randomised) / np.float32(repeats**0.5))


def _gradients(
    nll: Float[Tensor, "knot window 1 outcome"],
    leaves: list[Tensor],
    signs: Float[Tensor, "sign knot window 1 outcome"],
) -> Float[np.ndarray, "sign window parameter"]:
    def backward(of_terms: Tensor) -> Tensor:
        gradients = torch.autograd.grad(nll, leaves, of_terms, retain_graph=True, materialize_grads=True)
        return torch.cat([each.flatten(1) for each in gradients], dim=1).nan_to_num(0, 0, 0)

    return (torch.vmap(backward)(signs) if len(signs) > 1 else backward(signs[0])[None]).cpu().numpy()
