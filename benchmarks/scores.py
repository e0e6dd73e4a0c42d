"""Score default fits on the shared cases, and on simulated diseases that the engine was not tuned on.

    python -m benchmarks.scores --publish      # rewrites the tables in docs/figures.md

Each finished score is kept in build/scores. Delete that folder after changing the engine.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.cases import write_case
from benchmarks.pages import ROOT, markdown, publish

KEPT = ROOT / "build" / "scores"
SEEDS = {"shared": (0, 1), "real": (0, 1), "stability": (0, 1)}  # of the fits; the other tables have seed 0
SMALL = {"patients": 60, "visits": 3}
OWN: dict[str, tuple[str, dict[str, Any]]] = {
    "mixed-11": ("mixed", {"seed": 11, "variant": 11}),
    **{f"small-{seed}": ("mixed", {"seed": seed, "variant": seed, **SMALL}) for seed in (21, 22)},
    "small-50": ("mixed", {"seed": 23, "variant": 23, "patients": 50}),
    "awkward-41": ("awkward", {"seed": 41}),
    "drug-31": ("mixed-drug", {"seed": 31, "variant": 31}),
}
_SIMULATED = {
    "edge_f1": "Edge F1",
    "sure_false_edges": "Sure false edges",
    "effect_skill": "Effect skill",
    "band_skill": "Band skill",
    "sure_but_wrong": "Sure but wrong",
    "denied": "Denied",
    "supported_share": "Supported",
    "forecast_mse": "Forecast MSE",
    "range_coverage": "Range coverage",
    "leak": "Leak",
    "fit_seconds": "Fit",
}
_MEASURED = {
    "rmse_vs_last_value": "RMSE over the last value's",
    "range_coverage": "Range coverage",
    "trial_effect": "Trial effect",
    "true_effect": "True effect",
}
_EFFECTS = {"pehe_vs_constant": "√PEHE over a constant's", "ate_error": "ATE error"}
_STABILITY = {
    "sure_share": "Sure effects",
    "contradicted_by_seed": "Contradicted by another seed",
    "contradicted_by_half": "Contradicted by the other half",
}
_LANDMARKS = {"event_auc": "AUC", "brier_skill": "Brier skill", "observed_over_expected": "Observed over expected"}
_RISKS = {
    "risk_rmse": "Risk RMSE",
    "risk_effect_skill": "Effect skill",
    "band_skill": "Band skill",
    "sure_but_wrong": "Sure but wrong",
    "forecast_mse": "Forecast MSE",
}
SCORERS = {"stability": "score_stability", "landmarks": "score_risk", "risks": "score_risk"}  # the others have "score"
TABLES = {
    "shared": (["cascade24", "cascade8", "loop6", "hao-diverse", "unrelated6", "severity7", "small8"], _SIMULATED),
    "stability": (["pbcseq", "paquid"], _STABILITY),
    "real": (["pbcseq", "paquid", "prednisone"], _MEASURED),
    "landmarks": (["pbcseq", "prednisone"], _LANDMARKS),
    "risks": (["fatal6"], _RISKS),
    "ward": (["ward"], _EFFECTS),
    "own": ([name for name in OWN if name != "drug-31"], _SIMULATED),
    "drug": (["drug-31"], _MEASURED),
}


def score(shared: Path, scorer: str, name: str, seed: int) -> dict[str, str]:
    """The figures that a scorer prints for a case, on one core."""
    kept, case = KEPT / f"{scorer}-{name}-{seed}.txt", next(shared.glob(f"c*/{name}"), KEPT / name)
    if not case.exists():
        write_case(OWN[name][0], case, **OWN[name][1])
    if not kept.exists():
        command = [sys.executable, str(shared / f"{scorer}.py"), str(case)]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "SEED": str(seed)}
        kept.write_text(subprocess.check_output(command, text=True, env=environment))
    print(kept.read_text(), end="", file=sys.stderr)
    figures = dict(pair.split("=") for pair in kept.read_text().split()[1:])
    true = json.loads((case / "case.json").read_text()).get("trial", {}).get("true")
    return figures if true is None else figures | {"true_effect": f"{true:.3g}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="holds score.py and its cases")
    parser.add_argument("--jobs", type=int, default=2, help="fits at a time (default: 2)")
    parser.add_argument("--publish", action="store_true", help="also write the tables into docs/figures.md")
    args = parser.parse_args()
    KEPT.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = {
            table: {
                (name, seed): pool.submit(score, args.shared, SCORERS.get(table, "score"), name, seed)
                for name in TABLES[table][0]
                for seed in SEEDS.get(table, (0,))
            }
            for table in args.tables
        }
    for table, of_table in jobs.items():
        scores, columns = {run: job.result() for run, job in of_table.items()}, TABLES[table][1]
        shown = [figure for figure in columns if any(figure in figures for figures in scores.values())]
        text = markdown(
            [
                {"Case": f"`{name}`", "Seed": seed} | {columns[figure]: figures.get(figure, "") for figure in shown}
                for (name, seed), figures in scores.items()
            ]
        )
        print(f"\n{table}\n\n{text}")
        if args.publish:
            publish(ROOT / "docs" / "figures.md", table, text)


if __name__ == "__main__":
    main()
