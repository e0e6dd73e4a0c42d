"""The processes that share a fit's tasks, through joblib.

A fit is cut into tasks by its size alone, and each task has its own random numbers and one thread. So the model is the
same for any number of workers.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import joblib
import psutil
import torch
from joblib.parallel import get_active_backend
from threadpoolctl import threadpool_limits

from ctp_engine.errors import FitError, InputError
from ctp_engine.learning.cost import GIGABYTE, FitCost

_WORTH_SHARING = 15.0  # seconds of work; a new process takes a few to start


@dataclass(frozen=True)
class Workers:
    count: int = 1  # with 1, the tasks run in this process

    @classmethod
    def of(cls, asked: int | None, cost: FitCost, most: int) -> Self:
        """By default, those of a `joblib.parallel_config` or else one for each core that PyTorch would use, as far as
        the memory goes. `most` is the number of tasks."""
        if asked is not None:
            if isinstance(asked, bool) or not isinstance(asked, Integral) or asked < 1:
                raise InputError(f"There cannot be {asked!r} workers. Give a whole number, 1 or more.")
            return cls(min(int(asked), most))
        backend, configured = get_active_backend()
        if (count := backend.effective_n_jobs(configured or backend.default_n_jobs)) > 1 or configured:
            return cls(count)
        fitting = int(psutil.virtual_memory().total / GIGABYTE / cost.gigabytes)
        count = min(torch.get_num_threads(), joblib.cpu_count(), fitting, most)
        return cls(max(count, 1) if cost.seconds > _WORTH_SHARING else 1)

    def map[Result](self, task: Callable[..., Result], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Result]:
        """The results in order, as they come. Without `max_nbytes`, joblib puts no patient's data in a file."""
        if self.count == 1:
            yield from (task(*each) for each in arguments)
            return
        pool = joblib.Parallel(self.count, return_as="generator", batch_size=1, max_nbytes=None)
        try:
            with warnings.catch_warnings():
                # joblib renews a worker whose memory has grown, which loses nothing.
                warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
                yield from pool(joblib.delayed(_on_one_thread)(task, *each) for each in arguments)
        except BrokenExecutor as error:
            raise FitError("A worker was stopped, most likely for lack of memory. Try fewer workers.") from error


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads would round differently, and on tensors this small they mostly wait for one another."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


def _on_one_thread[Result](task: Callable[..., Result], *arguments: Any) -> Result:
    with one_thread():
        return task(*arguments)
