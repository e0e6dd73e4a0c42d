"""Charts of a DSW model's checks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ctp_engine.dsw.checks import BALANCED
from ctp_engine.plots.style import CONTRAST, TREATED, UNTREATED, Spec, axis, plain_text, spec, translucent

_MAX_COVARIATES = 12


def _stripe(start: float, end: float, colour: str) -> Spec:
    place = {"type": "rect", "x0": start, "x1": end, "y0": 0, "y1": 1, "yref": "paper", "layer": "below"}
    return place | {"fillcolor": translucent(colour, 0.14), "line": {"width": 0}}


def overlap_chart(overlap: Mapping[str, Any]) -> Spec:
    """A histogram of the propensities, with each arm as shares of its own size, so that a rare treatment shows."""
    bins, (low, high) = len(overlap["treated"]), overlap["limits"]
    bars = [
        {"type": "bar", "name": arm.capitalize(), "uid": arm, "marker": {"color": colour}, "customdata": overlap[arm]}
        | {"x": ((np.arange(bins) + 0.5) / bins).tolist(), "y": np.divide(overlap[arm], sum(overlap[arm])).tolist()}
        | {"hovertemplate": "%{customdata:,} decisions near %{x:.0%}"}
        for arm, colour in (("untreated", UNTREATED), ("treated", TREATED))
    ]
    return spec(
        bars,
        330,
        bargap=0.15,
        xaxis=axis("Chance of treatment (shaded: no overlap)", tickformat=".0%", range=[0, 1], showgrid=False),
        yaxis=axis("Share of the arm", tickformat=".0%", nticks=6),
        shapes=[_stripe(0, low, CONTRAST), _stripe(high, 1, CONTRAST)],
    )


def balance_chart(rows: Sequence[Mapping[str, Any]]) -> Spec:
    """A Love plot of the covariates that differ most, before or after weighting."""
    shown = sorted(rows, key=lambda row: -max(abs(row["before"]), abs(row["after"] or 0)))[:_MAX_COVARIATES]
    places = list(range(len(shown)))
    dots = [
        {"x": [row[when] for row in shown], "y": places, "name": f"{when.capitalize()} weighting", "uid": when}
        | {"mode": "markers", "marker": {"size": 9, "color": colour, "symbol": symbol}, "hovertemplate": "%{x:+.2f}"}
        for when, colour, symbol in (("before", CONTRAST, "diamond-open"), ("after", TREATED, "circle"))
    ]
    labels = [plain_text(row["covariate"]) for row in shown]
    return spec(
        dots,
        330,
        xaxis=axis("Difference in SDs (shaded: balanced)", zeroline=True, zerolinecolor=UNTREATED, tickangle=0),
        yaxis=axis(tickvals=places, ticktext=labels, range=[len(shown) - 0.5, -0.5], tickfont={"size": 12}),
        shapes=[_stripe(-BALANCED, BALANCED, TREATED)],
    )
