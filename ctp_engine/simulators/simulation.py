"""A simulated cohort: the visit table that a clinic would have, and the truth behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.cohort.reading import read_cohort
from ctp_engine.errors import InputError
from ctp_engine.questions.interventions import Intervention
from ctp_engine.simulators.courses import Population, true_states
from ctp_engine.simulators.system import Array, Drug, Marker, StudyDesign, System

_HAZARD_STEPS = 40  # over a study


@dataclass(frozen=True)
class Simulation:
    system: System
    study: StudyDesign
    population: Population
    table: pd.DataFrame  # a row per visit: patient, time, static columns, the drug, the ending, and what was measured

    @property
    def features(self) -> list[str]:
        return [marker.name for marker in self.system.markers if not marker.hidden]

    @property
    def settings(self) -> dict[str, Any]:
        """The roles, labels and units with which `read_cohort` reads the table."""
        system, drugs = self.system, [self.system.drug] if self.system.drug else []
        columns = {m.name: {"label": m.label, "unit": m.unit} for m in system.markers if m.label and not m.hidden}
        units = {**system.static_units, **{drug.name: drug.unit for drug in drugs}}
        ending: dict[str, Any] = {}
        if event := system.event:
            ending = {"end": "end", "status": "status", "events": {event.name: 1}}
            columns[event.name] = {"label": event.label}
        return {
            **ending,
            "static": list(system.static_units),
            "treatments": [drug.name for drug in drugs],
            "time_unit": system.time_unit,
            "columns": columns | {name: {"unit": unit} for name, unit in units.items() if unit},
        }

    def cohort(self) -> Cohort:
        return read_cohort(self.table, settings=self.settings)

    @property
    def graph(self) -> nx.DiGraph:
        """The true graph in the form of `Model.graph`: no self-loops, and one node for all that is hidden."""
        graph: nx.DiGraph = nx.DiGraph()
        graph.add_nodes_from(self.features, role="feature")
        graph.add_nodes_from(self.settings["static"], role="static")
        graph.add_nodes_from(self.settings["treatments"], role="treatment")
        graph.add_node("hidden", role="hidden")
        graph.add_nodes_from([self.system.event.name] if self.system.event else [], role="event")
        graph.add_edges_from((a if a in graph else "hidden", b) for a, b in self.system.edges if b in graph)
        return graph

    def course(
        self,
        times: Sequence[float] | Mapping[str, Sequence[float]],
        do: Sequence[Intervention] = (),
        patients: Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """The noise-free course: `patient`, `time` and a column per feature, yes/no ones as probabilities.

        `times` and `do` mean what they do in `Model.predict`. A drug stays at its last recorded dose.
        """
        rows = {patient: row for row, patient in enumerate(self.population.ids)}
        ids = list(patients if patients is not None else times if isinstance(times, Mapping) else rows)
        if unknown := [patient for patient in ids if patient not in rows]:
            raise InputError(f"The patient '{unknown[0]}' is not of this simulation, so their true course is unknown.")
        asked = [times[patient] if isinstance(times, Mapping) else times for patient in ids]
        counts = np.array([len(own) for own in asked])
        wanted = np.arange(counts.max()) < counts[:, None]
        when = np.full(wanted.shape, self.system.start)
        when[wanted] = np.concatenate(asked)
        if when.min() < self.system.start:
            raise InputError(f"The time {when.min():g} lies before the first visit. Start at {self.system.start:g}.")
        states = true_states(self.system, self.population.take([rows[patient] for patient in ids]), when, do)
        return _long(self.system, ids, when, wanted, states)

    def risk(
        self, patient: str, times: Sequence[float], event_free_at: float, do: Sequence[Intervention] = ()
    ) -> Array:
        """One patient's true risk of the system's event by each time."""
        population = self.population.take([list(self.population.ids).index(patient)])
        grid = np.linspace(event_free_at, max(*times, event_free_at), 10 * _HAZARD_STEPS + 1)
        return -np.expm1(-np.interp(times, grid, _cumulative_hazard(self.system, population, grid, do)[0]))


def observe(system: System, study: StudyDesign, seed: int) -> Simulation:
    """Draw patients and follow them. Cohorts with different seeds share no patient and no id."""
    random = np.random.default_rng(seed)
    count = study.patients
    patients = system.draw(random, count)
    ids = [f"{'P' if seed == 0 else f'P{seed}-'}{number:0{len(str(count))}}" for number in range(1, count + 1)]
    times, attended = _visit_times(random, study, system.start)
    population = Population(ids, patients.initial, patients.constants, times[:, :1], np.zeros((count, 1)))
    states = true_states(system, population, times)
    if system.drug:
        level = states[..., [marker.name for marker in system.markers].index(system.drug.indication)]
        population = replace(population, dose_times=times, doses=_prescribe(random, system.drug, level, attended))
        states = true_states(system, population, times)

    if system.attendance:
        attended[:, 1:] &= (random.random(times.shape) < system.attendance(states))[:, 1:]
    measured = measure(random, system.markers, states, study.noise)
    measured[random.random(states.shape) < study.missing] = np.nan
    if system.event:
        end, happened = _follow_up(random, system, study, population, times[:, -1])
        attended &= times <= end[:, None]
    table = _long(system, ids, times, attended, measured)
    if system.event:
        table = table.assign(end=end.repeat(attended.sum(1)), status=happened.repeat(attended.sum(1)).astype(int))
    if system.drug:
        table.insert(2, system.drug.name, population.doses[attended])
    if patients.static is not None:
        for place, name in enumerate(patients.static, 2):
            table.insert(place, str(name), patients.static[name].to_numpy().repeat(attended.sum(1)))
    return Simulation(system, study, population, table)


def _cumulative_hazard(system: System, population: Population, grid: Array, do: Sequence[Intervention] = ()) -> Array:
    """[patients, grid], by the midpoint rule."""
    assert system.event is not None
    midpoints = np.tile((grid[1:] + grid[:-1]) / 2, (len(population.ids), 1))
    hazard = system.event.hazard(true_states(system, population, midpoints, do))
    return np.pad((hazard * np.diff(grid)).cumsum(1), ((0, 0), (1, 0)))


def _follow_up(
    random: np.random.Generator, system: System, study: StudyDesign, population: Population, last_visit: Array
) -> tuple[Array, np.ndarray]:
    """When each patient's follow-up ends, and whether the event ends it before the last planned visit."""
    grid = system.start + np.linspace(0, study.follow_up, _HAZARD_STEPS + 1)
    courses = zip(random.exponential(size=len(last_visit)), _cumulative_hazard(system, population, grid), strict=True)
    event = np.ceil(1000 * np.array([np.interp(*course, grid, right=np.inf) for course in courses])) / 1000
    return np.minimum(event, last_visit), event <= last_visit


