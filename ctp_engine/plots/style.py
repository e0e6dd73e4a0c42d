"""The look that all charts share. Text and backgrounds are left unset, so they follow a light or a dark theme."""

from html import escape
from typing import Any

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
    """`title` is Plotly text: pass what came from a user through `plain_text`."""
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


def plain_text(text: object) -> str:
    """Text that Plotly shows as it is, even inside a hover template, where `%{` would start a field."""
    return escape(str(text), quote=False).replace("%{", "%&#123;")
