"""What a simulated disease consists of: markers, equations, a kind of patient and a way of studying them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Marker:
    """One variable of the state, in its own unit. A yes/no marker's state is the probability of yes."""

    name: str
    label: str = ""
    unit: str = ""
    hidden: bool = False
    yes_no: bool = False
    noise_factor: float = 1.0  # its measurement noise, as a multiple of the study's


@dataclass(frozen=True)
class Patients:
    """What sets simulated patients apart."""

    initial: Array  # [patients, markers]
    constants: Array  # [patients, ...], as the system's `rates` wants them
    static: pd.DataFrame | None = None


@dataclass(frozen=True)
class StudyDesign:
    """How a cohort is observed."""

    patients: int
    visits: float  # per patient; the mean if they are irregular
    follow_up: float  # from the first visit to the latest possible one
    noise: float  # standard deviation of a measurement's logarithm
    missing: float  # share of cells
    regular: bool = False

    def first_half(self) -> dict[str, float]:
        """The options of `simulate` for patients who are seen as often, for half as long."""
        return {"visits": (self.visits + 1) / 2, "follow_up": self.follow_up / 2}


@dataclass(frozen=True)
class Drug:
    """A recorded treatment that is started in patients whose `indication` runs above `threshold`."""

    name: str
    unit: str
    doses: tuple[float, ...]
    indication: str
    threshold: float


@dataclass(frozen=True)
class Event:
    """What ends a patient's follow-up early."""

    name: str
    label: str
    hazard: Callable[[Array], Array]  # per unit of time, from the states [..., markers]


@dataclass(frozen=True)
class System:
    markers: tuple[Marker, ...]
    edges: tuple[tuple[str, str], ...]  # without self-loops; may name hidden markers, static columns, drug and event
    rates: Callable[[Array, Array, Array], Array]  # (state [..., patients, markers], constants, dose) -> d state / dt
    draw: Callable[[np.random.Generator, int], Patients]
    study: StudyDesign
    start: float = 0.0  # the time of everyone's first visit
    step: float = 0.05  # small enough for fourth-order Runge-Kutta to be right to five digits
    time_unit: str = "years"
    drug: Drug | None = None
    event: Event | None = None
    attendance: Callable[[Array], Array] | None = None  # the chance of coming to a later visit, from the states then
    static_units: Mapping[str, str] = field(default_factory=dict)


def look_alike_patients(
    initial: Array, constants: Array, configuration: int
) -> Callable[[np.random.Generator, int], Patients]:
    """The paper's patients (appendix B.4): within 10% of one another in (1) constants, (2) first state or (3) both."""

    def draw(random: np.random.Generator, count: int) -> Patients:
        def varied(values: Array, varies: bool) -> Array:
            return values * (1 + varies * random.uniform(-0.1, 0.1, (count, *values.shape)))

        return Patients(varied(initial, configuration != 1), varied(constants, configuration != 2))

    return draw


def papers_study(interval: float) -> StudyDesign:
    """Fifteen evenly spaced visits without noise, 5% of the cells missing (appendix B.4)."""
    return StudyDesign(patients=1024, visits=15, follow_up=14 * interval, noise=0.0, missing=0.05, regular=True)
