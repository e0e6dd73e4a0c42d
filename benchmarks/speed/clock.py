"""Taking times and peak memory, each in a process of its own."""

import io
import os
import resource
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from unittest.mock import patch

import torch

from benchmarks.pages import ROOT

Row = dict[str, object]

RELEASED = "3d1315d"  # the commit of version 0.1.0
CORES = 2  # that a job gets if it can use several


@dataclass(frozen=True)
class Bench:
    device: str = "cpu"
    quick: bool = False  # tiny sizes, to check that everything runs

    @property
    def effort(self) -> float:
        return 0.01 if self.quick else 1.0

    def now(self) -> float:
        """The wall clock, once a GPU's queue is empty."""
        if self.device != "cpu":
            torch.cuda.synchronize(self.device)
        return time.perf_counter()

    def once[Result](self, work: Callable[[], Result]) -> tuple[Result, float]:
        began = self.now()
        return work(), self.now() - began

    def median(self, work: Callable[[], object], seconds: float = 1.0) -> float:
        """Of as many calls as fill `seconds`, after one that warms up. Slow work is called only once."""
        first = self.once(work)[1]
        if self.quick or first > 10 * seconds:
            return first
        return statistics.median(self.once(work)[1] for _ in range(max(3, int(seconds / min(max(first, 0.002), 0.5)))))


def apart[Result](work: Callable[..., Result], *arguments: object, threads: int = 1) -> tuple[Result, str]:
    """The result of `work` in a new process with so many threads, and that process's peak memory."""
    environment = patch.dict(os.environ, OMP_NUM_THREADS=str(threads))
    with environment, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result(), f"{pool.submit(_peak).result() / 1e9:.1f} GB"


def in_released[Result](work: Callable[..., Result], *arguments: object, threads: int = 1) -> Result:
    """The same with the released engine and its models, which are taken from git."""
    folder = ROOT / "build" / RELEASED
    archive = subprocess.check_output(["git", "archive", RELEASED, "ctp_engine", "models"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    with patch.object(sys, "path", [str(folder), *sys.path]):  # a new process starts with its parent's path
        return apart(_keeping_threads, work, *arguments, threads=threads)[0]


def _keeping_threads[Result](work: Callable[..., Result], *arguments: object) -> Result:
    """That engine sets the number of threads to what it is already, after which MKL's LU fails on a wide table."""
    change = torch.set_num_threads
    with patch.object(torch, "set_num_threads", lambda count: count == torch.get_num_threads() or change(count)):
        return work(*arguments)


def _peak() -> int:
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return host + (torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0)


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{_rounded(1000 * seconds)} ms"
    return f"{_rounded(seconds)} s" if seconds < 300 else f"{_rounded(seconds / 60)} min"


def times(ratio: float) -> str:
    return f"{_rounded(ratio)}×"


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.1f}" if number >= 1 else f"{number:.2f}"
