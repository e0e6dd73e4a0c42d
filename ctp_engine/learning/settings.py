"""The choices of a fit. The defaults serve every cohort; the others exist to compare methods."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ctp_engine.checking import Count, NonNegative, PositiveCount, Switch, check_dataclass
from ctp_engine.dynamics.neural_ode import StateEstimator

Penalty = Literal["log", "connectivity", "group", "none"]


@dataclass(frozen=True)
class Settings:
    state: Annotated[StateEstimator, "'filter' or 'encoder'"] = "filter"
    """How a patient's state is inferred: the Kalman filter, or the paper's LSTM."""
    units: Count = 8
    """Hidden units in each feature's network. With 0 the dynamics are linear."""
    constants: Switch = True
    """Whether each patient has random effects: their own rate and offset for each feature."""
    clock: Switch = True
    """Whether the networks may read the time."""
    likelihood: Switch = True
    """False trains the encoder on Eq. 8 as printed: plain squared error, with no KL term."""
    penalty: Annotated[Penalty, "'log', 'connectivity', 'group' or 'none'"] = "log"
    """On each edge: the logarithm of its connectivity, the connectivity (Eq. 9), or the norm of its first weights."""
    sparsity: NonNegative = 4.0
    """The penalty's weight: for "log" in nats over a cohort of 100 patients, for the others per patient."""
    identify: Switch = True
    """Whether each member draws its graph from the posterior. If not, it keeps that of its start."""
    threshold: NonNegative = 0.05
    """The least strength of a start's edge, in standard deviations of its effect. With 0, every allowed edge stays."""
    voters: PositiveCount = 8
    """The number of independent starts (Algorithm 2)."""
    hidden: PositiveCount = 3
    """The most hidden causes that a member can have."""
    push: NonNegative = 1.0
    """The weight of the members' diversity under interventions (Eq. 12), if they are not drawn from the posterior."""

    def __post_init__(self) -> None:
        check_dataclass(self, "the fit's settings")
