"""The answer as files: a one-page report that needs nothing but a browser, and the numbers as CSV."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.io
from markupsafe import Markup

from ctp_engine import Column
from ctp_engine.plots import CONFIG
from ctp_engine.tables import to_csv
from ctp_engine.text import counted

from .. import blocks, wording
from ..blocks import tag
from ..wording import NOTICE
from . import answer_text
from .panels import Charts
from .question import PIN_NAMES, described
from .what_if import PatientCase, WhatIf

MAX_CHARTS = 6
MAX_ROWS = 6
PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>What-if report</title>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<style>{style}</style></head><body><main>{body}</main></body></html>
"""  # noqa: E501


def introduction(case: PatientCase) -> str:
    """Who the patient is: "7 visits, the last at year 4.2 · Age 56 years · Sex f"."""
    schema = case.schema
    visits = f"{counted(len(case.seen.times), 'visit')}, the last at {wording.moment(case.now, schema.time_unit)}"
    facts = [
        f"{schema.variables[name].label}: {wording.setting(schema.variables[name], float(f'{value:.4g}'))}"
        for name in (*schema.static, *schema.treatments)
        if (value := case.latest(name)) is not None
    ]
    return " · ".join([visits, *facts[:6]])


def report(what_if: WhatIf) -> str:
    case, card = what_if.case, what_if.case.study.model.card
    charts = Charts(what_if, height=165 if what_if.pinned else 190)
    figures = []
    for position, panel in enumerate(map(charts.panel, [*charts.order, *charts.unmoved][:MAX_CHARTS])):
        figure = panel.figure | {"layout": panel.figure["layout"] | {"width": 228, "font": {"size": 10}}}
        config = CONFIG | {"staticPlot": True}
        chart = plotly.io.to_html(figure, config, include_plotlyjs=position == 0, full_html=False, validate=False)
        figures.append(tag("figure", tag("figcaption", panel.caption), Markup(chart), style="ctp-panel"))
    body = blocks.join(
        blocks.title(f"What-if report for patient {case.patient}", introduction(case)),
        blocks.cautions(case.study.model.cautions),
        *answer_text.summaries(what_if, range(what_if.chosen, what_if.chosen + 1), MAX_ROWS)[0],
        answer_text.comparison(what_if) if what_if.pinned else "",
        charts.legend(),
        tag("div", *figures, style="ctp-panels"),
        answer_text.hidden_visits_note(what_if),
        answer_text.meaning(what_if),
        answer_text.further_notes(what_if),
        answer_text.unlinked(what_if),
        blocks.heading("Model and limits"),
        blocks.note(
            f"{case.study.title}, version {case.study.version} (CTP {card['version']}, seed {card['seed']}), fitted on "
            f"{counted(card['cohort']['patients'], 'patient')}. {card['validation']['verdict']} "
            f"Report of {date.today().isoformat()}."
        ),
        blocks.bullets([*case.study.model.limitations, blocks.strong(NOTICE)]),
    )
    assets = Path(__file__).parent.parent / "assets"
    style = "".join((assets / name).read_text(encoding="utf-8") for name in ("style.css", "report.css"))
    return PAGE.format(style=style, body=body)


def numbers(what_if: WhatIf, target: float | None = None) -> str:
    """A row per scenario, time and feature, in the table's own units. The pinned scenarios follow the current one."""
    schema, question, keys = what_if.case.schema, what_if.question, ["patient", "time", "feature"]
    scenarios = [("", question.treatments, what_if.sweep, what_if.chosen)]
    if what_if.pinned:
        scenarios += [(PIN_NAMES[pin], own, what_if.pinned, pin) for pin, own in enumerate(question.pins)]
    tables = []
    for pin, treatments, sweep, position in scenarios:
        answers = {"untreated": sweep.untreated, "treated": sweep.treated[position], "effect": sweep.effects[position]}
        frames = [one.to_frame().set_index(keys).add_prefix(f"{name}_") for name, one in answers.items()]
        tables.append(pd.concat(frames, axis=1).reset_index().assign(scenario=described(treatments, schema), pin=pin))
    table = pd.concat(tables, ignore_index=True)
    table["unit"] = table["feature"].map({name: wording.file_unit(each) for name, each in schema.variables.items()})
    table["time_unit"] = schema.time_unit
    table["is_outcome"] = (table["feature"] == what_if.outcome) & (table["time"] == what_if.asked)
    return to_csv(table if target is None else table.assign(target=np.where(table["is_outcome"], target, np.nan)))


def labelled(table: pd.DataFrame, scenario: str, outcome: Column, **more: object) -> str:
    """A table about one outcome as CSV that says what it is about."""
    return to_csv(table.assign(scenario=scenario, outcome=outcome.name, unit=wording.file_unit(outcome), **more))  # type: ignore[arg-type]
