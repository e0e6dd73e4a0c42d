"""`ctp app`"""

import argparse
import sys

from ctp_engine.commands.options import Commands, add_reading, reading_options
from ctp_engine.errors import InputError


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("app", help="open the dashboard", description="Open the dashboard, on 127.0.0.1 only.")
    parser.add_argument("--model", metavar="DIR", help="open on this model folder or bundled name")
    parser.add_argument("--patients", metavar="FILE", help="a table of the patients to ask about")
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 8501")
    parser.add_argument("--no-browser", action="store_true", help="print the address and open nothing")
    add_reading(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ctp_engine.bundled import HOME

    if args.port is not None and not 0 < args.port < 65536:
        raise InputError(f"There is no port {args.port}. Give a number from 1 to 65535.")
    sys.path.insert(0, str(HOME))
    from dashboard.launch import launch

    launch(args.model, args.patients, args.port, browser=not args.no_browser, **reading_options(args))
