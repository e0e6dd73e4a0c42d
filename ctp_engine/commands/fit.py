"""`ctp fit`"""

import argparse
import sys

import ctp_engine as ctp
from ctp_engine.commands.fitting import logged_progress, save_fitted
from ctp_engine.commands.options import Commands, add_endings, add_fitting, add_graph_options, read_table
from ctp_engine.commands.output import tell


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "fit",
        help="fit a model to a table of visits",
        description="Learn a causal graph and an ensemble from a table of visits, and save them as a folder.",
        epilog="Example: ctp fit visits.csv --id id --time day --static age sex --treatments drug --out my-model",
    )
    parser.add_argument("table", metavar="TABLE", help="text, a workbook, Parquet, SPSS, Stata or SAS")
    add_fitting(parser, members=32)
    add_endings(parser)
    add_graph_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ctp_engine.store.folder import check_destination

    check_destination(args.out, args.overwrite)
    cohort = read_table(args.table, args)
    knowledge = None if args.knowledge is None else ctp.Knowledge.read(args.knowledge)
    cost = ctp.fit_cost(cohort, args.effort)
    print(f"Fitting {len(cohort.patients):,} patients with {len(cohort.visits):,} visits. {cost}", file=sys.stderr)
    source = {"title": args.title} if args.title else None
    model = ctp.fit(
        cohort,
        args.seed,
        args.members,
        args.feedback,
        knowledge,
        args.device,
        effort=args.effort,
        source=source,
        progress=logged_progress(),
        workers=args.workers,
    )
    save_fitted(model, args)
    tell([*model.card["notes"], *model.cautions])
    validation = model.card["validation"]
    verdicts = [each["verdict"] for each in (validation, *validation.get("events", {}).values())]
    print(*verdicts, f"Saved as '{args.out}'.", sep="\n", file=sys.stderr)
