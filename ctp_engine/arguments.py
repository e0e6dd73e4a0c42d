"""Checks of the arguments that both kinds of model take."""

from numbers import Integral, Real

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.errors import InputError

MOST_MEMBERS = 256


def require_cohort(patients: object) -> Cohort:
    if not isinstance(patients, Cohort):
        raise InputError(f"A Cohort is needed, not a {type(patients).__name__}. Read the table with read_cohort first.")
    return patients


def check_fit_arguments(cohort: object, seed: object, members: object, effort: object, fewest_members: int = 1) -> None:
    require_cohort(cohort)
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise InputError(f"The seed cannot be {seed!r}. Give a whole number, 0 or more.")
    if not isinstance(members, Integral) or not fewest_members <= int(members) <= MOST_MEMBERS:
        raise InputError(f"members cannot be {members!r}. Give a whole number from {fewest_members} to {MOST_MEMBERS}.")
    if not isinstance(effort, Real) or not 0 < float(effort) <= 100:
        raise InputError(f"effort cannot be {effort!r}. Give a number above 0, up to 100; the default is 1.")
