"""The model's card in plain words: where it came from, how well it forecasts, and what it cannot know."""

import json
from collections.abc import Mapping
from typing import Any

import streamlit as st
from markupsafe import Markup

from ctp_engine import Model, Schema, report
from ctp_engine.text import counted

from .. import blocks, checking, live, wording
from ..blocks import strong
from ..study import Study, choose_study
from ..wording import NOTICE


def show() -> None:
    study = choose_study(Model)
    card, schema = study.model.card, study.model.schema
    source, cohort, validation = card["source"], card["cohort"], card["validation"]
    with st.sidebar:
        blocks.write(_details(study))
        st.download_button("The card as JSON", json.dumps(card, indent=1), "card.json", on_click="ignore")
        checked = checking.finished(study)
        st.download_button(
            "A report for a paper", lambda: report(study.model, checked), "report.html", "text/html", on_click="ignore"
        )

    blocks.write(
        blocks.title(study.title, source.get("description", "")),
        blocks.cautions(study.model.cautions),
        blocks.card(blocks.answer(validation["verdict"])),
        blocks.figures(
            [
                (f"{cohort['patients']:,}", f"patients, with {counted(cohort['visits'], 'visit')}"),
                (wording.span(cohort["horizon"], schema.time_unit), "covered after a first visit"),
                (f"{validation['patients']:,}", "patients, forecast by models that never saw them"),
                (f"{validation['coverage']:.0%}", "of their values fell in the 90% range"),
            ]
        ),
    )
    blocks.write(blocks.note(_meanings(schema, cohort["horizon"])), _weak_features(schema, validation["features"]))
    checking.charts(schema, validation, "model")
    if events := validation.get("events"):
        _risks(schema, events)
    checking.show(study)

    credit = [source.get("credit"), source.get("licence") and f"Licence: {source['licence']}"]
    known = _knowledge(schema, card["knowledge"])
    blocks.write(
        blocks.heading("Limits"),
        blocks.bullets([*study.model.limitations, strong(NOTICE)]),
        blocks.heading("Feature by feature"),
        blocks.note("The typical miss (root mean square) when a patient's later visits are forecast from the earlier."),
        *_tables(schema, validation["features"]),
        blocks.heading("The data"),
        blocks.bullets([*filter(None, credit), *card["notes"], *known] or ["The user's own table."]),
    )
    live.load_plotly()


def _meanings(schema: Schema, horizon: float) -> str:
    return (
        f"Too few patients were followed for more than {wording.span(horizon, schema.time_unit)}, so a later time is "
        "outside the data. The 90% range is where the model expects a patient's measurement to fall 9 times in 10."
    )


def _weak_features(schema: Schema, features: Mapping[str, Mapping[str, Any]]) -> Markup:
    weak = [
        schema.columns[name].label
        for name, own in features.items()
        if (
            own["rmse"] >= own["last_value_rmse"]
            if "rmse" in own
            else (own.get("auc") or 1) <= (own.get("last_value_auc") or 0)
        )
    ]
    words = ("It forecast no better than keeping the last value for ", strong(wording.listed(weak, 10)), ".")
    return blocks.caution(*words) if weak else Markup()


def _risks(schema: Schema, events: Mapping[str, Any]) -> None:
    rows = []
    for name, event in events.items():
        label = schema.events[name].label
        spans = [wording.span(figures["horizon"], schema.time_unit) for figures in event["horizons"]]
        for span, figures in zip(spans, event["horizons"], strict=True):
            scores = [
                strong(f"{figures['auc']:.2f}"),
                strong(f"{figures['brier']:.3f}"),
                f"{figures['kaplan_meier_brier']:.3f}",
            ]
            rows.append(
                [
                    label,
                    span,
                    f"{figures['cases']:,}",
                    *scores,
                    *(f"{figures[each]:.0%}" for each in ("expected", "observed")),
                ]
            )
    header = ["Event", "Within", "Cases", "AUC", "Brier score", "Kaplan-Meier's", "Expected", "Observed"]
    how = (
        "Risks from up to three random days of each patient's follow-up, by models that never saw them. "
        "An AUC of 1 is perfect and 0.5 a coin toss. A lower Brier score is better. "
        "Kaplan-Meier gives everyone the same risk."
    )
    blocks.write(
        blocks.heading("Risks"),
        blocks.bullets(event["verdict"] for event in events.values()),
        blocks.join(blocks.note(how), blocks.table(header, rows, 2)) if rows else "",
    )


def _details(study: Study) -> Markup:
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


def _knowledge(schema: Schema, knowledge: dict[str, Any]) -> list[str]:
    def names(group: list[str], separator: str) -> str:
        return separator.join(schema.variables[name].label if name in schema.variables else name for name in group)

    parts = (("required", "links to keep", " → ", "; "), ("forbidden", "links to leave out", " → ", "; "))
    return [
        f"The user gave these {what}: {between.join(names(group, within) for group in knowledge[part])}."
        for part, what, within, between in (*parts, ("tiers", "stages, from cause to effect", ", ", "; then "))
        if knowledge.get(part)
    ]


def _tables(schema: Schema, features: Mapping[str, Mapping[str, Any]]) -> list[Markup]:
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
