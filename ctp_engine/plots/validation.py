"""Charts of a model's validation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ctp_engine.cohort.schema import Schema
from ctp_engine.evaluation.card import ForecastValidation, RiskFigures
from ctp_engine.evaluation.report import POOLED, ValidationReport
from ctp_engine.plots.style import CONTRAST, SERIES, TREATED, UNTREATED, Spec, axis, line, plain_text, spec

_MAX_FEATURES = 12


def error_chart(schema: Schema, features: Mapping[str, Mapping[str, Any]]) -> Spec | None:
    """Each error as a share of the last value's. Of many features, an even sample from the best to the worst."""
    scored = [name for name, scores in features.items() if scores.get("last_value_rmse")]
    scored.sort(key=lambda name: features[name]["rmse"] / features[name]["last_value_rmse"])
    shown = [
        scored[place]
        for place in sorted({(len(scored) - 1) * i // (_MAX_FEATURES - 1) for i in range(_MAX_FEATURES) if scored})
    ]
    if not shown:
        return None
    rows = list(range(len(shown)))
    dots = [
        {"y": rows, "x": [features[name][score] / features[name]["last_value_rmse"] for name in shown], "name": who}
        | {"mode": "markers", "marker": {"size": 11, "color": colour, "symbol": symbol}, "hovertemplate": "%{x:.0%}"}
        for who, score, colour, symbol in (
            ("This model", "rmse", TREATED, "circle"),
            ("Cohort average", "population_rmse", CONTRAST, "diamond-open"),
        )
    ]
    last_value = line([1, 1], [-0.5, len(rows) - 0.5], UNTREATED, "Last value", dash="5px,3px")
    labels = [plain_text(schema.columns[name].label) for name in shown]
    return spec(
        [last_value, *dots],
        290,
        xaxis=axis("Further left is better", tickformat=".0%", rangemode="tozero"),
        yaxis=axis(tickvals=rows, ticktext=labels, range=[len(rows) - 0.5, -0.5]),
    )


def calibration_chart(validation: ForecastValidation) -> Spec:
    """The observed coverage of the prediction intervals against the nominal one."""
    promised, observed = (
        [point["nominal"] for point in validation["calibration"]],
        [point["observed"] for point in validation["calibration"]],
    )
    ends = [min(*promised, *observed) - 0.05, 1]
    found = line(promised, observed, TREATED, "This model", "%{y:.0%} of %{x:.0%}") | {"mode": "lines+markers"}
    return spec(
        [line(ends, ends, UNTREATED, "Ideal", dash="5px,3px"), found],
        290,
        xaxis=axis("Share that the range promises", tickformat=".0%", range=ends),
        yaxis=axis("Share that fell inside", tickformat=".0%", range=ends),
    )


def risk_calibration_chart(horizons: Sequence[RiskFigures], names: Sequence[str]) -> Spec:
    """The observed risk against the predicted one, in groups of patients, with a line for each named horizon."""
    lines = [
        line(
            [group["expected"] for group in figures["calibration"]],
            [group["observed"] for group in figures["calibration"]],
            colour,
            plain_text(name),
            "%{y:.0%} of %{x:.0%}",
        )
        | {"mode": "lines+markers", "marker": {"symbol": symbol, "size": 7}}
        for symbol, (figures, name, colour) in enumerate(zip(horizons, names, (TREATED, *SERIES), strict=False))
    ]
    ends = [0, min(1.1 * max(value for each in lines for value in (*each["x"], *each["y"])), 1.02)]
    return spec(
        [line(ends, ends, UNTREATED, "Ideal", dash="5px,3px"), *lines],
        290,
        xaxis=axis("Predicted risk", tickformat=".0%", range=ends),
        yaxis=axis("Observed (Kaplan-Meier)", tickformat=".0%", range=ends),
    )


def horizon_chart(report: ValidationReport, metric: str) -> Spec:
    """A metric of all the features together, by horizon and method, with its interval."""
    table, traces = report.table, []
    table = table[(table["outcome"] == POOLED) & (table["metric"] == metric) & (table["horizon"] < math.inf)]
    for symbol, ((method, rows), colour) in enumerate(
        zip(table.groupby("method", sort=False), (TREATED, UNTREATED, CONTRAST), strict=False)
    ):
        sides = {
            "array": (rows["high"] - rows["estimate"]).tolist(),
            "arrayminus": (rows["estimate"] - rows["low"]).tolist(),
        }
        curve = line(rows["horizon"].tolist(), rows["estimate"].tolist(), colour, str(method), "%{y:.3~g}")
        traces.append(
            curve
            | {"mode": "lines+markers", "marker": {"symbol": symbol, "size": 7}, "error_y": sides | {"thickness": 1}}
        )
    across = axis(plain_text(f"Up to so far ahead ({report.schema.time_unit})"), showgrid=False)
    scale = (
        axis(tickformat=".0%")
        if metric == "coverage"
        else axis("Standard deviations", rangemode="tozero", zeroline=True, zerolinecolor=UNTREATED)
    )
    return spec(traces, 290, xaxis=across, yaxis=scale, showlegend=True)


def validation_charts(schema: Schema, validation: ForecastValidation | ValidationReport) -> dict[str, Spec]:
    """All the charts of a card's validation or of a report, by their titles, which are plain text."""
    summary = validation.summary if isinstance(validation, ValidationReport) else validation
    charts = {
        "How large is the error, if keeping the last value is 100%?": error_chart(schema, summary["features"]),
        "Do the ranges hold what they promise?": calibration_chart(summary),
    }
    if isinstance(validation, ValidationReport):
        titles = {
            "rmse": "The error by horizon",
            "bias": "The bias: forecast minus measurement",
            "coverage": "The share inside the 90% range",
        }
        charts |= {title: horizon_chart(validation, metric) for metric, title in titles.items()}
    for name, event in summary.get("events", {}).items():
        if horizons := event["horizons"]:
            names = [f"{figures['horizon']:g} {schema.time_unit}" for figures in horizons]
            title = f"{schema.events[name].label}: do the risks hold what they promise?"
            charts[title] = risk_calibration_chart(horizons, names)
    return {title: chart for title, chart in charts.items() if chart and chart["data"]}
