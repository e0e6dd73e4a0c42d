"""Charts of a cohort's individual effects."""

import numpy as np
import pandas as pd

from ctp_engine.cohort.grids import round_values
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
