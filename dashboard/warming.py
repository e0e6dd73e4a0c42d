"""Import the engine and find the opening example while the server starts and the browser loads its scripts."""

import threading
from contextlib import suppress


def _warm() -> None:
    with suppress(Exception):  # the page will meet the same fault, and show it
        from . import shell, study  # noqa: F401
        from .scenario.opening import opening_question
        from .views import what_if  # noqa: F401

        first = study.launched[0] if study.launched else study.demo_study(study.demo_names("ctp")[0])
        if first.model.kind == "ctp" and first.patients is not None:
            opening_question(first)


_thread = threading.Thread(target=_warm, daemon=True)
start = _thread.start


def wait() -> None:
    """Call it before importing anything heavy: two threads in one package's imports can see it half loaded."""
    if _thread.is_alive():
        _thread.join()
