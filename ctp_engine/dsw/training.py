"""Training the ensemble as one batch. Each member leaves out one fold of the patients, and is validated on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from ctp_engine.cohort.windows import Windows
from ctp_engine.dsw.network import DSWNetwork
from ctp_engine.dsw.settings import EffectSettings
from ctp_engine.dsw.tensors import DecisionTensors, WindowRows, scoring_windows
from ctp_engine.dsw.weights import WEIGHT_LIMIT, stabilised_weights

FOLDS = 8
_PLANNED = 100  # steps whose batches are drawn and sent to the device together
_VALIDATION_VISITS = 6000  # per member and batch


@dataclass(frozen=True)
class Folds:
    """Which fold each patient is in, and which each member never trains on."""

    patient: Int[np.ndarray, " patient"]
    member: Int[np.ndarray, " member"]

    @classmethod
    def draw(cls, patients: int, members: int, rng: np.random.Generator) -> Self:
        count = min(FOLDS, members, patients)
        return cls(rng.permutation(patients) % count, np.arange(members) % count)

    def held_out(self, windows: Windows, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
        """Batches of rows, and which are scored, that take each member once through the windows of its own fold."""
        for group in windows.by_length():
            fold = self.patient[group.patient]
            order, sizes = np.argsort(fold, kind="stable"), np.bincount(fold, minlength=self.member.max() + 1)
            begin, size = (np.cumsum(sizes) - sizes)[self.member, None], sizes[self.member, None]
            for places in np.array_split(np.arange(size.max()), -(-size.max() * group.longest // _VALIDATION_VISITS)):
                rows, scored = group[order[(begin + places) % len(group)]].rows(device)
                yield rows, scored & torch.as_tensor(places < size, device=device).unsqueeze(1)


class Objective:
    """The weighted outcome error, plus the treatment's cross-entropy, plus the error of a next-visit forecast.

    The paper has one outcome per patient and averages the weights over the visits before it. Here each visit is a
    decision with an outcome of its own, so it carries its own weight. The forecast is an addition: every feature
    then teaches the network to track the hidden state, where the outcome alone would teach it slowly.
    """

    def __init__(
        self, tensors: DecisionTensors, settings: EffectSettings, powers: Float[np.ndarray, " member"]
    ) -> None:
        """Each member's weights are raised to its power: 0 is no weighting, and 1 the paper's."""
        self.tensors, self.settings = tensors, settings
        self.powers = torch.tensor(powers).to(tensors.inputs)[:, None, None]
        self.decided, self.given = ~tensors.treatment.isnan(), tensors.treatment.nan_to_num()
        self.share = tensors.treatment.nanmean()
        self.targets = tensors.targets.nan_to_num()
        self.measured = ~tensors.targets.isnan() & self.decided.unsqueeze(1)
        # A rarely measured outcome counts as much, in all, as one that is measured at every visit.
        self.per_outcome = 1 / self.measured[:, 0].float().mean()

    def __call__(
        self, network: DSWNetwork, rows: WindowRows, scored: Bool[Tensor, "member step batch"]
    ) -> Float[Tensor, " member"]:
        """Each member's loss, summed over its scored rows."""
        output, settings = self.tensors.run(network, rows), self.settings
        given, targets, measured = self.given[rows], self.targets[rows], self.measured[rows]
        factual = output.under(given)
        forecast = ((factual - targets).square() * measured)[..., 1:].mean(-1) / 2
        outcome = self.tensors.outcome.nll(factual[..., 0], targets[..., 0]) * measured[..., 0] * self.per_outcome
        propensity = output.logit.detach().clamp(-10, 10).sigmoid()
        outcome = outcome * stabilised_weights(given, propensity, self.share).clamp(max=WEIGHT_LIMIT) ** self.powers
        treatment = binary_cross_entropy_with_logits(output.logit, given, reduction="none") * self.decided[rows]
        loss = outcome + settings.treatment_loss * treatment + settings.forecast_loss * forecast
        assert loss.shape == scored.shape
        return (loss * scored).sum((1, 2))


def train(
    network: DSWNetwork,
    tensors: DecisionTensors,
    folds: Folds,
    settings: EffectSettings,
    effort: float,
    rng: np.random.Generator,
    powers: Float[np.ndarray, " member"],
) -> Iterator[float]:
    """Fit `network` in place, yielding the share done. A member's fold has no say in it, nor in when it stops."""
    device, windows = tensors.inputs.device, scoring_windows(tensors.starts)
    visits = int(tensors.starts[-1])
    default_steps = min(
        max(settings.passes * visits / settings.batch_visits, settings.least_steps), settings.most_steps
    )
    steps = max(round(default_steps * effort), 10)
    objective, parameters = Objective(tensors, settings, powers), list(network.parameters())
    optimiser = torch.optim.AdamW(
        parameters, betas=(0.9, 0.99), weight_decay=settings.weight_decay / default_steps, foreach=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings.learning_rate, total_steps=steps, pct_start=0.15, cycle_momentum=False, final_div_factor=4
    )
    batches = _batches(windows, folds, min(settings.batch_visits, visits), rng, device)
    for step, (rows, scored) in zip(range(1, steps + 1), batches, strict=False):
        optimiser.zero_grad()
        (objective(network, rows, scored).sum() / settings.batch_visits).backward()
        _clip_each_member(parameters)
        optimiser.step()
        schedule.step()
        yield step / steps


@torch.no_grad()
def cross_fitted(network: DSWNetwork, tensors: DecisionTensors, folds: Folds) -> Float[Tensor, "visit 3"]:
    """The propensity and both potential outcomes, each from the members that never saw the patient."""
    device = tensors.inputs.device
    totals = torch.zeros(len(tensors.inputs), 4, dtype=torch.float64, device=device)
    for rows, scored in folds.held_out(scoring_windows(tensors.starts), device):
        counted = pad(tensors.predicted(tensors.run(network, rows), rows), (0, 1), value=1.0) * scored[..., None]
        totals.index_add_(0, rows.flatten(), counted.flatten(0, 2))
    return totals[:, :3] / totals[:, 3:]


def _batches(
    windows: Windows, folds: Folds, visits: int, rng: np.random.Generator, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each member's own draw from one group of windows. Every window is equally likely to be drawn."""
    groups = [(group, max(visits // group.longest, 1)) for group in windows.by_length()]
    batches_per_group = np.array([len(group) / batch for group, batch in groups])
    while True:
        order, planned = rng.choice(len(groups), _PLANNED, p=batches_per_group / batches_per_group.sum()), {}
        for index, steps in zip(*np.unique(order, return_counts=True), strict=True):
            group, batch = groups[index]
            drawn = group[rng.integers(len(group), size=(steps, len(folds.member), batch))]
            rows, scored = drawn.rows(device)
            allowed = torch.as_tensor(folds.patient[drawn.patient] != folds.member[:, None], device=device)
            planned[index] = zip(rows, scored & allowed.unsqueeze(-2), strict=True)
        yield from (next(planned[index]) for index in order)


def _clip_each_member(parameters: list[torch.nn.Parameter]) -> None:
    """Limit the gradient's norm to 1, member by member, so that none is slowed by another's outlier."""
    gradients = [p.grad for p in parameters if p.grad is not None]
    factor = 1 / torch.cat([gradient.flatten(1) for gradient in gradients], 1).norm(dim=1).clamp(min=1.0)
    for gradient in gradients:
        gradient.mul_(_per_member(factor, gradient))


def _per_member(per_member: Tensor, like: Tensor) -> Tensor:
    return per_member.view(-1, *[1] * (like.dim() - 1))
