"""Telling the user how far a fit has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

Progress = Callable[[float, str], None]  # the share that is done, and what is going on; may raise `Cancelled`


@contextmanager
def reporting(progress: Progress | None) -> Iterator[Progress]:
    """The caller's own report or else a bar, which shows only if standard error is a terminal."""
    if progress is not None:
        yield progress
        return
    with tqdm(
        total=1.0, disable=None, leave=False, bar_format="{desc:<32}{percentage:3.0f}%|{bar}| {remaining} left"
    ) as bar:

        def report(done: float, stage: str) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(done - bar.n)

        yield report


class StageProgress:
    """Turns shares of the current stage into the share of the whole fit."""

    def __init__(self, report: Progress) -> None:
        self._report = report
        self._done = self._weight = 0.0
        self._name = ""

    def begin(self, name: str, weight: float) -> None:
        self._name, self._weight = name, weight
        self.advance(0.0)

    def advance(self, share: float) -> None:
        self._done = min(self._done + share * self._weight, 1.0)
        self._report(self._done, self._name)

    def finish(self) -> None:
        self._report(1.0, self._name)
