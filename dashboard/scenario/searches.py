"""The tabs that search over treatments: dose and response, the best lever, and the value that reaches a target."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from ctp_engine import Intervention
from ctp_engine.plots import CONTRAST, TREATED, UNTREATED, Spec, axis, band, line, plain_text, spec

from .. import blocks, escaping, live, state, wording
from ..blocks import strong, tag
from ..legend import key
from . import answer_text
from .question import Treatment, described
from .session import Session
from .what_if import WhatIf


def dose_response(session: Session, what_if: WhatIf) -> None:
    if not _linked(what_if):
        return
    columns, table = what_if.case.schema.variables, _responses(what_if)
    lever, outcome = columns[what_if.question.treatment.feature], columns[what_if.outcome]
    words, chart = _two_columns()
    covered = table[table["supported"]]
    if len(covered) < 2:
        finding = [strong("The cohort covers too few values"), f" of {lever.label} to trace this patient's response."]
    else:
        first, last = covered.iloc[0], covered.iloc[-1]
        low, high = (what_if.question.at_value(row["value"]).treatment.amount(lever) for row in (first, last))
        decimals = wording.digits(outcome, last["mean"] - first["mean"])
        start, end = (wording.amount(outcome, row["mean"], decimals) for row in (first, last))
        finding = [f"As {_x_label(what_if)} goes from {low} to {high}, {answer_text.subject(outcome)} goes "]
        finding += [strong(f"from {start} to {end}"), ".", _doubt(covered["finding"])]
    with words:
        blocks.write(tag("p", *finding, style="ctp-finding"), blocks.note("Only values that the cohort covers count."))
    with chart:
        _draw_response(what_if)


def target(session: Session, what_if: WhatIf) -> None:
    if not _linked(what_if):
        return
    case, treatment = what_if.case, what_if.question.treatment
    lever, outcome = case.schema.variables[treatment.feature], case.schema.variables[what_if.outcome]
    factor, cell = outcome.factor, (what_if.row, what_if.positions[outcome.name])
    side, chart = _two_columns()
    with side, st.container(horizontal=True):
        lower = session.choose_direction(outcome.name, "Better when")
        halfway = (what_if.sweep.untreated.mean[cell] + what_if.sweep.treated[what_if.chosen].mean[cell]) / 2
        if typed_target(what_if) is None:
            state.put(_target_key(what_if), round(float(halfway) * factor, wording.digits(outcome)))
        label = escaping.markdown(f"Target ({unit})" if (unit := wording.unit(outcome)) else "Target")
        looks = {"step": 10.0 ** -wording.digits(outcome), "format": "%g", "width": "stretch"}
        goal = state.choice(st.number_input, label, _target_key(what_if), None, **looks) / factor
    others = tuple(each for each in what_if.question.treatments if each != treatment)
    arguments = (outcome.name, what_if.asked, _scenario(what_if), what_if.stops, goal, lower, lever.kind == "number")
    found = case.study.model.find_target(case.state, *arguments, alongside=case.do(others))

    typed = wording.amount(outcome, goal, wording.decimals_of(goal * factor))
    aim = f"{answer_text.subject(outcome)} to {typed} or {'less' if lower else 'more'}"

    def result(row: pd.Series) -> str:
        decimals = wording.digits(
            outcome, 0.0 if found.reaching is not None else row["mean"] - goal
        )  # a near miss shows
        ends = " to ".join(wording.number(row[end] * factor, decimals) for end in ("min", "max"))
        return f"{wording.amount(outcome, row['mean'], decimals)} (bounds {ends})"

    def action(row: pd.Series) -> str:
        return what_if.question.at_value(row["value"]).treatment.action(lever)

    if found.already_met and others:
        words = [strong(f"{lever.label} need not be treated"), f" to bring {aim}. {described(others, case.schema)} "]
        words.append(f"already gives {wording.amount(outcome, found.untreated)}.")
    elif found.already_met:
        words = [strong("No treatment is needed"), f" to bring {aim}: untreated, it is "]
        words.append(f"{wording.amount(outcome, found.untreated)}.")
    elif found.reaching is not None:
        words = [f"The mildest way to bring {aim} is ", strong(action(found.reaching))]
        words.append(f", which gives {result(found.reaching)}.{_doubt([found.reaching['finding']])}")
    else:
        words = [strong("None within the supported range."), f" No value that the cohort covers brings {aim}."]
        if found.closest is not None:
            words.append(f" The closest is {action(found.closest)}, which gives {result(found.closest)}.")
    with side:
        blocks.write(tag("p", *words, style="ctp-finding"))
        if found.reaching is not None:
            value = float(found.reaching["value"])
            st.button("Use this value", on_click=lambda: session.change_treatment(value=value))
    with chart:
        _draw_response(what_if, goal)


def typed_target(what_if: WhatIf) -> float | None:
    """In the unit of the engine's answers."""
    typed: float | None = state.get(_target_key(what_if))
    return typed and typed / what_if.case.schema.variables[what_if.outcome].factor


