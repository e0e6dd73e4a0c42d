"""The library's work: a what-if and a fit against the literal method, ten times the usual size, and reading."""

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
from benchmarks.speed import literal
from benchmarks.speed.clock import Bench, Row, apart, duration, times
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.model import Model
from ctp_engine.simulators.catalogue import simulate

ASKED = 50  # times
TIMED_STEPS = 5


def what_ifs(bench: Bench) -> Iterator[Row]:
    for name in ("alzheimer",) if bench.quick else ("hao", "mm25"):
        (ours, theirs), peak = apart(_what_if, bench, name)
        yield _against_literal({"Model": f"`{name}`"}, ours, theirs, peak)


def _what_if(bench: Bench, name: str) -> tuple[float, float]:
    model, patients = ctp.Model.load(name, bench.device), ctp.demo_patients(name)
    rows = patients.patient_index == 0
    now, features = patients.times[rows][-1], model.schema.features
    feature = max(features, key=model.graph.out_degree)
    hold = ctp.Hold(feature, patients.visits[feature].mean(), now)
    asked = np.linspace(now, 2 * now - patients.times[0], ASKED)
    # A new cohort for every call, so that nothing about the patient is left from the call before.
    ours = bench.median(lambda: model.effect(patients.take(rows), asked, [hold]))

    torch.manual_seed(0)
    members = [literal.Literal(len(features)).to(bench.device) for _ in range(2 if bench.quick else model.members)]
    visits = literal.gridded(patients, bench.device)[:1, : literal.GRID // 2]
    ahead = torch.linspace(literal.SPAN / 2, literal.SPAN, ASKED, device=bench.device)
    return ours, bench.median(lambda: [member.effect(visits, features.index(feature), ahead) for member in members])


def fits(bench: Bench) -> Iterator[Row]:
    cohorts = [("alzheimer", 40)] if bench.quick else [("alzheimer", 600), ("mm50", 1024), ("adni-shaped", 275)]
    for name, patients in cohorts:
        (ours, features), peak = apart(_fit, bench, name, patients)
        labels: Row = {"Cohort": f"`{name}`", "Patients": f"{patients:,}", "Features": features}
        yield _against_literal(labels, ours, apart(_literal_fit, bench, name, patients)[0], peak)


def _fit(bench: Bench, name: str, patients: int) -> tuple[float, int]:
    cohort = simulate(name, patients, events=False).cohort()
    return bench.once(lambda: _fitted(bench, cohort))[1], len(cohort.features)


def _fitted(bench: Bench, cohort: Cohort) -> Model:
    return ctp.fit(cohort, device=bench.device, effort=bench.effort, progress=lambda *_: None)


def _literal_fit(bench: Bench, name: str, patients: int) -> float:
    torch.manual_seed(0)
    visits = literal.gridded(simulate(name, patients, events=False).cohort(), bench.device)
    model = literal.Literal(visits.shape[-1]).to(bench.device)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    batches = [visits[torch.randperm(patients)[: literal.BATCH]] for _ in range(1 if bench.quick else TIMED_STEPS)]
    return literal.STEPS * float(np.median([bench.once(partial(model.step, one, optimiser))[1] for one in batches]))


def _against_literal(labels: Row, ours: float, theirs: float, peak: str) -> Row:
    return labels | {
        "CTP": duration(ours),
        "Literal": duration(theirs),
        "Faster by": times(theirs / ours),
        "Peak": peak,
    }


def scaling(bench: Bench) -> Iterator[Row]:
    first: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        for patients in (40,) if bench.quick else (1_000, 10_000, 100_000):
            path = Path(folder) / "visits.csv"
            apart(_write_visits, path, patients)
            row: Row = {"Patients": f"{patients:,}"}
            for work in ("Read", "Fit", "Predict"):
                seconds, peak = apart(_scaled, bench, path, work)
                growth = f" ({times(seconds / first[work])})" if work in first else ""
                first.setdefault(work, seconds)
                row[work] = f"{duration(seconds)}{growth}, {peak}"
            yield row


def _write_visits(path: Path, patients: int) -> None:
    simulate("alzheimer", patients, events=False).table.to_csv(path, index=False, float_format="%.5g")


def _scaled(bench: Bench, path: Path, work: str) -> float:
    read = partial(ctp.read_cohort, path)
    if work == "Read":
        return bench.median(read)
    cohort = read()
    if work == "Fit":
        return bench.once(lambda: _fitted(bench, cohort))[1]
    model = ctp.Model.load("alzheimer", bench.device)
    return bench.once(lambda: model.predict(cohort, [10, 11, 12, 13]))[1]


def long_history(bench: Bench) -> Iterator[Row]:
    for work, seconds in apart(_long_history, bench)[0].items():
        yield {"Work": work} | {name: duration(taken) for name, taken in seconds.items()}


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
