"""The chance that a course has been beyond a level at some time since the last visit."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctp_engine.dynamics.solver import DenseOutput, locate_steps
from ctp_engine.questions.forecast import Forecast, TreatedTrajectories
from ctp_engine.questions.levels import Level
from ctp_engine.questions.strategies import watched_times
from ctp_engine.questions.summaries import envelope


def crossing_columns(forecast: Forecast, level: Level, times: Float[np.ndarray, "patient time"]) -> dict[str, Tensor]:
    """A member's course lies at one quantile of the feature's own process noise. Its chance is that of all the
    quantiles at which the course would have passed the level, which makes it smooth."""
    last_visit, device = forecast.course.last_visit, forecast.ensemble.device
    watched = watched_times(forecast, last_visit, np.maximum(times.max(1), last_visit))
    earlier = _standard_excess(forecast, level, watched).cummax(-1).values
    step = locate_steps(watched, times, device)[0]
    since = last_visit[:, None]
    later = np.maximum(times, since)
    so_far = torch.maximum(
        earlier[..., torch.arange(len(step), device=device)[:, None], step],
        _standard_excess(forecast, level, later),
    )
    chance = torch.special.ndtr(so_far.double()) * torch.tensor(times >= since, device=device)
    return envelope(chance[..., None])


def _standard_excess(
    forecast: Forecast, level: Level, times: Float[np.ndarray, "patient time"]
) -> Float[Tensor, "member scenario patient time"]:
    """By how many sds of the process noise each member would be beyond the level without its draw of that noise."""
    ensemble, course, position = forecast.ensemble, forecast.course, level.position
    readout, treated = ensemble.readout, forecast.at(times)[1]
    threshold = readout.states_of(torch.full_like(readout.limits[0], level.value))[position]
    start, end = course.noise_sd[:, None, :, :-1, position, None], course.noise_sd[:, None, :, 1:, position, None]
    sd = DenseOutput.of(start, end, 0 * end).at(*locate_steps(course.knots, times, ensemble.device))[..., 0]
    draw = level.sign * ensemble.draws.process_noise[:, position, None, None, None]
    excess = level.sign * (treated.states[..., position] - threshold) / sd.clamp(min=1e-6) - draw

    # No noise takes a course past the feature's limits, or past those of an intervention.
    low, high = readout.limits[:, position]
    if isinstance(treated, TreatedTrajectories):
        low, high = treated.bounds.values[..., position].clamp(low, high)
    least, most = (low - level.value, high - level.value) if level.sign > 0 else (level.value - high, level.value - low)
    return torch.where(most <= 0, -torch.inf, torch.where(least > 0, torch.inf, excess))
