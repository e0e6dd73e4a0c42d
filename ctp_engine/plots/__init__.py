"""Charts as pure functions from a result to a Plotly figure, and the look that they share."""

from ctp_engine.plots.answers import FADED, Course, answer_chart, shown
from ctp_engine.plots.checks import balance_chart, overlap_chart
from ctp_engine.plots.effects import effect_histogram, forest_chart
from ctp_engine.plots.graph import graph_chart
from ctp_engine.plots.layout import Edge, LayeredLayout, layered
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
from ctp_engine.plots.validation import validation_charts

__all__ = [
    "CONFIG",
    "CONTRAST",
    "FADED",
    "GRID",
    "SERIES",
    "TREATED",
    "UNTREATED",
    "Course",
    "Edge",
    "LayeredLayout",
    "Spec",
    "answer_chart",
    "axis",
    "balance_chart",
    "band",
    "effect_histogram",
    "forest_chart",
    "graph_chart",
    "hatching",
    "layered",
    "line",
    "overlap_chart",
    "plain_text",
    "shown",
    "spec",
    "translucent",
    "validation_charts",
]
