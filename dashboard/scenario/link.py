"""A demo's question in the address bar. Nothing about a visitor's own model or patients is ever put there."""

import math
from collections.abc import Mapping
from typing import Any, get_args

from ctp_engine import InputError

from ..study import Study
from .panels import LAYERS
from .question import MAX_PINS, Condition, How, Question, Side, Treatment
from .what_if import PatientCase


def written(study: Study, question: Question) -> dict[str, str]:
    if study.demo is None:
        return {}
    fields = {
        "model": study.demo,
        "patient": question.patient,
        "do": _scenario(question.treatments),
        "outcome": question.outcome,
        "ahead": f"{question.ahead:.10g}",
        "hide": str(question.hidden or ""),
        "pins": "*".join(map(_scenario, question.pins)),
        "layers": "~".join(question.layers),
    }
    return {name: text for name, text in fields.items() if text}


def read(study: Study, fields: Mapping[str, str]) -> Question:
    """The question in a link. One that this model cannot answer is an InputError."""
    try:
        question = Question(
            patient=fields["patient"],
            treatments=_treatments(fields["do"]),
            outcome=fields["outcome"],
            ahead=float(fields["ahead"]),
            hidden=int(fields.get("hide", 0)),
            pins=tuple(_treatments(pin) for pin in fields.get("pins", "").split("*") if pin)[:MAX_PINS],
            layers=tuple(layer for layer in LAYERS if layer in fields.get("layers", "").split("~")),
        )
    except (KeyError, ValueError) as error:
        raise InputError("A part of it is missing or mistyped.") from error
    case, schema = PatientCase(study, question.patient, question.hidden), study.model.schema
    if question.outcome not in schema.outcomes or not 0 < question.ahead < math.inf:
        raise InputError("Its outcome or its time does not suit this model.")
    if not 0 <= question.hidden < len(case.visits.times):
        raise InputError("It hides more visits than the patient has.")
    for treatments in (question.treatments, *question.pins):
        if any(treatment.feature not in (*schema.features, *schema.treatments) for treatment in treatments):
            raise InputError("It treats something that this model does not have.")
        study.model.effect(case.state, [case.now + question.ahead], case.do(treatments))  # the engine checks the rest
    return question


def _scenario(treatments: tuple[Treatment, ...]) -> str:
    parts = (
        (each.how, each.feature, each.value, each.delay, each.length or 0, *(each.condition or ()))
        for each in treatments
    )
    return "!".join("~".join(field if isinstance(field, str) else f"{field:.10g}" for field in part) for part in parts)


def _treatments(text: str) -> tuple[Treatment, ...]:
    treatments, parts = [], list[Any](part.split("~") for part in text.split("!"))
    for how, feature, value, delay, length, *waits in parts:
        if how not in get_args(How) or (waits and (len(waits) != 3 or waits[1] not in get_args(Side))):
            raise ValueError(text)
        condition = Condition(waits[0], waits[1], float(waits[2])) if waits else None
        treatments.append(Treatment(feature, float(value), how, float(delay), float(length) or None, condition))
    return tuple(treatments)
