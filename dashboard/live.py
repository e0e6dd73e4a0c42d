"""Three small components that work in the browser: charts redrawn in place, a live slider, and clickable markup.

`st.plotly_chart` builds a chart anew on every change and `st.slider` reports only on release, so neither can move a
curve during a drag.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
import streamlit as st
from markupsafe import Markup
from pydantic_core import to_json

from ctp_engine.plots import CONFIG, Spec, spec


@dataclass(frozen=True)
class Panel:
    name: str  # by which a slider's frames address it
    caption: Markup
    alt: str
    figure: Spec


@dataclass(frozen=True)
class SliderStop:
    """One position of the slider, and what the page shows there."""

    value: float
    label: str
    answer: Markup | None = None  # replaces the content of the element with the class ctp-live
    patches: Mapping[str, Mapping[str, Spec]] | None = None  # panel name -> trace uid -> changed properties


@dataclass(frozen=True)
class Typing:
    """Lets a value between the stops be typed."""

    unit: str
    low: float | None
    high: float | None


def load_plotly() -> None:
    """Streamlit loads its copy of Plotly with the first chart, so a hidden empty one stands in for ours."""
    with st.container(key="ctp-plotly"):
        st.plotly_chart(go.Figure(spec([], height=20), _validate=False), theme=None, config=CONFIG)


def charts(panels: Sequence[Panel], key: str) -> None:
    """Charts side by side, in as many columns as fit."""
    _mount("charts", key, {"panels": [vars(panel) for panel in panels], "config": CONFIG})


def slider(
    label: str, stops: Sequence[SliderStop], value: float, typing: Typing | None, on_release: Callable[[float], None]
) -> None:
    """A page has one. `value` is that of one of the stops."""
    data = {"label": label, "stops": [vars(stop) for stop in stops], "value": value, "typing": typing and vars(typing)}
    _mount("slider", "value-slider", data, lambda picked: on_release(float(picked[0])))


def clickable(markup: Markup, key: str, on_pick: Callable[[str], None] | None = None, reveal: str = "") -> None:
    """Markup, SVG included. A click or Enter on an element with a `data-pick` attribute reports that attribute.

    `reveal` is the key of the container where the result will appear. It is scrolled into view.
    """
    _mount("clickable", key, {"markup": markup, "reveal": reveal}, on_pick)


def _mount(name: str, key: str, data: dict[str, Any], on_pick: Callable[[Any], None] | None = None) -> None:
    def picked() -> None:
        if on_pick and (value := st.session_state[key].get("picked")) is not None:
            on_pick(value)

    component = st.components.v2.component(f"ctp_{name}", js=_script(name), isolate_styles=False)
    component(key=key, data=to_json(data, inf_nan_mode="null").decode(), on_picked_change=picked)


@cache
def _script(name: str) -> str:
    return (Path(__file__).parent / "assets" / f"{name}.js").read_text(encoding="utf-8")
