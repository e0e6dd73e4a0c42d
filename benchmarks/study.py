"""Whether the intervals of `compare` cover the truth, and whether `crossing` is calibrated.

python -m benchmarks.study --publish      # rewrites these tables in docs/study.md
"""

import argparse
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ctp_engine as ctp
from benchmarks.pages import ROOT, markdown, publish
from ctp_engine.simulators.catalogue import simulate
from ctp_engine.simulators.mixed import mixed
from ctp_engine.simulators.simulation import observe
from models.build import pbc_visits

Row = dict[str, Any]
COHORTS = 20
BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


def coverage(shared: Path) -> list[Row]:
    """Each cohort has its own graph and equations, a dosed drug, and a sham drug that a coin gives."""
    rows = []
    for seed, is_confounded in product(range(100, 100 + COHORTS), (False, True)):
        system = mixed(seed, labs=3, drug=True)
        assert system.drug is not None
        marker = system.drug.indication
        system = system if is_confounded else replace(system, drug=replace(system.drug, threshold=-np.inf))
        simulation = observe(system, replace(system.study, patients=80, visits=6), seed)
        table = simulation.table
        sham = np.random.default_rng(seed).integers(2, size=80)[pd.factorize(table["patient"])[0]]
        cohort = ctp.read_cohort(table.assign(sham=sham), settings=simulation.settings, treatments=["drug", "sham"])
        model = ctp.fit(cohort, seed)
        questions: dict[str, tuple[str, tuple[float, ...], str]] = {
            "A drug given by an unrecorded level": ("drug", (1, 0), marker)
        }
        if not is_confounded:
            questions = {"A drug given at random": ("drug", (1, 0), marker), "A sham drug": ("sham", (1, 0), marker)}
            if effects := sorted(simulation.graph[marker]):
                questions["A marker held high or low"] = (
                    marker,
                    tuple(table[marker].quantile([0.75, 0.25])),
                    effects[0],
                )
        for name, (cause, values, outcome) in questions.items():
            do, versus = (ctp.Hold(cause, value, 0) for value in values)
            courses = [0 if cause == "sham" else simulation.course([2], [arm])[outcome].mean() for arm in (do, versus)]
            found = model.compare(cohort, [2], do, versus).set_index("outcome").loc[outcome]
            figures = {"true": courses[0] - courses[1], **found[["mean", "low", "high"]]}
            unit = table[outcome].std() * (np.sign(figures["true"]) or 1)
            rows.append({"name": name} | {figure: float(each / unit) for figure, each in figures.items()})
            print(rows[-1], file=sys.stderr, flush=True)
    return [
        {
            "Contrast": name,
            "Covered": f"{((own['true'] - own['low']) * (own['high'] - own['true']) >= 0).sum()} of {len(own)}",
            "True size": f"{own['true'].mean():.2f}",
            "Estimate": f"{own['mean'].mean():.2f}",
            "Half-width": f"{(own['high'] - own['low']).abs().mean() / 2:.2f}",
        }
        for name, own in pd.DataFrame(rows).groupby("name", sort=False)
    ]


def trial(shared: Path) -> list[Row]:
    rows = []
    for name, ending in (("Without events", {}), ("With death", {"end": "survival", "status": "cens"})):
        roles: dict[str, Any] = {"features": ["prothrombin"], "treatments": ["treatment"], **ending}
        cohort = ctp.read_cohort(shared / "cohorts" / "prednisone" / "visits.csv", "id", "time", **roles)
        found = ctp.fit(cohort).compare(cohort, [0.5], ctp.Hold("treatment", 1, 0), ctp.Hold("treatment", 0, 0)).iloc[0]
        rows.append(
            {"Fit": name, "Effect": f"{found['mean']:.1f}", "Interval": f"{found['low']:.1f} to {found['high']:.1f}"}
        )
    return rows


def crossing(shared: Path) -> list[Row]:
    unseen = simulate("alzheimer", 1000, seed=9, visits=4, follow_up=4, events=False)
    chance = ctp.Model.load("alzheimer").crossing(unseen.cohort(), [7], "decline", above=90).mean[:, 0]
    rows = _calibration("`alzheimer`", chance, (unseen.course([7])["decline"] > 90).to_numpy())

    visits, read = pbc_visits()
    fold, pairs = pd.factorize(visits["patient"])[0] % 2, []
    for own in (0, 1):
        model, test = ctp.fit(ctp.read_cohort(visits[fold != own], **read)), visits[fold == own]
        later = test[test["time"].between(1.5, 6.5)].groupby("patient")
        past = test[(test["time"] < 1.5) & test["patient"].isin(later.groups)]
        seen = ctp.read_cohort(past[past.groupby("patient")["bili"].transform("last") <= 3], **read)
        times, highest = (each[list(seen.patients)] for each in (later["time"].max(), later["bili"].max()))
        answer = model.crossing(seen, dict(zip(seen.patients, times, strict=True)), "bili", above=3)
        pairs.append(np.stack([answer.mean[:, 0], (highest > 3).to_numpy()]))
    chance, happened = np.hstack(pairs)
    return rows + _calibration("PBC", chance, happened)


def _calibration(name: str, chance: np.ndarray, happened: np.ndarray) -> list[Row]:
    groups = pd.DataFrame({"chance": chance, "happened": happened}).groupby(np.digitize(chance, BINS[1:-1]))
    return [
        {
            "Cohort": name,
            "Patients": len(own),
            "Predicted": f"{own['chance'].mean():.2f}",
            "Observed": f"{own['happened'].mean():.2f}",
        }
        for _, own in groups
    ]


TABLES = {"trial": trial, "coverage": coverage, "crossing": crossing}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="holds the cohorts")
    parser.add_argument("--publish", action="store_true", help="also write the tables into docs/study.md")
    args = parser.parse_args()
    for name in args.tables:
        text = markdown(TABLES[name](args.shared))
        print(f"\n{name}\n\n{text}", flush=True)
        if args.publish:
            publish(ROOT / "docs" / "study.md", name, text)


if __name__ == "__main__":
    main()
