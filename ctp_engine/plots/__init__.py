"""Charts as pure functions from a result to a Plotly figure, and the look that they share."""

from ctp_engine.plots.checks import balance_chart, overlap_chart
from ctp_engine.plots.effects import effect_histogram
from ctp_engine.plots.style import (
    CONFIG,
    CONTRAST,
    GRID,
    SERIES,
    TREATED,
    UNTREATED,
    Spec,
    axis,
    band,
    hatching,
    line,
    plain_text,
    spec,
    translucent,
)
from ctp_engine.plots.validation import calibration_chart, error_chart, risk_calibration_chart

__all__ = [
    "CONFIG",
    "CONTRAST",
    "GRID",
    "SERIES",
    "TREATED",
    "UNTREATED",
    "Spec",
    "axis",
    "balance_chart",
    "band",
    "calibration_chart",
    "effect_histogram",
    "error_chart",
    "hatching",
    "line",
    "overlap_chart",
    "plain_text",
    "risk_calibration_chart",
    "spec",
    "translucent",
]
