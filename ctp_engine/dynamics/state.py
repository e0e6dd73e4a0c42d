"""Who a patient is, given all their visits: one plausible past for each member."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ctp_engine.dynamics.encoder import decode, encode, entry_vector, outside_inputs
from ctp_engine.dynamics.filter import run_filter, smooth
from ctp_engine.dynamics.histories import Batch
from ctp_engine.dynamics.network import Network

_REACH = 1.1  # in standard deviations: the envelope of 16 plain draws would hold only 88% of the truth


@dataclass(frozen=True)
class Past:
    states: Tensor  # [draw, patient, node, state]
    constants: Tensor  # [draw, patient, constant]
    outside: Tensor  # [patient, node, input]
    pinned: Tensor  # [patient, state]: the share of each offset's variance that the visits explained


@torch.no_grad()
def infer_past(network: Network, batch: Batch, draws: Tensor) -> Past:
    """The pasts of one model's patients that lie `draws` [draw, vector] standard deviations from the likeliest.

    A draw keeps its place in the belief from node to node, so each past is as smooth as the belief itself.
    """
    states, noise = network.layout.states, network.noise
    if network.reader == "encoder":
        mean, sd = encode(network.weights, batch)
        shape = (len(draws), mean.shape[1])
        entry = torch.cat([entry_vector(noise, batch, mean + sd * draw) for draw in draws], dim=1)
        outside = outside_inputs(network.field, batch)
        course = decode(network.field, entry, *(part.repeat(1, 1, len(draws), 1) for part in (outside, batch.step)))
        return Past(
            course[:, 0].unflatten(1, shape).permute(1, 2, 0, 3),
            entry[0, :, states:].unflatten(0, shape),
            outside[:, 0].transpose(0, 1),
            (1 - sd[0, :, states : 2 * states] ** 2).clamp(0, 1),
        )
    stops = run_filter(network.field, noise, batch, keep=True)[1]
    beliefs = smooth(stops, states)
    last = beliefs[-1]
    means = torch.cat([belief.mean[..., :states] for belief in beliefs])
    covariances = torch.cat([belief.covariance[..., :states, :states] for belief in beliefs])
    course = means[..., None] + _root(covariances) @ draws[:, :states].T
    constants = last.mean[0, :, states:, None] + _root(last.covariance[0])[:, states:] @ draws.T
    left = last.covariance[0].diagonal(dim1=-2, dim2=-1) / (noise.entry_root[0] ** 2).sum(-1)
    outside = torch.cat([stop.outside for stop in stops]).transpose(0, 1)
    return Past(course.permute(3, 1, 0, 2), constants.permute(2, 0, 1), outside, 1 - left[:, states : 2 * states])


def _root(covariance: Tensor) -> Tensor:
    return torch.linalg.cholesky_ex(
        covariance + torch.diag_embed(1e-5 * covariance.diagonal(dim1=-2, dim2=-1) + 1e-9)
    ).L


def member_draws(members: int, states: int, generator: torch.Generator) -> Tensor:
    """Each member's fixed place in a patient's uncertainty: [member, kind, state].

    The kinds are the state, the offset, the log rate, the future wandering, and the side to which it errs where the
    cohort is silent. With plain random numbers, one feature's band would be half as wide as another's by luck. So
    each feature's first four kinds are centred, uncorrelated and of equal length, and of many such sets the one that
    reaches most evenly in all directions is kept.
    """
    draws = torch.randn(states, 48, members, 4, generator=generator, dtype=torch.float64)
    for _ in range(12):
        draws = draws / draws.norm(dim=-1, keepdim=True).clamp(min=1e-9)
        draws = draws - draws.mean(-2, keepdim=True)
        if members > 4:
            draws = torch.linalg.qr(draws).Q
        draws = draws / draws.square().mean(-2, keepdim=True).sqrt().clamp(min=1e-9)
    directions = torch.nn.functional.normalize(torch.randn(4, 256, generator=generator, dtype=torch.float64), dim=0)
    best = (draws @ directions).amax(-2).std(-1).argmin(-1)
    sides = torch.linspace(-1, 1, members)[torch.rand(members, states, generator=generator).argsort(0)] * (members > 1)
    return torch.cat([draws[torch.arange(states), best].permute(1, 2, 0).float() * _REACH, sides[:, None]], dim=1)
