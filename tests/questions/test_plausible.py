import pytest
import torch

from ctp_engine.questions.plausible import PlausibleRange


def test_a_course_levels_off_only_beyond_the_range_and_within_each_sides_margin():
    limits = PlausibleRange(torch.tensor([-2.0, 3.0]).view(2, 1, 1, 1), torch.tensor([0.25, 1.0]).view(2, 1, 1, 1))
    confined = limits.confine(torch.tensor([-100.0, -2.0, 0.7, 3.0, 100.0]).view(1, 5, 1))
    assert confined.flatten().tolist() == pytest.approx([-2.25, -2, 0.7, 3, 4])
