import numpy as np
import pytest
import torch

import ctp_engine as ctp
from ctp_engine.questions.plausible import PlausibleRange


@pytest.mark.parametrize(("overrun", "lowest"), [(0.0, -2.25), (0.5, -2.375), (1.0, -2.5), (9.0, -2.5)])
def test_a_course_levels_off_only_beyond_the_range_and_within_each_sides_margin(overrun, lowest):
    ends, room = (torch.tensor(each).view(2, 1, 1, 1) for each in ([-2.0, 3.0], [0.5, torch.inf]))
    states = torch.tensor([-100.0, -2.0, 0.7, 3.0, 100.0]).view(1, 5, 1)
    confined = PlausibleRange(ends, room).confine(states, np.full((1, 5), overrun))
    assert confined.flatten().tolist() == pytest.approx([lowest, -2, 0.7, 3, 4])


def test_bounds_follow_markers_that_go_on_falling_towards_zero_after_the_follow_up():
    model, patients, times = ctp.load("mm25"), ctp.demo_patients("mm25"), [8.0, 10.0]
    answer = model.predict(patients, times)
    true = ctp.demo_truth("mm25").course(times)[list(answer.features)].to_numpy()
    assert ((answer.min <= true) & (true <= answer.max)).mean() > 0.85
