"""What the commands that fit share: telling how far they are, and never losing a finished model."""

import argparse
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ctp_engine.errors import InputError

if TYPE_CHECKING:
    from ctp_engine.fitted import FittedModel
    from ctp_engine.learning.progress import Progress


def logged_progress() -> Progress | None:
    """A line for each stage and each tenth. None on a terminal, where a fit draws its own bar."""
    began, told = time.monotonic(), set[tuple[int, str]]()

    def log(done: float, stage: str) -> None:
        if (step := (int(10 * done), stage)) not in told:
            told.add(step)
            print(f"{stage}: {done:.0%} after {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)

    return None if sys.stderr.isatty() else log


def save_fitted(model: FittedModel, args: argparse.Namespace) -> None:
    """If `--out` was taken meanwhile or its disk is full, the model goes elsewhere, and the error says where."""
    from platformdirs import user_data_path

    try:
        model.save(args.out, args.overwrite)
    except InputError as error:
        out = Path(args.out).expanduser().absolute()
        for place in (out.parent, user_data_path("ctp"), Path(tempfile.gettempdir())):
            with suppress(OSError):
                place.mkdir(parents=True, exist_ok=True)
                spare = Path(tempfile.mkdtemp(prefix=f"{out.name[:100]}-", dir=place))
                try:
                    model.save(spare)
                except InputError:
                    spare.rmdir()
                else:
                    raise InputError(f"{error} The fit is not lost: it was saved as '{spare}'.") from error
        raise
