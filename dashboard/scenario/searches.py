"""The tabs that search over treatments: dose and response, the best lever, and the value that reaches a target."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ctp_engine.whatif import levers
from ctp_engine.whatif.interventions import Intervention

from .. import blocks, escaping, live, wording
from ..blocks import Markup, strong, tag
from ..charting import CONTRAST, TREATED, UNTREATED, Spec, axis, band, key, line, spec
from . import verdict
from .case import Outlook, reach
from .question import Step
from .session import Session


def dose_response(session: Session, outlook: Outlook) -> None:
    if not _linked(outlook):
        return
    columns, table = outlook.case.schema.columns, _responses(outlook)
    lever, outcome = columns[outlook.question.step.feature], columns[outlook.outcome]
    words, chart = _beside()
    covered = table[table["supported"]]
    if len(covered) < 2:
        finding = [strong("The cohort covers too few values"), f" of {lever.label} to trace this patient's response."]
    else:
        first, last = covered.iloc[0], covered.iloc[-1]
        low, high = (outlook.question.at_value(row["value"]).step.amount(lever) for row in (first, last))
        decimals = wording.digits(outcome, last["mean"] - first["mean"])
        start, end = (wording.amount(outcome, row["mean"], decimals) for row in (first, last))
        finding = [f"As {_across(outlook)} goes from {low} to {high}, {verdict.subject(outcome)} goes "]
        finding += [strong(f"from {start} to {end}"), "."]
    with words:
        blocks.write(tag("p", *finding, style="ctp-finding"), blocks.note("Only values that the cohort covers count."))
    with chart:
        _draw_response(outlook)


def target(session: Session, outlook: Outlook) -> None:
    if not _linked(outlook):
        return
    case, step = outlook.case, outlook.question.step
    lever, outcome = case.schema.columns[step.feature], case.schema.columns[outlook.outcome]
    factor, cell = wording.factor(outcome), (outlook.row, outlook.places[outcome.name])
    side, chart = _beside()
    with side, st.container(horizontal=True):
        lower = session.choose_direction(outcome.name, "Better when")
        name = f"target-{case.study.key}-{case.patient}-{cell[1]}"
        halfway = (outlook.sweep.untreated.mean[cell] + outlook.sweep.treated[outlook.chosen].mean[cell]) / 2
        suggested = round(float(halfway) * factor, wording.digits(outcome))
        st.session_state.setdefault(name, float(suggested))
        label = escaping.markdown(f"Target ({unit})" if (unit := wording.unit(outcome)) else "Target")
        size = 10.0 ** -wording.digits(outcome)
        goal = (
            st.number_input(label, step=size, format="%g", key=name, persist_state="session", width="stretch") / factor
        )
    arguments = (outcome.name, outlook.asked, _scenario(outlook), outlook.stops, goal, lower, lever.kind == "number")
    found = levers.find_target(case.study.model, case.seen, *arguments)

    typed = wording.amount(outcome, goal, wording.decimals_of(goal * factor))
    aim = f"{verdict.subject(outcome)} to {typed} or {'less' if lower else 'more'}"

    def result(row: pd.Series) -> str:
        decimals = wording.digits(
            outcome, 0.0 if found.reaching is not None else row["mean"] - goal
        )  # a near miss shows
        ends = " to ".join(wording.number(row[end] * factor, decimals) for end in ("min", "max"))
        return f"{wording.amount(outcome, row['mean'], decimals)} (bounds {ends})"

    def action(row: pd.Series) -> str:
        return outlook.question.at_value(row["value"]).step.action(lever)

    if found.already_met:
        words = [strong("No treatment is needed"), f" to bring {aim}: untreated, it is "]
        words.append(f"{wording.amount(outcome, found.untreated)}.")
    elif found.reaching is not None:
        words = [f"The mildest way to bring {aim} is ", strong(action(found.reaching))]
        words.append(f", which gives {result(found.reaching)}.")
    else:
        words = [strong("None within the supported range."), f" No value that the cohort covers brings {aim}."]
        if found.closest is not None:
            words.append(f" The closest is {action(found.closest)}, which gives {result(found.closest)}.")
    with side:
        blocks.write(tag("p", *words, style="ctp-finding"))
        if found.reaching is not None:
            value = float(found.reaching["value"])
            st.button("Use this value", on_click=lambda: session.change_step(value=value))
    with chart:
        _draw_response(outlook, goal)


def best_lever(session: Session, outlook: Outlook) -> None:
    case, delay = outlook.case, outlook.question.step.delay
    columns, model, outcome = case.schema.columns, case.study.model, case.schema.columns[outlook.outcome]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        headline = st.container()
        lower = session.choose_direction(outcome.name)
    arguments = (outcome.name, case.now + delay, outlook.asked, lower)
    ranked = case.study.memo.get(
        ("levers", case.patient, case.hidden, *arguments), lambda: levers.rank_levers(model, case.seen, *arguments)
    )
    if ranked.empty:
        headline.html(tag("p", verdict.no_link("anything that can be treated", outcome.label), style="ctp-finding"))
        return

    best = ranked.iloc[0]
    if not best["supported"]:
        words = [strong("No lever can be judged here:"), " every value takes this patient outside the data."]
    elif best["effect"] >= 0 if lower else best["effect"] <= 0:
        words = [strong("No lever helps"), " at any value that the cohort covers."]
    else:
        doubt = ", but the models disagree on its direction" if best["effect_min"] < 0 < best["effect_max"] else ""
        words = [strong(columns[best["feature"]].label), f" matters most for this patient's {outcome.label}{doubt}."]
    scale = float(np.abs(ranked[["effect_min", "effect_max"]].to_numpy()).max()) or 1.0
    rows = []
    for place, row in enumerate(ranked.to_dict("records")):
        column, effects = columns[row["feature"]], (row["effect"], row["effect_min"], row["effect_max"])
        name = Markup(f'<button data-pick="{place}">{escaping.html(column.label)}</button>')
        figures = verdict.cells(outcome, model.members, row["untreated"], row["mean"], *effects[1:], row["agreeing"])
        value = blocks.join(wording.setting(column, row["value"]), " ", "" if row["supported"] else verdict.OUTSIDE)
        bar = _bar(*(effect / scale for effect in effects))
        rows.append([name, value, bar, *figures[2:]])
    header = ["Lever", "Best value", f"Change in {wording.titled(outcome)}", *verdict.HEADER[2:]]
    how = "Each is held alone, at the value that helps most among those the cohort covers. Choose one to try it."

    def pick(place: str) -> None:
        row = ranked.iloc[int(place)]
        session.change(steps=(Step(row["feature"], float(row["value"]), delay=delay),), editing=0, outcome=outcome.name)

    headline.html(tag("p", *words, style="ctp-finding"))
    live.clickable(blocks.join(blocks.table(header, rows, text_columns=3), blocks.note(how)), "levers", pick)


def response_figure(outlook: Outlook, table: pd.DataFrame, goal: float | None = None) -> Spec:
    schema, step = outlook.case.schema, outlook.question.step
    lever, outcome = schema.columns[step.feature], schema.columns[outlook.outcome]
    factor, hover, x = wording.factor(outcome), f"%{{y:,.{wording.digits(outcome)}f}}", table["value"].tolist()
    untreated, mean, low, high = ((table[name] * factor).tolist() for name in ("untreated", "mean", "min", "max"))
    covered = [value if supported else None for value, supported in zip(mean, table["supported"], strict=True)]
    dots = {"mode": "lines+markers", "marker": {"size": 6}}
    traces = [
        *band(x, low, high, TREATED, uid="bound", hover=hover),
        line(x, untreated, UNTREATED, "Untreated", hover, dash="5px,3px"),
        line(x, mean, TREATED, "Treated", hover, dash="2px,4px") | {"uid": "response"},
        line(x, covered, TREATED, width=2.6) | dots,
        {"x": [step.value], "y": [mean[outlook.chosen]], "mode": "markers", "hoverinfo": "skip", "uid": "chosen"}
        | {"marker": {"size": 15, "color": TREATED, "symbol": "circle-open", "line": {"width": 2.5}}},
    ]
    if goal is not None:
        traces.append(line(x, [goal * factor] * len(x), CONTRAST, "Target", hover, width=1.6, dash="dashdot"))
    across = _across(outlook) + (f" ({lever.unit})" if lever.unit else "")
    ticks = {"tickvals": x, "ticktext": [escaping.plotly(wording.setting(lever, value)) for value in x]}
    return spec(
        traces,
        255,
        showlegend=False,
        hovermode="x unified",
        margin={"l": 48, "r": 12, "t": 8, "b": 44},
        xaxis=axis(escaping.plotly(across), **(ticks if lever.kind != "number" else {})),
    )


def response_patches(outlook: Outlook, stop: int) -> dict[str, dict[str, Spec]]:
    """Moves the ring on the response chart during a drag."""
    outcome = outlook.case.schema.columns[outlook.outcome]
    mean = outlook.sweep.treated[stop].mean[outlook.row, outlook.places[outcome.name]]
    return {"response": {"chosen": {"x": [outlook.stops[stop]], "y": [float(mean) * wording.factor(outcome)]}}}


def _scenario(outlook: Outlook) -> levers.Scenario:
    def at(value: float) -> Sequence[Intervention]:
        return outlook.case.do(outlook.question.at_value(value).steps)

    return at


def _linked(outlook: Outlook) -> bool:
    """Whether the treatment being edited reaches the outcome. If not, the page says so."""
    columns, lever = outlook.case.schema.columns, outlook.question.step.feature
    if linked := outlook.outcome in reach(outlook.case.study.model.graph, [lever]) - set(outlook.treated):
        return linked
    effect = "any other feature" if outlook.outcome == lever else columns[outlook.outcome].label
    blocks.write(tag("p", verdict.no_link(columns[lever].label, effect), style="ctp-finding"))
    return False


def _beside() -> list[DeltaGenerator]:
    """Room for words, and for a chart beside them."""
    return list(st.container(key="ctp-split").columns([1, 1.7], gap="medium"))


def _across(outlook: Outlook) -> str:
    step = outlook.question.step
    return f"{'the shift in ' if step.how == 'shift' else ''}{outlook.case.schema.columns[step.feature].label}"


def _responses(outlook: Outlook) -> pd.DataFrame:
    """Read from the sweep behind the slider, so it costs nothing."""
    return levers.responses(outlook.sweep, outlook.outcome, outlook.row).assign(value=outlook.stops)


def _draw_response(outlook: Outlook, goal: float | None = None) -> None:
    case, table = outlook.case, _responses(outlook)
    outcome, lever = case.schema.columns[outlook.outcome], case.schema.columns[outlook.question.step.feature]
    title = f"{wording.titled(outcome)} at {wording.moment(outlook.asked, case.schema.time_unit)}"
    keys = [key("Untreated", UNTREATED, "5 3"), key("Treated, with bounds", TREATED, mark="band")]
    keys += [key("Your value", TREATED, mark="ring")]
    keys += [] if table["supported"].all() else [key("Outside the data", TREATED, "2 4")]
    keys += [key("Target", CONTRAST, "8 3 2 3")] if goal is not None else []
    caption = blocks.join(strong(title), f" for each value of {lever.label}", tag("div", *keys, style="ctp-legend"))
    alt = f"{title} for each value of {lever.label}"
    live.charts([live.Panel("response", caption, alt, response_figure(outlook, table, goal))], "response")


def _bar(mean: float, low: float, high: float) -> Markup:
    """An effect and its bounds, each from -1 to 1, around a line at zero."""
    left, right = sorted([100, 100 + 96 * mean])
    return Markup(
        '<svg width="200" height="16" aria-hidden="true">'
        f'<rect x="{left:.1f}" y="2" width="{right - left:.1f}" height="12" fill="{TREATED}" opacity="0.6"/>'
        f'<path d="M100 0v16M{100 + 96 * low:.1f} 8H{100 + 96 * high:.1f}" stroke="currentColor"/></svg>'
    )
