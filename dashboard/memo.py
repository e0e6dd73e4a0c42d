"""Recent results, kept with the study that they came from and freed with it."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Result = TypeVar("Result")
MOST = 24


class Memo:
    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}  # the most recently used comes last
        self._lasting: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        known = self._results.get(key)
        result: Result = compute() if known is None else known  # outside the lock, so visitors do not queue
        with self._lock:
            self._results.pop(key, None)
            self._results[key] = result
            while len(self._results) > MOST:
                del self._results[next(iter(self._results))]
        return result

    def keep(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """The same for a small result that is never dropped."""
        if key not in self._lasting:
            self._lasting[key] = compute()
        result: Result = self._lasting[key]
        return result
