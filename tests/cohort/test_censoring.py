"""Cells such as "<80", which bound a value and do not give it."""

import numpy as np
import pytest

import ctp_engine as ctp
from ctp_engine.cohort import in_model_terms
from ctp_engine.dynamics.histories import Histories


def bounds(model, cohort):
    """Of the sugar that the filter is given, in mg/dL."""
    space = model.ensemble.space
    histories, position = Histories.of(cohort, space), space.features.index("sugar")
    limit = space.encoding.scales["sugar"].transform(np.array([80.0]))[0]
    return histories.lower[0, position] - limit, histories.upper[0, position] - limit


def with_first_sugar(newcomers, cell):
    frame = newcomers.to_frame().astype({"sugar": object})
    frame.loc[0, "sugar"] = cell
    return ctp.read_cohort(frame)


@pytest.mark.parametrize("cell", ["<80", " < 80 ", "<=80", "≤80", "<80.0"])
def test_a_value_below_a_limit_is_an_interval_that_ends_there(planted_model, newcomers, cell):
    lower, upper = bounds(planted_model, with_first_sugar(newcomers, cell))
    assert lower < -5
    assert upper == pytest.approx(0, abs=0.06)


@pytest.mark.parametrize("cell", [">80", "≥ 80"])
def test_a_value_above_a_limit_is_an_interval_that_begins_there(planted_model, newcomers, cell):
    lower, upper = bounds(planted_model, with_first_sugar(newcomers, cell))
    assert lower == pytest.approx(0, abs=0.06)
    assert upper > 5


def test_a_limit_survives_a_selection_and_the_dashboards_grid(planted_model, newcomers):
    cohort = with_first_sugar(newcomers, "<80")
    for copy in (cohort.select(cohort.patients[0]), ctp.read_cohort(in_model_terms(planted_model.schema, cohort))):
        assert bounds(planted_model, copy) == bounds(planted_model, cohort)
