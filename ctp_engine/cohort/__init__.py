"""From a table to a `Cohort` and its `Schema`: the columns' roles, kinds and scales."""

from ctp_engine.cohort.column import NO_YES
from ctp_engine.cohort.editing import in_model_terms, read_typed, with_patient
from ctp_engine.cohort.endings import events_by_code
from ctp_engine.cohort.grids import round_values, trial_values
from ctp_engine.cohort.schema import MIN_PATIENTS, MIN_REPEAT_VISITS, require_enough
from ctp_engine.cohort.screening import RoleDecision, likely_ending
from ctp_engine.cohort.suggestion import (
    ROLE_KEYS,
    binary_treatment_candidates,
    rises_over_time,
    suggest_roles,
    with_suggested_roles,
)

__all__ = [
    "MIN_PATIENTS",
    "MIN_REPEAT_VISITS",
    "NO_YES",
    "ROLE_KEYS",
    "RoleDecision",
    "binary_treatment_candidates",
    "events_by_code",
    "in_model_terms",
    "likely_ending",
    "read_typed",
    "require_enough",
    "rises_over_time",
    "round_values",
    "suggest_roles",
    "trial_values",
    "with_patient",
    "with_suggested_roles",
]
