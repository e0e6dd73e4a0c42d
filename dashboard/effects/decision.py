"""One patient at one visit: the outcome with and without the drug, and the history behind that estimate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import streamlit as st
from markupsafe import Markup

from ctp_engine import Cohort, Column, EffectModel
from ctp_engine.dsw import WINDOW
from ctp_engine.plots import CONTRAST, TREATED, UNTREATED, Spec, axis, line, plain_text, spec, translucent

from .. import blocks, live, state, wording
from ..blocks import join, quiet, strong
from ..legend import key
from ..scenario import answer_text
from ..scenario.panels import INK
from ..study import Study, choose_patient
from .phrases import UNTRUSTED, EffectPhrases

MAX_HIGHLIGHTED = 3
PRINTED = ("untreated", "treated", "min", "max")
_FACTS = 6


@dataclass(frozen=True)
class Decision:
    """The engine is given only the visits up to the decision. The later ones show what really followed."""

    model: EffectModel
    visits: Cohort
    visit: int
    estimate: dict[Any, Any]
    attention: np.ndarray  # on each visit up to the decision
    notes: tuple[str, ...]

    @classmethod
    def at(cls, model: EffectModel, visits: Cohort, visit: int) -> Decision:
        seen = visits.take(np.arange(len(visits.times)) <= visit)
        found, attention = model.estimate(seen), model.attention(seen)["attention"].to_numpy()
        return cls(model, visits, visit, found.to_dict("records")[0], attention, found.attrs["notes"])

    @property
    def phrases(self) -> EffectPhrases:
        return EffectPhrases.of(self.model)

    @property
    def shown(self) -> slice:
        """The visits that the network reads one by one."""
        return slice(max(self.visit + 1 - WINDOW, 0), self.visit + 1)

    @property
    def weighed_most(self) -> list[int]:
        return np.argsort(-self.attention, kind="stable")[: min(MAX_HIGHLIGHTED, self.visit // 2 + 1)].tolist()

    @property
    def given(self) -> np.ndarray:
        return self.model.estimand.decisions(self.visits, self.model.schema).treatment

    @property
    def followed(self) -> tuple[float, float] | None:
        """The time and the outcome at the horizon, if the table goes on so far and has measured it."""
        later, outcome = self.visit + self.phrases.horizon, self.values(self.phrases.outcome)
        return (self.visits.times[later], outcome[later]) if np.isfinite(outcome[later : later + 1]).any() else None

    def values(self, column: Column) -> np.ndarray:
        return self.model.schema.numbers(self.visits, [column.name])[:, 0]


def show(study: Study[EffectModel], cautions: Markup) -> None:
    assert study.patients is not None
    patient = choose_patient(study)
    visits = study.patients.select(patient)
    visit = _choose_visit(study, visits)
    decision = study.cached(("decision", patient, visit), lambda: Decision.at(study.model, visits, visit))
    blocks.write(cautions, _answer(decision), *map(blocks.caution, decision.notes), _figures(decision))

    outcome, drug = decision.phrases.outcome, decision.phrases.drug
    keys = [key("Visit", "currentColor", mark="dot"), key(f"{drug.label} given", CONTRAST, mark="dot")]
    keys += [key("Without", UNTREATED, "5 3"), key("With, and its bounds", TREATED)]
    keys += [key("What followed", "currentColor", mark="ring")] if decision.followed else []
    live.clickable(blocks.tag("div", *keys, style="ctp-legend"), "effects-legend")
    course, weighed = f"{outcome.label} so far, and then with and without the drug", "The visits that weighed most"
    panels = [
        live.Panel("course", join(strong(outcome.label), " ", quiet(wording.unit(outcome))), course, _course(decision)),
        live.Panel("attention", strong(weighed), "The model's attention on each visit", _attention(decision)),
    ]
    live.charts(panels, "decision")
    blocks.write(
        blocks.note(
            f"The estimate is the average for patients with this history, and the bounds span {study.model.members} "
            "models of that average. One patient's own response can lie well outside them. Attention shows where the "
            "models looked, not what causes the outcome."
        ),
        blocks.heading("History, latest first"),
        _history(decision),
    )


def _choose_visit(study: Study[EffectModel], visits: Cohort) -> int:
    last = len(visits.times) - 1
    if last == 0:
        return 0
    widget = f"visit-{study.key}-{hash((visits.patients, last))}"
    earlier = "Go back to an earlier visit to see the estimate from what was known then, beside what followed."
    looks = {"min_value": 1, "max_value": last + 1, "help": earlier}
    return int(state.choice(st.sidebar.slider, "Decide at visit", widget, last + 1, **looks)) - 1


def _printed(decision: Decision) -> tuple[str, str, str, str]:
    return answer_text.figures(decision.phrases.outcome, *(decision.estimate[name] for name in PRINTED))


def _answer(decision: Decision) -> Markup:
    phrases, found = decision.phrases, decision.estimate
    untreated, treated, difference, _ = _printed(decision)
    percent, split = "%" * phrases.outcome.is_chance, found["min"] < 0 < found["max"]
    size = phrases.with_unit(difference.lstrip("+−"))
    result = f"{'lower' if found['effect'] < 0 else 'raise'} {phrases.subject} by {size}"
    values = f"{treated}{percent} instead of {untreated}{percent}"
    if treated == untreated:
        result, values = f"barely change {phrases.subject}", f"{treated}{percent} either way"
    moment = wording.moment(decision.visits.times[decision.visit], phrases.time_unit)
    is_firm = found["supported"] and not split and not decision.model.failed_checks
    return blocks.card(
        blocks.note(strong(f"Patient {found['patient']}"), *(f" · {fact}" for fact in _facts(decision))),
        blocks.answer(
            f"{phrases.giving} at {moment} {'is predicted to' if is_firm else 'might'} ",
            strong(result),
            f" {phrases.when}: {values}.",
            " The models disagree on the direction." if split else "",
            f" {UNTRUSTED}" if decision.model.failed_checks else "",
        ),
        _support(decision),
        _hindsight(decision),
    )


def _facts(decision: Decision) -> list[str]:
    schema = decision.model.schema
    known = [(schema.columns[name], decision.values(schema.columns[name])[0]) for name in schema.static]
    return [f"{column.label}: {_recorded(column, value)}" for column, value in known if np.isfinite(value)][:_FACTS]


def _support(decision: Decision) -> Markup:
    found = decision.estimate
    if found["supported"]:
        return blocks.tag("p", "✓ The cohort has both treated and untreated patients like this.", style="ctp-covered")
    if decision.model.card["checks"]["average_effect"] is None:
        why = "The cohort has too few like patients in both arms to compare."
    elif not decision.model.overlaps(found["propensity"]):
        usually = "always" if found["propensity"] > decision.model.card["checks"]["overlap"]["limits"][1] else "never"
        why = f"In the cohort, patients like this were almost {usually} treated, so there is no one to compare with."
    else:
        why = "This history has no measurement, or values or a time that the cohort did not show."
    return blocks.caution(strong("Outside the data. "), why)


def _hindsight(decision: Decision) -> Markup:
    phrases, given = decision.phrases, decision.given[decision.visit]
    if decision.followed is None or np.isnan(given):
        return Markup()
    time, value = decision.followed
    return blocks.note(
        f"What followed: the patient was {'treated' if given else 'not treated'}, and {phrases.outcome.label} was ",
        strong(_recorded(phrases.outcome, value)),
        f" at {wording.moment(time, phrases.time_unit)}.",
    )


def _figures(decision: Decision) -> Markup:
    phrases, (untreated, treated, difference, bounds) = decision.phrases, _printed(decision)
    unit = "%" if phrases.outcome.is_chance else f" {phrases.outcome.unit}".rstrip()
    return blocks.figures(
        [
            (untreated + unit, "without"),
            (treated + unit, "with"),
            (phrases.with_unit(difference), f"effect, bounds {bounds}"),
            (f"{decision.estimate['propensity']:.0%}", "of such patients were treated"),
        ]
    )


def _time_axis(decision: Decision, end: float) -> Spec:
    """Both charts share this axis of time."""
    start = decision.visits.times[decision.shown][0]
    pad = 0.04 * (end - start)
    return axis(plain_text(decision.phrases.time_unit.capitalize()), showgrid=False, range=[start - pad, end + pad])


def _end(decision: Decision) -> float:
    return float(
        decision.followed[0] if decision.followed else decision.visits.times[decision.visit] + decision.phrases.ahead
    )


def _course(decision: Decision) -> Spec:
    phrases, found, factor = decision.phrases, decision.estimate, decision.phrases.outcome.factor
    times, values = decision.visits.times[decision.shown], decision.values(phrases.outcome)[decision.shown] * factor
    measured, now, end = np.isfinite(values), float(times[-1]), _end(decision)
    hover = f"%{{y:,.{wording.digits(phrases.outcome)}f}}"
    past = line(times[measured].tolist(), values[measured].tolist(), INK, "Visit", hover, width=1)
    given = times[:-1][decision.given[decision.shown][:-1] == 1].tolist()
    traces = [
        past
        | {
            "uid": "visit",
            "mode": "lines+markers",
            "marker": {"size": 7, "color": INK},
            "line": {"color": UNTREATED, "width": 1},
        },
        {"x": given, "y": [0.03] * len(given), "yaxis": "y2", "mode": "markers", "uid": "given", "hoverinfo": "skip"}
        | {"marker": {"color": CONTRAST, "size": 8}},
    ]
    sides = {
        "array": [(found["max"] - found["effect"]) * factor],
        "arrayminus": [(found["effect"] - found["min"]) * factor],
    }
    arms = (("untreated", "Without", UNTREATED, "5px,3px"), ("treated", "With", TREATED, "solid"))
    for arm, name, colour, dash in arms:
        value = found[arm] * factor
        if measured.any():
            traces.append(
                line([now, end], [values[measured][-1], value], colour, dash=dash if found["supported"] else "dot")
            )
        point = {"x": [end], "y": [value], "mode": "markers", "name": name, "uid": arm, "hovertemplate": hover}
        bounds = {"error_y": sides | {"color": colour, "width": 7}} if arm == "treated" else {}
        traces.append(point | bounds | {"marker": {"color": colour, "size": 9}})
    if decision.followed:
        traces.append(
            {"x": [end], "y": [decision.followed[1] * factor], "mode": "markers", "name": "What followed"}
            | {"uid": "later", "hovertemplate": hover, "marker": {"color": INK, "size": 10, "symbol": "circle-open"}}
        )
    moment = {"type": "line", "x0": now, "x1": now, "y0": 0, "y1": 1, "yref": "paper", "layer": "below"}
    label = {"text": "decision", "textposition": "end", "textangle": 0, "yanchor": "bottom", "padding": 1}
    return spec(
        traces,
        250,
        margin={"l": 42, "r": 8, "t": 18, "b": 40},
        showlegend=False,
        xaxis=_time_axis(decision, end) | {"anchor": "y2"},
        yaxis=axis(domain=[0.09, 1], nticks=6),
        yaxis2=axis(domain=[0, 0.08], range=[-1, 1], visible=False),
        shapes=[moment | {"line": {"color": UNTREATED, "width": 0.7}, "label": label}],
    )


def _attention(decision: Decision) -> Spec:
    rows = range(len(decision.attention))[decision.shown]
    times, end = decision.visits.times[decision.shown], _end(decision)
    colours = [TREATED if row in decision.weighed_most else translucent(UNTREATED, 0.55) for row in rows]
    bars = {"type": "bar", "x": times.tolist(), "y": decision.attention[decision.shown].tolist(), "uid": "attention"}
    looks = {"width": (end - times[0]) / 40, "marker": {"color": colours}, "hovertemplate": "%{y:.0%}<extra></extra>"}
    return spec(
        [bars | looks],
        250,
        margin={"l": 42, "r": 8, "t": 18, "b": 40},
        xaxis=_time_axis(decision, end),
        yaxis=axis("Share of the attention", tickformat=".0%", nticks=6),
    )


def _history(decision: Decision) -> Markup:
    phrases, schema = decision.phrases, decision.model.schema
    first = [phrases.drug.name, phrases.outcome.name]
    names = list(dict.fromkeys([*first, *schema.treatments, *schema.features]))
    columns, values = [schema.columns[name] for name in names], schema.numbers(decision.visits, names)
    values[:, 0] = decision.given
    rows = []
    for row in reversed(range(len(decision.attention))[decision.shown]):
        cells = [
            _recorded(column, value).removesuffix(f" {column.unit}")
            for column, value in zip(columns, values[row], strict=True)
        ]
        if row == decision.visit:  # treatments recorded at the decision itself are not read
            cells = ["?" if column.role == "treatment" else cell for column, cell in zip(columns, cells, strict=True)]
        cells = [wording.exact(round(decision.visits.times[row], 3)), f"{decision.attention[row]:.0%}", *cells]
        rows.append(list(map(strong if row in decision.weighed_most else blocks.join, cells)))
    titles = [f"{column.label} ({column.unit})" if column.unit else column.label for column in columns]
    earlier = f"The {decision.shown.start:,} visits before these count through their averages."
    return join(
        blocks.table([phrases.time_unit.capitalize(), "Attention", *titles], rows),
        blocks.note(earlier) if decision.shown.start else "",
    )


def _recorded(column: Column, value: float) -> str:
    return "–" if np.isnan(value) else wording.setting(column, float(f"{value:.5g}"))
