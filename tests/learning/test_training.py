import pandas as pd
import pytest
import torch

import ctp_engine as ctp
from ctp_engine.dynamics.histories import Histories
from ctp_engine.learning.dataset import Dataset
from ctp_engine.learning.descent import Adam


def test_one_long_history_is_kept_whole_in_pieces_no_longer_than_the_others(planted, planted_model):
    long = planted(1, 2, visits=200).to_frame().assign(patient="long")
    cohort = ctp.read_cohort(pd.concat([planted(20, 1, visits=9).to_frame(), long]))
    windows = Dataset.of(Histories.of(cohort, planted_model.ensemble.space), torch.device("cpu")).loader
    assert (windows.length.max(), windows.length.sum()) == (9, 20 * 9 + 200)


def test_a_fit_takes_one_thread_and_gives_the_others_back(planted):
    during = []

    def cancel(*_):
        during.append(torch.get_num_threads())
        raise ctp.Cancelled

    torch.set_num_threads(2)
    with pytest.raises(ctp.Cancelled):
        ctp.fit(planted(20, 0), progress=cancel)
    after = torch.get_num_threads()
    torch.set_num_threads(1)
    assert (during, after) == ([1], 2)


def test_the_optimiser_is_pytorchs_adam():
    generator, weights = torch.Generator().manual_seed(0), torch.zeros(5, requires_grad=True)
    theirs, ours, own = torch.optim.Adam([weights], 0.1, betas=(0.9, 0.97)), Adam(weights.detach()), torch.zeros(5)
    for _ in range(20):
        weights.grad = torch.randn(5, generator=generator)
        theirs.step()
        own -= 0.1 * ours(weights.grad)
    torch.testing.assert_close(own, weights.detach())
