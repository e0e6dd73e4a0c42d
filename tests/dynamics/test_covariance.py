"""The written-out adjoints, against finite differences."""

import pytest
import torch
from torch.autograd import gradcheck

from ctp_engine.dynamics.covariance import Conditioning, InverseCholesky, Propagation


def symmetric(root):
    return root @ root.mT + torch.eye(root.shape[-1])


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda root, *rest: Propagation.apply(symmetric(root), *rest)[:2], [(6, 6), (2, 6), (2, 3)]),
        (lambda root, *rest: Conditioning.apply(symmetric(root), *rest), [(6, 6), (2, 2), (2,), (2,)]),
        (lambda root: InverseCholesky.apply(symmetric(root)), [(3, 3)]),
    ],
    ids=["propagation", "conditioning", "inverse Cholesky"],
)
def test_the_gradient_is_the_difference_quotient(function, shapes):
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(2, 1, *shape, generator=generator).double().requires_grad_() for shape in shapes]
    assert gradcheck(function, inputs)
