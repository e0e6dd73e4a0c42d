"""Treatments as they are written on the command line."""

import argparse
import math
import re
from collections.abc import Mapping
from typing import Any

import ctp_engine as ctp
from ctp_engine.errors import InputError

_SETTING = re.compile(r"(?P<name>.+)=(?P<value>[^=@]+)(?:@(?P<start>[^:]*)(?::(?P<end>.+))?)?")
_LEVEL = re.compile(r"(?P<name>.+)(?P<side>[<>])(?P<value>[^<>]+)")
_TIMED = "NAME=VALUE[@START[:END]]"
KINDS = {
    "hold": (_TIMED, "keep a feature or a drug at a value"),
    "shift": ("NAME=BY[@START[:END]]", "keep it that far above or below its untreated course"),
    "ramp": ("NAME=VALUE@[START]:END", "move it in a straight line from its untreated value to this one"),
    "schedule": ("NAME=VALUE@TIME,...", "move it in straight lines through these points"),
    "at-most": (_TIMED, "keep it from rising above a value"),
    "at-least": (_TIMED, "keep it from falling below a value"),
}


def add_treatments(parser: argparse.ArgumentParser, start: str, versus: bool = False) -> None:
    about = f"Each may be repeated. START defaults to {start}. End one with ' when NAME>LEVEL' or '<' to make it wait."
    group = parser.add_argument_group(
        "treatments", about + " --versus-hold and so on give the other strategy." * versus
    )
    for kind, (form, meaning) in KINDS.items():
        group.add_argument(f"--{kind}", action="append", default=[], metavar=form, help=meaning)
        if versus:
            group.add_argument(f"--versus-{kind}", action="append", default=[], help=argparse.SUPPRESS)


def given_treatments(args: argparse.Namespace, now: Mapping[str, float], prefix: str = "") -> list[ctp.Intervention]:
    return [
        parse_intervention(kind, text, now) for kind in KINDS for text in getattr(args, prefix + kind.replace("-", "_"))
    ]


def parse_level(text: str, option: str) -> tuple[str, dict[str, Any]]:
    """`bili>3`, as the feature and the argument `above` or `below`."""
    if not (parts := _LEVEL.fullmatch(text)):
        raise InputError(f"In '{option}', '{text}' cannot be read. Write NAME>LEVEL or NAME<LEVEL, in quotation marks.")
    return parts["name"].strip(), {"above" if parts["side"] == ">" else "below": parse_number(parts["value"], option)}


def parse_intervention(kind: str, text: str, now: Mapping[str, float]) -> ctp.Intervention:
    """One option's text, such as `bili=1.0@2:5`. The model checks the name and the value."""
    option = f"--{kind} {text}"
    malformed = InputError(f"'{option}' cannot be read. Write it as --{kind} {KINDS[kind][0]}.")
    action, _, condition = text.rpartition(" when ")
    if action and re.search("[<>]", condition):
        name, level = parse_level(condition, option)
        then: Any = parse_intervention(kind, action, now)
        return ctp.When(name, then=then, **level)
    if kind == "schedule":
        name, _, rest = text.rpartition("=")
        points = [point.split("@") for point in rest.split(",")]
        if not name or any(len(point) != 2 for point in points):
            raise malformed
        return ctp.Schedule(
            name, [parse_number(time, option) for _, time in points], [_level(value) for value, _ in points]
        )
    if not (parts := _SETTING.fullmatch(text)):
        raise malformed
    name, start = parts["name"].strip(), parse_number(parts["start"], option) if parts["start"] else now
    end = parse_number(parts["end"], option) if parts["end"] else None
    if kind == "hold":
        return ctp.Hold(name, _level(parts["value"]), start, end)
    if kind == "shift":
        return ctp.Shift(name, parse_number(parts["value"], option), start, end)
    if kind.startswith("at-"):
        return ctp.Cap(name, start, end, **{kind.replace("-", "_"): parse_number(parts["value"], option)})
    if end is None:
        raise malformed
    return ctp.Ramp(name, parse_number(parts["value"], option), start, end)


def _level(text: str) -> float | str:
    """A number, or a word such as `yes` or the name of a trial's arm."""
    try:
        return float(text)
    except ValueError:
        return text.strip()


def parse_number(text: str, option: str) -> float:
    number = _level(text)
    if isinstance(number, str) or not math.isfinite(number):
        raise InputError(f"In '{option}', '{text}' is not a number. Write numbers such as 2 or 0.5.")
    return number
