"""From the members' trajectories to the columns of an `Answer`."""

import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.questions.forecast import Trajectories
from ctp_engine.questions.risks import Risks

NOMINAL_COVERAGE = 0.9  # of `low` to `high`


def forecast_columns(ensemble: Ensemble, trajectories: Trajectories) -> dict[str, Tensor]:
    """The envelope, and the prediction interval of a measurement."""
    columns = envelope(trajectories.values)
    mean, sd = predictive_moments(ensemble, trajectories.states)
    below, above = ensemble.interval_quantiles
    low, high = (ensemble.readout.measured_values(mean + quantile * sd) for quantile in (-below, above))
    low, high = torch.minimum(low, columns["mean"]), torch.maximum(high, columns["mean"])
    if len(ordinal := ensemble.readout.ordinal):
        low[..., ordinal], high[..., ordinal] = ensemble.readout.ordinal_interval(trajectories.states, NOMINAL_COVERAGE)
    return columns | {"low": low, "high": high, "supported": trajectories.supported, "curves": trajectories.values}


def risk_columns(risks: Risks) -> dict[str, Tensor]:
    return envelope(risks.values) | {"supported": risks.supported, "curves": risks.values}


def effect_columns(untreated: Trajectories | Risks, treated: Trajectories | Risks) -> dict[str, Tensor]:
    """The envelope of the differences, paired member by member."""
    differences = treated.values - untreated.values
    columns = envelope(differences)
    agreeing = (differences * columns["mean"].sign() > 0).sum(0)
    return columns | {"agreeing": agreeing, "supported": treated.supported, "curves": differences}


def predictive_moments(
    ensemble: Ensemble, states: Float[Tensor, "member *batch feature"]
) -> tuple[Float[Tensor, "*batch feature"], Float[Tensor, "*batch feature"]]:
    """The mean and sd of a measurement on the scale of the states: the members' spread plus the measurement noise."""
    mean = states.mean(0)
    return mean, ((states - mean).square() + ensemble.readout.measurement_sd(states).square()).mean(0).sqrt()


def envelope(values: Float[Tensor, " member *batch"]) -> dict[str, Tensor]:
    lowest, highest = values.amin(0), values.amax(0)
    # Summed as distances from the lowest, so that members that agree give exactly their value.
    return {"mean": lowest + (values - lowest).mean(0), "min": lowest, "max": highest}
