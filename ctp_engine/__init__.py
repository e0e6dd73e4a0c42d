"""CTP: learn how a disease progresses from a table of visits, and ask what a treatment would change.

Names are imported on first use, so that `ctp --help` does not wait for PyTorch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Cancelled": "errors",
    "Cohort": "cohort.cohort",
    "EffectModel": "dsw.model",
    "FitError": "errors",
    "Hold": "whatif.interventions",
    "InputError": "errors",
    "Knowledge": "learning.knowledge",
    "Model": "model",
    "Schedule": "whatif.interventions",
    "Settings": "learning.settings",
    "Shift": "whatif.interventions",
    "demo_patients": "bundled",
    "fit": "learning.fit",
    "fit_effects": "dsw.fit",
    "load": "bundled",
    "read_cohort": "cohort.reading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
