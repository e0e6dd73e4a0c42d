"""Training a latent baseline on a cohort, and asking it what the engine is asked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from benchmarks.paper.latent import CFODE, TECDE, LatentModel, Path
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.schema import Schema
from ctp_engine.questions.interventions import Hold
from ctp_engine.simulators.system import Array

NETWORKS = {"TE-CDE": TECDE, "CF-ODE": CFODE}
STEPS, BATCH = 1000, 64

Values = Float[Tensor, "patient visit feature"]  # standardised, and NaN where there is none


@dataclass(frozen=True)
class LatentFit:
    network: LatentModel
    schema: Schema
    mean: Array
    sd: Array
    time_origin: float
    time_unit: float

    @classmethod
    def of(cls, method: str, cohort: Cohort, seed: int, effort: float) -> Self:
        torch.manual_seed(seed)
        schema = Schema.infer(cohort)
        numbers = schema.numbers(cohort, schema.features)
        network = NETWORKS[method](len(schema.features))
        fit = cls(
            network, schema, np.nanmean(numbers, 0), np.nanstd(numbers, 0), cohort.times.mean(), cohort.times.std()
        )
        times, values = fit._padded(cohort)
        steps, optimiser = math.ceil(STEPS * effort), torch.optim.Adam(network.parameters(), 0.01)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in range(steps):
            batch = torch.randperm(len(times))[:BATCH]
            optimiser.zero_grad()
            fit._loss(times[batch], values[batch]).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            schedule.step()
        return fit

    @torch.no_grad()
    def course(self, history: Cohort, times: Array, holds: Sequence[Hold] = ()) -> Array:
        """[patient, time, feature] at `times`, which begin with the visits of the `history`. Neither method can replay
        the past, so under a hold it knows only the visits before the start."""
        torch.manual_seed(0)  # two courses share their noise, which then cancels in an effect
        grid = self._standardised(times).expand(len(history.patients), -1)
        values, known = self._padded(history)[1], torch.tensor(np.diff(history.starts))
        held = torch.full((*grid.shape, len(self.mean)), torch.nan)
        for hold in holds:
            feature = self.schema.features.index(hold.feature)
            is_on = torch.tensor(times >= np.asarray(hold.start) - 1e-9).expand(grid.shape)
            held[..., feature][is_on] = (float(hold.value) - self.mean[feature]) / self.sd[feature]
            known = known.minimum((~is_on).sum(1).clamp(min=1))
        found = torch.empty_like(held)
        for count in known.unique().tolist():
            own = known == count
            draws = [self._forecast(grid[own], values[own, :count], held[own])[0] for _ in range(self.network.samples)]
            found[own] = torch.stack(draws).mean(0)
        return torch.where(held.isnan(), found, held).numpy() * self.sd + self.mean

    def votes(self, history: Cohort, times: Array) -> pd.DataFrame:
        """Like `Model.votes`. An edge's strength is how far its effect differs at the last of the `times`, between
        holds of its cause half a standard deviation above and below the mean at the `history`'s end."""
        features, now = self.schema.features, history.times.max()
        latest, rows = np.nanmean(history.last(self.schema.numbers(history, features)), axis=0), []
        for position, cause in enumerate(features):
            low, high = (
                self.course(history, times, [Hold(cause, latest[position] + side * self.sd[position], now)])
                for side in (-0.5, 0.5)
            )
            strengths = np.abs(high - low)[:, -1].mean(0) / self.sd
            rows += [(cause, effect, each) for effect, each in zip(features, strengths, strict=True) if effect != cause]
        return pd.DataFrame(rows, columns=["cause", "effect", "strength"]).assign(support=1.0, kept=True)

    def _standardised(self, times: Array) -> Tensor:
        return torch.tensor((times - self.time_origin) / self.time_unit).float()

    def _padded(self, cohort: Cohort) -> tuple[Float[Tensor, "patient visit"], Values]:
        """Past a patient's last visit, the time stands still."""
        values = np.full((len(cohort.patients), cohort.visit_number.max() + 1, len(self.mean)), np.nan)
        numbers = self.schema.numbers(cohort, self.schema.features)
        values[cohort.patient_index, cohort.visit_number] = (numbers - self.mean) / self.sd
        return self._standardised(padded_times(cohort)), torch.tensor(values).float()

    def _forecast(self, times: Float[Tensor, "patient visit"], shown: Values, held: Values) -> tuple[Values, Tensor]:
        """The visits that are `shown` as the encoder reads them, and then the decoder's."""
        last = shown.shape[1] - 1
        states = self.network.encode(_path(times[:, : last + 1], shown))
        held = held[:, last:].index_fill(1, torch.tensor(0), torch.nan)
        later, penalty = self.network.decode(states[:, -1], _path(times[:, last:], held))
        return self.network.readout(torch.cat([states, later[:, 1:]], dim=1)), penalty

    def _loss(self, times: Float[Tensor, "patient visit"], values: Values) -> Tensor:
        """Half of the patients have a treatment."""
        count, (patients, _, features) = int(torch.randint(1, values.shape[1] // 2 + 2, ())), values.shape
        is_held = torch.randint(2 * features, (patients, 1, 1)) == torch.arange(features)
        held = torch.where(is_held, _carried_forward(values), torch.nan)
        found, penalty = self._forecast(times, values[:, :count], held)
        return (found - values.nan_to_num())[values.isfinite()].square().mean() + penalty


def padded_times(cohort: Cohort) -> Array:
    """[patient, visit], with each patient's last time repeated."""
    counts = np.diff(cohort.starts)[:, None]
    return cohort.times[cohort.starts[:-1, None] + np.minimum(np.arange(counts.max()), counts - 1)]


def _path(times: Float[Tensor, "patient visit"], values: Values) -> Path:
    return torch.cat([times[..., None], _carried_forward(values), values.isfinite()], dim=-1)


def _carried_forward(values: Values) -> Values:
    """And 0 before the first."""
    latest = (values.isfinite() * torch.arange(values.shape[1])[:, None]).cummax(1).values
    return values.gather(1, latest).nan_to_num()
