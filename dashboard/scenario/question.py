"""A what-if as the visitor puts it. Times count from a patient's last visit, so one question suits any patient."""

from dataclasses import dataclass, replace
from typing import Literal

from ctp_engine import Cohort, Column, Hold, Intervention, Ramp, Schema, Shift
from ctp_engine.cohort import round_values, trial_values

from .. import wording

How = Literal["hold", "shift", "ramp"]
MAX_PINS = 4
PIN_NAMES = "ABCD"


@dataclass(frozen=True)
class Treatment:
    """One intervention, as its controls set it."""

    feature: str
    value: float
    how: How = "hold"
    delay: float = 0.0  # from the last visit to the start; negative in the past
    length: float | None = None  # until it stops or, for a ramp, until it reaches the value

    def intervention(self, patients: Cohort) -> Intervention:
        """Timed from each patient's own last visit."""
        start = patients.after_last_visit(self.delay)
        end = None if self.length is None else patients.after_last_visit(self.delay + self.length)
        if self.how == "ramp":
            return Ramp(self.feature, self.value, start, end or start)
        return (Hold if self.how == "hold" else Shift)(self.feature, self.value, start, end)

    def stops(self, column: Column) -> tuple[float, ...]:
        """The slider's values: round ones, and this treatment's own."""
        limit = min(2 * column.sd, (column.usual[1] - column.usual[0]) / 2)
        values = round_values(-limit, limit, 21) if self.how == "shift" else trial_values(column)
        return tuple(sorted({*values, self.value}))

    def amount(self, column: Column) -> str:
        if self.how == "shift":
            return f"{'+' if self.value > 0 else ''}{wording.exact(self.value)} {column.unit}".rstrip()
        return wording.setting(column, self.value)

    def action(self, column: Column) -> str:
        """What is done, to open a sentence: "holding Bilirubin at 1 mg/dL"."""
        if self.how == "shift":
            size = f"{wording.exact(abs(self.value))} {column.unit}".rstrip()
            return f"keeping {column.label} {size} {'below' if self.value < 0 else 'above'} its untreated course"
        if self.how == "ramp":
            return f"bringing {column.label} to {self.amount(column)}"
        if column.role == "treatment":
            return f"switching {column.label} to {self.amount(column)}"
        return f"holding {column.label} at {self.amount(column)}"

    def timing(self, time_unit: str) -> str:
        wait = wording.span(abs(self.delay), time_unit)
        start = "from now" if not self.delay else f"starting in {wait}" if self.delay > 0 else f"from {wait} ago"
        if self.length is None:
            return start
        return f"{'over' if self.how == 'ramp' else 'for'} {wording.span(self.length, time_unit)} {start}"


def described(treatments: tuple[Treatment, ...], schema: Schema) -> str:
    text = " and ".join(f"{s.action(schema.variables[s.feature])} {s.timing(schema.time_unit)}" for s in treatments)
    return text[0].upper() + text[1:]


@dataclass(frozen=True)
class Question:
    patient: str
    treatments: tuple[Treatment, ...]
    outcome: str
    ahead: float
    hidden: int = 0  # how many of the patient's latest visits the model is not shown
    editing: int = 0  # the treatment whose controls are open
    pins: tuple[tuple[Treatment, ...], ...] = ()
    layers: tuple[str, ...] = ()

    @property
    def treatment(self) -> Treatment:
        return self.treatments[self.editing]

    def with_treatment(self, treatment: Treatment) -> "Question":
        return replace(
            self, treatments=(*self.treatments[: self.editing], treatment, *self.treatments[self.editing + 1 :])
        )

    def at_value(self, value: float) -> "Question":
        return self.with_treatment(replace(self.treatment, value=value))
