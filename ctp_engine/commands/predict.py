"""`ctp predict`, `ctp risk` and `ctp compare`"""

import argparse
from typing import TYPE_CHECKING

import ctp_engine as ctp
from ctp_engine.commands.options import Commands, Names, add_device, add_endings, add_model, add_reading, read_patients
from ctp_engine.commands.output import add_out, tell, write_result
from ctp_engine.commands.treatments import add_treatments, given_treatments, parse_level, parse_number
from ctp_engine.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_EFFECT = "give treated minus untreated, not the treated course"
_LAST_VISIT = "each patient's last visit"


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "predict",
        help="forecast patients, with or without a treatment",
        description="Forecast each feature of each patient, as CSV in the table's own units.",
        epilog="Example: ctp predict pbc --after 1 2 3 --hold bili=1.0 --effect",
    )
    _add_question(parser, _LAST_VISIT)
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--effect", action="store_true", help=_EFFECT)
    what.add_argument("--crossing", metavar="NAME>LEVEL", help="give the chance of having passed this level, or '<'")
    parser.set_defaults(run=run_predict)

    parser = commands.add_parser(
        "risk",
        help="give patients' risks of death and other events, with or without a treatment",
        description="Give each patient's risk of each of the model's events by these times, as CSV.",
        epilog="Example: ctp risk pbc --after 1 3 5 --hold bili=1.0 --effect",
    )
    _add_question(parser, _LAST_VISIT)
    parser.add_argument("--effect", action="store_true", help=_EFFECT)
    meaning = "when the patients are known to be free of all events (default: each one's last visit)"
    parser.add_argument("--event-free-at", metavar="T", help=meaning)
    parser.set_defaults(run=run_risk)

    parser = commands.add_parser(
        "compare",
        help="average one strategy against another over a cohort",
        description="The average difference between two strategies, with its 95% interval, as CSV.",
        epilog="Example: ctp compare pbc --after 2 5 --hold trt=1 --versus-hold trt=0 --by sex",
    )
    _add_question(parser, "each patient's first visit", versus=True)
    parser.add_argument("--by", metavar="COLUMN", help="give a row for each subgroup")
    parser.add_argument(
        "--event-free-at", metavar="T", help="read only the visits until then (default: the first start)"
    )
    add_endings(parser)
    parser.set_defaults(run=run_compare)


def _add_question(parser: argparse.ArgumentParser, now: str, versus: bool = False) -> None:
    add_model(parser)
    parser.add_argument(
        "patients", nargs="?", metavar="TABLE", help="their visits (default: the model's demo patients)"
    )
    when = parser.add_mutually_exclusive_group(required=True)
    when.add_argument("--times", nargs="+", action=Names, metavar="T", help="the times to forecast")
    when.add_argument("--after", nargs="+", action=Names, metavar="T", help=f"or so long after {now}")
    parser.add_argument("--only", nargs="+", action=Names, metavar="ID", help="just these patients")
    add_treatments(parser, now, versus)
    add_out(parser)
    add_device(parser)
    add_reading(parser)


class _Question:
    """What the options ask. Its treatments and `--after` count from each patient's last visit, or first."""

    def __init__(self, args: argparse.Namespace, from_first_visit: bool = False) -> None:
        if getattr(args, "effect", False) and not given_treatments(args, {}):
            raise InputError("--effect needs a treatment. Add --hold, --shift, --ramp, --schedule or --at-most.")
        times = [parse_number(time, "--times" if args.times else "--after") for time in args.times or args.after]
        origin = getattr(args, "event_free_at", None)
        self.event_free_at = None if origin is None else parse_number(origin, "--event-free-at")
        self.model = ctp.Model.load(args.model, args.device)
        patients = read_patients(args, self.model)
        self.patients = patients.select(args.only) if args.only else patients
        until_now = self.patients.take(self.patients.visit_number == 0) if from_first_visit else self.patients
        self.now = until_now.after_last_visit()
        self.times = times if args.times else until_now.after_last_visit(times)
        self.do = given_treatments(args, self.now)


def run_predict(args: argparse.Namespace) -> None:
    asked = _Question(args)
    model = asked.model
    if args.crossing:
        feature, level = parse_level(args.crossing, "--crossing")
        answer = model.crossing(asked.patients, asked.times, feature, **level, do=asked.do)
    else:
        answer = (model.effect if args.effect else model.predict)(asked.patients, asked.times, asked.do)
    _write(answer.to_frame(), [*model.cautions, *answer.notes], args)


def run_risk(args: argparse.Namespace) -> None:
    asked = _Question(args)
    model = asked.model
    answer = (model.risk_effect if args.effect else model.risk)(
        asked.patients, asked.times, asked.do, asked.event_free_at
    )
    _write(answer.to_frame(), [*model.cautions, *answer.notes], args)


def run_compare(args: argparse.Namespace) -> None:
    asked = _Question(args, from_first_visit=True)
    versus = given_treatments(args, asked.now, "versus_")
    frame = asked.model.compare(asked.patients, asked.times, asked.do, versus, args.by, asked.event_free_at)
    notes = [*asked.model.cautions, *frame.attrs["notes"]]
    _write(frame.assign(confounding=frame.attrs["confounding"]) if "confounding" in frame.attrs else frame, notes, args)


def _write(frame: pd.DataFrame, notes: list[str], args: argparse.Namespace) -> None:
    from ctp_engine.tables.export import to_csv

    tell(notes)
    # The models compute in single precision, so further digits would mean nothing.
    figures = frame.columns.intersection(["mean", "min", "max", "low", "high", "event_free"])
    write_result(to_csv(frame.astype(dict.fromkeys(figures, "float32"))), args)
