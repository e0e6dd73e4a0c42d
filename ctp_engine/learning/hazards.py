"""The members' hazards, drawn from the posterior around one start's: which inputs each reads, and how strongly.

Given the filter's states, a hazard is a Poisson regression, so its gradient and information have closed forms.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from scipy.linalg import block_diag

from ctp_engine.dynamics.batches import BatchLoader
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.learning.graph_sampler import Candidates, InclusionPrior
from ctp_engine.learning.objective import prior_precisions
from ctp_engine.learning.spike_and_slab import EDGE_PRIOR, SpikeAndSlab
from ctp_engine.learning.starts import Start

_NAMES = (
    "hazard_weight",
    "hazard_curvature",
    "hazard_baseline",
    "hazard_intercept",
)  # in the order of `Hazard.regressors`
_ITERATIONS = 20
_CHUNK_ELEMENTS = 2_000_000  # of covariance, at one knot


def with_posterior_hazards(
    members: NeuralODE, start: Start
) -> tuple[NeuralODE, Float[np.ndarray, "member event cause"]]:
    """These members of one `start`, each with its own hazards, and the posterior probability of each fixed edge."""
    model, space, constraints, rng, count = (
        start.model,
        members.space,
        start.constraints.events,
        start.rng,
        members.n_models,
    )
    assert constraints is not None and model.hazard is not None
    regression = _PoissonRegression.of(model, start.loader)
    fitted, mask = model.hazard.coefficients[0].double().cpu().numpy(), model.hazard_mask[0].cpu().numpy() > 0
    (n_events, n_inputs), features = mask.shape, space.state_index.features
    padding = ((0, 0), (0, fitted.shape[1] - n_inputs))
    is_used = np.pad(mask, padding, constant_values=True)
    is_used[:, n_inputs:][:, features] = mask[:, features] & ~space.is_binary[features]
    event, regressor = np.nonzero(is_used)
    is_fixed = np.pad(space.by_input(constraints.fixed, reads_time=False), padding)[is_used]
    is_optional = ~is_fixed & (regressor < fitted.shape[1] - 1)  # the last is the intercept
    # The slopes, the curvatures and the baseline's pieces are three families, and the time's slope is of the last.
    kind = np.where(regressor == space.input_index.time.start, 2, np.digitize(regressor - n_inputs, [0, features.stop]))
    family = (3 * event + kind)[is_optional]
    precisions = prior_precisions(model)
    prior_sd = torch.cat([precisions[name].view(n_events, -1) for name in _NAMES], 1).cpu().numpy()[is_used] ** -0.5
    information = block_diag(*regression.information)[np.ix_(is_used.ravel(), is_used.ravel())]
    shift = information @ fitted[is_used] + regression.score[is_used]
    posterior = SpikeAndSlab(information, shift, prior_sd, is_optional)
    graphs = posterior.graphs(
        count,
        # The events are numbered after the inputs, so that no edge passes for another's reverse.
        Candidates(n_inputs + event[is_optional], regressor[is_optional], family, prior_sd[is_optional]),
        [InclusionPrior(*EDGE_PRIOR, size) for size in np.bincount(family).tolist()],
        None,
        np.ones(is_optional.sum(), dtype=np.bool_),
        rng,
    )

    coefficients, evidence = np.zeros((count, *fitted.shape)), np.zeros((count, *constraints.fixed.shape))
    node = np.pad(space.node_of_input, padding[1], constant_values=-1)[regressor]
    for member, draw in enumerate(posterior.draws(graphs, rng)):
        coefficients[member, event[draw.active], regressor[draw.active]] = draw.values
        # Given the slopes, the level's posterior is a gamma distribution. With few events that is far from normal.
        events = rng.gamma(regression.happened.sum(0) + 0.5)
        coefficients[member, :, -1] += regression.log_level(coefficients[member] - fitted, events)
        for effect, cause in np.argwhere(constraints.fixed):
            evidence[member, effect, cause] = draw.evidence((event == effect) & (node == cause))
    parts = torch.tensor(coefficients).to(members.mask).tensor_split([n_inputs, n_inputs + features.stop, -1], dim=-1)
    drawn = members.with_weights(dict(zip(_NAMES, (*parts[:-1], parts[-1][..., 0]), strict=True)))
    has_edge = parts[0] != 0
    has_edge[..., features] |= parts[1] != 0
    return replace(drawn, hazard_mask=has_edge.to(members.mask)), evidence


@dataclass(frozen=True)
class _PoissonRegression:
    """One start's `Survival` at all the knots of its patients."""

    regressors: Float[np.ndarray, "knot event regressor"]  # the derivative of the log of `expected`
    happened: Float[np.ndarray, "knot event"]
    expected: Float[np.ndarray, "knot event"]
    frailty: Float[np.ndarray, "knot event"]

    @classmethod
    @torch.no_grad()
    def of(cls, start: NeuralODE, loader: BatchLoader) -> Self:
        assert start.hazard is not None
        features = start.space.state_index.features
        chunks, knots = -(-len(loader) * start.space.state_index.n_augmented**2 // _CHUNK_ELEMENTS), []
        for chunk in np.array_split(np.arange(len(loader)), min(chunks, len(loader))):
            for step in start.filter(next(loader.batches(chunk[None, None]))):
                assert step.survival is not None
                happened, expected, frailty, inputs, covariance = (each[0] for each in step.survival)
                regressors = start.hazard.regressors(inputs)[:, None].repeat(1, happened.shape[1], 1)
                regressors[..., start.space.input_index.states] += covariance
                curved = covariance[..., features] * start.hazard.hyperbola_slopes(inputs)[:, None]
                regressors[..., inputs.shape[-1] :][..., features] += curved
                knots.append((regressors, happened, expected, frailty))
        return cls(*(torch.cat(part).double().cpu().numpy() for part in zip(*knots, strict=True)))

    @property
    def score(self) -> Float[np.ndarray, "event regressor"]:
        residuals = (self.happened - self.expected) / (1 + self.frailty * self.expected)
        return np.einsum("ke,ker->er", residuals, self.regressors)

    @property
    def information(self) -> Float[np.ndarray, "event regressor regressor"]:
        weights = self.expected / (1 + self.frailty * self.expected)
        return (weights[..., None] * self.regressors).transpose(1, 2, 0) @ self.regressors.swapaxes(0, 1)

    def log_level(
        self, change: Float[np.ndarray, "event regressor"], events: Float[np.ndarray, " event"]
    ) -> Float[np.ndarray, " event"]:
        """The shift of the intercepts with which so many `events` are expected after this `change` of the coefficients.

        Each knot counts with its posterior frailty, which bounds the share of one whose state is wild or unknown.
        """
        expected = self.expected * np.exp((self.regressors * change).sum(-1).clip(-30, 30))
        level = np.ones(len(events))
        for _ in range(_ITERATIONS):
            counts = level * expected * (1 + self.frailty * self.happened) / (1 + self.frailty * level * expected)
            level *= events / counts.sum(0)
        return np.log(level)
