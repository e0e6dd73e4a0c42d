"""The simulators by name."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ctp_engine.errors import InputError
from ctp_engine.simulators.amyloid import alzheimer, hao, zheng
from ctp_engine.simulators.awkward import awkward
from ctp_engine.simulators.kinetics import michaelis_menten
from ctp_engine.simulators.mixed import adni_shaped, mixed
from ctp_engine.simulators.simulation import Simulation, observe
from ctp_engine.simulators.system import System

SYSTEMS: dict[str, Callable[..., System]] = {
    "alzheimer": alzheimer,
    "hao": hao,
    "zheng": zheng,
    "mm25": partial(michaelis_menten, 25),
    "mm50": partial(michaelis_menten, 50),
    "mixed": mixed,
    "mixed-drug": partial(mixed, drug=True),
    "adni-shaped": adni_shaped,
    "awkward": awkward,
}
MAX_CELLS = 200_000_000
_RANGES = {
    "patients": (1, 1_000_000),
    "seed": (0, 2**63),
    "visits": (1, 10_000),
    "follow_up": (0.01, 200),
    "noise": (0, 1),
    "missing": (0, 0.95),
    "configuration": (1, 3),
    "variant": (0, 2**63),
    "labs": (2, 200),
}


def simulate(
    name: str,
    patients: int | None = None,
    seed: int = 0,
    *,
    visits: float | None = None,
    follow_up: float | None = None,
    noise: float | None = None,
    missing: float | None = None,
    configuration: int | None = None,
    variant: int | None = None,
    labs: int | None = None,
    events: bool = True,
) -> Simulation:
    """A cohort from one of `SYSTEMS`. What is left as None takes that simulator's own default.

    `seed` draws the patients, and `variant` the graph and equations of the random families. `configuration` picks
    what varies between the paper's patients, and `labs` is the width of a `mixed` table. Without `events`, nothing
    ends a follow-up early. `StudyDesign` has the rest.
    """
    if name not in SYSTEMS:
        raise InputError(f"There is no simulator called '{name}'. Choose from: {', '.join(SYSTEMS)}.")
    design = _given(patients=patients, visits=visits, follow_up=follow_up, noise=noise, missing=missing)
    shape = _given(configuration=configuration, variant=variant, labs=labs)
    _given(seed=seed)
    if foreign := sorted(set(shape) - set(inspect.signature(SYSTEMS[name]).parameters)):
        raise InputError(f"The simulator '{name}' has no option '{foreign[0]}'. Leave it out.")
    system = SYSTEMS[name](**shape)
    system = system if events else replace(system, event=None)
    study = replace(system.study, **design)
    points = study.visits * len(system.markers) + study.follow_up / system.step
    if (most := math.floor(MAX_CELLS / points)) < study.patients:
        raise InputError(f"{study.patients:,} such patients would not fit in memory. Ask for at most {most:,}.")
    return observe(system, study, seed)


def _given(**options: float | None) -> dict:
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        low, high = _RANGES[name]
        if not low <= value <= high:
            raise InputError(f"'{name}' is {value}. Give a number from {low:,} to {high:,}.")
    return given
