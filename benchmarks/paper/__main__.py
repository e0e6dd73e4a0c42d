"""Rerun the CTP paper's experiments and print their tables.

Each finished fit is kept, so the command can be stopped and run again. Delete the results after changing the engine.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

import torch

from benchmarks.pages import ROOT, hardware, markdown, publish
from benchmarks.paper.runs import DATASETS, METHODS, Run, planned
from benchmarks.paper.scoring import perform
from benchmarks.paper.tables import TABLES, render
from ctp_engine.device import choose_device
from ctp_engine.errors import InputError

QUICK_EFFORT = 0.01
QUICK = [Run("hao", method, 0) for method in METHODS] + [Run("pbc", "NGM", 0), Run("mm25", "NGM", 0, patients=128)]


def complete(runs: list[Run], folder: Path, effort: float, device: str, jobs: int, minutes: float) -> None:
    """Perform the runs that have no result in `folder` yet, in their order."""
    folder.mkdir(parents=True, exist_ok=True)
    left = [run for run in runs if not run.result(folder).exists()]
    deadline = time.time() + 60 * minutes
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (1,))
    try:
        names = {pool.submit(perform, run, folder, effort, device, deadline): run.name for run in left}
        for done in as_completed(names):
            print(f"{names[done]}: {done.result()}", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)


def report(runs: list[Run], folder: Path, device: str) -> dict[str, str]:
    """Each section of docs/paper.md, from the runs that are finished."""
    results = {run: json.loads(run.result(folder).read_text()) for run in runs if run.result(folder).exists()}
    summary = {
        "Fits": len(results),
        "Diverged": ", ".join(run.name for run, figures in results.items() if not figures) or "none",
        "Core-minutes": round(sum(figures["model"]["seconds"] for figures in results.values() if figures) / 60),
        "Hardware": hardware(device),
    }
    return {"run": markdown([summary])} | {name: render(name, results) for name in TABLES}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.paper", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES), help="fit only what these need")
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=3, help="of the main tables (default: 3)")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no fit after so long")
    parser.add_argument("--jobs", type=int, default=2, help="fits at a time, each on one core (default: 2)")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--results", type=Path, default=ROOT / "build" / "paper", help="default: build/paper")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--publish", action="store_true", help="also write the tables into docs/paper.md")
    what.add_argument("--quick", action="store_true", help="a few tiny fits, only to check that everything runs")
    args = parser.parse_args()
    try:
        device = str(choose_device(args.device))
    except InputError as error:
        parser.error(str(error))

    with tempfile.TemporaryDirectory() as scratch:
        runs, folder = (QUICK, Path(scratch)) if args.quick else (planned(args.seeds), args.results)
        chosen = [run for run in runs if run.dataset in args.datasets and run.method in args.methods]
        wanted = [run for run in chosen if run.tables & set(args.tables)]
        complete(wanted, folder, QUICK_EFFORT if args.quick else 1.0, device, args.jobs, args.minutes)
        for name, text in report(runs, folder, device).items():
            if name in ("run", *args.tables):
                print(f"\n{name}\n\n{text}")
            if args.publish:
                publish(ROOT / "docs" / "paper.md", name, text)


if __name__ == "__main__":
    main()
