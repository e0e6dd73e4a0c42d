"""The public interface. The six modules export the further names that a program like the dashboard needs."""

from . import cohort, dsw, graphs, plots, tables, text
from .cohort.cohort import Cohort
from .cohort.column import Column
from .cohort.reading import read_cohort
from .cohort.schema import Schema
from .demos import demo_patients, demo_truth
from .device import choose_device
from .dsw.card import EffectCard
from .dsw.fit import fit_effects
from .dsw.model import EffectModel
from .dsw.settings import EffectSettings
from .errors import Cancelled, FitError, InputError
from .evaluation.card import Card
from .evaluation.report import ValidationReport
from .learning.cost import fit_cost
from .learning.cross_validation import cross_validate, cross_validate_fit
from .learning.fit import fit
from .learning.knowledge import Knowledge
from .learning.settings import Settings
from .loading import load, read_card
from .model import Model
from .plots.figure import plot
from .questions.answers import Answer, RiskAnswer, Sweep
from .questions.benefit import Benefit
from .questions.interventions import Cap, Hold, Intervention, Ramp, Schedule, Shift, When
from .questions.patient_state import PatientState
from .questions.risks import FEW_LEFT
from .questions.searches import Target
from .questions.sensitivity import e_value
from .reports.page import report
from .store.bundled import bundled_folder, bundled_names
from .version import __version__

__all__ = [
    "FEW_LEFT",
    "Answer",
    "Benefit",
    "Cancelled",
    "Cap",
    "Card",
    "Cohort",
    "Column",
    "EffectCard",
    "EffectModel",
    "EffectSettings",
    "FitError",
    "Hold",
    "InputError",
    "Intervention",
    "Knowledge",
    "Model",
    "PatientState",
    "Ramp",
    "RiskAnswer",
    "Schedule",
    "Schema",
    "Settings",
    "Shift",
    "Sweep",
    "Target",
    "ValidationReport",
    "When",
    "__version__",
    "bundled_folder",
    "bundled_names",
    "choose_device",
    "cohort",
    "cross_validate",
    "cross_validate_fit",
    "demo_patients",
    "demo_truth",
    "dsw",
    "e_value",
    "fit",
    "fit_cost",
    "fit_effects",
    "graphs",
    "load",
    "plot",
    "plots",
    "read_card",
    "read_cohort",
    "report",
    "tables",
    "text",
]
