"""A small planted disease that has every kind of column, and one model fitted on it."""

import os

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, settings

import ctp_engine as ctp
from ctp_engine.learning import cost

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Test tensors are tiny, so threads would only wait for one another. This reaches the commands that tests start, too.
torch.set_num_threads(1)
os.environ.setdefault("OMP_NUM_THREADS", "1")
cost._WORTH_SPLITTING = np.inf  # one core trains one batch sooner than two; test_workers.py has the groups


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two processes share the tests. One has the browser and one the shared fits, and then each takes whole folders."""
    fitted = {item.path for item in items if {"planted_model", "mortal_model"} & set(item.fixturenames)}

    def group(item):
        return "browser" if "browser" in item.fixturenames else "fits" if item.path in fitted else item.path.parent.name

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
    items.sort(key=lambda item: {"browser": 0, "fits": 1}.get(group(item), 2))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


def planted_visits(patients, seed, visits=7, courses=None):
    """sugar -> fat -> score, fat -> swelling, sugar -> stage and drug -> sugar. `salt` is linked to nothing.

    Each state relaxes at the rate 0.5 a year towards its causes' sum. `fat` is log-normal, `score` stops at 0 and
    30, `swelling` is yes/no and `stage` is a grade. `courses` collects the time, the step and the true `fat`.
    """
    rng = np.random.default_rng(seed)
    state, set_point = rng.normal(size=(5, patients)), 0.3 * rng.normal(size=(5, patients))
    site, begins = rng.choice(["north", "south", "west"], patients), rng.integers(0, 2 * visits, patients)
    time, rows = np.zeros(patients), []
    for visit in range(visits):
        sugar, fat, score, salt, stage = state + 0.12 * rng.normal(size=state.shape)
        dose = (visit >= begins) * 10.0
        columns = {
            "sugar": 100 + 15 * sugar,
            "fat": np.exp(0.6 * fat),
            "score": (22 + 6 * score).round().clip(0, 30),
            "salt": 140 + 3 * salt,
            "stage": 1.0 + np.digitize(stage, [-0.7, 0, 0.7]),
        }
        columns = {name: np.where(rng.random(patients) < 0.07, np.nan, cells) for name, cells in columns.items()}
        swelling = np.where(rng.logistic(size=patients) < 3 * state[1], "yes", "no")
        ids = [f"p{patient:03}" for patient in range(patients)]
        rows.append(
            pd.DataFrame({"id": ids, "years": time, "site": site, "drug": dose, "swelling": swelling} | columns)
        )
        gap = rng.uniform(0.4, 1.2, patients).round(2)
        for step in range(40):
            if courses is not None:
                courses.append((time + step * gap / 40, gap / 40, state[1]))
            causes = np.stack([-0.15 * dose, state[0], -state[1], 0 * dose, state[0]])
            state = state + gap / 40 * 0.5 * (causes + set_point - state)
        time = (time + gap).round(2)
    return pd.concat(rows).sort_values(["id", "years"], ignore_index=True)


def read_planted(visits):
    return ctp.read_cohort(visits, id="id", time="years", static=["site"], treatments=["drug"])


@pytest.fixture(scope="session")
def planted():
    """`planted(patients, seed, visits=7)` gives a Cohort."""
    return lambda *args, **options: read_planted(planted_visits(*args, **options))


@pytest.fixture(scope="session")
def planted_model(planted):
    return ctp.fit(planted(300, 0), device="cpu", effort=0.6)


@pytest.fixture(scope="session")
def newcomers(planted):
    """Six patients whom `planted_model` has not seen, with three or four visits before year 3.7."""
    cohort = planted(6, 1, visits=4)
    return cohort.take(~np.isin(np.arange(24), [15, 23]))


def planted_endings(patients, seed):
    """The planted disease with two competing events. `fat` raises the hazard of death, and moving away has no cause."""
    courses, rng = [], np.random.default_rng(seed)
    visits = planted_visits(patients, seed, courses=courses)
    time, step, fat = np.array(courses).transpose(1, 0, 2)
    hazards = np.stack([0.1 * np.exp(1.2 * fat), np.full_like(fat, 0.03)])
    happens = rng.random(hazards.shape) < hazards * step
    first, last_visit = happens.any(0).argmax(0), visits.groupby("id")["years"].max().to_numpy()
    everyone = np.arange(patients)
    end = np.where(happens.any((0, 1)), time[first, everyone] + step[first, everyone], np.inf).round(3)
    status = np.where(end <= last_visit, 1 + happens[:, first, everyone].argmax(0), 0)
    endings = pd.DataFrame({"end": np.minimum(end, last_visit), "status": status}, visits["id"].unique())
    return visits.join(endings, on="id").query("years <= end")


def read_endings(visits):
    ending = {"end": "end", "status": "status", "events": {"death": 1, "moved": 2}}
    return ctp.read_cohort(visits, id="id", time="years", static=["site"], treatments=["drug"], **ending)


@pytest.fixture(scope="session")
def mortal():
    """`mortal(patients, seed)` gives a Cohort with events."""
    return lambda *args: read_endings(planted_endings(*args))


@pytest.fixture(scope="session")
def mortal_model(mortal):
    """With deaths enough to tell `fat` from the features that follow it."""
    return ctp.fit(mortal(800, 0), members=16, device="cpu", effort=0.4, settings=ctp.Settings(voters=4))
