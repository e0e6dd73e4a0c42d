"""What a model remembers about its table, so that it reads every new table in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column, Role
from ctp_engine.cohort.rare import FEWEST_PATIENTS, POOLED
from ctp_engine.cohort.review import review
from ctp_engine.cohort.screening import likely_ending, screen, unnamed_treatments
from ctp_engine.errors import InputError
from ctp_engine.tables.numerals import Censoring
from ctp_engine.tables.words import days_in
from ctp_engine.text import counted, fold, hint, quoted

HIDDEN = "hidden"  # the node that stands for what was never recorded
MIN_PATIENTS = 15
MIN_REPEAT_VISITS = 40


@dataclass(frozen=True)
class Schema:
    columns: dict[str, Column]
    time_unit: str
    notes: tuple[str, ...] = ()
    """What was set aside. These are saved with the model, so they hold no patient's id or value."""
    events: dict[str, Column] = field(default_factory=dict)

    def _named(self, role: Role) -> tuple[str, ...]:
        return tuple(sorted(name for name, column in self.columns.items() if column.role == role))

    @property
    def features(self) -> tuple[str, ...]:
        return self._named("feature")

    @property
    def static(self) -> tuple[str, ...]:
        return self._named("static")

    @property
    def treatments(self) -> tuple[str, ...]:
        return self._named("treatment")

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The nodes of the causal graph that can be causes, in the order of the model's inputs."""
        return (*self.features, HIDDEN, *self.static, *self.treatments)

    @cached_property
    def variables(self) -> dict[str, Column]:
        """The columns and the events."""
        return self.columns | self.events

    @property
    def outcomes(self) -> tuple[str, ...]:
        return (*self.features, *self.events)

    def outcome_position(self, name: str) -> int:
        if name not in self.outcomes:
            kinds = "feature or event" if self.events else "feature"
            raise InputError(f"The model has no {kinds} '{name}'. {hint(str(name), self.outcomes)}")
        return self.outcomes.index(name)

    @classmethod
    def infer(cls, cohort: Cohort) -> Schema:
        """Describe the columns that a model can learn from, and note the others."""
        decisions = screen(cohort)
        roles = {name: decision.role for name, decision in decisions.items() if decision.role}
        notes = [
            f"Column '{name}' {'is used as static' if decision.role else 'was set aside'}: {decision.reason}."
            for name, decision in decisions.items()
            if decision.reason
        ]
        notes += [
            f"Column '{name}' may be a treatment, to judge by its name. If it is, list it under the treatments."
            for name in unnamed_treatments(cohort, decisions)
        ]
        if "feature" not in roles.values():
            remedy = "Give at least one column of measurements that change between a patient's visits."
            raise InputError(" ".join(["No column is left to model as a feature.", *notes[:5], remedy]))
        columns = {name: Column.infer(cohort, name, roles[name]) for name in sorted(roles)}
        for name, column in columns.items():
            if column.role == "feature" and column.kind == "category":
                raise InputError(
                    f"Feature '{name}' holds words in no known order: {quoted(column.levels)}. List its levels in "
                    "order in the settings, make it static or a treatment, or leave it out."
                )
        notes += [
            f"The levels of '{name}' that fewer than {FEWEST_PATIENTS} patients have were pooled. So is any new one."
            for name, column in columns.items()
            if POOLED in column.levels
        ]
        if not cohort.endings and (ending := likely_ending(cohort, decisions)):
            named = " and ".join(f"'{name}' as `{role}`" for role, name in ending.items())
            notes.append(f"The table seems to record events, such as death. To model their risks, name {named}.")
        events = {
            name: Column.of_event(name, cohort.declared.get(name, {}).get("label", name))
            for name in (cohort.endings.events if cohort.endings else ())
        }
        return cls(columns, cohort.time_unit, tuple(notes), events)

    def to_json(self) -> dict[str, Any]:
        columns = [column.to_json() for column in self.columns.values()]
        events = {"events": {name: event.label for name, event in self.events.items()}} if self.events else {}
        return {"columns": columns, "time_unit": self.time_unit, "notes": list(self.notes), **events}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Schema:
        columns = {column["name"]: Column.from_json(column) for column in stored["columns"]}
        events = {name: Column.of_event(name, label) for name, label in sorted(stored.get("events", {}).items())}
        return cls(columns, stored["time_unit"], tuple(stored["notes"]), events)

    def numbers(self, cohort: Cohort, names: Sequence[str]) -> NDArray[np.float64]:
        """The named columns as [visits, names], in their own units or as codes, and NaN where missing or absent.

        The cohort's own roles play no part. A static column has each patient's first recorded value in all rows.
        """
        self._check(cohort)
        numbers = np.empty((len(cohort.times), len(names)))
        for position, name in enumerate(names):
            column = self.columns[name]
            values = column.coded(cohort)
            numbers[:, position] = cohort.first(values)[cohort.patient_index] if column.role == "static" else values
        return numbers

    def censoring(self, cohort: Cohort) -> Censoring:
        """Of the features, as [visits, features]. Only a number can be censored."""
        return np.column_stack(
            [cohort.censoring_of(name) * (self.columns[name].kind == "number") for name in self.features]
        )

    def review(self, cohort: Cohort) -> tuple[tuple[str, ...], NDArray[np.bool_]]:
        """Notes on what looks wrong in new patients, and which [patients, features] cannot be trusted for it."""
        names = (*self.features, *self.static, *self.treatments)
        notes, suspect = review(cohort, [self.columns[name] for name in names], self.numbers(cohort, names))
        units = (cohort.time_unit, self.time_unit)
        if not all(map(days_in, units)) and fold(units[0]) not in (fold(units[1]), "time"):
            notes.insert(
                0, "The table counts time in '{}' and the model in '{}'. Check that they are the same.".format(*units)
            )
        return tuple(notes), suspect

    def _check(self, cohort: Cohort) -> None:
        if all(cohort.values(name) is None for name in self.features):
            raise InputError(
                f"The table has none of the model's features ({quoted(self.features)}). "
                "Name its columns as in the table that the model was fitted on."
            )
        if cohort.in_unit(self.time_unit) is not cohort:
            raise InputError(
                f"The table counts time in '{cohort.time_unit}' and the model in '{self.time_unit}'. "
                f"Convert it, for example with cohort.in_unit('{self.time_unit}')."
            )


def require_enough(cohort: Cohort) -> None:
    """Refuse a cohort with too few patients or repeat visits to learn from."""
    measured = cohort.visits[list(cohort.features)].notna().any(axis=1).to_numpy()
    repeats = np.maximum(np.bincount(cohort.patient_index[measured], minlength=1) - 1, 0)
    followed = int(np.count_nonzero(repeats))
    if followed < MIN_PATIENTS or repeats.sum() < MIN_REPEAT_VISITS:
        raise InputError(
            f"There are too few patients or repeat visits to learn from. A fit needs at least {MIN_PATIENTS} "
            f"patients measured at two or more visits, and {MIN_REPEAT_VISITS} repeat visits in all; this table has "
            f"{counted(followed, 'such patient')} and {counted(int(repeats.sum()), 'repeat visit')}. "
            "Add patients or visits, or check that the right columns are the id and the time."
        )