def _target_key(what_if: WhatIf) -> str:
    return f"target-{what_if.case.study.key}-{hash((what_if.case.patient, what_if.outcome))}"


def best_lever(session: Session, what_if: WhatIf) -> None:
    case, delay = what_if.case, what_if.question.treatment.delay
    columns, model, outcome = case.schema.variables, case.study.model, case.schema.variables[what_if.outcome]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        headline = st.container()
        lower = session.choose_direction(outcome.name)
    arguments = (outcome.name, case.now + delay, what_if.asked, lower)
    ranked = case.study.cached(
        ("levers", case.patient, case.hidden, *arguments), lambda: model.rank_levers(case.state, *arguments)
    )
    if ranked.empty:
        headline.html(tag("p", answer_text.no_link("anything that can be treated", outcome.label), style="ctp-finding"))
        return

    best = ranked.iloc[0]
    if not best["supported"]:
        words = [strong("No lever can be judged here:"), " every value takes this patient outside the data."]
    elif best["finding"] == "no sign" or (best["effect"] >= 0 if lower else best["effect"] <= 0):
        words = [strong("No lever shows a sign of helping"), " at any value that the cohort covers."]
    else:
        caveat = ", but its effect is unclear" if best["finding"] == "unclear" else ""
        words = [
            strong(columns[best["feature"]].label),
            f" matters most for this patient's {answer_text.subject(outcome).removeprefix('the ')}{caveat}.",
        ]
    scale = float(np.abs(ranked[["effect_min", "effect_max"]].to_numpy()).max()) or 1.0
    rows, decimals = [], answer_text.shared_decimals(outcome, ranked["effect"])
    for position, row in enumerate(ranked.to_dict("records")):
        column, effects = columns[row["feature"]], (row["effect"], row["effect_min"], row["effect_max"])
        name = blocks.pick_button(position, column.label)
        figures = answer_text.cells(
            outcome,
            model.members,
            row["untreated"],
            row["mean"],
            effects[1],
            effects[2],
            row["agreeing"],
            row["finding"],
            decimals,
        )
        value = blocks.join(wording.setting(column, row["value"]), " ", "" if row["supported"] else answer_text.OUTSIDE)
        bar = _bar(*(effect / scale for effect in effects))
        rows.append([name, value, bar, *figures[2:]])
    header = ["Lever", "Best value", f"Change in {wording.titled(outcome)}", *answer_text.HEADER[2:]]
    how = "Each is held alone, at the value that helps most among those the cohort covers. Choose one to try it."

    def pick(position: str) -> None:
        """It takes the place of the treatment of the same feature, or else of the one being edited."""
        row, question = ranked.iloc[int(position)], session.question
        treated = [each.feature for each in question.treatments]
        place = treated.index(row["feature"]) if row["feature"] in treated else question.editing
        question = replace(question, editing=place, outcome=outcome.name)
        session.ask(question.with_treatment(Treatment(row["feature"], float(row["value"]), delay=delay)))

    headline.html(tag("p", *words, style="ctp-finding"))
    live.clickable(blocks.join(blocks.table(header, rows, text_columns=3), blocks.note(how)), "levers", pick)


def response_figure(what_if: WhatIf, table: pd.DataFrame, goal: float | None = None) -> Spec:
    schema, treatment = what_if.case.schema, what_if.question.treatment
    lever, outcome = schema.variables[treatment.feature], schema.variables[what_if.outcome]
    factor, hover, x = outcome.factor, f"%{{y:,.{wording.digits(outcome)}f}}", table["value"].tolist()
    untreated, mean, low, high = ((table[name] * factor).tolist() for name in ("untreated", "mean", "min", "max"))
    covered = [value if supported else None for value, supported in zip(mean, table["supported"], strict=True)]
    dots = {"mode": "lines+markers", "marker": {"size": 6}}
    traces = [
        *band(x, low, high, TREATED, uid="bound", hover=hover),
        line(x, untreated, UNTREATED, "Untreated", hover, dash="5px,3px"),
        line(x, mean, TREATED, "Treated", hover, dash="2px,4px") | {"uid": "response"},
        line(x, covered, TREATED, width=2.6) | dots,
        {"x": [treatment.value], "y": [mean[what_if.chosen]], "mode": "markers", "hoverinfo": "skip", "uid": "chosen"}
        | {"marker": {"size": 15, "color": TREATED, "symbol": "circle-open", "line": {"width": 2.5}}},
    ]
    if goal is not None:
        traces.append(line(x, [goal * factor] * len(x), CONTRAST, "Target", hover, width=1.6, dash="dashdot"))
    across = _x_label(what_if) + (f" ({lever.unit})" if lever.unit else "")
    ticks = {"tickvals": x, "ticktext": [plain_text(wording.setting(lever, value)) for value in x]}
    return spec(
        traces,
        255,
        showlegend=False,
        hovermode="x unified",
        margin={"l": 48, "r": 12, "t": 8, "b": 44},
        xaxis=axis(plain_text(across), **(ticks if lever.kind != "number" else {})),
    )


