"""True courses under interventions. This shares no code with the engine's solver, which it is used to judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ctp_engine.errors import InputError
from ctp_engine.simulators.system import Array, System
from ctp_engine.whatif.interventions import Hold, Intervention, Schedule, When


@dataclass(frozen=True)
class Population:
    """Simulated patients, with all that decides their course."""

    ids: Sequence[str]
    initial: Array  # [patients, markers]
    constants: Array
    dose_times: Array  # [patients, changes], ascending
    doses: Array  # [patients, changes]; each lasts until the next change

    def take(self, rows: Sequence[int]) -> "Population":
        arrays = (self.initial, self.constants, self.dose_times, self.doses)
        return Population([self.ids[row] for row in rows], *(array[list(rows)] for array in arrays))


@dataclass(frozen=True)
class _Setting:
    """An intervention as a broken line that a column follows, or adds to its untreated course."""

    column: int
    start: Array  # [patients]
    end: Array
    times: Sequence[float]
    values: Sequence[float]
    relative: bool = False
    in_steps: bool = False

    def at(self, time: Array, within: Array) -> Array:
        if self.in_steps:
            return np.take(self.values, np.searchsorted(self.times, within, side="right") - 1)
        return np.interp(time, self.times, self.values)


def true_states(system: System, population: Population, times: Array, do: Sequence[Intervention] = ()) -> Array:
    """Every marker, hidden ones included, at each patient's `times`: [patients, times] -> [patients, times, markers].

    Fourth-order Runge-Kutta on a grid of each patient's own, which has a point wherever an input jumps or bends.
    """
    count, asked = times.shape
    settings = [_setting(system, population.ids, action) for action in do]
    knots = np.array([time for setting in settings for time in setting.times])
    common = np.concatenate([np.arange(system.start, times.max(), system.step), knots])
    switches = [when[:, None] for setting in settings for when in (setting.start, setting.end)]
    points = np.hstack([times, np.tile(common, (count, 1)), population.dose_times, *switches])
    order = np.argsort(points, 1, kind="stable")
    grid = np.take_along_axis(points, order, 1).clip(system.start, times.max())
    ceiling = np.array([1 if marker.yes_no else np.inf for marker in system.markers] + [np.inf])

    def imposed(state: Array, time: Array, within: Array) -> Array:
        """[worlds, patients, markers + dose] with the settings that are active at `within`, valued at `time`."""
        change = (population.dose_times <= within[:, None]).sum(1) - 1
        state = state.copy()
        state[..., -1] = population.doses[np.arange(count), change]
        for setting in settings:
            value = setting.at(time, within) + setting.relative * state[0, :, setting.column]
            active = (setting.start <= within) & (within < setting.end)
            state[-1, active, setting.column] = value[active].clip(0, ceiling[setting.column])
        return state

    def slope(state: Array, time: Array, within: Array) -> Array:
        state = imposed(state, time, within)
        state[..., :-1] = system.rates(state[..., :-1], population.constants, state[..., -1])
        return state

    # A shift is measured from the untreated course, which then runs beside the treated one as a second world.
    worlds = 1 + any(setting.relative for setting in settings)
    state = np.tile(np.pad(population.initial, ((0, 0), (0, 1))), (worlds, 1, 1))
    found = np.empty((count, asked, len(system.markers)))
    now = grid[:, 0]
    for then, point in zip(grid.T, order.T, strict=True):
        step, middle = (then - now)[:, None], (now + then) / 2
        k1 = slope(state, now, middle)
        k2 = slope(state + step / 2 * k1, middle, middle)
        k3 = slope(state + step / 2 * k2, middle, middle)
        k4 = slope(state + step * k3, then, middle)
        state = imposed(imposed(state + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4), then, middle), then, then)
        wanted = point < asked
        found[wanted, point[wanted]] = state[-1, wanted, :-1]
        now = then
    return found


def _setting(system: System, ids: Sequence[str], action: Intervention) -> _Setting:
    columns = {marker.name: index for index, marker in enumerate(system.markers) if not marker.hidden}
    if system.drug:
        columns[system.drug.name] = len(system.markers)
    if action.feature not in columns:
        raise InputError(f"'{action.feature}' cannot be set in this simulation. Choose from: {', '.join(columns)}.")
    column = columns[action.feature]
    yes_no = any(marker.yes_no for marker in system.markers if marker.name == action.feature)

    def each(when: When | None) -> Array:
        """A time that is not given never comes."""
        known = when if isinstance(when, Mapping) else {} if when is None else dict.fromkeys(ids, when)
        return np.array([known.get(patient, np.inf) for patient in ids], float)

    if isinstance(action, Schedule):
        values = [float(value) for value in action.values]
        return _Setting(column, each(action.times[0]), each(None), action.times, values, in_steps=yes_no)
    value = float(action.value if isinstance(action, Hold) else action.by)
    return _Setting(column, each(action.start), each(action.end), [system.start], [value], not isinstance(action, Hold))
