from dataclasses import replace
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints, is_typeddict

import pytest

import ctp_engine as ctp
from ctp_engine.evaluation.cautions import LOW_EFFORT, UNPROVEN, WEAK


def assert_has_type(value, annotation):
    """For JSON: a `TypedDict` must have its required keys and no others."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        if value is not None or NoneType not in arguments:
            assert_has_type(value, arguments[0])
    elif is_typeddict(annotation):
        fields = get_type_hints(annotation)
        assert annotation.__required_keys__ <= set(value) <= set(fields)
        for key, item in value.items():
            assert_has_type(item, fields[key])
    elif origin in (list, dict):
        for item in value.values() if origin is dict else value:
            assert_has_type(item, arguments[-1])
    else:
        assert annotation is Any or isinstance(value, annotation), (value, annotation)


@pytest.mark.parametrize("name", ctp.bundled_names())
def test_a_bundled_card_has_its_declared_type(name):
    assert_has_type(ctp.read_card(name), ctp.EffectCard if name in ctp.bundled_names("dsw") else ctp.Card)


def test_a_new_card_has_its_declared_type(planted_model):
    assert_has_type(planted_model.card, ctp.Card)


@pytest.mark.parametrize("name", ["pbc", "icu"])
def test_a_low_effort_and_a_weak_forecast_each_bring_a_caution(name):
    model = ctp.load(name)
    quick = model.card | {"settings": model.card["settings"] | {"effort": 0.5}}
    weak, unproven = (
        model.card | {"validation": model.card["validation"] | {"beats_last_value": False, "interval": interval}}
        for interval in ([1.05, 1.3], [0.8, 1.1])
    )
    found = [replace(model, card=card).cautions for card in (model.card, quick, weak, unproven)]
    assert found == [(), (LOW_EFFORT,), (WEAK,), (UNPROVEN,)]
