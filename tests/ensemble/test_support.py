"""The support, on clouds of points whose shape is known. The inputs are a, b, the hidden state and the time."""

import numpy as np
import pandas as pd
import pytest
import torch

import ctp_engine as ctp
from ctp_engine.cohort.schema import Schema
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.ensemble.support import Support


@pytest.fixture(scope="module")
def fitted():
    frame = pd.DataFrame(
        {"id": np.repeat(range(20), 2), "t": [0, 1] * 20, "a": np.arange(40.0), "b": np.arange(40.0) ** 2}
    )
    cohort = ctp.read_cohort(frame, id="id", time="t", features=["a", "b"])
    space = StateSpace.fit(cohort, Schema.infer(cohort))
    a_causes_b = np.array([[0, 0, 1], [1, 0, 1], [0, 0, 0]], dtype=bool)
    return lambda points: Support.fit(space, a_causes_b, points, torch.Generator().manual_seed(0))


def cloud(shape, seed=0):
    a, noise, hidden, time = torch.randn(4, 3000, generator=torch.Generator().manual_seed(seed))
    return torch.stack([a, shape(a) + 0.1 * noise, hidden, time], dim=1)


def is_inside(support, *point):
    return (support.distance(torch.tensor([point], dtype=torch.float32))[0] <= 1).tolist()


def test_new_points_of_the_same_cloud_are_inside(fitted):
    assert (fitted(cloud(torch.sin)).distance(cloud(torch.sin, seed=1)) <= 1).float().mean(0).min() > 0.99


def test_a_combination_that_nobody_showed_is_outside_for_the_effect_alone(fitted):
    support = fitted(cloud(lambda a: a))
    assert is_inside(support, 1.5, 1.5, 0, 0) == [True, True]
    assert is_inside(support, 1.5, -1.5, 0, 0) == [True, False]
    assert is_inside(support, 7, 7, 0, 0) == [False, False]
    assert (support.marginal_distance(torch.tensor([1.5, -1.5, 0, 0])) < 1).all()


def test_the_hollow_of_a_bent_cloud_is_outside(fitted):
    assert is_inside(fitted(cloud(lambda a: 2 * a.abs())), 0, 2.5, 0, 0) == [True, False]


def test_the_hidden_state_and_the_time_do_not_count(fitted):
    assert is_inside(fitted(cloud(lambda a: a)), 0, 0, 50, -50) == [True, True]


def test_no_ellipsoid_is_centred_on_a_lone_patient(fitted):
    points = cloud(lambda a: a)
    points[0, :2] = 40
    assert is_inside(fitted(points), 40, 40, 0, 0) == [False, False]
