"""Write a simulated cohort as a case folder: a training table, unseen patients' histories and the truth.

    python -m benchmarks.cases mixed cases/mixed-3 --seed 3 --patients 60 --visits 3

A cohort with a recorded drug is written as one visit table and the true result of a trial of that drug.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctp_engine.questions.interventions import Hold
from ctp_engine.simulators.catalogue import SYSTEMS, simulate
from ctp_engine.simulators.simulation import Simulation, measure

UNSEEN_PATIENTS = 60


def holds_low_and_high(training: Simulation, start: float) -> list[Hold]:
    """Each numeric feature held in turn at its 15th and at its 85th percentile."""
    levels = training.table[_numbers(training)].quantile([0.15, 0.85])
    return [Hold(str(name), float(value), start) for name in levels for value in levels[name]]


def write_case(name: str, folder: Path, seed: int = 0, unseen: int = UNSEEN_PATIENTS, **options: Any) -> None:
    """The unseen patients are followed for the first half of the study, and judged on the second."""
    training = simulate(name, seed=seed, events=False, **options)
    folder.mkdir(parents=True)
    if training.system.drug:
        _write_trial(training, folder)
        return
    system, study = training.system, training.study
    shorter: dict[str, Any] = {**options, **study.first_half(), "patients": unseen}
    history = simulate(name, seed=seed + 1, events=False, **shorter)
    start = system.start + study.follow_up / 2
    times = (start + study.follow_up * np.arange(1, 5) / 8).round(4).tolist()
    holds = holds_low_and_high(training, start)
    courses = [history.course(times, do) for do in [(), *([hold] for hold in holds)]]
    measured = courses[0].copy()
    visible = [marker for marker in system.markers if not marker.hidden]
    values = measured[training.features].to_numpy()
    measured[training.features] = measure(np.random.default_rng(seed + 2), visible, values, study.noise)
    tables = {
        "train.csv": training.table,
        "history.csv": history.table,
        "measured.csv": measured,
        "truth.csv.gz": pd.concat(course.assign(scenario=number) for number, course in enumerate(courses)),
        "edges.csv": pd.DataFrame([e for e in training.graph.edges if "hidden" not in e], columns=["cause", "effect"]),
    }
    for file, table in tables.items():
        table.rename(columns={"time": "years"}).to_csv(folder / file, index=False, float_format="%.7g")
    case = {
        "static": training.settings["static"],
        "binary": [marker.name for marker in visible if marker.yes_no],
        "feedback": False,
        "unscored_edges": [],
        "times": times,
        "holds": [{"feature": hold.feature, "value": hold.value, "start": start} for hold in holds],
    }
    (folder / "case.json").write_text(json.dumps(case, indent=1))


def _write_trial(cohort: Simulation, folder: Path, time: float = 2.0) -> None:
    drug, numbers = cohort.system.drug, _numbers(cohort)
    assert drug is not None
    without, with_drug = (cohort.course([time], [Hold(drug.name, dose, 0)])[drug.indication] for dose in (0, 1))
    case = {
        "id": "patient",
        "time": "time",
        "static": cohort.settings["static"],
        "treatments": [drug.name],
        "markers": numbers,
        "other_features": [name for name in cohort.features if name not in numbers],
        "trial": {"arm": drug.name, "marker": drug.indication, "time": time, "true": (with_drug - without).mean()},
    }
    cohort.table.to_csv(folder / "visits.csv", index=False, float_format="%.7g")
    (folder / "case.json").write_text(json.dumps(case, indent=1))


def _numbers(simulation: Simulation) -> list[str]:
    return [marker.name for marker in simulation.system.markers if not (marker.hidden or marker.yes_no)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=SYSTEMS)
    parser.add_argument("folder", type=Path, help="must not exist yet")
    parser.add_argument("--seed", type=int, default=0, help="draws the patients and, for `mixed`, the equations")
    parser.add_argument("--unseen", type=int, default=UNSEEN_PATIENTS, help="patients to score on")
    for option, kind in {"patients": int, "visits": float, "noise": float, "missing": float, "labs": int}.items():
        parser.add_argument(f"--{option}", type=kind)
    options = vars(parser.parse_args())
    if options["name"].startswith("mixed"):
        options["variant"] = options["seed"]
    write_case(**options)


if __name__ == "__main__":
    main()
