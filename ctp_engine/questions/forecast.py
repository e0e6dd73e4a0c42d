"""The members' trajectories for one chunk of patients, on the device."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.solver import Solver
from ctp_engine.ensemble.ensemble import Ensemble
from ctp_engine.ensemble.format_1 import migrated_change
from ctp_engine.ensemble.readout import Readout
from ctp_engine.questions.extrapolation import (
    ExtrapolationSteps,
    treated_extrapolation,
    untreated_extrapolation,
    with_overrun,
)
from ctp_engine.questions.patient_state import Memory, RecentResults, no_memory
from ctp_engine.questions.plan import InterventionPlan
from ctp_engine.questions.plausible import PlausibleRange
from ctp_engine.questions.treated import Deviation, FeatureBounds, feature_bounds, treated_deviation
from ctp_engine.questions.untreated import UntreatedCourse, infer_states, steps_until, untreated_course

_DISCOUNTED = 3.0  # standard deviations of the measurement noise
_READINGS = 3  # sets of times at which one question reads a course


@dataclass(frozen=True)
class Trajectories:
    readout: Readout
    states: Float[Tensor, "member scenario patient time feature"]
    supported: Bool[Tensor, "scenario patient time feature"]
    out_of_support: Bool[Tensor, "scenario patient time feature"]  # see `Extrapolation`

    @cached_property
    def values(self) -> Float[Tensor, "member scenario patient time feature"]:
        """In the table's units."""
        return self.readout.expected_values(self.states)


@dataclass(frozen=True)
class TreatedTrajectories(Trajectories):
    untreated: Trajectories
    bounds: FeatureBounds
    is_affected: Bool[Tensor, "member scenario patient time feature"]

    @cached_property
    def values(self) -> Float[Tensor, "member scenario patient time feature"]:
        values = torch.where(self.is_affected, self.readout.expected_values(self.states), self.untreated.values)
        return values.clamp(*self.bounds.values).contiguous()


