"""CTP: learn how a disease progresses from a table of visits, and ask what a treatment would change.

Names are imported on first use, so that `ctp --help` does not wait for PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctp_engine.bundled import demo_patients, load
    from ctp_engine.cohort.cohort import Cohort
    from ctp_engine.cohort.reading import read_cohort
    from ctp_engine.dsw.fit import fit_effects
    from ctp_engine.dsw.model import EffectModel
    from ctp_engine.errors import Cancelled, FitError, InputError
    from ctp_engine.learning.fit import fit
    from ctp_engine.learning.knowledge import Knowledge
    from ctp_engine.learning.settings import Settings
    from ctp_engine.model import Model
    from ctp_engine.whatif.interventions import Hold, Schedule, Shift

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