def response_patches(what_if: WhatIf, stop: int) -> dict[str, dict[str, Spec]]:
    """Moves the ring on the response chart during a drag."""
    outcome = what_if.case.schema.variables[what_if.outcome]
    mean = what_if.sweep.treated[stop].mean[what_if.row, what_if.positions[outcome.name]]
    return {"response": {"chosen": {"x": [what_if.stops[stop]], "y": [float(mean) * outcome.factor]}}}


def _doubt(findings: Iterable[str]) -> str:
    """A further sentence, unless one of these effects is likely."""
    found = set(findings)
    if "likely" in found:
        return ""
    return " The effect is unclear." if "unclear" in found else " There is no sign of an effect."


def _scenario(what_if: WhatIf) -> Callable[[float], Sequence[Intervention]]:
    def at(value: float) -> Sequence[Intervention]:
        return what_if.case.do((what_if.question.at_value(value).treatment,))

    return at


def _linked(what_if: WhatIf) -> bool:
    """Whether the treatment being edited reaches the outcome. If not, the page says so."""
    columns, lever = what_if.case.schema.variables, what_if.question.treatment.feature
    if linked := what_if.outcome in what_if.case.study.model.reachable([lever]) - set(what_if.treated):
        return linked
    effect = "any other feature" if what_if.outcome == lever else columns[what_if.outcome].label
    blocks.write(tag("p", answer_text.no_link(columns[lever].label, effect), style="ctp-finding"))
    return False


def _two_columns() -> list[DeltaGenerator]:
    """Room for words, and for a chart beside them."""
    return list(st.container(key="ctp-split").columns([1, 1.7], gap="medium"))


def _x_label(what_if: WhatIf) -> str:
    treatment = what_if.question.treatment
    return (
        f"{'the shift in ' if treatment.how == 'shift' else ''}{what_if.case.schema.variables[treatment.feature].label}"
    )


def _responses(what_if: WhatIf) -> pd.DataFrame:
    """Read from the sweep behind the slider, so it costs nothing."""
    return what_if.sweep.responses(what_if.outcome, what_if.row).assign(value=what_if.stops)


def _draw_response(what_if: WhatIf, goal: float | None = None) -> None:
    case, table = what_if.case, _responses(what_if)
    outcome, lever = case.schema.variables[what_if.outcome], case.schema.variables[what_if.question.treatment.feature]
    title = f"{wording.titled(outcome)} at {wording.moment(what_if.asked, case.schema.time_unit)}"
    keys = [key("Untreated", UNTREATED, "5 3"), key("Treated, with bounds", TREATED, mark="band")]
    keys += [key("Your value", TREATED, mark="ring")]
    keys += [] if table["supported"].all() else [key("Outside the data", TREATED, "2 4")]
    keys += [key("Target", CONTRAST, "8 3 2 3")] if goal is not None else []
    caption = blocks.join(strong(title), f" for each value of {lever.label}", tag("div", *keys, style="ctp-legend"))
    alt = f"{title} for each value of {lever.label}"
    live.charts([live.Panel("response", caption, alt, response_figure(what_if, table, goal))], "response")


def _bar(mean: float, low: float, high: float) -> Markup:
    """An effect and its bounds, each from -1 to 1, around a line at zero."""
    left, right = sorted([100, 100 + 96 * mean])
    return Markup(
        '<svg width="200" height="16" aria-hidden="true">'
        f'<rect x="{left:.1f}" y="2" width="{right - left:.1f}" height="12" fill="{TREATED}" opacity="0.6"/>'
        f'<path d="M100 0v16M{100 + 96 * low:.1f} 8H{100 + 96 * high:.1f}" stroke="currentColor"/></svg>'
    )
