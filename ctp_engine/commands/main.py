"""The entry point: parse the command line, run one command, and turn its errors into a message and an exit status."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from ctp_engine import __version__
from ctp_engine.commands import app, effects, evaluate, fit, graph, predict, simulate
from ctp_engine.errors import FitError, InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ctp",
        description="Learn how a disease progresses from a table of visits, and ask what a treatment would change.",
        epilog="Start with `ctp app`. CTP is a research tool, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"ctp {__version__}")
    parser.set_defaults(run=lambda args: parser.print_help())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in (app, fit, predict, graph, evaluate, simulate, effects):
        command.add_parser(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = build_parser().parse_args(argv)
        args.run(args)
        sys.stdout.flush()
    except (InputError, FitError) as error:
        print(f"ctp: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("ctp: Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0
