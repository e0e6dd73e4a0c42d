"""`ctp evaluate`, `ctp validate` and `ctp report`"""

import argparse
import json
from typing import TYPE_CHECKING

import ctp_engine as ctp
from ctp_engine.commands.fitting import logged_progress
from ctp_engine.commands.options import (
    Commands,
    add_device,
    add_endings,
    add_ensemble,
    add_graph_options,
    add_model,
    add_reading,
    read_patients,
    read_table,
)
from ctp_engine.commands.output import add_out, tell, write_result
from ctp_engine.errors import InputError

if TYPE_CHECKING:
    from ctp_engine.evaluation.card import ForecastValidation

_COLUMNS = {
    "measurements": "measurements",
    "rmse": "RMSE",
    "last_value_rmse": "last value",
    "population_rmse": "population mean",
    "coverage": "90% range covers",
    "auc": "AUC",
}
_RISK_COLUMNS = {
    "horizon": "within",
    "cases": "cases",
    "auc": "AUC",
    "brier": "Brier score",
    "kaplan_meier_brier": "Kaplan-Meier's",
    "expected": "expected",
    "observed": "observed",
}


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "evaluate",
        help="measure a model's forecasts against simple baselines",
        description="Forecast the later visits of each patient from the earlier ones, and report each feature's error "
        "beside that of the last value and of a mixed model. Use patients that the model was not fitted on.",
    )
    add_model(parser)
    parser.add_argument("patients", nargs="?", metavar="TABLE", help="default: the patients held out from the fit")
    _add_formats(parser)
    add_device(parser)
    add_reading(parser)
    add_endings(parser)
    parser.set_defaults(run=run)

    parser = commands.add_parser(
        "validate",
        help="cross-validate the method on a table",
        description="Fit a model without each fold of the patients, and judge it on that fold.",
        epilog="Example: ctp validate visits.csv --static age sex --folds 5",
    )
    parser.add_argument("patients", metavar="TABLE", help="text, a workbook, Parquet, SPSS, Stata or SAS")
    parser.add_argument("--folds", type=int, default=5, metavar="K", help="default: 5")
    _add_formats(parser)
    add_ensemble(parser, members=32)
    add_graph_options(parser)
    add_endings(parser)
    parser.set_defaults(run=run_validate)

    parser = commands.add_parser(
        "report",
        help="write a model's report as one HTML file",
        description="The cohort, the graph, the validation, the limits and a methods paragraph.",
        epilog="Example: ctp report pbc --out report.html",
    )
    add_model(parser)
    parser.add_argument(
        "patients", nargs="?", metavar="TABLE", help="validate on these (default: show the card's figures)"
    )
    parser.add_argument("--folds", type=int, metavar="K", help="TABLE is the model's own: cross-validate its fit")
    add_out(parser)
    add_device(parser)
    add_reading(parser)
    add_endings(parser)
    parser.set_defaults(run=run_report)


def _add_formats(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="the figures of a model's card, as JSON")
    form.add_argument(
        "--csv", action="store_true", help="every figure by outcome, horizon and method, with its interval"
    )
    add_out(parser)


def run(args: argparse.Namespace) -> None:
    model = ctp.Model.load(args.model, args.device)
    tell(model.cautions)
    if args.patients is not None and not args.json:
        _write_validation(model.validate(read_patients(args, model)), args)
        return
    if args.csv:
        raise InputError("--csv needs a table of patients. For the card's own figures, use --json.")
    figures = model.card["validation"] if args.patients is None else model.evaluate(read_patients(args, model))
    tell(figures.get("notes", ()))
    write_result(json.dumps(figures, indent=1) + "\n" if args.json else _report(figures), args)


def run_validate(args: argparse.Namespace) -> None:
    options = {
        name: getattr(args, name) for name in ("members", "effort", "device", "workers", "feedback", "knowledge")
    }
    options["progress"] = logged_progress()
    _write_validation(ctp.cross_validate(read_table(args.patients, args), args.folds, args.seed, **options), args)


def run_report(args: argparse.Namespace) -> None:
    model, validation = ctp.Model.load(args.model, args.device), None
    if args.folds is not None and args.patients is None:
        raise InputError("--folds needs the table that the model was fitted on. Give it after the model.")
    if args.patients is not None:
        patients = read_patients(args, model)
        if args.folds is None:
            validation = model.validate(patients)
        else:
            validation = ctp.cross_validate_fit(model, patients, args.folds, logged_progress())
        tell(validation.notes)
    write_result(ctp.report(model, validation), args)


def _write_validation(validation: ctp.ValidationReport, args: argparse.Namespace) -> None:
    from ctp_engine.tables.export import to_csv

    tell(validation.notes)
    if args.json or args.csv:
        text = to_csv(validation.to_frame()) if args.csv else json.dumps(validation.summary, indent=1) + "\n"
    else:
        tables = [table.to_string(index=False) for table in validation.tables()]
        text = "\n\n".join(["\n".join(validation.verdicts), *tables]) + "\n"
    write_result(text, args)


def _report(figures: ForecastValidation) -> str:
    import pandas as pd

    table = pd.DataFrame.from_dict(figures["features"], orient="index").reindex(columns=list(_COLUMNS))
    table = table.dropna(axis=1, how="all").rename(columns=_COLUMNS)
    rows = table.to_string(na_rep="", float_format=lambda number: f"{number:.4g}")
    parts = [figures["verdict"], *[rows] * bool(len(table))]
    for event in figures.get("events", {}).values():
        table = pd.DataFrame(event["horizons"], columns=list(_RISK_COLUMNS)).rename(columns=_RISK_COLUMNS)
        parts += [event["verdict"], *[table.to_string(index=False, float_format="{:.4g}".format)] * bool(len(table))]
    return "\n\n".join(parts) + "\n"
