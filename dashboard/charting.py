"""The look that all charts share. Text and backgrounds are left unset, so they follow the light or dark theme."""

from typing import Any

import plotly.graph_objects as go
import streamlit as st

from .blocks import Markup, tag

# Mid-tones that stand out on both backgrounds and stay apart under the common kinds of colour blindness.
TREATED = "#2f7fd8"
UNTREATED = "#7d8794"
CONTRAST = "#d4700f"
SERIES = ("#d4700f", "#0f9b7a", "#c560a1", "#a08a00")
GRID = "rgba(125,135,148,0.18)"
CLEAR = "rgba(0,0,0,0)"

CONFIG = {"displayModeBar": False, "showSendToCloud": False, "showTips": False}

Spec = dict[str, Any]


def translucent(colour: str, alpha: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{alpha})"


def axis(title: str = "", **settings: Any) -> Spec:
    """`title` is Plotly text: escape what came from a user."""
    look = {"gridcolor": GRID, "zeroline": False, "fixedrange": True, "automargin": True, "ticklabelstandoff": 3}
    return {**look, "title": {"text": title, "standoff": 8, "font": {"size": 12.5}}, **settings}


def spec(traces: list[Spec], height: int = 320, **layout: Any) -> Spec:
    """A Plotly figure as plain dictionaries. Plotly's own checking would take longer than the engine's answer."""
    look = {
        "template": {},
        "height": height,
        "font": {"size": 13},
        "colorway": [TREATED, *SERIES],
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "margin": {"l": 48, "r": 12, "t": 32, "b": 40},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "hoverlabel": {"bgcolor": "#1c2430", "bordercolor": UNTREATED, "font": {"color": "#ffffff"}},
        "dragmode": False,
        "xaxis": axis(),
        "yaxis": axis(),
    }
    return {"data": traces, "layout": look | layout}


def figure(traces: list[Spec], height: int = 320, **layout: Any) -> go.Figure:
    return go.Figure(spec(traces, height, **layout), _validate=False)


def line(x: list, y: list, colour: str, name: str = "", hover: str = "", width: float = 2, dash: str = "solid") -> Spec:
    look = {"color": colour, "width": width, "dash": dash}
    hovering = {"hovertemplate": hover} if hover else {"hoverinfo": "skip"}
    return {"x": x, "y": y, "mode": "lines", "name": name, "line": look, **hovering}


def band(x: list, low: list, high: list, colour: str, uid: str = "band", hover: str = "") -> list[Spec]:
    fill = {"fill": "tonexty", "fillcolor": translucent(colour, 0.2 if colour == TREATED else 0.13)}
    return [
        line(x, low, colour, "Lowest", hover, width=0) | {"uid": f"{uid}-low"},
        line(x, high, colour, "Highest", hover, width=0) | {"uid": f"{uid}-high"} | fill,
    ]


def hatching(start: float, end: float, limits: list[float]) -> Spec:
    """A hatched stretch of time, over the chart's whole height."""
    pattern = {"shape": "/", "size": 7, "solidity": 0.12, "fgcolor": translucent(CONTRAST, 0.5), "bgcolor": CLEAR}
    outline = line([start, end, end, start], [limits[0]] * 2 + [limits[1]] * 2, CONTRAST, width=0)
    return outline | {"uid": "outside", "fill": "toself", "fillpattern": pattern}


def key(text: str, colour: str, dashes: str = "none", width: float = 2.2, mark: str = "line") -> Markup:
    """An entry of a legend that stands outside its charts."""
    stroke = f'<path d="M1 8H27" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}"/>'
    samples = {
        "line": stroke,
        "band": f'<rect y="2" width="28" height="12" fill="{colour}" opacity="0.2"/>{stroke}',
        "hatching": f'<path d="M0 15L13 1M8 15L21 1M16 15L28 2" stroke="{CONTRAST}" opacity="0.5"/>{stroke}',
        "dot": f'<circle cx="20" cy="8" r="3.5" fill="{colour}"/>',
        "ring": f'<circle cx="20" cy="8" r="4" fill="none" stroke="{colour}" stroke-width="1.5"/>',
        "cross": f'<path d="M1 8H27M10 4l8 8m0-8l-8 8" stroke="{colour}" stroke-width="1.3"/>',
    }
    return tag("span", Markup(f'<svg width="28" height="16" aria-hidden="true">{samples[mark]}</svg>'), text)


def draw(chart: go.Figure, key: str, alt: str, **options: Any) -> Any:
    """Show a figure. `alt` describes it to a screen reader; `options` go to `st.plotly_chart`."""
    return st.plotly_chart(chart, key=key, alt=alt, theme=None, config=CONFIG, **options)
