"""Fit the bundled models and write each to models/<name>/, with demo patients that it was not fitted on.

python -m models.build                  # all of them
python -m models.build alzheimer pbc
"""

import argparse
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ctp_engine as ctp
from ctp_engine.demos import DEMO_PATIENTS, DEMO_RECIPE
from ctp_engine.simulators.catalogue import simulate
from ctp_engine.simulators.icu import OUTCOME, READING, TREATMENT, simulate_icu
from ctp_engine.store.bundled import MODELS

DEMO_SIZE = 24
PBC_TABLE = Path(__file__).parent / "data" / "pbcseq.csv"
PBC_COLUMNS = {
    "bili": {"label": "Bilirubin", "unit": "mg/dL"},
    "albumin": {"label": "Albumin", "unit": "g/dL"},
    "alk.phos": {"label": "Alkaline phosphatase", "unit": "U/L"},
    "ast": {"label": "AST", "unit": "U/mL"},
    "platelet": {"label": "Platelets", "unit": "10⁹/L"},
    "protime": {"label": "Prothrombin time", "unit": "s"},
    "chol": {"label": "Cholesterol", "unit": "mg/dL"},
    "ascites": {"label": "Ascites"},
    "hepato": {"label": "Enlarged liver", "modifiable": False},
    "spiders": {"label": "Spider angiomas", "modifiable": False},
    "age": {"label": "Age at entry", "unit": "years"},
    "sex": {"label": "Sex"},
    "trt": {"label": "D-penicillamine"},
}
CASCADE = ("amyloid", "tau", "atrophy", "decline")
LOOK_ALIKE = "They are nearly alike, so most what-ifs lead where none of them has been."

Recipe = Callable[[str, float, str], None]  # (name, effort, the command to record in the card)


def bundle(name: str, model: Any, demo: pd.DataFrame, read: dict[str, Any], **more: Any) -> None:
    """Save a model beside its demo patients. `read` holds the arguments with which `read_cohort` reads them."""
    folder = MODELS / name
    model.save(folder, overwrite=True)
    demo.to_csv(folder / DEMO_PATIENTS, index=False, float_format="%.5g", lineterminator="\n")
    (folder / DEMO_RECIPE).write_text(json.dumps({"read": read, **more}, indent=1) + "\n")


def pbc_visits(events: bool = True) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The PBC table in years, and the arguments that read it. With `events`, it has the end of each follow-up."""
    table = pd.read_csv(PBC_TABLE, dtype={"id": str})
    visits = pd.DataFrame({"patient": table["id"], "time": (table["day"] / 365.25).round(3)})
    settings: dict[str, Any] = {"static": ["age", "sex"], "treatments": ["trt"], "time_unit": "years"}
    visits = visits.join(table[list(PBC_COLUMNS)].round({"age": 1}))
    if not events:
        return visits, {"settings": settings | {"columns": PBC_COLUMNS}}
    settings |= {"end": "end", "status": "status", "events": {"transplant": 1, "death": 2}}
    settings["columns"] = PBC_COLUMNS | {"transplant": {"label": "Liver transplant"}, "death": {"label": "Death"}}
    return visits.assign(end=(table["futime"] / 365.25).round(3), status=table["status"]), {"settings": settings}


def pbc(name: str, effort: float, command: str) -> None:
    visits, read = pbc_visits()
    is_demo = visits["patient"].isin(np.random.default_rng(0).choice(visits["patient"].unique(), DEMO_SIZE, False))
    training, demo = visits[~is_demo], visits[is_demo]
    source = {
        "title": "Liver disease, PBC (real)",
        "description": "Patients with primary biliary cholangitis in the Mayo Clinic's trial of D-penicillamine.",
        "credit": "Murtaugh et al., Hepatology 1994;20:126-34; the data set pbcseq of the R package survival 3.5-3",
        "licence": "LGPL-2.0-or-later",
        "simulated": False,
        "better": {"albumin": "higher", "platelet": "higher"}
        | dict.fromkeys(["bili", "alk.phos", "ast", "protime", "chol", "ascites", "hepato", "spiders"], "lower"),
        "example": {"feature": "bili", "outcome": "death"},
        "command": command,
    }
    model = ctp.fit(ctp.read_cohort(training, **read), effort=effort, source=source)
    bundle(name, model, demo, read, credit=source["credit"], licence=source["licence"])


def simulated(name: str, effort: float, command: str, knowledge: Any = None, **about: Any) -> None:
    training = simulate(name)
    credit = "Simulated from the equations in appendix B of the CTP paper"
    source = {**about, "credit": credit, "licence": "MIT", "simulated": True, "command": command}
    model = ctp.fit(training.cohort(), knowledge=knowledge, effort=effort, source=source)
    # Demo patients are seen for the first half of the study, which leaves a future that the cohort covers.
    drawn: dict[str, Any] = {"name": name, "patients": DEMO_SIZE, "seed": 1, **training.study.first_half()}
    demo = simulate(**drawn)
    bundle(name, model, demo.table, {"settings": demo.settings}, simulation=drawn)


def icu(name: str, effort: float, command: str) -> None:
    source = {
        "title": "Intensive care (simulated)",
        "description": "Simulated intensive-care stays. The sick are the ones who get the vasopressor, and its benefit "
        "depends on a severity that only the history reveals.",
        "licence": "MIT",
        "simulated": True,
        "command": command,
    }
    model = ctp.fit_effects(simulate_icu(4000).cohort(), TREATMENT, OUTCOME, effort=effort, source=source)
    bundle(name, model, simulate_icu(200, seed=1).table, READING)


def _cascade(author: str, equation: int) -> Recipe:
    return partial(
        simulated,
        title=f"Amyloid, {author} (simulated)",
        description=f"Simulated patients on the amyloid pathway (Eq. {equation} of the CTP paper). {LOOK_ALIKE} "
        f"The model was told the known order of the cascade: {', '.join(CASCADE)}.",
        knowledge={"tiers": [[name] for name in CASCADE]},
        better=dict.fromkeys(CASCADE, "lower"),
    )


def _kinetics(nodes: int) -> Recipe:
    return partial(
        simulated,
        title=f"Kinetics, MM-{nodes} (simulated)",
        description=f"Simulated patients with {nodes} linked markers, five of them hidden (Eq. 16 of the CTP paper). "
        + LOOK_ALIKE,
    )


RECIPES: dict[str, Recipe] = {
    "alzheimer": partial(
        simulated,
        title="Alzheimer's (simulated)",
        description="Simulated patients on the amyloid pathway (Eq. 14 of the CTP paper, with a slower cognitive "
        "decline). They enter at unrelated levels and are measured with noise at irregular visits, until they "
        "need full-time care.",
        better=dict.fromkeys(CASCADE, "lower"),
        example={"feature": "tau", "outcome": "care"},
    ),
    "pbc": pbc,
    "hao": _cascade("Hao", 14),
    "zheng": _cascade("Zheng", 15),
    "mm25": _kinetics(25),
    "mm50": _kinetics(50),
    "icu": icu,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(RECIPES))
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of steps")
    args = parser.parse_args()
    if unknown := set(args.names) - set(RECIPES):
        parser.error(f"there is no recipe for {', '.join(sorted(unknown))}")
    for name in args.names or RECIPES:
        print(f"Fitting {name}", file=sys.stderr)
        command = f"python -m models.build {name}" + (f" --effort {args.effort:g}" if args.effort != 1 else "")
        RECIPES[name](name, args.effort, command)


if __name__ == "__main__":
    main()
