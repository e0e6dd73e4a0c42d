"""`ctp effects fit` and `ctp effects estimate`"""

import argparse
import sys

import ctp_engine as ctp
from ctp_engine.commands import options
from ctp_engine.commands.fitting import logged_progress, save_fitted
from ctp_engine.commands.output import add_out, tell, write_result


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "effects",
        help="estimate what a recorded yes/no treatment does for each patient",
        description="Deep Sequential Weighting: should this patient get this drug now?",
    )
    parser.set_defaults(run=lambda args: parser.print_help())
    steps = parser.add_subparsers(title="commands", metavar="COMMAND")

    fit = steps.add_parser(
        "fit",
        help="learn a treatment's effects from a table of visits",
        description="Learn the effect of a treatment on an outcome, check overlap and balance, and save the model.",
        epilog="Example: ctp effects fit icu.csv --treatment vasopressor --outcome map --static age sex --out my-model",
    )
    fit.add_argument("table", metavar="TABLE", help="text, a workbook, Parquet, SPSS, Stata or SAS")
    fit.add_argument("--treatment", required=True, metavar="COLUMN", help="whether it was given at each visit")
    fit.add_argument("--outcome", required=True, metavar="COLUMN", help="a measurement, or a yes/no sign")
    fit.add_argument("--horizon", type=int, default=1, metavar="N", help="so many visits later (default: 1)")
    options.add_fitting(fit, members=16)
    fit.set_defaults(run=run_fit)

    estimate = steps.add_parser(
        "estimate",
        help="estimate the effect for each patient",
        description="A CSV row per patient: the outcome with and without the treatment at their last visit.",
        epilog="Example: ctp effects estimate icu",
    )
    options.add_model(estimate)
    estimate.add_argument("patients", nargs="?", metavar="TABLE", help="their visits (default: the demo patients)")
    add_out(estimate)
    options.add_device(estimate)
    options.add_reading(estimate)
    estimate.set_defaults(run=run_estimate)


def run_fit(args: argparse.Namespace) -> None:
    from ctp_engine.store.folder import check_destination

    check_destination(args.out, args.overwrite)
    cohort = options.read_table(args.table, args)

    question, source = (args.treatment, args.outcome, args.horizon), {"title": args.title} if args.title else None
    model = ctp.fit_effects(
        cohort,
        *question,
        args.seed,
        args.members,
        args.device,
        effort=args.effort,
        source=source,
        progress=logged_progress(),
    )
    save_fitted(model, args)
    tell([*model.card["notes"], *model.cautions, *model.failed_checks])
    print(*model.findings, sep="\n")
    print(f"Saved as '{args.out}'.", file=sys.stderr)


def run_estimate(args: argparse.Namespace) -> None:
    from ctp_engine.tables.export import to_csv

    model = ctp.EffectModel.load(args.model, args.device)
    estimates = model.estimate(options.read_patients(args, model))
    tell([*model.cautions, *model.failed_checks, *estimates.attrs["notes"]])
    write_result(to_csv(estimates), args)
