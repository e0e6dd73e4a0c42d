"""Logging a fault of our own without the patients' data."""

import logging
import traceback


def log_fault(error: Exception) -> None:
    """An exception's own message can quote a patient's values, so only its kind and place are logged."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("ctp").error("Traceback of a %s:\n%s", type(error).__name__, frames)
