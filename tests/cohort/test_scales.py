import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ctp_engine.cohort.scales import Scale
from ctp_engine.cohort.schema import Schema


def test_a_skewed_lab_gets_a_logarithm_and_an_even_one_none(planted):
    cohort = planted(200, 0)
    columns, values = Schema.infer(cohort).columns, np.exp(np.linspace(-1, 1, 20))
    assert np.corrcoef(Scale.fit(columns["fat"], cohort).transform(values), np.log(values))[0, 1] > 0.998
    assert abs(Scale.fit(columns["sugar"], cohort).curvature) < 1e-5


def test_between_knee_and_shoulder_the_warp_is_a_logarithm_and_beyond_them_its_tangent():
    scale = Scale(mean=5.0, sd=2.0, curvature=0.5, knee=0.25, shoulder=4.0)  # log((value - 1) / 4), from 2 to 17
    inside = np.linspace(2, 17, 31)
    np.testing.assert_allclose(scale.transform(inside), 2 * np.log((inside - 1) / 4), atol=1e-12)
    for end, beyond in ((2, np.array([1.0, 0, -50])), (17, np.array([18.0, 1e3]))):
        tangent = 2 * np.log((end - 1) / 4) + 2 / (end - 1) * (beyond - end)
        np.testing.assert_allclose(scale.transform(beyond), tangent)


@settings(max_examples=60)
@given(curvature=st.sampled_from([-0.7, 1e-6, 1.4]), value=st.floats(3.9, 7.2) | st.floats(-1e3, 1e3))
def test_a_scale_turns_any_value_back(curvature, value):
    """The narrow range lies between the knee and the shoulder at each curvature."""
    scale = Scale(5.0, 2.0, curvature, knee=0.2, shoulder=3.0, centre=0.1, spread=0.9)
    there = scale.transform(torch.tensor(value, dtype=torch.float64))
    assert scale.inverse(there).item() == pytest.approx(value, abs=1e-6)
