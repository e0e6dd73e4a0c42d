"""A fit that runs beside the dashboard.

It has its own process, so that it does not slow the pages, stops at once when cancelled, and cannot take the server
down with it if memory runs out. The patients reach it through a pipe and are never written to disk.
"""

import base64
import json
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import psutil

from ctp_engine import Cohort, EffectModel, InputError, Model, ValidationReport, load

from .. import device
from ..faults import log_fault
from ..shelf import Shelf
from ..study import Study

_MIN_DONE = 0.02  # the share of a fit from which its pace is taken


class Job:
    def __init__(
        self,
        title: str,
        cohort: Cohort,
        kind: Literal["ctp", "dsw", "validation"] = "ctp",
        shelf: Shelf | None = None,
        **options: Any,
    ) -> None:
        """Start at once. `options` go to `fit`, to `fit_effects` for a drug's effect, or to the worker's validation.
        A finished model goes on the `shelf`, even if its visitor has left."""
        self.title, self.cohort, self.kind, self._shelf = title, cohort, kind, shelf
        self.state: Literal["running", "finished", "failed", "cancelled"] = "running"
        self.done, self.stage, self.error = 0.0, "Starting", ""
        self.study: Study[Model | EffectModel] | None = None
        self.validation: ValidationReport | None = None
        self.offered = False  # whether the study is in its visitor's list of models
        self._began = self._reported = 0.0
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.worker"],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        placed = {} if kind == "validation" else {"device": device.chosen}  # a validation runs where its model is
        self._thread = threading.Thread(target=self._run, args=(placed | options,), daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        if self.state == "running":
            self.state = "cancelled"
            with suppress(psutil.NoSuchProcess):
                fit = psutil.Process(self._process.pid)
                for process in [fit, *fit.children(recursive=True)]:
                    process.kill()

    def wait(self) -> None:
        self._thread.join()

    @property
    def seconds_left(self) -> float | None:
        """At the pace so far; None until that is known."""
        return (self._reported - self._began) * (1 - self.done) / self.done if self.done >= _MIN_DONE else None

    def _run(self, options: dict[str, Any]) -> None:
        try:
            result = self._follow((self.kind, self.cohort, options))
            if result and self.state == "running":
                if self.kind == "validation":
                    self.validation = pickle.loads(result)  # only our own worker wrote it
                else:
                    self.study = Study(self.title, load(result, device.chosen), self.cohort)
                    with suppress(InputError):  # the page says that it is not saved, and offers the download
                        if self._shelf:
                            self._shelf.add(self.study.key, self.title, self.study.model)
                self.state = "finished"
        except Exception as error:
            log_fault(error)
            self.error = "The model could not be opened. The terminal shows where it happened."
        if self.state == "running":
            self.error = self.error or "The fit was stopped from outside, most likely for lack of memory."
            self.state = "failed"

    def _follow(self, request: object) -> bytes | None:
        """Hand over the order, and take reports until the process ends. Gives its result, if any."""
        assert self._process.stdin and self._process.stdout
        result = None
        with suppress(BrokenPipeError), self._process:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.close()
            for report in map(json.loads, self._process.stdout):
                self._reported = time.monotonic()
                self._began = self._began or self._reported
                self.done, self.stage = report.get("done", self.done), report.get("stage", self.stage)
                self.error, result = report.get("error", ""), report.get("result")
        return result and base64.b64decode(result)
