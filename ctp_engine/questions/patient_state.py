"""What questions about the same patients have in common, kept for whoever asks them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, Protocol, runtime_checkable

from cachetools import LRUCache

from ctp_engine.cohort.cohort import Cohort, require_cohort
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.errors import InputError

_MAX_KEPT = 12  # results; one question leaves two, and two more for each chunk of the patients


@runtime_checkable
class Memory(Protocol):
    def __call__[Kept](self, key: Hashable, compute: Callable[[], Kept]) -> Kept:
        """The result of `compute`, which the `key` determines."""


def no_memory[Kept](key: Hashable, compute: Callable[[], Kept]) -> Kept:
    return compute()


class RecentResults:
    """A `Memory` of so many results, which threads may share."""

    def __init__(self, count: int) -> None:
        self._kept, self._lock = LRUCache[Hashable, Any](count), Lock()

    def __call__[Kept](self, key: Hashable, compute: Callable[[], Kept]) -> Kept:
        with self._lock:
            result = self._kept.get(key)
        if result is None:
            result = compute()
            with self._lock:
                self._kept[key] = result
        return result


@dataclass(frozen=True, eq=False, repr=False)
class PatientState:
    """Patients as one model sees them. The first question leaves their inferred states and untreated courses here, and
    later ones start from those. The answers are those that the `cohort` itself would get."""

    cohort: Cohort
    ensemble: Ensemble
    memory: Memory = field(default_factory=lambda: RecentResults(_MAX_KEPT), init=False)

    def __post_init__(self) -> None:
        require_cohort(self.cohort)


Patients = Cohort | PatientState


def state_of(patient: Patients, ensemble: Ensemble) -> PatientState:
    if not isinstance(patient, PatientState):
        return PatientState(patient, ensemble)
    if patient.ensemble is not ensemble:
        raise InputError("This state is another model's. Call `patient_state` on the model that you ask.")
    return patient


def cohort_and_memory(patients: object, ensemble: Ensemble) -> tuple[Cohort, Memory]:
    if isinstance(patients, PatientState):
        return patients.cohort, state_of(patients, ensemble).memory
    return require_cohort(patients), no_memory
