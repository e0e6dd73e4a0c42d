"""The demo patients that come with each bundled model."""

import json
from functools import cache
from typing import Any

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.reading import read_cohort
from ctp_engine.simulators.catalogue import simulate
from ctp_engine.simulators.simulation import Simulation
from ctp_engine.store.bundled import bundled_folder

DEMO_PATIENTS = "demo_patients.csv"
DEMO_RECIPE = "demo.json"


def demo_patients(name: str) -> Cohort:
    """The patients that come with a bundled model. It was not fitted on them."""
    roles = _demo_recipe(name)["read"]
    return read_cohort(bundled_folder(name) / DEMO_PATIENTS, **roles)


@cache
def demo_truth(name: str) -> Simulation | None:
    """The simulation that a bundled model's demo patients came from; None if they are real. No model ever sees it."""
    arguments = _demo_recipe(name).get("simulation")
    return simulate(**arguments) if arguments else None


def _demo_recipe(name: str) -> dict[str, Any]:
    """`read` holds the arguments that read the demo patients; `simulation`, if present, those that drew them."""
    recipe: dict[str, Any] = json.loads((bundled_folder(name) / DEMO_RECIPE).read_bytes())
    return recipe