@dataclass(frozen=True)
class Forecast:
    """The solved courses, which can be read at any times that they were solved for."""

    ensemble: Ensemble
    plan: InterventionPlan
    limits: PlausibleRange
    course: UntreatedCourse
    extrapolation: ExtrapolationSteps
    treatment: tuple[Deviation, ExtrapolationSteps] | None  # None without any intervention
    memory: Memory  # of the untreated trajectories, which all plans share

    @classmethod
    def untreated_only(
        cls,
        ensemble: Ensemble,
        histories: Histories,
        until: Float[np.ndarray, " patient"],
        with_past: bool,
        solver: Solver = "rk4",
        memory: Memory = no_memory,
    ) -> Forecast:
        """From the patients' first visits or, without `with_past`, their last. The `memory` is of these histories."""
        n_steps, known = (
            steps_until(ensemble.space, histories, until),
            (ensemble.device, with_past),
        )

        def solved() -> Forecast:
            posterior = memory(("states", *known), lambda: infer_states(ensemble, histories, with_past))
            course, plan = (
                untreated_course(ensemble, histories, posterior, n_steps, solver),
                InterventionPlan.empty(len(until)),
            )
            limits = PlausibleRange.of(ensemble, histories)
            return cls(
                ensemble,
                plan,
                limits,
                course,
                untreated_extrapolation(ensemble, course),
                None,
                RecentResults(_READINGS),
            )

        return memory(("course", *known, n_steps, solver), solved)

    def treated(
        self, histories: Histories, plan: InterventionPlan, until: Float[np.ndarray, " patient"], solver: Solver
    ) -> Self:
        """The same patients under this plan, with its levels passed when it says."""
        if not np.isfinite(plan.onset).any():
            return replace(self, plan=plan, treatment=None)
        deviation = treated_deviation(self.ensemble, histories, self.course, plan, until, solver)
        return replace(
            self, plan=plan, treatment=(deviation, treated_extrapolation(self.ensemble, self.course, deviation))
        )

    @property
    def is_discounted(self) -> Bool[Tensor, "patient feature"]:
        """Where the members do not believe the latest measurement."""
        return self.course.last_residual.abs() > _DISCOUNTED

    def untreated(self, times: Float[np.ndarray, "patient time"]) -> Trajectories:
        """As one scenario."""
        return self._remembered(times)[0]

    def at(self, times: Float[np.ndarray, "patient time"]) -> tuple[Trajectories, Trajectories]:
        """The untreated trajectories and the treated ones."""
        ensemble, features, plan = self.ensemble, self.ensemble.space.state_index.features, self.plan
        untreated, unconfined = self._remembered(times)
        if self.treatment is None:
            return untreated, untreated
        change = self.treatment[0].at(times, ensemble.members.vector_field)[..., features]
        extrapolation = self.treatment[1].at(times)
        widening = self._offsets * extrapolation.effect_widening(change)
        if ensemble.is_migrated:
            change = migrated_change(ensemble, change, untreated.states)
        bounds = feature_bounds(ensemble, plan, times, times, untreated.states[:, 0])
        states = self._confined(unconfined + change + widening, times)

        # Where no path of a member's own graph has reached, its deviation is 0 up to rounding. The untreated cells are
        # copied there, and laid out alike so that they are summed in the same order, which makes the effect exactly 0.
        is_affected = self.is_reached(ensemble.graphs.paths, times)
        in_any_member = is_affected.any(0) | (bounds.values[0] == bounds.values[1]).any(0)
        return untreated, TreatedTrajectories(
            ensemble.readout,
            torch.where(is_affected, states, untreated.states).clamp(*bounds.states).contiguous(),
            untreated.supported & ~(in_any_member & extrapolation.unsupported),
            untreated.out_of_support | (in_any_member & extrapolation.out_of_support),
            untreated,
            bounds,
            is_affected,
        )

    def is_reached(
        self, paths: Bool[np.ndarray, "member node outcome"], times: Float[np.ndarray, "patient time"]
    ) -> Bool[Tensor, "member scenario patient time outcome"]:
        """Whether an intervention with one of these paths has started before each time."""
        reached_at = torch.tensor(self.plan.earliest_starts(paths), device=self.ensemble.device)[:, :, :, None]
        return reached_at < torch.tensor(times, device=self.ensemble.device)[..., None]

    @property
    def _offsets(self) -> Float[Tensor, "member 1 1 1 feature"]:
        return self.ensemble.draws.extrapolation_offsets[:, None, None, None, self.ensemble.space.state_index.features]

    def _confined(self, states: Tensor, times: Float[np.ndarray, "patient time"]) -> Tensor:
        overrun = self.ensemble.time_out_of_support(times, self.course.first_visit[:, None])
        return self.limits.confine(states, overrun / self.ensemble.horizon)

    def _remembered(self, times: Float[np.ndarray, "patient time"]) -> tuple[Trajectories, Tensor]:
        return self.memory(times.tobytes(), lambda: self._untreated(times))

    def _untreated(
        self, times: Float[np.ndarray, "patient time"]
    ) -> tuple[Trajectories, Float[Tensor, "member 1 patient time feature"]]:
        """With the states before they are confined to the plausible range."""
        ensemble, course = self.ensemble, self.course
        outputs = course.at(times)[:, None]
        if ensemble.space.schema.treatments:
            outputs = outputs + ensemble.members.vector_field.feedthrough_of(course.exogenous.exposures.at(times))
        extrapolation = with_overrun(ensemble, course, self.extrapolation.at(times), times)
        unconfined = outputs[..., ensemble.space.state_index.features] + self._offsets * extrapolation.widening()
        states = self._confined(unconfined, times).contiguous()
        supported, out_of_support = ~extrapolation.unsupported[None], extrapolation.out_of_support[None]
        return Trajectories(ensemble.readout, states, supported, out_of_support), unconfined
