"""Deep Sequential Weighting: what a recorded yes/no treatment does for one patient, when the sick get it."""

from ctp_engine.dsw.card import Balance, Checks
from ctp_engine.dsw.checks import BALANCED
from ctp_engine.dsw.estimand import check_estimand
from ctp_engine.dsw.network import WINDOW
from ctp_engine.dsw.summary import imbalanced

__all__ = ["BALANCED", "WINDOW", "Balance", "Checks", "check_estimand", "imbalanced"]
