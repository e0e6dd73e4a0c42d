"""One chart per feature: the visits, the untreated course, and the treated course with its bounds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from markupsafe import Markup

from ctp_engine import FEW_LEFT, demo_truth
from ctp_engine.plots import (
    FADED,
    SERIES,
    TREATED,
    UNTREATED,
    Course,
    Spec,
    axis,
    band,
    hatching,
    line,
    plain_text,
    shown,
    spec,
    translucent,
)

from .. import wording
from ..blocks import join, quiet, strong, tag
from ..legend import key
from ..live import Panel
from .question import PIN_NAMES
from .what_if import WhatIf

LAYERS = {"members": "Each model's curve", "range": "Measurement range", "truth": "True course"}
INK = "#5b6675"  # the style sheet repaints it in the theme's text colour
PIN_DASHES = ("8px,3px,2px,3px", "13px,4px", "9px,3px,2px,3px,2px,3px", "3px,2px")
_OF_ONE_VALUE = ("members", "truth", "treated-low", "treated-high")  # not in the sweep, so hidden during a drag


@dataclass(frozen=True)
class Charts:
    what_if: WhatIf
    height: int = 235

    @cached_property
    def moving(self) -> list[str]:
        """The features that this scenario moves."""
        what_if = self.what_if
        return [name for name in (*what_if.treated, *what_if.affected) if name in what_if.positions]

    @cached_property
    def pinned(self) -> list[set[str]]:
        what_if = self.what_if
        return [
            what_if.moved([treatment.feature for treatment in treatments], [effect])
            for treatments, effect in zip(
                what_if.question.pins, what_if.pinned.effects if what_if.pinned else (), strict=True
            )
        ]

    @cached_property
    def order(self) -> list[str]:
        """The outcome, even if it stays as it is, what this scenario or a pinned one moves, and the events."""
        pinned = [name for name in self.what_if.positions if any(name in reached for reached in self.pinned)]
        return list(dict.fromkeys([self.what_if.outcome, *self.moving, *pinned, *self.what_if.case.schema.events]))

    @cached_property
    def unmoved(self) -> list[str]:
        return [name for name in self.what_if.positions if name not in self.order]

    @cached_property
    def layers(self) -> set[str]:
        return {*self.what_if.question.layers, *(["range"] if self.what_if.case.hidden else [])}

    @cached_property
    def truth(self) -> pd.DataFrame | None:
        case = self.what_if.case
        simulation = demo_truth(case.study.demo) if case.study.demo and "truth" in self.layers else None
        do = case.do(self.what_if.question.treatments)
        if simulation is None:
            return None
        times = self.what_if.times.tolist()
        risks = {name: simulation.risk(case.patient, times, case.now, do) for name in case.schema.events}
        return simulation.course(times, do, [case.patient]).assign(**risks)

    @cached_property
    def start(self) -> float:
        return self.what_if.case.now + min(treatment.delay for treatment in self.what_if.question.treatments)

    @cached_property
    def begun(self) -> slice:
        """The rows of the treated curves, from the last moment before the start."""
        return slice(max(int(np.searchsorted(self.what_if.times, self.start)) - 1, 0), None)

    def legend(self) -> Markup:
        keys = [key("Visit", "currentColor", mark="dot"), key("Untreated", UNTREATED, "5 3")]
        keys.append(key("Treated, with bounds", TREATED, mark="band"))
        if not all(effect.supported.all() for effect in self.what_if.sweep.effects):
            keys.append(key("Outside the data", TREATED, "2 4", mark="hatching"))
        if (event_free := self.what_if.sweep.untreated.event_free) is not None and event_free.min() < FEW_LEFT:
            keys.append(key("Few would get this far", translucent(UNTREATED, FADED), "5 3"))
        if self.what_if.case.hidden:
            keys.append(key("Hidden visit", "currentColor", mark="ring"))
        if "range" in self.layers:
            keys.append(key("Range of 9 in 10 measurements", UNTREATED, width=1))
        if self.truth is not None:
            keys.append(key("True treated course", "currentColor", mark="cross"))
        keys += [key(f"Pinned {PIN_NAMES[pin]}", SERIES[pin], PIN_DASHES[pin], 1.6) for pin in range(len(self.pinned))]
        return tag("div", *keys, style="ctp-legend")

    def panel(self, name: str) -> Panel:
        what_if, column = self.what_if, self.what_if.case.schema.variables[name]
        role = "treated" if name in what_if.treated else "" if name in self.moving else "no link found"
        role = role or ("outcome" if name == what_if.outcome else "")
        caption = join(strong(column.label), " ", quiet(wording.unit(column)), " ")
        caption = join(caption, tag("span", role, style="ctp-tag") if role else "")
        alt = (
            f"{column.label} over time: {'the' if column.role == 'event' else 'the visits and the'} untreated course"
            + ", and the treated" * (name in self.moving)
        )
        return Panel(name, caption, alt, self.figure(name))

    def figure(self, name: str) -> Spec:
        what_if, case = self.what_if, self.what_if.case
        column, position, times = case.schema.variables[name], what_if.positions[name], what_if.times
        untreated, x = what_if.sweep.untreated, times.tolist()
        hover = f"%{{y:,.{wording.digits(column)}f}}"
        limits = self._limits(name)

        traces = [hatching(*self._outside(name, what_if.chosen), limits)]
        low, high = (self._shown(name, edge[:, position]) for edge in (untreated.min, untreated.max))
        traces += band(x, low, high, UNTREATED)
        traces += self._extras(name, hover)
        usual = Course.of(untreated, position, slice(None))
        course = line(x, usual.mean[: usual.n_unfaded], UNTREATED, "Untreated", hover, dash="5px,3px")
        traces += [course, course | {"y": usual.part(usual.n_unfaded, len(x)), "opacity": FADED}]
        if name in self.moving:
            traces += self._treated(name, what_if.chosen).traces("Treated", hover)
        traces += self._visits(name, hover)

        marks = {"now": case.now} | ({"start": self.start} if case.entry <= self.start != case.now else {})
        marks |= {"": what_if.asked} if what_if.asked < times[-1] else {}
        pad = (times[-1] - times[0]) * 0.03
        return spec(
            traces,
            self.height,
            margin={"l": 42, "r": 16 if self.pinned else 6, "t": 16, "b": 40},
            showlegend=False,
            hovermode="x unified",
            xaxis=axis(plain_text(case.schema.time_unit.capitalize()), automargin=False, showgrid=False)
            | {"range": [times[0] - pad, times[-1] + pad], "hoverformat": ".4~g", "nticks": 8, "tickangle": 0},
            yaxis=axis(range=limits, automargin=False, nticks=6),
            shapes=[
                {"type": "line", "x0": at, "x1": at, "y0": 0, "y1": 1, "yref": "paper", "layer": "below"}
                | {"line": {"color": UNTREATED, "width": 0.7}}
                | {"label": {"text": text, "textposition": "end", "textangle": 0, "yanchor": "bottom", "padding": 1}}
                for text, at in marks.items()
            ],
        )

    def patches(self, names: list[str], stop: int) -> dict[str, dict[str, Spec]]:
        """What turns the drawn charts into those of another stop."""
        if stop == self.what_if.chosen:
            return {}
        hidden = {uid: {"visible": False} for uid in _OF_ONE_VALUE if self.layers}
        return {name: self._courses(name, stop) | hidden for name in names if name in self.moving}

    def _courses(self, name: str, stop: int) -> dict[str, Spec]:
        return {"outside": {"x": hatching(*self._outside(name, stop), [0, 1])["x"]}} | self._treated(name, stop).patch()

    def _treated(self, name: str, stop: int) -> Course:
        sweep = self.what_if.sweep
        return Course.of(sweep.treated[stop], self.what_if.positions[name], self.begun, sweep.effects[stop].supported)

    def _outside(self, name: str, stop: int) -> tuple[float, float]:
        """From when until when the feature is beyond what the cohort covers."""
        outside = self.what_if.times[~self.what_if.sweep.effects[stop].supported[:, self.what_if.positions[name]]]
        return (float(outside[0]), float(outside[-1])) if len(outside) else (self.what_if.asked,) * 2

    def _extras(self, name: str, hover: str) -> list[Spec]:
        """The optional layers and the pinned scenarios."""
        what_if, position, x = self.what_if, self.what_if.positions[name], self.what_if.times.tolist()
        rows = self.begun if name in self.moving else slice(None)
        traces = []
        if "range" in self.layers and what_if.case.schema.variables[name].kind != "yes_no":
            courses = [("untreated", what_if.sweep.untreated, UNTREATED, slice(None))]
            if name in self.moving and "range" in what_if.question.layers:
                courses.append(("treated", what_if.sweep.treated[what_if.chosen], TREATED, rows))
            traces += [
                line(x[part], self._shown(name, getattr(course, edge)[part, position]), colour, width=0.8)
                | {"uid": f"{uid}-{edge}"}
                for uid, course, colour, part in courses
                for edge in ("low", "high")
            ]
        if "members" in self.layers and (curves := what_if.members.curves) is not None:
            y = [value for curve in curves for value in (*self._shown(name, curve[rows, position]), None)]
            colour = TREATED if name in self.moving else UNTREATED
            traces.append(
                line([*x[rows], None] * len(curves), y, colour, width=0.6) | {"uid": "members", "opacity": 0.6}
            )
        if self.truth is not None:
            crosses = {"symbol": "x-thin", "size": 6, "maxdisplayed": 9, "line": {"color": INK, "width": 1.4}}
            true = line(x[rows], self._shown(name, self.truth[name].to_numpy()[rows]), INK, "True", hover, width=0.9)
            traces.append(true | {"uid": "truth", "mode": "lines+markers", "marker": crosses})
        for pin, reached in enumerate(self.pinned):
            if name in reached and what_if.pinned:
                y = self._shown(name, what_if.pinned.treated[pin].mean[:, position])
                letter = {"mode": "lines+text", "text": [""] * (len(x) - 1) + [PIN_NAMES[pin]], "cliponaxis": False}
                course = line(x, y, SERIES[pin], PIN_NAMES[pin], hover, width=1.6, dash=PIN_DASHES[pin])
                traces.append(course | letter | {"textposition": "middle right"})
        return traces

    def _visits(self, name: str, hover: str) -> list[Spec]:
        case = self.what_if.case
        values, later = case.measured(name), case.visits.times > case.now
        return [
            {"x": case.visits.times[rows].tolist(), "y": self._shown(name, values[rows]), "mode": "markers"}
            | {"name": text, "uid": uid, "hovertemplate": hover, "marker": {"color": INK, "size": 7, "symbol": symbol}}
            for text, uid, symbol, part in (
                ("Visit", "visit", "circle", ~later),
                ("Hidden", "later", "circle-open", later),
            )
            if (rows := part & ~np.isnan(values)).any()
        ]

    def _limits(self, name: str) -> list[float]:
        """A range that suits every stop, so that it stays still during a drag, and holds the chosen one's bounds."""
        what_if, position = self.what_if, self.what_if.positions[name]
        column, sweep = what_if.case.schema.variables[name], what_if.sweep
        edges = ("min", "max", "low", "high") if "range" in self.layers and column.kind != "yes_no" else ("min", "max")
        values = [what_if.case.measured(name), *(getattr(sweep.untreated, edge)[:, position] for edge in edges)]
        for treated, effect in zip(sweep.treated, sweep.effects, strict=True) if name in self.moving else ():
            covered = effect.supported[:, position]
            values += [treated.mean[:, position], *(getattr(treated, edge)[covered, position] for edge in edges)]
        values += [getattr(sweep.treated[what_if.chosen], edge)[:, position] for edge in edges]
        values += [treated.mean[:, position] for treated in what_if.pinned.treated] if what_if.pinned else []
        values += [self.truth[name].to_numpy()] if self.truth is not None else []
        everything = np.concatenate(values)
        low, high = (
            (0.0, 1.0)
            if column.kind == "yes_no" and column.role == "feature"
            else (np.nanmin(everything), np.nanmax(everything))
        )
        pad = 0.06 * max(high - low, column.sd)
        return self._shown(name, np.array([low - pad, high + pad]))

    def _shown(self, name: str, values: np.ndarray) -> list:
        return shown(self.what_if.case.schema.variables[name], values)
