"""The amyloid pathway of Alzheimer's disease: Eq. 14 (Hao) and Eq. 15 (Zheng) of the CTP paper."""

import numpy as np

from ctp_engine.simulators.system import (
    Array,
    Event,
    Marker,
    Patients,
    StudyDesign,
    System,
    look_alike_patients,
    papers_study,
)

_HAO_MARKERS = (
    Marker("amyloid", "Amyloid burden", "centiloids"),
    Marker("tau", "Phosphorylated tau", "pg/mL"),
    Marker("other_tau", hidden=True),
    Marker("atrophy", "Brain atrophy", "index"),
    Marker("decline", "Cognitive decline", "points"),
)
_HAO_EDGES = (
    ("amyloid", "tau"),
    ("tau", "atrophy"),
    ("tau", "decline"),
    ("atrophy", "decline"),
    ("other_tau", "atrophy"),
    ("other_tau", "decline"),
)
_HAO_CONSTANTS = {
    "λ_A": 0.1612,
    "K_A": 264.99,
    "λ_τ": 0.08,
    "K_τ": 131.66,
    "λ_τo": 1.74,
    "λ_Nτo": 0.000424,
    "λ_Nτp": 0.00737,
    "K_N": 1.02,
    "λ_CN": 1.26,
    "λ_Cτ": 1.93,
    "K_C": 129.4,
}
# A row per marker: the weights of x, x², c, c² and x·c, where c is the marker before it.
_ZHENG_WEIGHTS = (
    (0.745, -0.749, 0, 0, 0),
    (0.689, -0.679, 0, 0.185, -0.101),
    (0.899, -0.927, 0.554, 1.792, -2.127),
    (0.134, -0.067, 0.004, 0.007, -0.008),
)


def hao(configuration: int = 3) -> System:
    """Eq. 14 with the paper's constants and its look-alike patients, seen yearly from the age of 50."""
    draw = look_alike_patients(
        np.array([41.57, 4.21, 28.66, 0.48, 6.03]), np.array([*_HAO_CONSTANTS.values()]), configuration
    )
    return System(_HAO_MARKERS, _HAO_EDGES, _hao_rates, draw, papers_study(interval=1.0), start=50.0)


def alzheimer() -> System:
    """Eq. 14 in patients who enter at unrelated levels, with irregular visits and measurement noise.

    Two constants differ from the paper's. With its λ_Cτ, cognition reaches its ceiling within three years whatever is
    done, and atrophy carries 1% of the rate. Here decline takes a decade, and both of its causes matter. Follow-up
    ends when a patient needs full-time care, whose hazard grows with the decline.
    """
    constants = np.array([*(_HAO_CONSTANTS | {"λ_CN": 8.0, "λ_Cτ": 0.12}).values()])

    def draw(random: np.random.Generator, count: int) -> Patients:
        initial = random.uniform([10, 4, 10, 0.05, 4], [200, 65, 45, 0.7, 55], (count, len(_HAO_MARKERS)))
        return Patients(initial, constants * random.uniform(0.9, 1.1, (count, len(constants))))

    study = StudyDesign(patients=800, visits=9, follow_up=10.0, noise=0.03, missing=0.08)
    care = Event("care", "Full-time care", lambda states: 0.03 * np.exp((states[..., -1] - 60) / 20))
    return System(_HAO_MARKERS, (*_HAO_EDGES, ("decline", "care")), _hao_rates, draw, study, event=care)


def zheng(configuration: int = 3) -> System:
    """Eq. 15: a chain without a hidden cause, on a disease progression score that starts at -10."""
    labels = {"amyloid": "Amyloid", "tau": "Tau", "atrophy": "Brain atrophy", "decline": "Cognitive decline"}
    return System(
        tuple(Marker(name, label, "index") for name, label in labels.items()),
        (("amyloid", "tau"), ("tau", "atrophy"), ("atrophy", "decline")),
        _zheng_rates,
        look_alike_patients(np.array([0.000141, 0, 0, 0]), np.array(_ZHENG_WEIGHTS), configuration),
        papers_study(interval=2.0),
        start=-10.0,
        time_unit="stages",
    )


def _hao_rates(state: Array, constants: Array, dose: Array) -> Array:
    amyloid, tau, other_tau, atrophy, decline = np.moveaxis(state, -1, 0)
    c = dict(zip(_HAO_CONSTANTS, constants.T, strict=True))
    rates = (
        c["λ_A"] * amyloid * (1 - amyloid / c["K_A"]),
        c["λ_τ"] * amyloid * (1 - tau / c["K_τ"]),
        np.broadcast_to(c["λ_τo"], other_tau.shape),
        (c["λ_Nτo"] * other_tau + c["λ_Nτp"] * tau) * (1 - atrophy / c["K_N"]),
        (c["λ_CN"] * atrophy + c["λ_Cτ"] * (tau + other_tau)) * (1 - decline / c["K_C"]),
    )
    return np.stack(rates, -1)


def _zheng_rates(state: Array, weights: Array, dose: Array) -> Array:
    cause = np.roll(state, 1, -1)  # amyloid has no cause, and zero weights for one
    return (weights * np.stack([state, state**2, cause, cause**2, state * cause], -1)).sum(-1)
