"""True courses under interventions. This shares no code with the engine's solver, which it is used to judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctp_engine.errors import InputError
from ctp_engine.questions.interventions import Cap, Hold, Intervention, PatientTime, Ramp, Schedule, When
from ctp_engine.simulators.system import Array, System


@dataclass(frozen=True)
class Population:
    """Simulated patients, with all that decides their course."""

    ids: Sequence[str]
    initial: Array  # [patients, markers]
    constants: Array
    dose_times: Array  # [patients, changes], ascending
    doses: Array  # [patients, changes]; each lasts until the next change

    def dose_at(self, times: Array) -> Array:
        return self.doses[np.arange(len(times)), (self.dose_times <= times[:, None]).sum(1) - 1]

    def take(self, rows: Sequence[int]) -> Population:
        arrays = (self.initial, self.constants, self.dose_times, self.doses)
        return Population([self.ids[row] for row in rows], *(array[list(rows)] for array in arrays))


@dataclass(frozen=True)
class _Override:
    """An intervention as a broken line that a column follows, or adds to its untreated course."""

    column: int
    start: Array  # [patients]
    end: Array
    times: Sequence[float]
    values: Sequence[float]
    relative: bool = False
    in_steps: bool = False
    ramp: tuple[Array, Array] | None = None  # each patient's first value, and the time at which `values` is reached
    limits: tuple[float, float] | None = None  # of a cap, which only keeps the column within them
    level: tuple[int, float, int] | None = None  # the column, value and side that it waits for

    def at(self, time: Array, within: Array) -> Array:
        if self.ramp:
            first, reached_at = self.ramp
            with np.errstate(invalid="ignore"):  # for a patient who never starts
                return first + (self.values[0] - first) * ((time - self.start) / (reached_at - self.start)).clip(0, 1)
        if self.in_steps:
            return np.take(self.values, np.searchsorted(self.times, within, side="right") - 1)
        return np.interp(time, self.times, self.values)


def true_states(system: System, population: Population, times: Array, do: Sequence[Intervention] = ()) -> Array:
    """Every marker, hidden ones included, at each patient's `times`: [patients, times] -> [patients, times, markers].

    Fourth-order Runge-Kutta on a grid of each patient's own, which has a point wherever an input jumps or bends.
    """
    count, asked = times.shape
    overrides = [
        _override(system, population, action) for action in sorted(do, key=lambda each: isinstance(each, When))
    ]
    knots = np.array([time for override in overrides for time in override.times])
    common = np.concatenate([np.arange(system.start, times.max(), system.step), knots])
    switches = [when[:, None] for override in overrides for when in (override.start, override.end)]
    switches += [override.ramp[1][:, None] for override in overrides if override.ramp]
    points = np.hstack([times, np.tile(common, (count, 1)), population.dose_times, *switches])
    order = np.argsort(points, 1, kind="stable")
    grid = np.take_along_axis(points, order, 1).clip(system.start, times.max())
    ceiling = np.array([1 if marker.yes_no else np.inf for marker in system.markers] + [np.inf])

    begun = [np.full(count, override.level is None) for override in overrides]

    def overridden(state: Array, time: Array, within: Array) -> Array:
        """[worlds, patients, markers + dose] with the overrides that are active at `within`, valued at `time`."""
        state = state.copy()
        state[..., -1] = population.dose_at(within)
        for override, has_begun in zip(overrides, begun, strict=True):
            value = override.at(time, within) + override.relative * state[0, :, override.column]
            value = state[-1, :, override.column].clip(*override.limits) if override.limits else value
            active = has_begun & (override.start <= within) & (within < override.end)
            state[-1, active, override.column] = value[active].clip(0, ceiling[override.column])
        return state

    def slope(state: Array, time: Array, within: Array) -> Array:
        state = overridden(state, time, within)
        state[..., :-1] = system.rates(state[..., :-1], population.constants, state[..., -1])
        return state

    # A shift is measured from the untreated course, which then runs beside the treated one as a second world.
    worlds = 1 + any(override.relative for override in overrides)
    state = np.tile(np.pad(population.initial, ((0, 0), (0, 1))), (worlds, 1, 1))
    found = np.empty((count, asked, len(system.markers)))
    now = grid[:, 0]
    for then, point in zip(grid.T, order.T, strict=True):
        step, middle = (then - now)[:, None], (now + then) / 2
        for override, has_begun in zip(overrides, begun, strict=True):
            if override.level:  # to within one step
                column, value, side = override.level
                has_begun |= (override.start <= now) & (side * (state[-1, :, column] - value) > 0)
        k1 = slope(state, now, middle)
        k2 = slope(state + step / 2 * k1, middle, middle)
        k3 = slope(state + step / 2 * k2, middle, middle)
        k4 = slope(state + step * k3, then, middle)
        state = overridden(overridden(state + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4), then, middle), then, then)
        wanted = point < asked
        found[wanted, point[wanted]] = state[-1, wanted, :-1]
        now = then
    return found


def _override(system: System, population: Population, action: Intervention) -> _Override:
    ids = population.ids
    columns = {marker.name: index for index, marker in enumerate(system.markers) if not marker.hidden}
    if system.drug:
        columns[system.drug.name] = len(system.markers)
    if action.feature not in columns:
        raise InputError(f"'{action.feature}' cannot be set in this simulation. Choose from: {', '.join(columns)}.")
    column = columns[action.feature]
    if isinstance(action, When):
        level = (column, float(action.below or 0), -1) if action.above is None else (column, action.above, 1)
        return replace(_override(system, population, action.then), level=level)
    yes_no = any(marker.yes_no for marker in system.markers if marker.name == action.feature)

    def each(when: PatientTime | None) -> Array:
        """A time that is not given never comes."""
        known = when if isinstance(when, Mapping) else {} if when is None else dict.fromkeys(ids, when)
        return np.array([known.get(patient, np.inf) for patient in ids], float)

    if isinstance(action, Schedule):
        values = [float(value) for value in action.values]
        return _Override(column, each(action.times[0]), each(None), action.times, values, in_steps=yes_no)
    if isinstance(action, Cap):
        limits = (
            -np.inf if action.at_least is None else action.at_least,
            np.inf if action.at_most is None else action.at_most,
        )
        return _Override(column, each(action.start), each(action.end), [system.start], [0.0], limits=limits)
    if isinstance(action, Ramp):
        start = np.nan_to_num(each(action.start), posinf=system.start).clip(min=system.start)
        if column < len(system.markers):
            first = true_states(system, population, start[:, None])[:, 0, column]
        else:
            first = population.dose_at(start)
        return _Override(column, each(action.start), each(None), [], [action.to], ramp=(first, each(action.end)))
    value = float(action.value if isinstance(action, Hold) else action.by)
    return _Override(
        column, each(action.start), each(action.end), [system.start], [value], not isinstance(action, Hold)
    )
