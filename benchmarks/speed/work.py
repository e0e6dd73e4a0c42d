"""The work that is timed through the public interface alone, so that the released engine can do it too."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

import ctp_engine as ctp
from benchmarks.speed.clock import Bench

ASKED = 50  # times


class WhatIf(NamedTuple):
    """The feature with the most effects is held in a bundled model's first patient, for as long as their history."""

    model: ctp.Model
    patient: Callable[[], ctp.Cohort]  # a new cohort at every call, so that nothing is left from the call before
    times: np.ndarray
    hold: ctp.Hold

    @classmethod
    def of(cls, name: str, device: str) -> WhatIf:
        model, patients = cast(ctp.Model, ctp.load(name, device)), ctp.demo_patients(name)
        patient, feature = (
            partial(patients.select, patients.patients[0]),
            max(model.schema.features, key=model.graph.out_degree),
        )
        entry, now = patient().times[[0, -1]]
        hold = ctp.Hold(feature, patients.visits[feature].mean(), now)
        return cls(model, patient, np.linspace(now, 2 * now - entry, ASKED), hold)


def new_patient(bench: Bench, name: str) -> float:
    model, patient, times, hold = WhatIf.of(name, bench.device)
    return bench.median(lambda: model.effect(patient(), times, [hold]))


def fit(bench: Bench, table: pd.DataFrame, settings: dict[str, Any], options: dict[str, Any]) -> tuple[float, bytes]:
    """The seconds of a default fit, with the start of its workers, and the model's forecast for its first patient."""
    cohort, fit = ctp.read_cohort(table, settings=settings), ctp.fit
    model, seconds = bench.once(
        lambda: fit(cohort, device=bench.device, effort=bench.effort, progress=lambda *_: None, **options)
    )
    return seconds, model.predict(cohort.select(cohort.patients[0]), [cohort.times.max()]).mean.tobytes()
