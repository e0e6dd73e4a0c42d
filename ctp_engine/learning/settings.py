"""The choices of a fit. The defaults serve every cohort; the others exist to compare methods."""

from dataclasses import dataclass
from typing import Literal

from ctp_engine.errors import InputError


@dataclass(frozen=True)
class Settings:
    state: Literal["filter", "encoder"] = "filter"
    """How a patient's state is inferred: the Kalman filter, or the paper's LSTM."""
    units: int = 8
    """Hidden units in each feature's network. With 0 the dynamics are linear."""
    constants: bool = True
    """Whether each patient has their own rate and offset for each feature."""
    clock: bool = True
    """Whether the networks may read the time."""
    likelihood: bool = True
    """False trains the encoder on Eq. 8 as printed: plain squared error, with no KL term."""
    penalty: Literal["log", "connectivity", "group", "none"] = "log"
    """On each edge: the logarithm of its connectivity, the connectivity (Eq. 9), or the norm of its first weights."""
    sparsity: float = 4.0
    """The penalty's weight: for "log" in nats over the cohort, for the others per patient."""
    identify: bool = True
    """Whether voters settle the graph (Algorithm 2). If not, the edges of one model are cut at `threshold`."""
    threshold: float = 0.05
    """The least strength of an edge. With 0, every allowed edge stays."""
    voters: int = 8
    push: float = 1.0
    """How hard members are pushed apart under treatments (Eq. 12)."""

    def __post_init__(self) -> None:
        if self.state not in ("filter", "encoder"):
            raise InputError(f"state cannot be {self.state!r}. Use 'filter' or 'encoder'.")
        if self.penalty not in ("log", "connectivity", "group", "none"):
            raise InputError(f"penalty cannot be {self.penalty!r}. Use 'log', 'connectivity', 'group' or 'none'.")
        if min(self.units, self.sparsity, self.threshold, self.push, self.voters - 1) < 0:
            raise InputError("units, sparsity, threshold and push cannot be negative, and voters must be at least 1.")
