"""A disease whose form the engine does not share: a delay, a hard threshold, a fast link and informative visits."""

import numpy as np

from ctp_engine.simulators.system import Array, Marker, Patients, StudyDesign, System

_LABS = ("driver", "delayed", "triggered", "fast", "follower", "bystander")
_DELAY_STAGES, _DELAY = 4, 1.5  # an Erlang delay of so many years
_FAST_RATE = 12.0  # per year; visits come about once a year


def awkward(variant: int = 0) -> System:
    """Each lab is 100 + 10 z, and its z relaxes towards a patient's own set point plus what its cause asks of it.

    `driver` acts on `delayed` after a delay, and on `triggered` only above a threshold. `triggered` sets `fast` within
    weeks, which drives `follower`. `bystander` has no link. Patients whose `triggered` is low miss half their visits.
    """
    random = np.random.default_rng([len(_LABS), variant])
    speed, weight = random.uniform(0.3, 0.7, len(_LABS)), random.uniform(0.7, 1.1, 4) * random.choice([-1, 1], 4)
    speed[_LABS.index("fast")] = _FAST_RATE

    def causes(z: Array, delayed_driver: Array) -> Array:
        driver, _, triggered, fast, *_ = np.moveaxis(z, -1, 0)
        asked = (delayed_driver, 2 * (driver > 0.3) - 1.0, triggered, fast)
        return np.stack([0 * driver, *(w * each for w, each in zip(weight, asked, strict=True)), 0 * driver], -1)

    def rates(state: Array, set_point: Array, dose: Array) -> Array:
        z, stages = (state[..., : len(_LABS)] - 100) / 10, state[..., len(_LABS) :]
        inflow = np.concatenate([z[..., :1], stages[..., :-1]], -1)
        of_labs = 10 * speed * (set_point + causes(z, stages[..., -1]) - z)
        return np.concatenate([of_labs, _DELAY_STAGES / _DELAY * (inflow - stages)], -1)

    def draw(random: np.random.Generator, count: int) -> Patients:
        set_point = random.normal(0, 0.5, (count, len(_LABS)))
        z, fast = set_point + random.normal(0, 0.9, set_point.shape), _LABS.index("fast")
        z[:, fast] = (set_point + causes(z, z[:, 0]))[:, fast]
        return Patients(np.hstack([100 + 10 * z, z[:, :1].repeat(_DELAY_STAGES, 1)]), set_point)

    return System(
        (*map(Marker, _LABS), *(Marker(f"delay{stage}", hidden=True) for stage in range(_DELAY_STAGES))),
        (("driver", "delayed"), ("driver", "triggered"), ("triggered", "fast"), ("fast", "follower")),
        rates,
        draw,
        StudyDesign(patients=400, visits=11, follow_up=8.0, noise=0.02, missing=0.1),
        step=0.02,
        attendance=lambda states: np.where(states[..., _LABS.index("triggered")] > 100, 1.0, 0.5),
    )
