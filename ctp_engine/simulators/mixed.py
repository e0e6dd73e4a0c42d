"""Random diseases that mix several kinds of equation, for trying the engine on cohorts that it was not tuned on."""

import numpy as np
import pandas as pd

from ctp_engine.simulators.system import Array, Drug, Marker, Patients, StudyDesign, System

TYPICAL_DOSE = 1.0


def mixed(variant: int = 0, labs: int = 8, drug: bool = False) -> System:
    """Labs on a random DAG, a yes/no sign, age and sex, a hidden driver and, if asked for, a dosed drug."""
    return _random_system(
        variant, labs, 1, drug, StudyDesign(patients=600, visits=9, follow_up=8.0, noise=0.03, missing=0.1)
    )


def adni_shaped(variant: int = 0) -> System:
    """The size of the paper's ADNI table (275 patients, 3.7 visits, 23 numbers, 65 yes/no), and none of its data."""
    return _random_system(variant, 23, 65, False, StudyDesign(275, visits=3.7, follow_up=6.0, noise=0.03, missing=0.15))


def _random_system(variant: int, labs: int, signs: int, drug: bool, study: StudyDesign) -> System:
    """Each lab has a standard score z, which relaxes towards what its causes ask of it:

        dz/dt = speed · (set point + Σ weight · shape(cause) + product term + hidden driver + drug - z)

    A shape is linear, saturating or a soft threshold. Speed and set point differ between patients, and age and sex
    each move one set point. A skewed lab is log-normal in z. A sign's probability follows one lab.
    """
    random = np.random.default_rng([labs, signs, variant])
    order = random.permutation(labs)  # so that the names do not give the causal order away
    weights = np.zeros((3, labs, labs))  # [shape, cause, effect]
    partners, product = np.zeros((2, labs), int), np.zeros(labs)
    for rank, lab in enumerate(order[1:], 1):
        causes = random.choice(order[:rank], min(rank, int(random.choice([0, 1, 1, 2, 2, 2, 3, 3]))), replace=False)
        sizes = random.choice([-1, 1], len(causes)) * random.uniform(0.6, 1.1, len(causes))
        weights[random.integers(3, size=len(causes)), causes, lab] = sizes / np.sqrt(np.maximum(len(causes), 1))
        if len(causes) > 1 and random.random() < 0.6:
            partners[:, lab], product[lab] = causes[:2], random.choice([-0.6, 0.6])
    driven = np.zeros(labs)
    driven[random.choice(labs, max(2, labs // 3), replace=False)] = random.uniform(0.3, 0.6)
    aged, sexed = random.choice(labs, 2, replace=False)
    treated = int(np.abs(weights).sum((0, 2)).argmax())
    speed = random.uniform(0.25, 0.7, labs)
    centre = np.exp(random.uniform(0, 5, labs))
    skewed = random.permutation(labs) < labs / 3
    spread = np.where(skewed, random.uniform(0.4, 0.7, labs), random.uniform(0.07, 0.12, labs))
    noise_factor = spread * random.uniform(4, 8, labs)
    shown, usual = random.integers(labs, size=signs), random.uniform(-2, 0.5, signs)

    def chance(z: Array) -> Array:
        return 1 / (1 + np.exp(-np.clip(usual + 1.8 * z[..., shown], -30, 30)))

    def rates(state: Array, constants: Array, dose: Array) -> Array:
        level, sign, driver = np.split(state, [labs, labs + signs], -1)
        level = np.where(skewed, np.maximum(level, 1e-6 * centre), level)
        z = np.where(skewed, np.log(np.where(skewed, level / centre, 1)), level / centre - 1) / spread
        shapes = (z, 1.3 * np.tanh(1.3 * z), 0.5 * np.logaddexp(0, 3 * (z - 0.2)) - 0.5)
        target = constants[:, 1] + driven * driver + sum(shape @ w for shape, w in zip(shapes, weights, strict=True))
        target += product * np.tanh(z[..., partners[0]]) * np.tanh(z[..., partners[1]])
        target[..., treated] -= 3 * dose / (TYPICAL_DOSE + dose)
        change = constants[:, 0] * (target - z) * spread * np.where(skewed, level, centre)
        return np.concatenate([change, 2 * (chance(z) - sign), 0.2 * (1.5 - driver)], -1)

    def draw(random: np.random.Generator, count: int) -> Patients:
        age, male = random.integers(45, 86, count), random.random(count) < 0.5
        set_point = random.normal(0, 0.35, (count, labs))
        set_point[:, aged] += (age - 65) / 18
        set_point[:, sexed] += male - 0.5
        z = 0.5 * set_point + random.normal(0, 0.9, (count, labs))
        level = centre * np.where(skewed, np.exp(spread * z), 1 + spread * z)
        return Patients(
            np.concatenate([level, chance(z), random.normal(-0.5, 1, (count, 1))], 1),
            np.stack([speed * random.lognormal(0, 0.2, (count, labs)), set_point], 1),
            pd.DataFrame({"age": age, "sex": np.where(male, "M", "F")}),
        )

    names = [f"lab{i + 1:02}" for i in range(labs)]
    markers = [Marker(name, noise_factor=factor) for name, factor in zip(names, noise_factor, strict=True)]
    markers += [Marker(f"sign{i + 1:02}", yes_no=True) for i in range(signs)]
    edges = [(names[cause], names[effect]) for cause, effect in np.argwhere(weights.any(0))]
    edges += [(names[lab], sign.name) for lab, sign in zip(shown, markers[labs:], strict=True)]
    edges += [("driver", names[lab]) for lab in np.flatnonzero(driven)]
    edges += [("age", names[aged]), ("sex", names[sexed])] + [("drug", names[treated])] * drug
    return System(
        (*markers, Marker("driver", hidden=True)),
        tuple(edges),
        rates,
        draw,
        study,
        drug=Drug("drug", "tablets a day", (0.5, 1, 1.5, 2), names[treated], centre[treated]) if drug else None,
        static_units={"age": "years", "sex": ""},
    )
