"""Checking users' settings against their type annotations, with pydantic.

An annotation ends with the words for what it expects: `Annotated[int, Field(ge=1), "a whole number, 1 or more"]`.
"""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from ctp_engine.errors import InputError
from ctp_engine.text import hint, quoted

Switch = Annotated[bool, "true or false"]
Count = Annotated[int, Field(ge=0), "a whole number, 0 or more"]
PositiveCount = Annotated[int, Field(ge=1), "a whole number, 1 or more"]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), "a finite number, 0 or more"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), "a finite number above 0"]


def checked_fields(owner: type, given: object, place: str) -> dict[str, Any]:
    """The `given` keys and values, converted to the types of the fields of `owner`. Messages name the `place`."""
    expected = _fields(owner)
    if not isinstance(given, Mapping):
        raise InputError(f"Expected keys and values as {place}. Choose from {quoted(expected, 20)}.")
    checked = {}
    for key, value in given.items():
        if key not in expected:
            raise InputError(f"There is an unknown key {quoted([key])} in {place}. {hint(str(key), expected)}")
        try:
            checked[key] = _adapter(owner, key).validate_python(value)
        except ValidationError:
            words = expected[key].__metadata__[-1]
            raise InputError(f"In {place}, '{key}' must be {words}, not {quoted([value])}.") from None
    return checked


def check_dataclass(instance: object, place: str) -> None:
    """For `__post_init__`: check and convert the fields of a frozen dataclass."""
    vars(instance).update(checked_fields(type(instance), vars(instance), place))


@cache
def _fields(owner: type) -> dict[str, Any]:
    return get_type_hints(owner, include_extras=True)


@cache
def _adapter(owner: type, key: str) -> TypeAdapter[Any]:
    return TypeAdapter(_fields(owner)[key])
