"""Questions: a what-if against the literal method and the released engine, and large ones."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch

import ctp_engine as ctp
from benchmarks.speed import literal
from benchmarks.speed.clock import CORES, Bench, Row, apart, duration, in_released, times
from benchmarks.speed.work import ASKED, WhatIf, new_patient


def what_ifs(bench: Bench) -> Iterator[Row]:
    for name in ("alzheimer",) if bench.quick else ("hao", "mm25"):
        theirs = apart(_literal, bench, name)[0]
        ours = {
            "A new patient": apart(new_patient, bench, name)[0],
            "A further question": apart(_further_question, bench, name)[0],
        }
        cells = {title: f"{duration(seconds)} ({times(theirs / seconds)})" for title, seconds in ours.items()}
        released = duration(in_released(new_patient, bench, name))
        yield {"Model": f"`{name}`", "Literal": duration(theirs), **cells, "0.1.0": released}


def _further_question(bench: Bench, name: str) -> float:
    """Each is about another value."""
    model, patient, asked, hold = WhatIf.of(name, bench.device)
    state, rng = model.patient_state(patient()), np.random.default_rng(0)
    value = partial(rng.uniform, *model.schema.columns[hold.feature].usual)
    return bench.median(lambda: model.effect(state, asked, ctp.Hold(hold.feature, value(), hold.start)))


def _literal(bench: Bench, name: str) -> float:
    model, _, _, hold = WhatIf.of(name, bench.device)
    torch.manual_seed(0)
    features = model.schema.features
    members = [literal.Literal(len(features)).to(bench.device) for _ in range(2 if bench.quick else model.members)]
    visits = literal.gridded(ctp.demo_patients(name), bench.device)[:1, : literal.GRID // 2]
    ahead = torch.linspace(literal.SPAN / 2, literal.SPAN, ASKED, device=bench.device)
    return bench.median(lambda: [member.effect(visits, features.index(hold.feature), ahead) for member in members])


def large_questions(bench: Bench) -> Iterator[Row]:
    for title, (question, size) in _LARGE.items():
        count = size // (100 if bench.quick else 10)
        (few, little), (many, much) = (
            apart(_timed, bench, question, each, threads=CORES) for each in (count, 10 * count)
        )
        yield {
            "Question": title,
            "N": count,
            "With N": f"{duration(few)}, {little}",
            "With 10 N": f"{duration(many)} ({times(many / few)}), {much}",
        }


def _timed(bench: Bench, question: Callable[[str, int], Callable[[], object]], size: int) -> float:
    return bench.median(question(bench.device, size))


def _schedule(device: str, points: int) -> Callable[[], object]:
    model, patient, asked, hold = WhatIf.of("alzheimer", device)
    at = np.linspace(asked[0], asked[-1], points)
    values = float(hold.value) * (1 + 0.2 * np.sin(at))
    return partial(model.effect, patient(), asked, ctp.Schedule(hold.feature, at.tolist(), values.tolist()))


def _sweep(varied: str, device: str, count: int) -> Callable[[], object]:
    model, patient, asked, hold = WhatIf.of("alzheimer", device)
    low, high = model.schema.columns[hold.feature].usual if varied == "value" else (asked[0], asked[-1])
    return partial(
        model.sweep, patient(), asked, [replace(hold, **{varied: each}) for each in np.linspace(low, high, count)]
    )


def _risks(name: str, device: str, count: int) -> Callable[[], object]:
    """The demo patients, repeated."""
    frame = (demo := ctp.demo_patients(name)).to_frame()
    copies = [frame.assign(patient=f"{copy}-" + frame["patient"]) for copy in range(count // len(demo.patients) + 1)]
    cohort = ctp.read_cohort(pd.concat(copies), "patient", "time", time_unit=demo.time_unit)
    cohort = cohort.take(cohort.patient_index < count)
    asked = dict(zip(cohort.patients, cohort.last_times[:, None] + [1, 3, 5], strict=True))
    return partial(ctp.Model.load(name, device).risk, cohort, asked)


_LARGE = {
    "`effect` of a `Schedule` of N points": (_schedule, 3650),
    "`sweep` of N values": (partial(_sweep, "value"), 1000),
    "`sweep` of N starts": (partial(_sweep, "start"), 1000),
    "`risk` of N patients, `alzheimer`": (partial(_risks, "alzheimer"), 1000),
    "`risk` of N patients, `pbc`": (partial(_risks, "pbc"), 1000),
}
