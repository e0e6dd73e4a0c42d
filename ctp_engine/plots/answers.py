"""Charts of forecasts, effects and risks over time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

from ctp_engine.cohort.column import Column
from ctp_engine.plots.style import TREATED, Spec, axis, band, line, plain_text, spec
from ctp_engine.questions.answers import Answer
from ctp_engine.questions.risks import FEW_LEFT

FADED = 0.3  # the opacity of a course that few patients would live to have


@dataclass(frozen=True)
class Course:
    """One patient's curve with its bounds: solid while it is supported, then dotted, and faded once few are left."""

    time: list[float]
    mean: list[float]
    lowest: list[float]
    highest: list[float]
    n_supported: int
    n_unfaded: int

    @classmethod
    def of(cls, answer: Answer, position: int, rows: slice | np.ndarray, supported: np.ndarray | None = None) -> Self:
        """From these rows, whose times must rise. `supported` replaces the answer's own."""
        column = answer.columns[position]
        known = int(np.cumprod((answer.supported if supported is None else supported)[rows, position]).sum())
        time, unfaded = answer.time[rows].tolist(), len(answer.time[rows])
        if answer.event_free is not None and column.role != "event":
            unfaded = max(int((answer.event_free[rows] >= FEW_LEFT).sum()), known)
        mean, lowest, highest = (shown(column, each[rows, position]) for each in (answer.mean, answer.min, answer.max))
        return cls(time, mean, lowest, highest, known, unfaded)

    def patch(self) -> dict[str, Spec]:
        """What differs between the `traces` of two courses at the same times, by `uid`."""
        return {
            "bound-low": {"y": self.lowest},
            "bound-high": {"y": self.highest},
            "treated": {"y": self.mean[: self.n_supported]},
            "guess": {"y": self.part(self.n_supported, self.n_unfaded)},
            "faded": {"y": self.part(self.n_unfaded, len(self.mean))},
        }

    def traces(self, name: str, hover: str) -> list[Spec]:
        traces = [
            *band(self.time, [], [], TREATED, uid="bound", hover=hover),
            line(self.time, [], TREATED, name, hover, width=2.6) | {"uid": "treated"},
            line(self.time, [], TREATED, "Outside the data", hover, width=2.6, dash="2px,4px") | {"uid": "guess"},
            line(self.time, [], TREATED, "Few get this far", hover, width=2.6, dash="2px,4px")
            | {"uid": "faded", "opacity": FADED},
        ]
        return [trace | self.patch()[trace["uid"]] for trace in traces]

    def part(self, start: int, stop: int) -> list[float | None]:
        """A stretch of the mean, joined to the point before it."""
        joint = max(start - 1, 0)
        return [*[None] * joint, *self.mean[joint:stop]] if start < stop else []


def shown(column: Column, values: Float[np.ndarray, " n"]) -> list[float]:
    """As they are drawn: chances as percentages, and no more digits than a chart can use."""
    digits = 4 - int(np.floor(np.log10(column.sd * column.factor)))
    rounded: list[float] = (values * column.factor).round(digits).tolist()
    return rounded


def answer_chart(answer: Answer, position: int) -> Spec:
    """One feature or event. One patient's has its bounds; of many, each has a thin curve, broken where unsupported."""
    order = np.lexsort((answer.time, answer.patient))
    patients = np.split(order, np.flatnonzero(answer.patient[order][1:] != answer.patient[order][:-1]) + 1)
    courses, hover = [Course.of(answer, position, rows) for rows in patients], "%{y:.4~g}"
    traces = courses[0].traces("Mean", hover)
    if len(courses) > 1:
        time = [each for course in courses for each in (*course.time, None)]
        solid = [
            value if row < course.n_supported else None
            for course in courses
            for row, value in enumerate([*course.mean, None])
        ]
        whole = [value for course in courses for value in (*course.mean, None)]
        traces = [
            line(time, whole, TREATED, "Outside the data", width=0.8, dash="2px,3px"),
            line(time, solid, TREATED, "Mean", hover, width=1),
        ]
    if min(len(course.time) for course in courses) == 1:
        traces = [trace | {"mode": "lines+markers"} for trace in traces]
    return spec(traces, 250, showlegend=False, xaxis=axis(plain_text(answer.time_unit.capitalize()), showgrid=False))
