"""Patients' visits on the model's scale, as one ragged table of knots."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.endings import CENSORED, Endings
from ctp_engine.cohort.windows import Windows
from ctp_engine.dynamics.state_space import StateSpace
from ctp_engine.errors import InputError

MAX_STEP = 0.9  # in model time; a longer gap between visits is divided by knots without observations
MAX_GAP = 2_000.0


@dataclass(frozen=True)
class Histories:
    """A knot is a time point of the filter: a visit, a point in a long gap, or an end. Patient i has the rows
    `first[i] : first[i] + length[i]`, which depend on that patient alone."""

    first: Int[np.ndarray, " patient"]
    length: Int[np.ndarray, " patient"]
    static: Float[np.ndarray, "patient static"]
    time: Float[np.ndarray, " knot"]  # in the table's unit
    is_visit: Bool[np.ndarray, " knot"]
    dt: Float[np.ndarray, " knot"]  # model time since the knot before
    time_input: Float[np.ndarray, " knot"]
    lower: Float[np.ndarray, "knot feature"]  # see `StateSpace.observation_bounds`
    upper: Float[np.ndarray, "knot feature"]
    dose: Float[np.ndarray, "knot exposure"]  # as inputs, in force from this knot on
    recorded_dose: Float[np.ndarray, "knot treatment"]  # the same in the table's units
    event: Int[np.ndarray, " knot"]  # the one that happens there, or CENSORED

    @classmethod
    def of(cls, cohort: Cohort, space: StateSpace, endings: Endings | None = None) -> Self:
        """With `endings`, each history goes on to its end. The cohort's own are never read."""
        schema, starts, times, unit = space.schema, cohort.starts, cohort.times, space.time_scale.unit
        visit, is_visit = np.arange(len(times)), np.ones(len(times), dtype=np.bool_)
        if endings:
            goes_on = endings.time > cohort.last_times
            after = starts[1:][goes_on]
            times, visit = np.insert(times, after, endings.time[goes_on]), np.insert(visit, after, after - 1)
            starts, is_visit = starts + np.append(0, goes_on.cumsum()), np.insert(is_visit, after, False)
        gaps = np.diff(times, prepend=times[0]) / unit
        gaps[starts[:-1]] = 0
        if gaps.max() > MAX_GAP:
            raise InputError(
                f"A gap of {gaps.max() * unit:g} {schema.time_unit} in the follow-up of patient "
                f"{cohort.visits['patient'].iloc[int(visit[gaps.argmax()])]!r} is thousands of times the "
                "usual gap. Check that time, and that times are in the unit that the model was fitted with."
            )
        steps_in_gap = np.maximum(np.ceil(gaps / MAX_STEP), 1).astype(np.int64)
        knot_of_visit = np.cumsum(steps_in_gap) - 1
        next_visit = np.repeat(np.arange(len(times)), steps_in_gap)
        steps_to_visit = knot_of_visit[next_visit] - np.arange(len(next_visit))
        dt = (gaps / steps_in_gap)[next_visit]
        time = times[next_visit] - steps_to_visit * dt * unit

        numbers = schema.numbers(cohort, (*schema.features, *schema.static, *schema.treatments))
        values, static, recorded = np.split(numbers, np.cumsum([len(schema.features), len(schema.static)]), axis=1)
        lower, upper = np.full((2, len(time), values.shape[1]), np.nan)
        measured = knot_of_visit[is_visit]
        lower[measured], upper[measured] = space.observation_bounds(values, schema.censoring(cohort))
        if schema.treatments:
            recorded = np.nan_to_num(cohort.carried_forward(recorded))
        recorded = recorded[visit[next_visit - (steps_to_visit > 0)]]

        def as_inputs(names: tuple[str, ...], table: np.ndarray) -> np.ndarray:
            coded = [space.exogenous_input(name, column) for name, column in zip(names, table.T, strict=True)]
            return np.hstack([table[:, :0], *coded])

        first, last = knot_of_visit[starts[:-1]], knot_of_visit[starts[1:] - 1]
        event = np.full(len(time), CENSORED)
        event[last] = endings.event if endings else CENSORED
        return cls(
            first=first,
            length=last - first + 1,
            static=as_inputs(schema.static, static[cohort.starts[:-1]]),
            time=time,
            is_visit=(steps_to_visit == 0) & is_visit[next_visit],
            dt=dt,
            time_input=space.time_scale.as_input(time),
            lower=lower,
            upper=upper,
            dose=as_inputs(schema.treatments, recorded),
            recorded_dose=recorded,
            event=event,
        )

    def __len__(self) -> int:
        return len(self.first)

    @property
    def last_time(self) -> Float[np.ndarray, " patient"]:
        return self.time[self.first + self.length - 1]

    def select(self, patients: Int[np.ndarray, " chosen"], length: Int[np.ndarray, " chosen"] | None = None) -> Self:
        """These patients, with only their first `length` knots if that is given."""
        length = self.length[patients] if length is None else length
        return replace(self, first=self.first[patients], length=length, static=self.static[patients])

    def cut_into(self, windows: Windows) -> Self:
        """Each window as a history of its own."""
        return replace(self.select(windows.patient, windows.stop - windows.first), first=windows.first)

    def padded_rows(self) -> Int[np.ndarray, "patient knot"]:
        """Each patient's rows of the table, with the last one repeated up to the longest history's length."""
        return self.first[:, None] + np.minimum(np.arange(self.length.max()), self.length[:, None] - 1)
