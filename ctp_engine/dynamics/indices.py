"""Named slices of the two vectors that the dynamics work on: a patient's state, and the vector field's input."""

from dataclasses import dataclass, replace
from functools import cached_property


@dataclass(frozen=True)
class StateIndex:
    """The augmented state of one patient, which is what the Kalman filter estimates.

        | features | hidden | offsets | log rates |
        |      states       |   random effects    |

    The states follow the ODE. Each has one offset and one log rate, which are constant in time.
    """

    n_features: int
    n_hidden: int

    @property
    def n_states(self) -> int:
        return self.n_features + self.n_hidden

    @property
    def n_augmented(self) -> int:
        return self.log_rates.stop

    @cached_property
    def features(self) -> slice:
        return slice(0, self.n_features)

    @cached_property
    def hidden(self) -> slice:
        return slice(self.n_features, self.n_states)

    @cached_property
    def states(self) -> slice:
        return slice(0, self.n_states)

    @cached_property
    def offsets(self) -> slice:
        return _after(self.states, self.n_states)

    @cached_property
    def log_rates(self) -> slice:
        return _after(self.offsets, self.n_states)

    @cached_property
    def random_effects(self) -> slice:
        return slice(self.offsets.start, self.log_rates.stop)


@dataclass(frozen=True)
class InputIndex:
    """The input of the vector field. A category takes one place per level.

    | states | static | exposures | time |
    |        |         exogenous         |
    """

    n_states: int
    n_static: int
    n_exposures: int

    @property
    def n_inputs(self) -> int:
        return self.time.stop

    @property
    def n_exogenous(self) -> int:
        return self.n_inputs - self.n_states

    @cached_property
    def states(self) -> slice:
        return slice(0, self.n_states)

    @cached_property
    def static(self) -> slice:
        return _after(self.states, self.n_static)

    @cached_property
    def exposures(self) -> slice:
        return _after(self.static, self.n_exposures)

    @cached_property
    def time(self) -> slice:
        return _after(self.exposures, 1)

    @cached_property
    def exogenous(self) -> InputIndex:
        """The same slices, for a vector of the exogenous inputs alone."""
        return replace(self, n_states=0)


def _after(previous: slice, width: int) -> slice:
    return slice(previous.stop, previous.stop + width)
