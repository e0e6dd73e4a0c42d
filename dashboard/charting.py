"""The look that all charts share. Text and backgrounds are left unset, so they follow the light or dark theme."""

from typing import Any

import plotly.graph_objects as go
import streamlit as st

# Mid-tones that stand out on both backgrounds and stay apart under the common kinds of colour blindness.
TREATED = "#2f7fd8"
UNTREATED = "#7d8794"
CONTRAST = "#d4700f"
SERIES = ("#d4700f", "#0f9b7a", "#c560a1", "#a08a00")
GRID = "rgba(125,135,148,0.18)"

CONFIG = {"displayModeBar": False, "showSendToCloud": False, "showTips": False}

Spec = dict[str, Any]


def translucent(colour: str, alpha: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{alpha})"


def axis(title: str = "", **settings: Any) -> Spec:
    """`title` is Plotly text: escape what came from a user."""
    look = {"gridcolor": GRID, "zeroline": False, "fixedrange": True, "automargin": True}
    return {**look, "title": {"text": title, "standoff": 8, "font": {"size": 13}}, **settings}


def figure(traces: list[Spec], height: int = 320, **layout: Any) -> go.Figure:
    """A figure from plain dictionaries. Plotly's own checking of them would take longer than the engine's answer."""
    look = {
        "template": {},
        "height": height,
        "font": {"size": 13},
        "colorway": [TREATED, *SERIES],
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "margin": {"l": 48, "r": 12, "t": 32, "b": 40},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hoverlabel": {"bgcolor": "#1c2430", "bordercolor": UNTREATED, "font": {"color": "#ffffff"}},
        "dragmode": False,
        "xaxis": axis(),
        "yaxis": axis(),
    }
    return go.Figure({"data": traces, "layout": look | layout}, _validate=False)


def draw(chart: go.Figure, key: str, alt: str, **options: Any) -> Any:
    """Show a figure. `alt` describes it to a screen reader; `options` go to `st.plotly_chart`."""
    return st.plotly_chart(chart, key=key, alt=alt, theme=None, config=CONFIG, **options)