def measure(random: np.random.Generator, markers: Sequence[Marker], states: Array, noise: float) -> Array:
    """What a clinic would record of `states` [..., markers]: numbers with log-normal error, and yes/no as 1 or 0."""
    errors = noise * np.array([marker.noise_factor for marker in markers]) * random.standard_normal(states.shape)
    yes = random.random(states.shape) < states
    return np.where([marker.yes_no for marker in markers], yes, states * np.exp(errors))


def _visit_times(random: np.random.Generator, study: StudyDesign, start: float) -> tuple[Array, np.ndarray]:
    """[patients, most visits]: the times, padded with each patient's last, and which of them are visits."""
    if study.regular:
        times = np.tile(start + np.linspace(0, study.follow_up, round(study.visits)), (study.patients, 1))
        return times, np.ones(times.shape, bool)
    # Within a quarter of the mean, rounded at random so that the mean is kept.
    counts = np.floor(study.visits * random.uniform(0.75, 1.25, study.patients) + random.random(study.patients))
    attended = np.arange(max(counts.max(), 1)) < np.maximum(counts, 1)[:, None]
    gaps = (0.3 + random.gamma(2, 0.5, attended.shape)) * attended
    gaps[:, 0] = 0
    elapsed = gaps.cumsum(1)
    stay = study.follow_up * random.uniform(0.6, 1, (study.patients, 1))
    digits = max(2, int(np.ceil(np.log10(20 * study.visits / study.follow_up))))
    return start + (stay * elapsed / np.maximum(elapsed[:, -1:], 1e-9)).round(digits), attended


def _prescribe(random: np.random.Generator, drug: Drug, level: Array, attended: np.ndarray) -> Array:
    """The dose set at each visit. Patients whose untreated level is high start more often; anyone may stop."""
    doses, dose = np.zeros(level.shape), np.zeros(len(level))
    for visit in range(level.shape[1]):
        change = np.where(dose > 0, 0.2, np.where(level[:, visit] > drug.threshold, 0.3, 0.05))
        other = np.where(dose > 0, 0, random.choice(drug.doses, len(dose)))
        doses[:, visit] = dose = np.where(attended[:, visit] & (random.random(len(dose)) < change), other, dose)
    return doses


def _long(system: System, ids: Sequence[str], times: Array, wanted: np.ndarray, values: Array) -> pd.DataFrame:
    kept = values[wanted]
    columns = {marker.name: kept[:, index] for index, marker in enumerate(system.markers) if not marker.hidden}
    return pd.DataFrame({"patient": np.repeat(ids, wanted.sum(1)), "time": times[wanted], **columns})
