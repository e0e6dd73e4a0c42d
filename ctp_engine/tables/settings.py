"""The settings file: how to read a table, and what its columns mean."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, get_args

import tomli_w
from pydantic import AfterValidator, Field, StrictBool, StrictFloat, StrictInt

from ctp_engine.checking import Positive, Switch, checked_fields
from ctp_engine.errors import InputError
from ctp_engine.tables.words import level_key
from ctp_engine.text import quoted

ColumnKind = Literal["number", "yes_no", "grade", "category"]

_MAX_BYTES = 1_000_000


def _rising(limits: list[float]) -> list[float]:
    if not limits[0] < limits[1]:
        raise ValueError
    return limits


def _distinct(levels: list[Any]) -> list[Any]:
    if not 2 <= len(levels) == len({level_key(level) for level in levels}):
        raise ValueError
    return levels


_Number = StrictInt | StrictFloat
_Finite = StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)]
_Name = Annotated[str, Field(coerce_numbers_to_str=True)]
_TEXT, _NAMES = "text in quotation marks", 'a list of column names, such as ["age", "sex"]'
_Codes = Annotated[tuple[str | _Finite, ...], 'a list such as [-4, "not done"]']
_Section = Annotated[Mapping[Any, Any], "a section of its own"]
_Code = str | StrictBool | _Finite
_Events = Annotated[
    Mapping[Annotated[str, Field(pattern=r"\S")], _Code | Annotated[list[_Code], Field(min_length=1)]],
    "each event's name with its code or codes, such as {transplant = 1, death = 2}",
]
_Pairs = Annotated[
    list[Annotated[list[_Name], Field(min_length=2, max_length=2)]],
    'lists of column names, each a cause and its effect, such as [["a", "b"], ["b", "c"]]',
]


class ColumnSettings(TypedDict, total=False):
    """A `[columns.NAME]` section."""

    label: Annotated[str, _TEXT]
    unit: Annotated[str, _TEXT]
    kind: Annotated[ColumnKind, f"one of {quoted(get_args(ColumnKind))}"]
    limits: Annotated[
        list[_Number],
        Field(min_length=2, max_length=2),
        AfterValidator(_rising),
        "the lowest and the highest value, such as [0, 30] or [0, inf]",
    ]
    levels: Annotated[
        list[str] | list[_Finite],
        AfterValidator(_distinct),
        'two or more different levels in order, such as ["none", "mild", "severe"]',
    ]
    modifiable: Switch
    missing: _Codes
    alias: Annotated[str, _TEXT]
    factor: Positive


class KnowledgeSettings(TypedDict, total=False):
    """The `[knowledge]` section."""

    required: _Pairs
    forbidden: _Pairs
    tiers: Annotated[list[list[_Name]], 'lists of column names, such as [["a"], ["b", "c"]]']


@dataclass(frozen=True)
class TableSettings:
    """The keys of the settings file, which are also the arguments of `read_cohort`."""

    id: Annotated[str | None, _TEXT] = None
    time: Annotated[str | None, _TEXT] = None
    time_unit: Annotated[str | None, _TEXT] = None
    features: Annotated[tuple[str, ...] | None, _NAMES] = None
    static: Annotated[tuple[str, ...], _NAMES] = ()
    treatments: Annotated[tuple[str, ...], _NAMES] = ()
    end: Annotated[str | None, _TEXT] = None
    status: Annotated[str | None, _TEXT] = None
    events: _Events = field(default_factory=dict)
    missing: _Codes = ()
    day_first: Annotated[bool | None, "true or false"] = None
    decimal: Annotated[Literal[".", ","] | None, '"." or ","'] = None
    test: Annotated[str | None, _TEXT] = None
    value: Annotated[str | None, _TEXT] = None
    sheet: Annotated[str | None, _TEXT] = None
    visits: Annotated[Mapping[_Name, _Finite | Literal["none"]], "each label's time, such as {sc = -1, V02 = 6}"] = (
        field(default_factory=dict)
    )
    split: Annotated[str | Literal[False] | None, "a column's name in quotation marks, or false"] = None
    units: Annotated[Mapping[_Name, str], 'each test\'s unit, such as {TEMP = "C"}'] = field(default_factory=dict)
    keep: Annotated[tuple[str, ...], _NAMES] = ()
    columns: _Section = field(default_factory=dict)
    knowledge: _Section = field(default_factory=dict)

    @classmethod
    def read(cls, source: SettingsSource | None) -> TableSettings:
        """Settings from a TOML file, its bytes, or a dict of the same keys."""
        if isinstance(source, TableSettings):
            return source
        given = _toml(source) if isinstance(source, str | os.PathLike | bytes) else {} if source is None else source
        settings = cls(**checked_fields(cls, given, "the settings"))
        columns = {
            name: checked_fields(ColumnSettings, column, f"the settings of column '{name}'")
            for name, column in settings.columns.items()
        }
        knowledge = checked_fields(KnowledgeSettings, settings.knowledge, "the settings' knowledge")
        return replace(settings, columns=columns, knowledge=knowledge)

    def without_endings(self) -> TableSettings:
        """For a table of patients to ask about, whose follow-up has not ended."""
        columns = {name: column for name, column in self.columns.items() if name not in self.events}
        return replace(self, end=None, status=None, events={}, columns=columns)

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
                source = file.read(_MAX_BYTES + 1)
        if len(source) > _MAX_BYTES:
            raise InputError("The settings file is larger than 1 MB. Check that it is the settings and not the table.")
        return tomllib.loads(source.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot open the settings file '{source!s}': {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError("The settings file is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f'The settings file is not valid TOML: {error}. Write lines such as id = "patient".') from None
