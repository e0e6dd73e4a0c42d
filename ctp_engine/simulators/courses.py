"""True courses under interventions. This shares no code with the engine's solver, which it is used to judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ctp_engine.errors import InputError
from ctp_engine.simulators.system import Array, System

if TYPE_CHECKING:
    from ctp_engine.whatif.interventions import Intervention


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
    end: float
    times: Sequence[float]
    values: Sequence[float]
    relative: bool


def true_states(system: System, population: Population, times: Array, do: Sequence["Intervention"] = ()) -> Array:
    """Every marker, hidden ones included, at each patient's `times`: [patients, times] -> [patients, times, markers].

    Fourth-order Runge-Kutta on a grid of each patient's own, which has a point wherever an input jumps or bends.
    """
    count, asked = times.shape
    settings = [_setting(system, population.ids, action) for action in do]
    knots = np.array([time for setting in settings for time in (*setting.times, setting.end)])
    common = np.concatenate([np.arange(system.start, times.max(), system.step), knots])
    starts = [setting.start[:, None] for setting in settings]
    points = np.hstack([times, np.tile(common, (count, 1)), population.dose_times, *starts])
    order = np.argsort(points, 1, kind="stable")
    grid = np.take_along_axis(points, order, 1).clip(system.start, times.max())
    ceiling = np.array([1 if marker.yes_no else np.inf for marker in system.markers] + [np.inf])

    def imposed(state: Array, time: Array, within: Array) -> Array:
        """[worlds, patients, markers + dose] with the settings that are active at `within`, valued at `time`."""
        change = (population.dose_times <= within[:, None]).sum(1) - 1
        state = state.copy()
        state[..., -1] = population.doses[np.arange(count), change]
        for setting in settings:
            value = np.interp(time, setting.times, setting.values) + setting.relative * state[0, :, setting.column]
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


def _setting(system: System, ids: Sequence[str], action: "Intervention") -> _Setting:
    from ctp_engine.whatif.interventions import Hold, Schedule

    columns = {marker.name: index for index, marker in enumerate(system.markers) if not marker.hidden}
    if system.drug:
        columns[system.drug.name] = len(system.markers)
    if action.feature not in columns:
        raise InputError(f"'{action.feature}' cannot be set in this simulation. Choose from: {', '.join(columns)}.")
    column = columns[action.feature]
    if isinstance(action, Schedule):
        values = [float(value) for value in action.values]
        return _Setting(column, np.full(len(ids), action.times[0]), np.inf, action.times, values, False)
    start = [action.start[patient] if isinstance(action.start, Mapping) else action.start for patient in ids]
    end = np.inf if action.end is None else action.end
    value = float(action.value if isinstance(action, Hold) else action.by)
    return _Setting(column, np.array(start, float), end, [system.start], [value], not isinstance(action, Hold))
