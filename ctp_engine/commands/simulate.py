"""`ctp simulate`"""

import argparse
from typing import Any

from ctp_engine.commands.options import Commands
from ctp_engine.commands.output import add_out, write_result
from ctp_engine.errors import InputError

_OPTIONS = {
    "patients": (int, "how many"),
    "visits": (float, "per patient, on average"),
    "follow_up": (float, "the length of the study"),
    "noise": (float, "measurement error as a share of the value, such as 0.02"),
    "missing": (float, "the share of empty cells"),
    "configuration": (int, "hao, zheng, mm: patients differ in (1) constants, (2) first state or (3) both"),
    "variant": (int, "mm, mixed, adni-shaped, awkward: picks the graph and equations"),
    "labs": (int, "mixed: the number of lab values"),
    "gamma": (float, "icu: how much the hidden severity weighs in who is treated, from 0 to 1"),
}


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "simulate",
        help="write a simulated cohort whose true graph is known",
        description="Write a simulated visit table as CSV. Each simulator has its own defaults.",
        epilog="Example: ctp simulate alzheimer --patients 300 --out visits.csv",
    )
    names = "alzheimer, hao, zheng, mm25, mm50, mixed, mixed-drug, adni-shaped, awkward or icu"
    parser.add_argument("name", metavar="NAME", help=names)
    for option, (kind, meaning) in _OPTIONS.items():
        parser.add_argument(f"--{option.replace('_', '-')}", type=kind, metavar="N", help=meaning)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="picks the patients")
    parser.add_argument("--graph", action="store_true", help="write the true graph instead of the visits")
    add_out(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ctp_engine.graphs.export import export_graph, format_of
    from ctp_engine.simulators.catalogue import SYSTEMS, simulate
    from ctp_engine.simulators.icu import simulate_icu

    if args.name not in (names := [*SYSTEMS, "icu"]):
        raise InputError(f"There is no simulator called '{args.name}'. Choose from: {', '.join(names)}.")
    given: dict[str, Any] = {option: value for option in _OPTIONS if (value := getattr(args, option)) is not None}
    asked = set(given) | ({"graph"} if args.graph else set())
    if foreign := sorted(asked - {"patients", "gamma"} if args.name == "icu" else asked & {"gamma"}):
        raise InputError(f"The simulator '{args.name}' has no option '{foreign[0]}'. Leave it out.")
    if args.graph:
        given["patients"] = 1
        text = export_graph(simulate(args.name, **given).graph, format_of(args.out))
    else:
        cohort = (
            simulate_icu(seed=args.seed, **given)
            if args.name == "icu"
            else simulate(args.name, seed=args.seed, **given)
        )
        text = cohort.table.to_csv(index=False, float_format="%.7g", lineterminator="\n")
    write_result(text, args)
