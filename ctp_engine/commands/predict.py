"""`ctp predict` and `ctp risk`"""

import argparse
import math
import re
from collections.abc import Mapping

import ctp_engine as ctp
from ctp_engine.commands.options import Commands, Names, add_device, add_model, add_reading, read_patients
from ctp_engine.commands.output import add_out, tell, write_result
from ctp_engine.errors import InputError

_SETTING = re.compile(r"(?P<name>.+)=(?P<value>[^=@]+)(?:@(?P<start>[^:]*)(?::(?P<end>.+))?)?")
_FORMS = {
    "hold": "NAME=VALUE[@START[:END]]",
    "shift": "NAME=BY[@START[:END]]",
    "ramp": "NAME=VALUE@[START]:END",
    "schedule": "NAME=VALUE@TIME,...",
}


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "predict",
        help="forecast patients, with or without a treatment",
        description="Forecast each feature of each patient, as CSV in the table's own units.",
        epilog="Example: ctp predict pbc --after 1 2 3 --hold bili=1.0 --effect",
    )
    _add_question(parser)
    parser = commands.add_parser(
        "risk",
        help="give patients' risks of death and other events, with or without a treatment",
        description="Give each patient's risk of each of the model's events by these times, as CSV.",
        epilog="Example: ctp risk pbc --after 1 3 5 --hold bili=1.0 --effect",
    )
    _add_question(parser)
    meaning = "when the patients are known to be free of all events (default: each one's last visit)"
    parser.add_argument("--event-free-at", metavar="T", help=meaning)


def _add_question(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "patients", nargs="?", metavar="TABLE", help="their visits (default: the model's demo patients)"
    )
    when = parser.add_mutually_exclusive_group(required=True)
    when.add_argument("--times", nargs="+", action=Names, metavar="T", help="the times to forecast")
    when.add_argument(
        "--after", nargs="+", action=Names, metavar="T", help="or so long after each patient's last visit"
    )
    parser.add_argument("--only", nargs="+", action=Names, metavar="ID", help="just these patients")
    do = parser.add_argument_group("treatments", "Each may be repeated. START defaults to each patient's last visit.")
    for kind, meaning in {
        "hold": "keep a feature or a drug at a value",
        "shift": "keep it that far above or below its untreated course",
        "ramp": "move it in a straight line from its untreated value to this one",
        "schedule": "move it in straight lines through these points",
    }.items():
        do.add_argument(f"--{kind}", action="append", default=[], metavar=_FORMS[kind], help=meaning)
    do.add_argument("--effect", action="store_true", help="give treated minus untreated, not the treated course")
    add_out(parser)
    add_device(parser)
    add_reading(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ctp_engine.tables.export import to_csv

    if args.effect and not any(getattr(args, kind) for kind in _FORMS):
        raise InputError("--effect needs a treatment. Add --hold, --shift, --ramp or --schedule.")
    times = [_number(time, "--times" if args.times else "--after") for time in args.times or args.after]
    model = ctp.Model.load(args.model, args.device)
    patients = read_patients(args, model)
    if args.only:
        patients = patients.select(args.only)
    do = [
        parse_intervention(kind, text, patients.after_last_visit()) for kind in _FORMS for text in getattr(args, kind)
    ]
    asked = times if args.times else patients.after_last_visit(times)
    if "event_free_at" in args:
        origin = None if args.event_free_at is None else _number(args.event_free_at, "--event-free-at")
        answer: ctp.Answer = (model.risk_effect if args.effect else model.risk)(patients, asked, do, origin)
    else:
        answer = (model.effect if args.effect else model.predict)(patients, asked, do)
    tell([*model.cautions, *answer.notes])
    frame = answer.to_frame()
    # The models compute in single precision, so further digits would mean nothing.
    figures = frame.columns.intersection(["mean", "min", "max", "low", "high", "event_free"])
    write_result(to_csv(frame.astype(dict.fromkeys(figures, "float32"))), args)


def parse_intervention(kind: str, text: str, now: Mapping[str, float]) -> "ctp.Intervention":
    """One option's text, such as `bili=1.0@2:5`. The model checks the name and the value."""
    option = f"--{kind} {text}"
    malformed = InputError(f"'{option}' cannot be read. Write it as --{kind} {_FORMS[kind]}.")
    if kind == "schedule":
        name, _, rest = text.rpartition("=")
        points = [point.split("@") for point in rest.split(",")]
        if not name or any(len(point) != 2 for point in points):
            raise malformed
        return ctp.Schedule(name, [_number(time, option) for _, time in points], [_level(value) for value, _ in points])
    if not (parts := _SETTING.fullmatch(text)):
        raise malformed
    name, start = parts["name"].strip(), _number(parts["start"], option) if parts["start"] else now
    end = _number(parts["end"], option) if parts["end"] else None
    if kind == "hold":
        return ctp.Hold(name, _level(parts["value"]), start, end)
    if kind == "shift":
        return ctp.Shift(name, _number(parts["value"], option), start, end)
    if end is None:
        raise malformed
    return ctp.Ramp(name, _number(parts["value"], option), start, end)


def _level(text: str) -> float | str:
    """A number, or a word such as `yes` or the name of a trial's arm."""
    try:
        return float(text)
    except ValueError:
        return text.strip()


def _number(text: str, option: str) -> float:
    number = _level(text)
    if isinstance(number, str) or not math.isfinite(number):
        raise InputError(f"In '{option}', '{text}' is not a number. Write numbers such as 2 or 0.5.")
    return number
