"""A GPU against the CPU of the same machine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import ctp_engine as ctp
from benchmarks.speed import work
from benchmarks.speed.clock import CORES, Bench, Row, apart, duration, times
from ctp_engine.simulators.catalogue import simulate


def gpu(bench: Bench) -> Iterator[Row]:
    if bench.device == "cpu":
        return
    jobs = {
        "`effect`, one patient, `hao`": partial(work.new_patient, name="hao"),
        "`predict`, 10,000 patients, `alzheimer`": partial(_predict, name="alzheimer"),
        "`fit`, 4 features": partial(_fit, name="alzheimer", patients=600),
        "`fit`, 45 features": partial(_fit, name="mm50", patients=1024),
    }
    for title, job in jobs.items():
        (ours, peak), theirs = (
            apart(job, bench, threads=CORES),
            apart(job, replace(bench, device="cpu"), threads=CORES)[0],
        )
        yield {
            "Work": title,
            "GPU": duration(ours),
            "CPU": f"{duration(theirs)} ({times(theirs / ours)})",
            "Peak": peak,
        }


def _predict(bench: Bench, name: str) -> float:
    cohort = simulate(name, 100 if bench.quick else 10_000, events=False).cohort()
    return bench.median(partial(ctp.Model.load(name, bench.device).predict, cohort, [10, 11, 12, 13]))


def _fit(bench: Bench, name: str, patients: int) -> float:
    simulation = simulate(name, 40 if bench.quick else patients, events=False)
    return work.fit(bench, simulation.table, simulation.settings, {"workers": CORES})[0]
