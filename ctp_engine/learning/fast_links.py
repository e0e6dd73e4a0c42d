"""Other graphs among the features that settle between visits.

Such features show only their equilibrium. It does not tell which of two comes first, nor whether a hidden cause moves
both, and yet all the starts lean to the same explanation. So half of them are given another.
"""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.ensemble.evidence import FAST_DECAY
from ctp_engine.learning.starts import StartTraining

_MAX_PARTNERS = 4  # of one feature, which keeps a wide table's graphs sparse


def with_other_orders(
    starts: NeuralODE,
    decay: Float[np.ndarray, "model state"],
    inputs: Float[Tensor, "point input"],
    training: StartTraining,
) -> NeuralODE:
    """In the later half of the starts, no hidden cause reaches a fast feature. It is linked instead to the fast ones
    that it correlates most with, and to their causes. The links follow a random order, and in the next start the
    reverse. The posterior later drops those that are not needed."""
    space, constraints, index = starts.space, training.constraints, starts.space.state_index
    fast = np.flatnonzero(((np.median(decay, axis=0) > FAST_DECAY) & ~space.is_binary)[index.features])
    if len(fast) < 2:
        return starts
    closeness = inputs[:, fast.tolist()].T.corrcoef().abs().nan_to_num().cpu().numpy()
    is_partner = np.argsort(np.argsort(-closeness)) <= _MAX_PARTNERS  # the first is the feature itself
    is_partner |= is_partner.T
    masks, hidden_node = starts.mask.cpu().numpy() > 0, space.nodes.index(HIDDEN)
    for position in range(starts.n_models - starts.n_models // 4 * 2, starts.n_models, 2):
        ranks = training.trainer.rng.random(len(fast))
        for mask, rank in zip(masks[position : position + 2], (ranks, -ranks), strict=True):
            own = np.pad(space.by_edge(mask) > 0, ((0, 1), (0, 0)))
            graph = own.copy()
            graph[fast] = is_partner @ own[fast]
            graph[np.ix_(fast, fast)] = is_partner & (rank[:, None] > rank)
            graph[fast, hidden_node] = False
            from_hidden = mask[:, index.hidden].copy()
            mask[:] = space.input_mask(constraints.completed(graph, own.astype(float)), training.settings.clock)
            mask[:, index.hidden] &= from_hidden
    return replace(starts, mask=torch.tensor(masks).to(starts.mask))
