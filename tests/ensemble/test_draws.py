import torch

from ctp_engine.ensemble.draws import MemberDraws

CPU = torch.device("cpu")


def test_the_members_draws_are_centred_uncorrelated_and_equally_wide():
    draws = MemberDraws.sample(16, 3, torch.Generator().manual_seed(0), CPU).values[:, :4].permute(2, 0, 1)
    torch.testing.assert_close(draws.mean(1), torch.zeros(3, 4))
    torch.testing.assert_close(draws.mT @ draws / 16, torch.eye(4).expand(3, -1, -1))
