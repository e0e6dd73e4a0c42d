"""The settings file: how to read a table, and what its columns mean."""

import math
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from ctp_engine.cohort.words import as_number, hint, level_key, quoted
from ctp_engine.errors import InputError

KINDS = ("number", "yes_no", "grade", "category")
_MOST_BYTES = 1_000_000
_Rule = tuple[Callable[[Any], bool], str]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(as_number(value))


def _is_finite(value: Any) -> bool:
    return _is_number(value) and math.isfinite(value)


def _is_list(value: Any, of: Callable[[Any], bool]) -> bool:
    return isinstance(value, list | tuple) and all(map(of, value))


def _are_levels(value: Any) -> bool:
    alike = _is_list(value, _TEXT[0]) or _is_list(value, _is_finite)
    return alike and 2 <= len(value) == len({level_key(level) for level in value})


_TEXT: _Rule = (lambda value: isinstance(value, str), "text in quotation marks")
_NAMES: _Rule = (lambda value: _is_list(value, _TEXT[0]), 'a list of column names, such as ["age", "sex"]')
_SWITCH: _Rule = (lambda value: isinstance(value, bool), "true or false")
_CODES: _Rule = (
    lambda value: _is_list(value, lambda code: isinstance(code, str) or _is_finite(code)),
    'a list such as [-4, "not done"]',
)
_SECTION: _Rule = (lambda value: isinstance(value, Mapping), "a section of its own")
_TABLE_RULES: dict[str, _Rule] = {
    **dict.fromkeys(("id", "time", "time_unit", "test", "value", "sheet"), _TEXT),
    **dict.fromkeys(("features", "static", "treatments"), _NAMES),
    **dict.fromkeys(("columns", "knowledge"), _SECTION),
    "missing": _CODES,
    "day_first": _SWITCH,
    "decimal": (lambda value: value in (".", ","), '"." or ","'),
}
_COLUMN_RULES: dict[str, _Rule] = {
    "label": _TEXT,
    "unit": _TEXT,
    "kind": (lambda value: value in KINDS, f"one of {quoted(KINDS)}"),
    "limits": (
        lambda value: _is_list(value, _is_number) and len(value) == 2 and value[0] < value[1],
        "the lowest and the highest value, such as [0, 30] or [0, inf]",
    ),
    "levels": (_are_levels, 'two or more different levels in order, such as ["none", "mild", "severe"]'),
    "modifiable": _SWITCH,
    "missing": _CODES,
}
_GROUPS: _Rule = (lambda value: _is_list(value, _NAMES[0]), 'lists of column names, such as [["a", "b"], ["b", "c"]]')
_KNOWLEDGE_RULES = dict.fromkeys(("required", "forbidden", "tiers"), _GROUPS)


@dataclass(frozen=True)
class TableSettings:
    """The keys of the settings file, which are also the arguments of `read_cohort`."""

    id: str | None = None
    time: str | None = None
    time_unit: str | None = None
    features: tuple[str, ...] | None = None
    static: tuple[str, ...] = ()
    treatments: tuple[str, ...] = ()
    missing: tuple[str | float, ...] = ()
    day_first: bool | None = None
    decimal: str | None = None
    test: str | None = None
    value: str | None = None
    sheet: str | None = None
    columns: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    knowledge: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, source: "SettingsSource | None") -> "TableSettings":
        """Settings from a TOML file, its bytes, or a dict of the same keys."""
        if isinstance(source, TableSettings):
            return source
        given = _toml(source) if isinstance(source, str | os.PathLike | bytes) else {} if source is None else source
        _check(given, _TABLE_RULES, "the settings")
        for name, column in given.get("columns", {}).items():
            _check(column, _COLUMN_RULES, f"the settings of column '{name}'")
        _check(given.get("knowledge", {}), _KNOWLEDGE_RULES, "the settings' knowledge")
        fields: dict[str, Any] = {key: tuple(item) if isinstance(item, list) else item for key, item in given.items()}
        return cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        """The settings that differ from the defaults."""
        defaults = asdict(TableSettings())
        return {key: value for key, value in asdict(self).items() if value != defaults[key]}

    def to_toml(self) -> str:
        return tomli_w.dumps(self.to_dict())


SettingsSource = TableSettings | Mapping[str, Any] | str | os.PathLike[str] | bytes


def _toml(source: str | os.PathLike[str] | bytes) -> dict[str, Any]:
    try:
        if not isinstance(source, bytes):
            with Path(source).expanduser().open("rb") as file:
                source = file.read(_MOST_BYTES + 1)
        if len(source) > _MOST_BYTES:
            raise InputError("The settings file is larger than 1 MB. Check that it is the settings and not the table.")
        return tomllib.loads(source.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot open the settings file '{source!s}': {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError("The settings file is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f'The settings file is not valid TOML: {error}. Write lines such as id = "patient".') from None


def _check(given: Any, rules: Mapping[str, _Rule], place: str) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"Expected keys and values as {place}. Choose from {quoted(rules, 20)}.")
    for key, value in given.items():
        if key not in rules:
            raise InputError(f"There is an unknown key {quoted([key])} in {place}. {hint(str(key), rules)}")
        is_valid, expected = rules[key]
        if not is_valid(value):
            raise InputError(f"In {place}, '{key}' must be {expected}, not {quoted([value])}.")
