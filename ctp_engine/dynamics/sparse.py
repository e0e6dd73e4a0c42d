"""The networks with only each state's parents gathered, which is quicker for a large batch on a CPU."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

MIN_BATCH = 16  # from which it pays
_CACHED_ELEMENTS = 500_000  # of the first layer's outputs, up to which a CPU's cache holds them


class SparseNetworks:
    """From a `VectorField`'s own layers. It works in place, so it has no gradient."""

    def __init__(
        self,
        weight: Float[Tensor, "model input row"],
        bias: Float[Tensor, "model 1 row"],
        output_weight: Float[Tensor, "model 1 unit state"],
    ) -> None:
        self._first, self._n_states = _SparseProduct(torch.cat([weight, bias], dim=1).mT), output_weight.shape[-1]
        of_rows = torch.cat(
            [output_weight[:, 0], bias.new_tensor([[1], [0], [1]]).repeat(len(bias), 1, self._n_states)], 1
        )
        self._second = _SparseProduct(torch.diag_embed(of_rows).flatten(1, 2).mT)
        self._turn = MIN_BATCH * max(_CACHED_ELEMENTS // bias.numel() // MIN_BATCH, 4)

    def __call__(self, inputs: Float[Tensor, "model batch input"]) -> Float[Tensor, "model batch state"]:
        outputs = inputs.new_empty(*inputs.shape[:2], self._n_states)
        for own, of_own in zip(inputs.split(self._turn, dim=1), outputs.split(self._turn, dim=1), strict=True):
            rows = self._first(pad(own.mT, (0, 0, 0, 1), value=1.0)).unflatten(1, (-1, self._n_states))
            rows[:, :-2].sigmoid_()
            rows[:, -3].mul_(rows[:, -2])
            of_own.copy_(self._second(rows.flatten(1, 2)).mT)
        return outputs


class _SparseProduct:
    """With a matrix for each model. An embedding bag is PyTorch's quickest sparse product."""

    def __init__(self, matrices: Float[Tensor, "model row column"]) -> None:
        model, _, column = kept = matrices.nonzero(as_tuple=True)
        self._columns, self._values = model * matrices.shape[2] + column, matrices[kept]
        self._offsets = pad(matrices.count_nonzero(dim=2).flatten().cumsum(0), (1, -1))

    def __call__(self, other: Float[Tensor, "model column batch"]) -> Float[Tensor, "model row batch"]:
        table = other.flatten(0, 1).contiguous()
        sums = embedding_bag(self._columns, table, self._offsets, mode="sum", per_sample_weights=self._values)
        return sums.unflatten(0, (len(other), -1))
