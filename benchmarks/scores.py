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
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cases import write_case
from benchmarks.pages import ROOT, markdown, publish

KEPT = ROOT / "build" / "scores"
SMALL = {"patients": 60, "visits": 3}
OWN: dict[str, tuple[str, dict[str, Any]]] = {
    **{f"mixed-{seed}": ("mixed", {"seed": seed, "variant": seed}) for seed in (11, 12, 13)},
    **{f"small-{seed}": ("mixed", {"seed": seed, "variant": seed, **SMALL}) for seed in (21, 22, 23)},
    "drug-31": ("mixed-drug", {"seed": 31, "variant": 31}),
}
_SIMULATED = {
    "edge_f1": "Edge F1",
    "false_edges": "False edges",
    "effect_skill": "Effect skill",
    "effect_inclusion": "Effect inclusion",
    "width_per_effect": "Width per effect",
    "forecast_mse": "Forecast MSE",
    "inclusion": "Inclusion",
    "width_per_error": "Width per error",
    "range_coverage": "Range coverage",
    "leak": "Leak",
}
_MEASURED = {
    "rmse_vs_last_value": "RMSE over the last value's",
    "range_coverage": "Range coverage",
    "trial_effect": "Trial effect",
    "true_effect": "True effect",
}
_EFFECTS = {"pehe_vs_constant": "√PEHE over a constant's", "ate_error": "ATE error"}
TABLES = {
    "shared": (["cascade24", "cascade8", "loop6", "hao-diverse", "unrelated6"], _SIMULATED),
    "real": (["pbcseq", "paquid", "prednisone"], _MEASURED),
    "ward": (["ward"], _EFFECTS),
    "own": ([name for name in OWN if name != "drug-31"], _SIMULATED),
    "drug": (["drug-31"], _MEASURED),
}


def score(shared: Path, name: str) -> dict[str, str]:
    """The figures that the scorer prints for a case, on one core."""
    kept, case = KEPT / f"{name}.txt", next(shared.glob(f"c*/{name}"), KEPT / name)
    if not case.exists():
        write_case(OWN[name][0], case, **OWN[name][1])
    if not kept.exists():
        command, one_core = [sys.executable, str(shared / "score.py"), str(case)], os.environ | {"OMP_NUM_THREADS": "1"}
        kept.write_text(subprocess.check_output(command, text=True, env=one_core))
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
    cases = [name for table in args.tables for name in TABLES[table][0]]
    with ThreadPoolExecutor(args.jobs) as pool:
        scores = dict(zip(cases, pool.map(partial(score, args.shared), cases), strict=True))
    for table in args.tables:
        names, columns = TABLES[table]
        shown = [figure for figure in columns if any(figure in scores[name] for name in names)]
        text = markdown(
            [{"Case": f"`{name}`"} | {columns[f]: scores[name].get(f, "") for f in shown} for name in names]
        )
        print(f"\n{table}\n\n{text}")
        if args.publish:
            publish(ROOT / "docs" / "figures.md", table, text)


if __name__ == "__main__":
    main()
