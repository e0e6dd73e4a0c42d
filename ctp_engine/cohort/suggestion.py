"""First guesses about a cohort's columns, for a user to confirm."""

from dataclasses import replace
from typing import Any

import numpy as np

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column, Role
from ctp_engine.cohort.schema import Schema
from ctp_engine.cohort.screening import RoleDecision, screen, unnamed_treatments
from ctp_engine.tables.settings import TableSettings
from ctp_engine.text import match_name

ROLE_KEYS: dict[str, Role] = {"features": "feature", "static": "static", "treatments": "treatment"}  # of the settings


def suggest_roles(cohort: Cohort) -> dict[str, RoleDecision]:
    """What a fit would do with each column, except that a column whose name suggests a treatment becomes one."""
    decisions = screen(cohort)
    treatment = RoleDecision("treatment", "its name suggests a treatment")
    decisions |= {name: RoleDecision(None, reason) for name, reason in cohort.left_out.items()}
    return decisions | dict.fromkeys(unnamed_treatments(cohort, decisions), treatment)


def with_suggested_roles(settings: TableSettings, suggested: dict[str, RoleDecision]) -> TableSettings:
    """The roles that the settings give and, unless they list the features, the suggested one for each other column."""
    roles: dict[str, Any] = {
        role: tuple(match_name(name, suggested) or name for name in getattr(settings, role) or ()) for role in ROLE_KEYS
    }
    if settings.features is None:
        endings = [match_name(name, suggested) for name in (settings.end, settings.status) if name]
        unnamed = [name for name in suggested if name not in (*roles["static"], *roles["treatments"], *endings)]
        for role, singular in ROLE_KEYS.items():
            roles[role] += tuple(name for name in unnamed if suggested[name].role == singular)
    columns = {match_name(name, suggested) or name: column for name, column in settings.columns.items()}
    return replace(settings, **roles, columns=columns)


def binary_treatment_candidates(cohort: Cohort, schema: Schema | None) -> list[str]:
    """The columns that `fit_effects` might take as its treatment: the treatments, and the features with levels."""
    columns = schema.columns if schema else {}
    return [*cohort.treatments, *(name for name in cohort.features if name in columns and columns[name].levels)]


def rises_over_time(cohort: Cohort, column: Column) -> bool:
    """Whether patients' values mostly lie above their first. In a progressive disease, lower is then likely better."""
    values = column.coded(cohort)
    return bool(np.nansum(values - cohort.first(values)[cohort.patient_index]) >= 0)
