"""From a cohort to a model, stage by stage."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from ctp_engine import __version__
from ctp_engine.arguments import check_fit_arguments
from ctp_engine.card import LEVELS, evaluate
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.schema import Schema, require_enough
from ctp_engine.device import choose_device, threads_for
from ctp_engine.dynamics.histories import Histories, Indices
from ctp_engine.dynamics.layout import Layout
from ctp_engine.dynamics.network import Network
from ctp_engine.dynamics.state import member_draws
from ctp_engine.errors import FitError, InputError
from ctp_engine.learning.calibration import NOMINAL, Backtest, corrected
from ctp_engine.learning.edges import edge_table, typical_inputs
from ctp_engine.learning.identification import Search, input_mask
from ctp_engine.learning.knowledge import Knowledge
from ctp_engine.learning.progress import Progress, Stages, reporting
from ctp_engine.learning.settings import Settings
from ctp_engine.learning.spreading import Spreading, around
from ctp_engine.learning.training import Sample, Trainer
from ctp_engine.model import Model
from ctp_engine.whatif.correction import TERMS
from ctp_engine.whatif.ensemble import Ensemble
from ctp_engine.whatif.support import Support

_HELD_OUT, _MOST_HELD_OUT = 0.15, 1_000
_CALIBRATED = 600  # patients


def fit(
    cohort: Cohort,
    seed: int = 0,
    members: int = 16,
    feedback: bool = False,
    knowledge: Knowledge | Mapping[str, Any] | str | os.PathLike[str] | None = None,
    device: str = "auto",
    *,
    effort: float = 1.0,
    source: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    settings: Settings | None = None,
) -> Model:
    """Learn the graph, the dynamics and an ensemble of `members` from a cohort.

    `feedback` allows loops in the graph. `knowledge` replaces what the cohort's settings say about edges. `effort`
    scales the number of steps. `source` (a title, a credit and so on) is kept in the card. `progress` is called with
    the share that is done and the current stage. Raises `FitError` if the fit diverges.
    """
    check_fit_arguments(cohort, seed, members, effort)
    seed, members, feedback = int(seed), int(members), bool(feedback)
    settings, place = settings or Settings(), choose_device(device)
    require_enough(cohort)
    layout = Layout.fit(cohort, Schema.infer(cohort))
    told = Knowledge.of(cohort.knowledge if knowledge is None else knowledge)
    allowed, required = told.edges(layout, feedback)
    given = required | (allowed & np.isin(layout.nodes, layout.schema.treatments))
    histories = Histories.of(cohort, layout)
    rng = np.random.default_rng(seed)
    learning, held_out = _split(cohort, layout, rng)
    sample, checked = (Sample.of(histories.select(patients), place) for patients in (learning, held_out))
    generator = torch.Generator().manual_seed(seed)

    def steps(usual: int) -> int:
        """Large cohorts can resolve more, but need no more passes over the data."""
        return math.ceil(usual * effort * min(max(len(learning) / 1000, 1.0) ** 0.25, 2.0))

    with reporting(progress) as report, threads_for(len(layout.features)):
        stages = Stages(report)
        trainer = Trainer(
            sample, checked, rng, torch.Generator(place).manual_seed(seed), settings.likelihood, stages.tick
        )
        search = Search(trainer, settings, allowed, required, given, feedback)
        mask = input_mask(layout, allowed, settings.clock).to(place)
        network = Network.start(layout, mask, settings.units, settings.state, settings.constants, seed)

        stages.begin("Learning the dynamics", 0.24)
        network = search.explore(network, steps(300), 64)
        stages.begin("Voting on the edges", 0.125)
        if settings.identify:
            network, ballot = search.vote(network, [steps(100), steps(50)], 24)
        else:
            ballot = search.count(network)
        edges = search.graph(ballot)

        stages.begin("Refitting on the graph", 0.21)
        network = replace(network, mask=search.mask(network, edges))
        centre = search.refit(trainer, network, steps(250), 64, 0.015, stop_early=True)
        _require_finite(trainer.held_out(centre), *centre.weights.values())
        edges = search.lasting(centre, edges)
        centre = replace(centre, mask=search.mask(centre, edges))

        stages.begin("Spreading the members", 0.15)
        spreading = Spreading(trainer, centre)
        network, spread = spreading.tune(spreading.push(members, steps(50), 12, settings.push))

        stages.begin("Calibrating the ranges", 0.08)
        inputs = typical_inputs(centre, trainer.sample, _CALIBRATED)
        _require_finite(inputs, *network.weights.values())
        spans = cohort.times[cohort.starts[1:] - 1] - cohort.times[cohort.starts[:-1]]
        ensemble = Ensemble(
            centre,
            network,
            member_draws(members, layout.states, generator).to(place),
            Support.fit(layout, centre.mask, inputs[0], generator),
            ranges=torch.ones(2, len(layout.features), device=place),
            correction=torch.zeros(layout.states, TERMS, device=place),
            horizon=float(np.quantile(spans[spans > 0], 0.98)),
        )
        numbers = np.where(layout.yes_no[:-1], 0.0, 1.0)
        seen = histories.select(learning[:_CALIBRATED])
        values = layout.schema.numbers(cohort, layout.features)
        ensemble = corrected(ensemble, seen, values)
        backtest = Backtest.of(ensemble, seen, rng.uniform(0.2, 0.8, len(seen)))
        ranges = {level: backtest.ranges(numbers, level) for level in LEVELS}
        # The card is made first, so that its coverage is that of ranges which have not seen its patients.
        validation = evaluate(ensemble, cohort.take(np.isin(cohort.owners, held_out)), ranges)
        _require_finite(torch.tensor(validation["rmse_vs_last_value"]))
        stages.tick(1.0)
        stretch = Backtest.of(ensemble, histories.select(held_out)).stretch(ranges[NOMINAL], numbers, len(learning))
        ensemble = replace(ensemble, ranges=torch.tensor(ranges[NOMINAL] * stretch, dtype=torch.float32, device=place))

        stages.begin("Learning from the held-out patients", 0.13)
        everyone = replace(trainer, sample=Sample.of(histories, place), ahead=True)
        centre = search.refit(everyone, centre, steps(100), 96, 0.008, stop_early=False)
        _require_finite(trainer.held_out(centre), *centre.weights.values())
        ensemble = replace(ensemble, centre=centre, members=around(centre, network))
        inputs = typical_inputs(centre, everyone.sample, _CALIBRATED)
        ensemble = replace(ensemble, support=Support.fit(layout, centre.mask, inputs[0], generator))
        ensemble = corrected(ensemble, histories.select(rng.permutation(len(histories))[:_CALIBRATED]), values)
        stages.tick(math.inf)

    card = {
        "version": __version__,
        "seed": seed,
        "settings": asdict(settings) | {"members": members, "feedback": feedback, "effort": float(effort)},
        "source": dict(source or {}),
        "knowledge": told.to_json(),
        "notes": [*layout.schema.notes, *search.doubts(layout, ballot, edges)],
        "cohort": {
            "patients": len(histories),
            "visits": len(cohort.times),
            "follow_up": float(np.median(spans)),
            "horizon": ensemble.horizon,
            "time_unit": cohort.time_unit,
        },
        "limits": {column.name: column.to_json()["limits"] for column in layout.columns},
        "spread": spread,
        "validation": validation,
    }
    table = edge_table(centre, inputs, ballot, allowed, edges, required)
    return Model(ensemble, table, {level: ends * stretch for level, ends in ranges.items()}, card)


def _split(cohort: Cohort, layout: Layout, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """The patients to learn from, in random order, and those held out, who all have a later measurement to check."""
    measured = ~np.isnan(layout.schema.numbers(cohort, layout.features)).all(axis=1)
    later = (
        np.arange(len(cohort.times)) - cohort.starts[cohort.owners] >= (np.diff(cohort.starts)[cohort.owners] + 1) // 2
    )
    followed = np.unique(cohort.owners[measured & later])
    if len(followed) < 6:
        raise InputError("Too few patients have measurements in the later half of their visits. Remove empty visits.")
    held_out = rng.permutation(followed)[: min(max(round(_HELD_OUT * len(followed)), 3), _MOST_HELD_OUT)]
    return rng.permutation(np.setdiff1d(np.arange(len(cohort.patients)), held_out)), held_out


def _require_finite(*tensors: torch.Tensor) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise FitError("The fit diverged, so there is no model. Look for extreme values or times, or try another seed.")
