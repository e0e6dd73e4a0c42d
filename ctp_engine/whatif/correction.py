"""What the dynamics get wrong on average about a patient's future, as forecasts of the cohort itself show it.

The likelihood is kind to outliers and works on a warped scale, and follow-up often ends in a decline. So the plain
course is not quite the best guess of a later measurement. Three coefficients per feature mend that. They move the
untreated course, and the treated one moves with it.
"""

import torch
from torch import Tensor

TERMS = 3


def correction_terms(now: Tensor, later: Tensor, elapsed: Tensor) -> Tensor:
    """A lean, a pull towards the cohort's mean and a damping of the change, along a new last axis.

    `now` and `later` are the members' mean states at the last visit and `elapsed` after it. All three start at 0.
    """
    onset = -torch.expm1(-2 * elapsed).expand_as(later)
    return torch.stack([onset, onset * later.clamp(-3, 3), (now - later).clamp(-3, 3)], dim=-1)
