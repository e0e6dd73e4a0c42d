"""Members drawn from the posterior around one start: a graph, and then weights given that graph.

The marginal likelihood is approximated by a Gaussian (Laplace's method, with the Fisher information) in one coefficient
per candidate edge and in the weights that enter about linearly. An edge's coefficient is its signed strength. It scales
an edge that the start has, and gives a linear slope to one that the start lacks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.learning.edges import InputEffects
from ctp_engine.learning.fisher import Scores, likelihood_scores
from ctp_engine.learning.graph_sampler import Candidates, InclusionPrior
from ctp_engine.learning.matching import derivatives_at, matched_within_noise
from ctp_engine.learning.objective import prior_precisions
from ctp_engine.learning.spike_and_slab import EDGE_PRIOR, SpikeAndSlab
from ctp_engine.learning.starts import Start
from ctp_engine.learning.training import torch_generator

_DRAWN = ("intercept", "decay", "feedthrough", "output_weight", "saturation")  # the intercepts must come first
_INTEGRATED = ("process_noise", "process_loading", "measurement_noise", "measurement_loading", "initial_sd")
_SLAB_SD = 0.5  # of an edge's strength
_HIDDEN_PRIOR = (1.0, 1.0)  # the beta distribution of the share of a hidden cause's links that are real
_MAX_CANDIDATES = 800
_MAX_WINDOWS = 2_000
_SAMPLES = 1_200
# How closely a small network can follow a true rate, in standard deviations per unit of model time. Data without noise
# pin a rate down far more closely, and would take the network's own error for evidence of an edge.
_DISCREPANCY = 0.005
_NUDGE = 1e-5  # the share of a draw's way from the start that gives its first-order effect


@dataclass(frozen=True)
class PosteriorMembers:
    members: NeuralODE
    evidence: Float[np.ndarray, "member effect cause"]  # the posterior probability of each fixed edge


def posterior_members(start: Start, count: int) -> PosteriorMembers:
    """`count` members around one `start`."""
    model, space, constraints, rng = start.model, start.model.space, start.constraints, start.rng
    allowed, fixed = (
        space.input_mask(edges, start.settings.clock) for edges in (constraints.allowed, constraints.fixed)
    )
    # A hidden cause that the start does without has no scale, and the likelihood is not Gaussian in its links.
    features, hidden = space.state_index.features, space.state_index.hidden
    allowed[features, hidden] &= model.mask[0, features, hidden].cpu().numpy() > 0
    fixed &= allowed
    # Every allowed input is opened with weights of 0, which changes nothing but gives its slope a gradient.
    opened = replace(model.with_gains(model.mask), mask=torch.tensor(allowed[None]).to(model.mask))
    names = [name for name in ("linear", *_DRAWN, *_INTEGRATED) if name in model.weights]
    samples = math.ceil(_SAMPLES * start.share)
    scores = likelihood_scores(
        opened, names, start.loader, rng.permutation(len(start.loader))[:_MAX_WINDOWS], samples, torch_generator(rng)
    )
    coordinates = _Coordinates.of(opened, names, start.effects, allowed, fixed, start.settings.threshold)
    coordinates = coordinates.screened(scores)
    posterior = SpikeAndSlab(*_gaussian_likelihood(scores, coordinates), coordinates.prior_sd, coordinates.is_optional)
    information = posterior.precision.diagonal()[
        np.isin(coordinates.element, 2 * allowed.size + np.arange(len(allowed)))
    ]

    optional, n_features = coordinates.is_optional, space.state_index.n_features
    cause = coordinates.input[optional]
    is_hidden, n_hidden = (cause >= hidden.start) & (cause < hidden.stop), int((allowed & ~fixed)[:, hidden].sum())
    parents = [set(np.flatnonzero(row).tolist()) for row in constraints.fixed[:n_features, :n_features]]
    graphs = posterior.tempered(1 / (1 + information[coordinates.state] * _DISCREPANCY**2), coordinates.value).graphs(
        count,
        Candidates(coordinates.state[optional], cause, is_hidden.astype(np.int64), coordinates.prior_sd[optional]),
        [
            InclusionPrior(*EDGE_PRIOR, int((allowed & ~fixed).sum()) - n_hidden),
            InclusionPrior(*_HIDDEN_PRIOR, n_hidden),
        ],
        None if constraints.feedback else parents,
        coordinates.value[optional] != 0,
        rng,
    )

    values, evidence = np.zeros((count, len(optional))), np.zeros((count, n_features, len(space.nodes)))
    masks, nodes = (
        np.tile(fixed, (count, 1, 1)),
        np.where(coordinates.input < 0, -1, space.node_of_input[coordinates.input]),
    )
    for member, draw in enumerate(posterior.draws(graphs, rng)):
        values[member, draw.active] = draw.values
        included = draw.active[optional[draw.active]]
        masks[member, coordinates.state[included], coordinates.input[included]] = True
        for effect, node in np.argwhere(constraints.fixed):
            evidence[member, effect, node] = draw.evidence((coordinates.state == effect) & (nodes == node))

    exact, near = opened.to(torch.float64), coordinates.value + _NUDGE * (values - coordinates.value)
    nudged, origin = (
        coordinates.applied(exact, names, near, np.tile(allowed, (count, 1, 1))),
        derivatives_at(exact, start.points),
    )
    target = origin + (derivatives_at(nudged, start.points) - origin) / _NUDGE
    drawn, weight = coordinates.applied(exact, names, values, masks), torch.tensor(information).to(target)
    members = matched_within_noise(drawn, target, exact, start.points, weight, start.loader)
    return PosteriorMembers(members.to(torch.float32), evidence)


@dataclass(frozen=True)
class _Coordinates:
    """The coordinates of the Gaussian. Each is `scale` times one element of the flat mask and weights."""

    element: Int[np.ndarray, " coordinate"]
    scale: Float[np.ndarray, " coordinate"]
    value: Float[np.ndarray, " coordinate"]  # at the start
    prior_sd: Float[np.ndarray, " coordinate"]
    state: Int[np.ndarray, " coordinate"]  # the state whose equation or noise it belongs to
    input: Int[np.ndarray, " coordinate"]  # the input whose effect it sets, or -1
    is_optional: Bool[np.ndarray, " coordinate"]

    @classmethod
    def of(
        cls,
        model: NeuralODE,
        names: Sequence[str],
        effects: InputEffects,
        allowed: Bool[np.ndarray, "state input"],
        fixed: Bool[np.ndarray, "state input"],
        threshold: float,
    ) -> Self:
        index = model.space.input_index
        state, input = np.nonzero(allowed & ~np.eye(*allowed.shape, dtype=np.bool_))
        strength, per_slope = effects.strength[0, state, input], effects.per_slope[0, state, input].clip(min=1e-3)
        # A treatment's feedthrough is a coordinate of its own, so its edges and those of time vary by their slopes.
        is_gain = (strength >= max(threshold, 1e-3)) & (input < index.exposures.start)
        slope = model.weights["linear"][0].cpu().numpy()[state, input] * per_slope
        value = np.where(is_gain, strength, slope)
        element = np.ravel_multi_index((~is_gain, state, input), (2, *allowed.shape))
        parts = [
            (
                element,
                np.where(is_gain, strength, per_slope),
                value,
                np.full(len(state), _SLAB_SD),
                state,
                input,
                ~fixed[state, input],
            )
        ]

        offset, precisions = 2 * allowed.size, prior_precisions(model)
        for name in names[1:]:
            weight = model.weights[name][0].cpu().double().numpy()
            position, sd = np.arange(weight.size), precisions[name].flatten().cpu().numpy().clip(min=0.25) ** -0.5
            state = position // max(weight.size // len(weight), 1) % index.n_states
            input = (
                index.exposures.start + position % max(index.n_exposures, 1)
                if name == "feedthrough"
                else position * 0 - 1
            )
            parts.append((offset + position, np.ones(weight.size), weight.ravel(), sd, state, input, position < 0))
            offset += weight.size
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def screened(self, scores: Scores) -> Self:
        """On a wide table: without the absent edges that a score test finds least promising."""
        gradient = scores.by_patient[:, self.element].sum(0) / self.scale
        information = np.square(scores.randomised[:, self.element]).sum(0) / self.scale**2
        present = set(zip(self.state[self.value != 0].tolist(), self.input[self.value != 0].tolist(), strict=True))
        is_reverse = np.array([edge in present for edge in zip(self.input.tolist(), self.state.tolist(), strict=True)])
        promise = np.where(
            ~self.is_optional | (self.value != 0) | is_reverse, np.inf, gradient**2 / (information + self.prior_sd**-2)
        )
        count = max(int((~self.is_optional).sum()) + _MAX_CANDIDATES, int(np.isinf(promise).sum()))
        kept = np.sort(np.argsort(-promise, kind="stable")[:count])
        return type(self)(*(getattr(self, field.name)[kept] for field in fields(self)))

    def applied(
        self,
        model: NeuralODE,
        names: Sequence[str],
        values: Float[np.ndarray, "member coordinate"],
        masks: Bool[np.ndarray, "member state input"],
    ) -> NeuralODE:
        """Copies of the model with these values. They keep its noise, which a Gaussian describes poorly far out."""
        members = model.select([0] * len(values))
        tensors = [members.mask, *(members.weights[name] for name in names)]
        changes = np.zeros((len(values), sum(each[0].numel() for each in tensors)))
        changes[:, self.element] = (values - self.value) / self.scale
        parts = torch.tensor(changes).to(members.mask).split([each[0].numel() for each in tensors], dim=1)
        gains, *weights = (each + part.view_as(each) for each, part in zip(tensors, parts, strict=True))
        drawn = {name: weight for name, weight in zip(names, weights, strict=True) if name not in _INTEGRATED}
        mask = torch.tensor(masks).to(members.mask)
        return replace(members.with_weights(drawn).with_gains(gains * mask), mask=mask)


def _gaussian_likelihood(
    scores: Scores, coordinates: _Coordinates
) -> tuple[Float[np.ndarray, "coordinate coordinate"], Float[np.ndarray, " coordinate"]]:
    """The precision and the shift of `exp(shift @ c - c @ precision @ c / 2)`.

    Where a patient's innovations are more alike than the model says, they carry less information than they seem to.
    The likelihood is tempered by that design effect: the variance of the patients' gradients over the information.
    """
    by_patient, randomised = (
        each[:, coordinates.element] / coordinates.scale for each in (scores.by_patient, scores.randomised)
    )
    information = randomised.T @ randomised
    # With few samples per coordinate, the terms between different states are mostly noise, and are shrunk to 0.
    taper = max(1 - (np.count_nonzero(~coordinates.is_optional) / len(randomised)) ** 2, 0.0)
    information *= np.where(coordinates.state[:, None] == coordinates.state, 1.0, taper)
    is_edge = coordinates.is_optional & (information.diagonal() > 0)
    ratios = by_patient[:, is_edge].var(0) * len(by_patient) / information.diagonal()[is_edge]
    design_effect = max(float(ratios.mean()), 1.0) if len(ratios) else 1.0
    return information / design_effect, (information @ coordinates.value - by_patient.sum(0)) / design_effect
