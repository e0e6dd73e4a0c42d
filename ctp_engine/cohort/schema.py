"""What a model remembers about its table, so that it reads every new table in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.column import Column, Role
from ctp_engine.cohort.review import review
from ctp_engine.cohort.screening import screen
from ctp_engine.cohort.words import counted, days_in, fold, quoted
from ctp_engine.errors import InputError

__all__ = ["Column", "Schema", "require_enough"]

FEWEST_PATIENTS = 15
FEWEST_REPEATS = 40


@dataclass(frozen=True)
class Schema:
    columns: dict[str, Column]
    time_unit: str
    notes: tuple[str, ...] = ()
    """What was set aside. These are saved with the model, so they hold no patient's id or value."""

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

    @classmethod
    def infer(cls, cohort: Cohort) -> "Schema":
        """Describe the columns that a model can learn from, and note the others."""
        verdicts = screen(cohort)
        roles = {name: verdict.role for name, verdict in verdicts.items() if verdict.role}
        notes = [
            f"Column '{name}' {'is used as static' if verdict.role else 'was set aside'}: {verdict.reason}."
            for name, verdict in verdicts.items()
            if verdict.reason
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
        return cls(columns, cohort.time_unit, tuple(notes))

    def to_json(self) -> dict[str, Any]:
        columns = [column.to_json() for column in self.columns.values()]
        return {"columns": columns, "time_unit": self.time_unit, "notes": list(self.notes)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Schema":
        columns = {column["name"]: Column.from_json(column) for column in stored["columns"]}
        return cls(columns, stored["time_unit"], tuple(stored["notes"]))

    def numbers(self, cohort: Cohort, names: Sequence[str]) -> NDArray[np.float64]:
        """The named columns as [visits, names], in their own units or as codes, and NaN where missing or absent.

        The cohort's own roles play no part. A static column has each patient's first recorded value in all rows.
        """
        self._check(cohort)
        numbers = np.empty((len(cohort.times), len(names)))
        for position, name in enumerate(names):
            column = self.columns[name]
            values = column.coded(cohort)
            numbers[:, position] = cohort.first(values)[cohort.owners] if column.role == "static" else values
        return numbers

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
    repeats = np.maximum(np.bincount(cohort.owners[measured], minlength=1) - 1, 0)
    followed = int(np.count_nonzero(repeats))
    if followed < FEWEST_PATIENTS or repeats.sum() < FEWEST_REPEATS:
        raise InputError(
            f"There are too few patients or repeat visits to learn from. A fit needs at least {FEWEST_PATIENTS} "
            f"patients measured at two or more visits, and {FEWEST_REPEATS} repeat visits in all; this table has "
            f"{counted(followed, 'such patient')} and {counted(int(repeats.sum()), 'repeat visit')}. "
            "Add patients or visits, or check that the right columns are the id and the time."
        )
