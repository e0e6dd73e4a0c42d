"""`ctp evaluate`"""

import argparse
import json
from typing import TYPE_CHECKING

import ctp_engine as ctp
from ctp_engine.commands.options import Commands, add_device, add_endings, add_model, add_reading, read_patients
from ctp_engine.commands.output import add_out, tell, write_result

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
        "beside that of the last value and of the population mean. Use patients that the model was not fitted on.",
    )
    add_model(parser)
    parser.add_argument("patients", nargs="?", metavar="TABLE", help="default: the patients held out from the fit")
    parser.add_argument("--json", action="store_true", help="every figure, as JSON")
    add_out(parser)
    add_device(parser)
    add_reading(parser)
    add_endings(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    model = ctp.Model.load(args.model, args.device)
    tell(model.cautions)
    figures = model.card["validation"] if args.patients is None else model.evaluate(read_patients(args, model))
    write_result(json.dumps(figures, indent=1) + "\n" if args.json else _report(figures), args)


def _report(figures: "ForecastValidation") -> str:
    import pandas as pd

    table = pd.DataFrame.from_dict(figures["features"], orient="index").reindex(columns=list(_COLUMNS))
    table = table.dropna(axis=1, how="all").rename(columns=_COLUMNS)
    rows = table.to_string(na_rep="", float_format=lambda number: f"{number:.4g}")
    parts = [figures["verdict"], *[rows] * bool(len(table))]
    for event in figures.get("events", {}).values():
        table = pd.DataFrame(event["horizons"], columns=list(_RISK_COLUMNS)).rename(columns=_RISK_COLUMNS)
        parts += [event["verdict"], *[table.to_string(index=False, float_format="{:.4g}".format)] * bool(len(table))]
    return "\n\n".join(parts) + "\n"
