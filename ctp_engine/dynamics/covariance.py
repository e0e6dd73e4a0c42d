"""The filter's operations on whole covariance matrices, which take most of a fit's time.

Each has its adjoint written out. Autograd would not know that the matrices are symmetric, and would fill a whole
matrix with zeros for every block that is read. Only the symmetric part of a covariance's gradient has a meaning.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

Covariance = Float[Tensor, "model patient augmented augmented"]


class Propagation(torch.autograd.Function):
    """The covariance after the states have become `transition @ augmented + noise_factor @ standard_normal`.

    The other outputs are its block of the states and, without a gradient, the cross-covariance of the new states with
    the old augmented state.
    """

    @staticmethod
    def forward(
        context: Any,
        covariance: Covariance,
        transition: Float[Tensor, "model patient state augmented"],
        noise_factor: Float[Tensor, "model patient state source"],
    ) -> tuple[Tensor, ...]:
        batch, n = transition.shape[:2], transition.shape[2]
        covariance, transition, noise_factor = _flat(covariance, transition, noise_factor)
        cross = transition.bmm(covariance)
        half = cross.bmm(transition.mT).baddbmm_(noise_factor, noise_factor.mT, beta=0.5, alpha=0.5)
        of_states, whole = half + half.mT, covariance.clone()
        whole[:, :n], whole[:, n:, :n], whole[:, :n, :n] = cross, cross[..., n:].mT, of_states
        outputs = _batched(batch, whole, of_states, cross)
        context.save_for_backward(covariance, transition, noise_factor)
        context.mark_non_differentiable(outputs[2])
        return outputs

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        (covariance, transition, noise_factor), (of_whole, of_states) = context.saved_tensors, _flat(*gradients[:2])
        n = transition.shape[1]
        rows = of_whole[:, :n] + of_whole[..., :n].mT
        block = rows[..., :n] + of_states + of_states.mT
        through_states = block.bmm(transition)
        through_all = through_states.clone()
        through_all[..., n:].add_(rows[..., n:])
        of_covariance = transition.mT.bmm(through_all.sub(through_states, alpha=0.5))
        of_covariance[:, n:, n:].add_(of_whole[:, n:, n:])
        return _batched(gradients[0].shape[:2], of_covariance, through_all.bmm(covariance), block.bmm(noise_factor))


class Conditioning(torch.autograd.Function):
    """The change of the mean, and the covariance, after the features were measured.

    `whitening` takes their innovations to the independent standard ones in `whitened`. `added_variance` then joins
    the features' variances.
    """

    @staticmethod
    def forward(
        context: Any,
        covariance: Covariance,
        whitening: Float[Tensor, "model patient feature feature"],
        whitened: Float[Tensor, "model patient feature"],
        added_variance: Float[Tensor, "model patient feature"],
    ) -> tuple[Tensor, ...]:
        batch, n = whitening.shape[:2], whitening.shape[2]
        covariance, whitening, whitened, added_variance = _flat(covariance, whitening, whitened, added_variance)
        rows, whitened = covariance[:, :n], whitened[:, None]
        gain = whitening.bmm(rows)
        updated = covariance.baddbmm(gain.mT, gain, alpha=-1)
        updated.diagonal(0, 1, 2)[:, :n].add_(added_variance)
        if any(context.needs_input_grad):
            context.save_for_backward(rows.clone(), whitening, whitened, gain)  # the other rows can be freed
        return _batched(batch, whitened.bmm(gain)[:, 0], updated)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        (rows, whitening, whitened, gain), (of_change, of_updated) = context.saved_tensors, _flat(*gradients)
        n, of_change = whitening.shape[1], of_change[:, None]
        of_gain = (whitened.mT * of_change).sub_(gain.bmm(of_updated + of_updated.mT))
        of_covariance = torch.cat([of_updated[:, :n] + whitening.mT.bmm(of_gain), of_updated[:, n:]], dim=1)
        of_whitened, of_variance = of_change.bmm(gain.mT)[:, 0], of_updated.diagonal(0, 1, 2)[:, :n]
        return _batched(gradients[0].shape[:2], of_covariance, of_gain.bmm(rows.mT), of_whitened, of_variance)


class InverseCholesky(torch.autograd.Function):
    """The inverse of a matrix's lower Cholesky factor. Products with it are quicker than triangular solves."""

    @staticmethod
    def forward(context: Any, matrix: Float[Tensor, "model patient n n"]) -> Tensor:
        eye = torch.eye(matrix.shape[-1], device=matrix.device, dtype=matrix.dtype)
        inverse = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(matrix).L, eye, upper=False).contiguous()
        context.save_for_backward(inverse, eye)
        return inverse

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        inverse, eye = context.saved_tensors
        inverse, of_inverse = _flat(inverse, gradient)
        lower = of_inverse.bmm(inverse.mT).mul_(eye / 2 - eye.cumsum(0))
        return inverse.mT.bmm(lower).bmm(inverse).view(gradient.shape)


def _flat(*tensors: Tensor) -> list[Tensor]:
    return [each.flatten(0, 1) for each in tensors]


def _batched(batch: torch.Size, *tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(each.view(batch + each.shape[1:]) for each in tensors)
