import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp


def plant(patients=250, visits=8, seed=0, rule=None):
    """The drug goes to those with a high `load`, which lowers `y`. It adds 3 + load to the next `y`, half of which
    is left a visit later. Nothing is hidden, so the right answers are known in closed form."""
    random = np.random.default_rng(seed)
    load, y, rows = random.normal(size=patients), np.zeros(patients), []
    site, time = random.choice(["north", "south", "west"], patients), np.zeros(patients)
    for _ in range(visits):
        drug = rule(load) if rule else random.random(patients) < 1 / (1 + np.exp(-load))
        noise = np.where(random.random(patients) < 0.3, np.nan, random.normal(size=patients))
        columns = {"time": time, "site": site, "drug": 1.0 * drug, "load": load, "y": y, "noise": noise}
        rows.append(pd.DataFrame({"patient": [f"p{seed}-{i:03}" for i in range(patients)], **columns}))
        y = 0.5 * y - 3 * load + drug * (3 + load) + random.normal(size=patients)
        load, time = 0.6 * load + 0.8 * random.normal(size=patients), time + random.uniform(0.5, 2, patients)
    return pd.concat(rows).sort_values(["patient", "time"], ignore_index=True)


@pytest.fixture(scope="session")
def planted():
    return plant


@pytest.fixture(scope="session")
def read():
    return lambda table, **options: ctp.read_cohort(table, **{"static": ["site"], "treatments": ["drug"], **options})


@pytest.fixture(scope="session")
def model(read):
    return ctp.fit_effects(read(plant()), "drug", "y", members=8)


@pytest.fixture
def table():
    return plant(40, seed=1)
