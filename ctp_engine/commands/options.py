"""Options that several commands share: which model, which table and how to read it, which device."""

import argparse
import re
from typing import TYPE_CHECKING, Any

import ctp_engine as ctp
from ctp_engine.commands.output import tell
from ctp_engine.errors import InputError

if TYPE_CHECKING:
    from ctp_engine.cohort.cohort import Cohort
    from ctp_engine.fitted import FittedModel

type Commands = argparse._SubParsersAction[Any]

_READING = (
    *("id", "time", "settings", "missing", "day_first", "decimal", "time_unit", "test", "value", "sheet"),
    *("visits", "split", "units", "keep"),
    *("features", "static", "treatments", "end", "status", "events"),
)


class Names(argparse.Action):
    """A list given as `a b`, as `a,b` or by repeating the option. "Albumin, serum" stays one name."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        names = [name for value in values for name in re.split(r",(?! )", value) if name]
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or []), *names])


class EventCodes(argparse.Action):
    """`death=2 transplant=1`. A name that is repeated gets all its codes."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        events = dict(getattr(namespace, self.dest) or {})
        for text in (part for value in values for part in re.split(r",(?=[^,]*=)", value)):
            name, _, code = (part.strip() for part in text.partition("="))
            if not name or not code:
                raise InputError(f"'--events {text}' cannot be read. Write it as NAME=CODE, such as death=2.")
            events[name] = [*events.get(name, ()), *code.split(",")]
        setattr(namespace, self.dest, events)


class Pairs(argparse.Action):
    """`sc=-1 V02=6`, as a dict of numbers and words."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        pairs = dict(getattr(namespace, self.dest) or {})
        for name, sign, text in (value.rpartition("=") for value in values):
            if not name or not text:
                raise InputError(f"'{option_string} {name}{sign}{text}' cannot be read. Write it as {self.metavar}.")
            pairs[name] = float(text) if re.fullmatch(r"-?\d*\.?\d+", text) else text
        setattr(namespace, self.dest, pairs)


def add_endings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("events")
    group.add_argument("--end", metavar="COLUMN", help="the time or date at which each patient's follow-up ended")
    group.add_argument("--status", metavar="COLUMN", help="how it ended; without --end, what each visit showed")
    meaning = "the codes of --status that are events, such as death=2; any other is censoring"
    group.add_argument("--events", nargs="+", action=EventCodes, metavar="NAME=CODE", help=meaning)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder, or a bundled name such as pbc")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto (the default), cpu or cuda")


def add_fitting(parser: argparse.ArgumentParser, members: int) -> None:
    """What every kind of fit takes, besides its table."""
    parser.add_argument("--out", "-o", required=True, metavar="DIR", help="the folder to save the model as")
    parser.add_argument("--overwrite", action="store_true", help="replace the model that is already there")
    parser.add_argument("--title", help="the model's name in the dashboard")
    add_ensemble(parser, members)


def add_graph_options(parser: argparse.ArgumentParser) -> None:
    """What only a fit of CTP takes."""
    parser.add_argument(
        "--knowledge", metavar="FILE", help="TOML, JSON or Tetrad's: required and forbidden edges, and tiers"
    )
    parser.add_argument("--feedback", action="store_true", help="allow loops in the graph")
    parser.add_argument("--workers", type=int, metavar="N", help="processes that share a fit (default: one per core)")


def add_ensemble(parser: argparse.ArgumentParser, members: int) -> None:
    """The same for a fit that is not saved."""
    parser.add_argument(
        "--members", type=int, default=members, metavar="N", help=f"the ensemble's size (default: {members})"
    )
    parser.add_argument("--effort", type=float, default=1.0, metavar="X", help="scales the steps (default: 1)")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    add_device(parser)
    add_reading(parser, roles=True)


def add_reading(parser: argparse.ArgumentParser, roles: bool = False) -> None:
    """The arguments of `read_cohort`. Only a fit needs `roles`; a model remembers them."""
    group = parser.add_argument_group("reading the table")
    group.add_argument("--id", metavar="COLUMN", help="the patient's id (default: found by its name)")
    group.add_argument("--time", metavar="COLUMN", help="the visit's time or date (default: found by its name)")
    if roles:
        for role, meaning in {
            "features": "what changes over time and is modelled (default: every other usable column)",
            "static": "what describes the patient and has no causes",
            "treatments": "recorded drugs, doses or trial arms",
        }.items():
            group.add_argument(f"--{role}", nargs="+", action=Names, metavar="COLUMN", help=meaning)
    group.add_argument("--settings", metavar="FILE", help="a TOML file of roles, labels, units and limits")
    group.add_argument("--missing", nargs="+", action="extend", metavar="CODE", help="codes for missing, such as -4")
    group.add_argument("--day-first", action="store_const", const=True, help="01/02/2020 is the first of February")
    group.add_argument("--month-first", action="store_const", const=False, dest="day_first", help="or in January")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if it is ambiguous")
    group.add_argument("--time-unit", metavar="UNIT", help="the unit of a numeric time, such as days")
    group.add_argument("--test", metavar="COLUMN", help="in a table with a row per test: the test's name")
    group.add_argument("--value", metavar="COLUMN", help="in a table with a row per test: its result")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument("--visits", nargs="+", action=Pairs, metavar="LABEL=TIME", help="for labels such as V02")
    group.add_argument("--split", metavar="COLUMN", help="what tells a visit's rows apart, such as on or off a drug")
    group.add_argument("--average", action="store_const", const=False, dest="split", help="or they are only repeats")
    group.add_argument("--units", nargs="+", action=Pairs, metavar="TEST=UNIT", help="the one to use of several")
    group.add_argument("--keep", nargs="+", action=Names, metavar="COLUMN", help="set nothing aside in these")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """A command that takes no events ignores those of the settings file, which new patients' tables lack."""
    options = {name: value for name in _READING if (value := getattr(args, name, None)) is not None}
    if "settings" in options and "status" not in args:
        options["settings"] = ctp.tables.TableSettings.read(options["settings"]).without_endings()
    return options


def read_table(path: str, args: argparse.Namespace, time_unit: str | None = None) -> Cohort:
    """Read a table as the options say, and tell the user what reading changed."""
    cohort = ctp.read_cohort(path, **reading_options(args))
    if time_unit:
        cohort = cohort.in_unit(time_unit)
    tell(cohort.notes)
    return cohort


def read_patients(args: argparse.Namespace, model: FittedModel) -> Cohort:
    """The table in `args.patients` on the model's time scale or, without one, a bundled model's demo patients."""
    from ctp_engine.store.bundled import bundled_name

    if args.patients is not None:
        return read_table(args.patients, args, model.schema.time_unit)
    if (name := bundled_name(args.model)) is None:
        raise InputError(f"The model '{args.model}' has no demo patients. Give a table of visits after its name.")
    return ctp.demo_patients(name)
