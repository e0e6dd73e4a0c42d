import numpy as np
import pytest

from ctp_engine.dsw.pilot import evidence_power


@pytest.mark.parametrize(("standard_errors", "power"), [(-3, 0), (0, 0), (1, 0.5), (5, 1)])
def test_the_weights_count_as_far_as_held_out_patients_show_a_gain(standard_errors, power):
    assert evidence_power(np.tile([-1.0, 1.0], 50) + standard_errors / 10) == pytest.approx(power)
