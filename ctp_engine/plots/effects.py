"""Charts of a cohort's individual and average effects."""

import numpy as np
import pandas as pd

from ctp_engine.cohort.column import Column
from ctp_engine.cohort.grids import round_values
from ctp_engine.plots.answers import shown
from ctp_engine.plots.style import TREATED, UNTREATED, Spec, axis, plain_text, spec


def effect_histogram(table: pd.DataFrame, change: str) -> Spec:
    """A histogram of the column `effect`, split by `supported`. `change` is the axis's title."""
    edges = np.array(
        round_values(table["effect"].min(), table["effect"].max() + 1e-9, int(np.clip(3 * len(table) ** 0.5, 6, 41)))
    )
    bars = [
        {"type": "bar", "name": name, "x": ((edges[1:] + edges[:-1]) / 2).tolist(), "marker": marker}
        | {"y": np.histogram(table["effect"][rows], edges)[0].tolist(), "hovertemplate": "%{y} near %{x:.3~g}"}
        for name, rows, marker in (
            ("Covered by the cohort", table["supported"], {"color": TREATED}),
            ("Outside the data", ~table["supported"], {"color": UNTREATED, "pattern": {"shape": "/", "size": 6}}),
        )
        if rows.any()
    ]
    across = axis(
        plain_text(change), zeroline=True, zerolinecolor=UNTREATED, rangemode="tozero", showgrid=False, tick0=0
    )
    looks = {"barmode": "stack", "bargap": 0.06, "showlegend": not table["supported"].all()}
    return spec(bars, 250, xaxis=across, yaxis=axis("Patients", tickformat=",~g", nticks=6), **looks)


def forest_chart(rows: pd.DataFrame, column: Column) -> Spec:
    """A forest plot of one outcome's rows of `Model.compare`. An open mark is not supported."""
    with_times = rows["group"].duplicated().any()
    labels = [
        plain_text(f"{row['group']} ({row['patients']:,})" + f" at {row['time']:.4g}" * bool(with_times))
        for row in rows.to_dict("records")
    ]
    mean, low, high = (np.array(shown(column, rows[name].to_numpy())) for name in ("mean", "low", "high"))
    places = list(range(len(rows)))
    bars = {"array": (high - mean).tolist(), "arrayminus": (mean - low).tolist(), "color": TREATED, "width": 0}
    marker = {"color": TREATED, "size": 10, "symbol": np.where(rows["supported"], "square", "square-open").tolist()}
    trace = {
        "x": mean.tolist(),
        "y": places,
        "mode": "markers",
        "marker": marker,
        "error_x": bars,
        "hovertemplate": "%{x:.3~g}<extra></extra>",
    }
    unit = "percentage points" if column.is_chance else column.unit
    title = f"Difference{f' ({unit})' if unit else ''}, with its 95% interval"
    return spec(
        [trace],
        max(90 + 30 * len(rows), 170),
        showlegend=False,
        xaxis=axis(plain_text(title), zeroline=True, zerolinecolor=UNTREATED, rangemode="tozero"),
        yaxis=axis(tickvals=places, ticktext=labels, range=[len(rows) - 0.5, -0.5], showgrid=False),
    )
