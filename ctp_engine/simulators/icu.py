"""An intensive-care cohort in which the sick get a vasopressor, and its true effect at every round is known.

Each patient has a hidden severity that fluctuates around a level of their own. It lowers the blood pressure, leaves a
noisy trace in every other measurement, and sets how much the drug helps. The numbers are invented, not clinical.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.reading import read_cohort
from ctp_engine.errors import InputError

TREATMENT, OUTCOME = "vasopressor", "map"
_ROUNDS = (6, 20)  # the shortest and the longest stay
_MAX_PATIENTS = 200_000


@dataclass(frozen=True)
class _Sign:
    """A measurement `usual * exp(spread * (link * severity + a slow disturbance + error))`."""

    label: str
    unit: str
    usual: float
    spread: float
    link: float
    measured: float  # the share of rounds at which it is taken
    digits: int


_SIGNS = {
    "heart_rate": _Sign("Heart rate", "beats/min", 92, 0.13, 0.55, 0.97, 0),
    "resp_rate": _Sign("Respiratory rate", "breaths/min", 20, 0.18, 0.45, 0.92, 0),
    "temperature": _Sign("Temperature", "°C", 37.5, 0.016, 0.3, 0.85, 1),
    "urine": _Sign("Urine output", "mL/h", 55, 0.4, -0.5, 0.85, 0),
    "lactate": _Sign("Lactate", "mmol/L", 2.0, 0.38, 0.8, 0.55, 1),
    "creatinine": _Sign("Creatinine", "mg/dL", 1.3, 0.3, 0.4, 0.4, 2),
    "glucose": _Sign("Glucose", "mg/dL", 135, 0.22, 0.0, 0.6, 0),
}
READING: dict[str, Any] = {
    "id": "patient",
    "time": "hours",
    "static": ["age", "sex"],
    "treatments": [TREATMENT],
    "settings": {
        "columns": {
            "age": {"label": "Age", "unit": "years"},
            "sex": {"label": "Sex"},
            TREATMENT: {"label": "Vasopressor"},
            OUTCOME: {"label": "Mean arterial pressure", "unit": "mmHg"},
            **{name: {"label": sign.label, "unit": sign.unit} for name, sign in _SIGNS.items()},
        }
    },
}


@dataclass(frozen=True)
class Ward:
    """A table with a row per round, sorted as a `Cohort` is, and the truth about the decision in each row."""

    table: pd.DataFrame
    effect: NDArray[np.float64]  # of the drug on the next round's pressure, in mmHg
    propensity: NDArray[np.float64]

    def cohort(self) -> Cohort:
        return read_cohort(self.table, **READING)


def simulate_icu(patients: int = 2000, gamma: float = 0.5, seed: int = 0) -> Ward:
    """Draw stays of 6 to 20 rounds, 2 to 6 hours apart. Cohorts with different seeds share no patient and no id.

    The doctors weigh their own impression of the hidden severity by `gamma`, and the chart (the pressure and the
    latest lactate) by `1 - gamma`. The table never records that impression, so the larger `gamma` is, the more
    confounding is left that a method can remove only as far as it infers the severity from the history.
    """
    limits = {"patients": (patients, 1, _MAX_PATIENTS), "gamma": (gamma, 0, 1), "seed": (seed, 0, 2**63)}
    for name, (value, low, high) in limits.items():
        if not low <= value <= high:
            raise InputError(f"'{name}' is {value}. Give a number from {low:,} to {high:,}.")
    random = np.random.default_rng(seed)
    age = random.normal(66, 13, patients).clip(18, 95).round()
    level, set_point = random.normal(0, 0.6, patients), random.normal(76, 4, patients)
    severity = level + random.normal(0, 0.8, patients)
    pressure = set_point - 5 * severity + random.normal(0, 4, patients)
    disturbance = random.normal(0, 0.5, (len(_SIGNS), patients))
    hours, given, tolerance, lactate = np.zeros((4, patients))
    rounds = []
    for _ in range(_ROUNDS[1]):
        chart = {OUTCOME: pressure.round()}
        for (name, sign), disturbed in zip(_SIGNS.items(), disturbance, strict=True):
            trace = sign.link * severity + disturbed + random.normal(0, 0.7, patients)
            measured = (sign.usual * np.exp(sign.spread * trace)).round(sign.digits)
            chart[name] = np.where(random.random(patients) < sign.measured, measured, np.nan)
        lactate = np.where(np.isnan(chart["lactate"]), lactate, np.log(chart["lactate"] / 2))
        concern = (1 - gamma) * ((76 - pressure) / 8 + lactate) + gamma * severity
        propensity = 1 / (1 + np.exp(0.95 - 1.2 * concern - 0.8 * given))
        given = (random.random(patients) < propensity).astype(np.float64)
        effect = (6 + 4.5 * np.tanh(severity) - 0.05 * (age - 66)) * (1 - 0.5 * tolerance)
        rounds.append({"hours": hours, TREATMENT: given, **chart, "effect": effect, "propensity": propensity})

        gap = random.uniform(2, 6, patients).round(1)
        drift = 0.55 * (set_point - pressure) - 3 * severity + random.normal(0, 3.5, patients)
        pressure = pressure + drift + given * effect
        kept = np.exp(-gap / 30)
        severity = level + kept * (severity - level) + random.normal(0, 0.8 * np.sqrt(1 - kept**2))
        disturbance = 0.6 * disturbance + random.normal(0, 0.4, disturbance.shape)
        hours, tolerance = (hours + gap).round(1), 0.7 * tolerance + 0.3 * given

    stay = random.integers(*_ROUNDS, patients, endpoint=True)
    present = np.arange(_ROUNDS[1]) < stay[:, None]
    columns = {name: np.stack([values[name] for values in rounds], 1)[present] for name in rounds[0]}
    truth = columns.pop("effect"), columns.pop("propensity")
    ids = [f"ICU{seed or ''}-{number:0{len(str(patients))}}" for number in range(1, patients + 1)]
    described = {"patient": np.array(ids), "age": age.astype(int), "sex": random.choice(["female", "male"], patients)}
    table = pd.DataFrame({name: np.repeat(values, stay) for name, values in described.items()} | columns)
    return Ward(table.astype({TREATMENT: int}), *truth)
