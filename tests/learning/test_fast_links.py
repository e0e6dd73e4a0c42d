import numpy as np
import pandas as pd
import pytest
import torch

import ctp_engine as ctp
from ctp_engine.device import CPU
from ctp_engine.learning.arguments import FitArguments
from ctp_engine.learning.context import FitContext
from ctp_engine.learning.fast_links import with_other_orders
from ctp_engine.learning.workers import Workers


def equilibria():
    """Each visit shows a new equilibrium of a -> b -> c, which c -> b -> a would give just as well. The whole chain
    drifts, or the visits could not be told from errors of measurement."""
    rng = np.random.default_rng(0)
    a, b, c = 0.4 * rng.normal(size=(3, 600))
    a += rng.normal(size=(100, 6)).cumsum(1).ravel()
    table = pd.DataFrame({"id": np.arange(600) // 6, "time": np.arange(600) % 6, "a": a, "b": a + b, "c": a + b + c})
    return ctp.read_cohort(table)


@pytest.mark.slow
def test_a_link_far_faster_than_the_visits_keeps_both_directions():
    support = ctp.fit(equilibria(), effort=0.5).votes.set_index(["cause", "effect"])["support"]
    for cause, effect in ("ab", "ba", "bc", "cb"):
        assert 0 < support[cause, effect] < 0.9


def test_half_of_the_starts_get_opposite_orders_of_the_fast_features():
    arguments = (FitArguments(0, 8, 1), ctp.Settings(), None, False, CPU, Workers(), lambda *_: None)
    context = FitContext.prepare(equilibria(), *arguments)
    starts = context.training.untrained(context.space, context.generator)
    starts = context.training.cut(starts, np.zeros(starts.mask.shape))
    inputs = torch.randn(50, starts.mask.shape[-1], generator=context.generator)
    masks = with_other_orders(starts, np.tile([0.5, 3, 3, 0, 0, 0], (8, 1)), inputs, context.training).mask
    assert torch.equal(masks[:4], starts.mask[:4])
    assert (masks[4:, 1, 2] + masks[4:, 2, 1] == 1).all()
    assert torch.equal(masks[4::2, 1, 2], masks[5::2, 2, 1])
