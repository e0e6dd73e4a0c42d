"""Each feature's course over time, as measured: some patients, and the cohort's middle."""

import numpy as np
import pandas as pd
import streamlit as st

from ctp_engine import Cohort, Column, Schema
from ctp_engine.plots import TREATED, UNTREATED, Spec, axis, band, line, plain_text, spec, translucent

from .. import blocks, legend, live, state, wording

FIRST_CHARTS = 12
PATIENTS, POINTS = 25, 2000
PERIODS, FEWEST = 10, 15  # stretches of time, and the values that each should hold


def show(cohort: Cohort, schema: Schema) -> None:
    columns = [schema.columns[name] for name in (*schema.features, *schema.treatments)]
    columns = [column for column in columns if column.kind != "category"]
    keys = (
        legend.key("Median and middle half", TREATED, mark="band"),
        legend.key("Single patients", UNTREATED, width=1),
    )
    live.clickable(blocks.tag("div", *keys, style="ctp-legend"), "measured-legend")
    shown = columns if state.get("all-measured") else columns[:FIRST_CHARTS]
    live.charts([_panel(cohort, column) for column in shown], "measured")
    if len(columns) > FIRST_CHARTS:
        state.choice(st.toggle, f"Show all {len(columns)}", "all-measured", False)


def _panel(cohort: Cohort, column: Column) -> live.Panel:
    visits = pd.DataFrame(
        {"patient": cohort.patient_index, "time": cohort.times, "value": column.coded(cohort)}
    ).dropna()
    what = f"share with “{column.levels[1]}”" if column.kind == "yes_no" else column.unit
    measured = f"recorded at {len(visits) / len(cohort.times):.0%} of visits"
    caption = blocks.join(blocks.strong(column.label), " ", blocks.quiet(", ".join(filter(None, [what, measured]))))
    return live.Panel(column.name, caption, f"{column.label} over time", course(visits, column, cohort.time_unit))


def course(visits: pd.DataFrame, column: Column, time_unit: str) -> Spec:
    """`visits` has `patient`, `time` and `value`, sorted by the first two."""
    count = int(np.clip(len(visits) // FEWEST, 1, PERIODS))
    inner = np.unique(visits["time"].quantile(np.arange(1, count) / count))
    periods = visits.groupby(np.searchsorted(inner, visits["time"]))
    times = periods["time"].median().tolist()
    across = axis(plain_text(time_unit[:1].upper() + time_unit[1:]))
    marked = {"mode": "lines+markers", "marker": {"size": 5}}
    if column.kind == "yes_no":
        shares = line(times, periods["value"].mean().tolist(), TREATED, hover="%{y:.0%}<extra></extra>") | marked
        return spec([shares], 200, xaxis=across, yaxis=axis(range=[-0.03, 1.03], tickformat=".0%"), **_LOOK)
    low, middle, high = (periods["value"].quantile(share).tolist() for share in (0.25, 0.5, 0.75))
    median = line(times, middle, TREATED, hover="%{y:.4~g}<extra></extra>", width=2.5) | marked
    levels: Spec = {
        "tickvals": list(column.grades),
        "ticktext": [plain_text(wording.setting(column, grade)) for grade in column.grades],
    }
    up = axis(**levels) if column.grades else axis()
    return spec([_patients(visits), *band(times, low, high, TREATED), median], 200, xaxis=across, yaxis=up, **_LOOK)


_LOOK = {"showlegend": False, "margin": {"l": 44, "r": 12, "t": 8, "b": 36}}


def _patients(visits: pd.DataFrame) -> Spec:
    """An even sample of the patients, as one line with a break after each."""
    everyone = visits["patient"].unique()
    some = visits[visits["patient"].isin(everyone[:: 1 + len(everyone) // PATIENTS])]
    some = some.iloc[:: 1 + len(some) // POINTS]
    breaks = np.flatnonzero(np.diff(some["patient"])) + 1
    x, y = (np.insert(some[name].to_numpy(object), breaks, np.array(None)).tolist() for name in ("time", "value"))
    return line(x, y, translucent(UNTREATED, 0.45), width=1) | {"mode": "lines+markers", "marker": {"size": 2.5}}
