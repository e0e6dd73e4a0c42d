"""Work on whole cohorts: a fit against its baselines, ten times the usual size, and reading."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import ctp_engine as ctp
from benchmarks.speed import literal, work
from benchmarks.speed.clock import CORES, Bench, Row, apart, duration, in_released, times
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.model import Model
from ctp_engine.simulators.catalogue import simulate

TIMED_STEPS = 5


def fits(bench: Bench) -> Iterator[Row]:
    cohorts = [("alzheimer", 40)] if bench.quick else [("alzheimer", 600), ("mm50", 1024), ("adni-shaped", 275)]
    for name, patients in cohorts:
        simulation = simulate(name, patients, events=False)
        given = (work.fit, bench, simulation.table, simulation.settings)
        ours, shared = apart(*given, {"workers": CORES})[0]
        (slower, alone), peak = apart(*given, {"workers": 1})
        others = {
            "1 worker": slower,
            "0.1.0": in_released(*given, {}, threads=CORES)[0],
            "Literal": apart(_literal_fit, bench, name, patients, threads=CORES)[0],
        }
        yield {
            "Cohort": f"`{name}`",
            "Patients": f"{patients:,}",
            "Features": len(simulation.features),
            "CTP": duration(ours),
            **{title: f"{duration(seconds)} ({times(seconds / ours)})" for title, seconds in others.items()},
            "Same model": "yes" if shared == alone else "no",
            "Peak": peak,
        }


def _fitted(bench: Bench, cohort: Cohort) -> Model:
    return ctp.fit(cohort, device=bench.device, effort=bench.effort, progress=lambda *_: None)


def _literal_fit(bench: Bench, name: str, patients: int) -> float:
    torch.manual_seed(0)
    visits = literal.gridded(simulate(name, patients, events=False).cohort(), bench.device)
    model = literal.Literal(visits.shape[-1]).to(bench.device)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    batches = [visits[torch.randperm(patients)[: literal.BATCH]] for _ in range(1 if bench.quick else TIMED_STEPS)]
    return literal.STEPS * float(np.median([bench.once(partial(model.step, one, optimiser))[1] for one in batches]))


def scaling(bench: Bench) -> Iterator[Row]:
    first: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        for patients in (40,) if bench.quick else (1_000, 10_000, 100_000):
            path = Path(folder) / "visits.csv"
            apart(_write_visits, path, patients)
            row: Row = {"Patients": f"{patients:,}"}
            for job in ("Read", "Fit", "Predict"):
                seconds, peak = apart(_scaled, bench, path, job, threads=CORES)
                growth = f" ({times(seconds / first[job])})" if job in first else ""
                first.setdefault(job, seconds)
                row[job] = f"{duration(seconds)}{growth}, {peak}"
            yield row


def _write_visits(path: Path, patients: int) -> None:
    simulate("alzheimer", patients, events=False).table.to_csv(path, index=False, float_format="%.5g")


def _scaled(bench: Bench, path: Path, job: str) -> float:
    read = partial(ctp.read_cohort, path)
    if job == "Read":
        return bench.median(read)
    cohort = read()
    if job == "Fit":
        return bench.once(lambda: _fitted(bench, cohort))[1]
    model = ctp.Model.load("alzheimer", bench.device)
    return bench.once(lambda: model.predict(cohort, [10, 11, 12, 13]))[1]


def long_history(bench: Bench) -> Iterator[Row]:
    for job, seconds in apart(_long_history, bench, threads=CORES)[0].items():
        yield {"Work": job} | {name: duration(taken) for name, taken in seconds.items()}


def _long_history(bench: Bench) -> dict[str, dict[str, float]]:
    short = simulate("alzheimer", 40 if bench.quick else 600, events=False).table
    long = simulate("alzheimer", 1, seed=1, visits=2000, events=False).table.head(50 if bench.quick else 1000)
    tables = {"The others alone": short, "With the long one": pd.concat([short, long]), "The long one alone": long}
    cohorts = {name: ctp.read_cohort(table) for name, table in tables.items()}
    model = ctp.Model.load("alzheimer", bench.device)
    _fitted(replace(bench, quick=True), cohorts["The others alone"])  # a first fit pays for some of torch's imports
    return {
        "Predict": {name: bench.median(partial(model.predict, some, [10, 12])) for name, some in cohorts.items()},
        "Fit": {name: bench.once(partial(_fitted, bench, cohorts[name]))[1] for name in list(cohorts)[:2]},
    }


def reading(bench: Bench) -> Iterator[Row]:
    for kind, most in (("csv", 20_000), ("parquet", 20_000), ("xlsx", 2_000)):
        for patients in (20,) if bench.quick else (200, most):
            (cells, ours, theirs), peak = apart(_read, bench, kind, patients)
            yield {
                "Format": kind,
                "Cells": f"{cells:,}",
                "`read_cohort`": duration(ours),
                "pandas": duration(theirs),
                "Ratio": times(ours / theirs),
                "Peak": peak,
            }


def _read(bench: Bench, kind: str, patients: int) -> tuple[int, float, float]:
    table, name = simulate("mixed", patients).table.round(4), kind.replace("xlsx", "excel")
    plain: Callable[[Path], Any] = getattr(pd, f"read_{name}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"visits.{kind}"
        getattr(table, f"to_{name}")(path, index=False)
        return table.size, bench.median(lambda: ctp.read_cohort(path)), bench.median(lambda: plain(path))
