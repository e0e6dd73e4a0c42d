"""A what-if as the visitor puts it. Times count from a patient's last visit, so one question suits any patient."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from ctp_engine import Cap, Cohort, Column, Hold, Intervention, Ramp, Schema, Shift, When
from ctp_engine.cohort import round_values, trial_values

from .. import wording

How = Literal["hold", "shift", "ramp", "below", "above"]  # the last two are caps
Side = Literal["above", "below"]
MAX_PINS = 4
PIN_NAMES = "ABCD"


class Condition(NamedTuple):
    """A level of a feature, and the side of it that counts."""

    feature: str
    side: Side
    level: float

    @property
    def keyword(self) -> dict[str, Any]:
        return {self.side: self.level}

    def described(self, schema: Schema) -> str:
        column = schema.columns[self.feature]
        return f"{self.side} {wording.exact(self.level)} {column.unit}".rstrip()


@dataclass(frozen=True)
class Treatment:
    """One intervention, as its controls set it."""

    feature: str
    value: float
    how: How = "hold"
    delay: float = 0.0  # from the last visit to the start; negative in the past
    length: float | None = None  # until it stops or, for a ramp, until it reaches the value
    condition: Condition | None = None  # that it waits for

    def intervention(self, patients: Cohort) -> Intervention:
        """Timed from each patient's own last visit."""
        action = self._action(patients)
        return When(self.condition.feature, then=action, **self.condition.keyword) if self.condition else action

    def _action(self, patients: Cohort) -> Hold | Shift | Ramp | Cap:
        start = patients.after_last_visit(self.delay)
        end = None if self.length is None else patients.after_last_visit(self.delay + self.length)
        if self.how in ("below", "above"):
            return Cap(self.feature, start, end, **{"at_most" if self.how == "below" else "at_least": self.value})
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
        if self.how != "hold":
            return f"keeping {column.label} at or {self.how} {self.amount(column)}"
        if column.role == "treatment":
            return f"switching {column.label} to {self.amount(column)}"
        return f"holding {column.label} at {self.amount(column)}"

    def timing(self, schema: Schema) -> str:
        time_unit = schema.time_unit
        wait = wording.span(abs(self.delay), time_unit)
        start = "from now" if not self.delay else f"starting in {wait}" if self.delay > 0 else f"from {wait} ago"
        if self.length is not None:
            start = f"{'over' if self.how == 'ramp' else 'for'} {wording.span(self.length, time_unit)} {start}"
        if self.condition is None:
            return start
        waiting = f"once {schema.columns[self.condition.feature].label} is {self.condition.described(schema)}"
        return waiting if start == "from now" else f"{start}, {waiting}"


def described(treatments: tuple[Treatment, ...], schema: Schema) -> str:
    text = " and ".join(f"{s.action(schema.variables[s.feature])} {s.timing(schema)}" for s in treatments)
    return text[0].upper() + text[1:]


def reference(treatments: tuple[Treatment, ...], schema: Schema) -> tuple[Treatment, ...]:
    """What a cohort's scenario is compared with: for each recorded drug, not giving it, or the other of two arms.
    Against usual care, those who already have the drug would count as gaining nothing from it."""
    drugs = [(each, schema.columns[each.feature]) for each in treatments if each.feature in schema.treatments]
    return tuple(
        Treatment(each.feature, float(not each.value), delay=each.delay)
        for each, column in drugs
        if each.how in ("hold", "ramp") and (each.value or column.is_nominal) and column.limits[0] == 0
    )


def compared(treatments: tuple[Treatment, ...], schema: Schema) -> str:
    """The `reference` in words, to follow the `described` treatments."""
    others = [(schema.columns[each.feature], each) for each in reference(treatments, schema)]
    return f", against {' and '.join(f'{column.label} at {each.amount(column)}' for column, each in others)}," * bool(
        others
    )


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
    watched: Condition | None = None  # the level whose crossing is asked about

    @property
    def treatment(self) -> Treatment:
        return self.treatments[self.editing]

    def with_treatment(self, treatment: Treatment) -> Question:
        return replace(
            self, treatments=(*self.treatments[: self.editing], treatment, *self.treatments[self.editing + 1 :])
        )

    def at_value(self, value: float) -> Question:
        return self.with_treatment(replace(self.treatment, value=value))
