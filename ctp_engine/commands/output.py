"""Results go to standard output or `--out`; all else goes to standard error."""

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from ctp_engine.errors import InputError

_INPUTS = ("patients", "settings", "compare", "knowledge")


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", "-o", metavar="FILE", help="write the result here, not to standard output")


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)


def write_result(text: str, args: argparse.Namespace) -> None:
    """Write UTF-8. A file is replaced whole or not at all, and never if the command reads it."""
    try:
        if args.out is None:
            sys.stdout.buffer.write(text.encode())
            sys.stdout.flush()
        elif os.path.exists(args.out) and not os.path.isfile(args.out):  # a pipe or a device
            Path(args.out).write_bytes(text.encode())
        else:
            _replace(Path(args.out).expanduser().resolve(), text, args)
    except BrokenPipeError:
        raise
    except OSError as error:
        place = "standard output" if args.out is None else f"'{args.out}'"
        raise InputError(f"The result cannot be written to {place}: {error.strerror}. Choose another place.") from error


def _replace(path: Path, text: str, args: argparse.Namespace) -> None:
    from ctp_engine.store.bundled import locate_model
    from ctp_engine.store.folder import MANIFEST, WEIGHTS

    inputs = [Path(name).expanduser() for option in _INPUTS if isinstance(name := getattr(args, option, None), str)]
    inputs += [locate_model(args.model) / name for name in (MANIFEST, WEIGHTS, "") if "model" in args]
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"'{args.out}' is one of this command's inputs, and would be lost. Choose another --out.")
    if path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz", ".zip"):
        raise InputError(f"The result is plain text, so '{args.out}' would not open. End the name in .csv or .txt.")
    draft = path.with_name(f".writing-{os.getpid()}")
    try:
        # A result that the user has made private stays so.
        draft.touch(path.stat().st_mode & 0o777 | 0o200 if path.exists() else 0o666)
        draft.write_bytes(text.encode())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
