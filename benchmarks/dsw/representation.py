"""TARNet, BNN and counterfactual regression as one network: a shared representation, heads, and a balance penalty."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from benchmarks.dsw.task import Answer, Task

_WIDTH, _BATCH, _STEPS, _CHECK = 32, 128, 1200, 50
_PENALTY = 0.1


def linear(untreated: Tensor, treated: Tensor) -> Tensor:
    return (untreated.mean(0) - treated.mean(0)).square().sum()


def mmd(untreated: Tensor, treated: Tensor) -> Tensor:
    """The squared maximum mean discrepancy under a Gaussian kernel."""

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        return torch.exp(-torch.cdist(a, b).square()).mean()

    return kernel(untreated, untreated) + kernel(treated, treated) - 2 * kernel(untreated, treated)


def wasserstein(untreated: Tensor, treated: Tensor) -> Tensor:
    """The cost of a transport plan from Sinkhorn's iterations, with no gradient through the plan."""
    cost = torch.cdist(untreated, treated)
    kernel, columns = torch.exp(-10 * cost.detach()), torch.ones(len(treated))
    for _ in range(10):
        rows = 1 / (len(untreated) * kernel @ columns)
        columns = 1 / (len(treated) * rows @ kernel)
    return (rows[:, None] * kernel * columns * cost).sum()


DISTANCES = {"linear": linear, "mmd": mmd, "wasserstein": wasserstein}


class _Network(nn.Module):
    def __init__(self, covariates: int, two_heads: bool) -> None:
        super().__init__()
        self.shared = nn.Sequential(nn.Linear(covariates, _WIDTH), nn.ELU(), nn.Linear(_WIDTH, _WIDTH))
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(_WIDTH + 1, _WIDTH), nn.ELU(), nn.Linear(_WIDTH, 1)) for _ in range(1 + two_heads)
        )

    def forward(self, covariates: Tensor) -> tuple[Tensor, Tensor]:
        """The representation, of unit length so that shrinking it cannot fake balance, and both arms' outcomes."""
        shared = nn.functional.normalize(self.shared(covariates))
        arms = [self.heads[-arm](nn.functional.pad(shared, (0, 1), value=arm)) for arm in (0, 1)]
        return shared, torch.cat(arms, 1)


def representation(task: Task, distance: str | None = None, two_heads: bool = True) -> Answer:
    """Trained with the arms weighted equally, and stopped early on one patient in eight."""
    covariates, outcome, asked = (
        torch.tensor(a, dtype=torch.float32) for a in (task.covariates, task.outcome, task.asked)
    )
    given, checking = torch.tensor(task.given).long(), torch.tensor(task.patient % 8 == 0)
    learning, weight = torch.where(~checking)[0], len(given) / (2 * given.bincount()[given])
    with torch.random.fork_rng():
        torch.manual_seed(task.seed)
        network = _Network(covariates.shape[1], two_heads)
        batches = learning[torch.randint(len(learning), (_STEPS, _BATCH))]

    def error(rows: Tensor) -> tuple[Tensor, Tensor]:
        shared, arms = network(covariates[rows])
        return shared, (weight[rows] * (arms.gather(1, given[rows, None])[:, 0] - outcome[rows]).square()).mean()

    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=_STEPS)
    best, least = network, float("inf")
    for step, rows in enumerate(batches, 1):
        shared, loss = error(rows)
        if distance:
            loss = loss + _PENALTY * DISTANCES[distance](shared[given[rows] == 0], shared[given[rows] == 1])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % _CHECK == 0 and (checked := error(checking)[1].item()) < least:
            best, least = deepcopy(network), checked
    untreated, treated = best(asked)[1].detach().double().numpy().T
    return untreated, treated - untreated
