"""`ctp app`"""

import argparse
import runpy
from typing import Any

import ctp_engine as ctp
from ctp_engine.commands.options import Commands, add_device, add_reading, reading_options
from ctp_engine.errors import InputError


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("app", help="open the dashboard", description="Open the dashboard, on 127.0.0.1 only.")
    parser.add_argument("--model", metavar="DIR", help="open on this model folder, zip file or bundled name")
    parser.add_argument("--patients", metavar="FILE", help="a table of the patients to ask about")
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 8501")
    parser.add_argument("--no-browser", action="store_true", help="print the address and open nothing")
    add_device(parser)
    add_reading(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ctp_engine.store.bundled import HOME

    if args.port is not None and not 0 < args.port < 65536:
        raise InputError(f"There is no port {args.port}. Give a number from 1 to 65535.")
    if args.device != "auto":
        ctp.choose_device(args.device)
    opened = _open(args)  # bad input is refused before anything listens
    # The dashboard is a program on top of the engine, so it is run by its path and never imported.
    runpy.run_path(str(HOME / "dashboard" / "app.py"))["launch"](args.port, not args.no_browser, args.device, **opened)


def _open(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of the dashboard's `launch` that say what it opens on."""
    from ctp_engine.store.bundled import DEFAULT_MODEL, bundled_name, locate_model

    name = args.model or DEFAULT_MODEL
    if args.patients is None and (demo := bundled_name(name)):
        return {"demo": demo} if args.model else {}
    model, patients = ctp.load(name, args.device), None
    if args.patients is not None:
        patients = ctp.read_cohort(args.patients, **reading_options(args)).in_unit(model.schema.time_unit)
        model.schema.review(patients)  # refuses a table that this model cannot read
    return {"title": locate_model(name).resolve().name, "model": model, "patients": patients}
