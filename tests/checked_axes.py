"""A short tour of the engine, with the jaxtyping annotations of its numerical packages checked at every call."""

import inspect
import re
from annotationlib import Format, get_annotations
from functools import partial

import pytest
import torch
from beartype import BeartypeConf, beartype
from jaxtyping import TypeCheckError, install_import_hook

PACKAGES = ["cohort.encoding", "cohort.windows", "dynamics", "ensemble", "questions", "evaluation", "learning", "dsw"]


def checker(function):
    """beartype refuses `Self` and a class's own name, unless it decorates the whole class."""
    hints = get_annotations(function, format=Format.FORWARDREF)
    function.__annotations__ = {
        name: hint for name, hint in hints.items() if not re.search("Self|ForwardRef", str(hint))
    }
    return beartype(function, conf=BeartypeConf(is_pep484_tower=True))


# jaxtyping reads a method's signature before its class exists.
inspect.signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
install_import_hook([f"ctp_engine.{name}" for name in PACKAGES], "__main__.checker")

from conftest import planted_endings, planted_visits, read_endings, read_planted  # noqa: E402

import ctp_engine as ctp  # noqa: E402
from ctp_engine.learning.objective import cyclicity  # noqa: E402

with pytest.raises(TypeCheckError):
    cyclicity(torch.zeros(1, 2, 3))

visits = planted_visits(30, 0, visits=4)
cohort = read_planted(visits)
do = [ctp.Shift("sugar", 5, 1.0, 3.0), ctp.Hold("drug", 10, 2.0), ctp.Ramp("fat", 1.0, 3.5, 4.0)]
for state in ("filter", "encoder"):
    model = ctp.fit(cohort, members=3, effort=0.005, settings=ctp.Settings(state=state, voters=2))
    model.sweep(cohort.select(cohort.patients[:5]), [1.0, 4.5], [do, do[:1]], curves=True)
    model.effect(cohort.select("p000"), [4.0], ctp.Hold("sugar", 90, 3.5), solver="dopri5")
    model.relation("drug", "sugar")
model = ctp.fit(read_endings(planted_endings(60, 0)), members=3, effort=0.005, settings=ctp.Settings(voters=2))
model.risk_effect(cohort.select(cohort.patients[:5]), [1.0, 4.5], do, event_free_at=3.7)
model.relation("drug", "death")
treated = read_planted(visits.assign(drug=visits.index % 3 == 0))
ctp.fit_effects(treated, "drug", "sugar", members=2, effort=0.01).estimate(treated)
