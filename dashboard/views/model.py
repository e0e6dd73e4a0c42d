"""The model's card in plain words: where it came from, how well it forecasts, and what it cannot know."""

import json
from typing import Any

import streamlit as st

from ctp_engine.cohort.schema import Schema
from ctp_engine.cohort.words import counted

from .. import blocks, escaping, live, wording
from ..blocks import Markup, strong
from ..cautions import NOTICE, limits
from ..charting import CONTRAST, TREATED, UNTREATED, Spec, axis, line, spec
from ..scenario.verdict import doubt
from ..study import Study, choose_study

CHARTED = 12


def show() -> None:
    study = choose_study()
    card, schema = study.model.card, study.model.schema
    source, cohort, checked = card.get("source") or {}, card["cohort"], card["validation"]
    with st.sidebar:
        blocks.write(_particulars(study))
        st.download_button("The card as JSON", json.dumps(card, indent=1), "card.json", on_click="ignore")

    blocks.write(
        blocks.title(study.title, source.get("description", "")),
        doubt(study),
        blocks.card(blocks.answer(checked["verdict"])),
        blocks.figures(
            [
                (f"{cohort['patients']:,}", f"patients, with {counted(cohort['visits'], 'visit')}"),
                (wording.span(cohort["horizon"], schema.time_unit), "covered after a first visit"),
                (f"{checked['patients']:,}", "patients held out for this check"),
                (f"{checked['coverage']:.0%}", "of their values fell in the 90% range"),
            ]
        ),
    )
    errors, honest = (
        "How large is the error, if keeping the last value is 100%?",
        "Do the ranges hold what they promise?",
    )
    panels = [live.Panel("calibration", strong(honest), "Observed against promised coverage", _calibration(checked))]
    if figure := _errors(schema, checked["features"]):
        panels.insert(0, live.Panel("errors", strong(errors), errors, figure))
    live.charts(panels, "model")

    credit = [source.get("credit"), source.get("licence") and f"Licence: {source['licence']}"]
    told = _told(schema, card.get("knowledge") or {})
    blocks.write(
        blocks.heading("Limits"),
        blocks.bullets([*limits(card), strong(NOTICE)]),
        blocks.heading("Feature by feature"),
        blocks.note("The typical miss (root mean square) when a patient's later visits are forecast from the earlier."),
        *_tables(schema, checked["features"]),
        blocks.heading("The data"),
        blocks.bullets([*filter(None, credit), *card["notes"], *told] or ["The user's own table."]),
    )
    live.load_plotly()


def _particulars(study: Study) -> Markup:
    model, card = study.model, study.model.card
    rows = [
        ("Version", study.version),
        ("Models in the ensemble", model.members),
        ("Features", len(model.schema.features)),
        ("Feedback loops", "allowed" if card["settings"]["feedback"] else "not allowed"),
        ("Seed", card["seed"]),
        ("CTP version", card["version"]),
    ]
    return blocks.table(["This model", "Value"], rows)


def _told(schema: Schema, knowledge: dict[str, Any]) -> list[str]:
    def names(group: list[str], separator: str) -> str:
        return separator.join(schema.columns[name].label if name in schema.columns else name for name in group)

    parts = (("required", "links to keep", " → ", "; "), ("forbidden", "links to leave out", " → ", "; "))
    return [
        f"The user gave these {what}: {between.join(names(group, within) for group in knowledge[part])}."
        for part, what, within, between in (*parts, ("tiers", "stages, from cause to effect", ", ", "; then "))
        if knowledge.get(part)
    ]


def _tables(schema: Schema, features: dict[str, dict[str, Any]]) -> list[Markup]:
    numbers, signs = [], []
    for name, scores in features.items():
        column, count = schema.columns[name], f"{scores['measurements']:,}"
        if "rmse" in scores:
            decimals = wording.digits(column, scores["rmse"])
            misses = [wording.number(scores[f"{who}rmse"], decimals) for who in ("", "last_value_", "population_")]
            row = [wording.titled(column), column.possible.removeprefix("of "), count, strong(misses[0]), *misses[1:]]
            numbers.append([*row, f"{scores['coverage']:.0%}"])
        elif scores.get("auc") is not None:
            signs.append([column.label, count, strong(f"{scores['auc']:.2f}"), f"{scores['last_value_auc']:.2f}"])
    header = ["Measurements", "This model", "Last value"]
    return [
        blocks.table(["Feature", "Possible values", *header, "Cohort average", "In the 90% range"], numbers, 2)
        if numbers
        else Markup(),
        blocks.table(["Yes/no feature: AUC (1 is perfect, 0.5 a coin toss)", *header], signs) if signs else Markup(),
    ]


def _errors(schema: Schema, features: dict[str, dict[str, Any]]) -> Spec | None:
    """Each error as a share of the last value's. Of many features, an even sample from the best to the worst."""
    scored = [name for name, scores in features.items() if scores.get("last_value_rmse")]
    scored.sort(key=lambda name: features[name]["rmse"] / features[name]["last_value_rmse"])
    shown = [
        scored[place] for place in sorted({(len(scored) - 1) * i // (CHARTED - 1) for i in range(CHARTED) if scored})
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
    labels = [escaping.plotly(schema.columns[name].label) for name in shown]
    return spec(
        [last_value, *dots],
        290,
        xaxis=axis("Further left is better", tickformat=".0%", rangemode="tozero"),
        yaxis=axis(tickvals=rows, ticktext=labels, range=[len(rows) - 0.5, -0.5]),
    )


def _calibration(checked: dict[str, Any]) -> Spec:
    promised, observed = ([point[name] for point in checked["calibration"]] for name in ("nominal", "observed"))
    ends = [min(*promised, *observed) - 0.05, 1]
    found = line(promised, observed, TREATED, "This model", "%{y:.0%} of %{x:.0%}") | {"mode": "lines+markers"}
    return spec(
        [line(ends, ends, UNTREATED, "Ideal", dash="5px,3px"), found],
        290,
        xaxis=axis("Share that the range promises", tickformat=".0%", range=ends),
        yaxis=axis("Share that fell inside", tickformat=".0%", range=ends),
    )
