"""A linear correction of the forecasts' bias, fitted on backtests of the cohort.

The likelihood discounts outliers and works on a transformed scale, and follow-up often ends in a decline. So the plain
solution of the ODE is not quite the best forecast of a later measurement. Three coefficients per feature mend that.
They move the untreated course, and the treated one moves with it.

The same three mend each event's log hazard. The likelihood learns it largely from the last values before an event,
which overstates what an earlier visit foretells. A treatment's hazard ratio stays as it is.
"""

import torch
from jaxtyping import Float
from torch import Tensor

N_BIAS_REGRESSORS = 3


def bias_regressors(
    at_last_visit: Float[Tensor, "patient 1 state"],
    forecast: Float[Tensor, "patient time state"],
    elapsed: Float[Tensor, "... time 1"],
) -> Float[Tensor, "patient time state regressor"]:
    """Regressors of the bias correction: intercept, shrinkage to the mean, damping of the change.

    The states are means over the members, and `elapsed` is model time since the last visit, where all three are 0.
    """
    phase_in = -torch.expm1(-2 * elapsed).expand_as(forecast)
    return torch.stack([phase_in, phase_in * forecast.clamp(-3, 3), (at_last_visit - forecast).clamp(-3, 3)], dim=-1)


def hazard_regressors(
    log_hazard: Float[Tensor, "member patient step event"],
    log_rates: Float[Tensor, " event"],
    elapsed: Float[Tensor, "... step 1"],
) -> Float[Tensor, "patient step event regressor"]:
    """The same for untreated log hazards, measured from the cohort's crude `log_rates`."""
    mean = log_hazard.mean(0) - log_rates
    return bias_regressors(mean[:, :1], mean, elapsed)
