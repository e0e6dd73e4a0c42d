"""One fit or validation, in a process of its own. The order comes on standard input, and reports go out as JSON."""

import base64
import json
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from ctp_engine import Cohort, FitError, InputError, Model, ValidationReport, cross_validate_fit, fit, fit_effects

from ..faults import log_fault


def _validate(cohort: Cohort, model: Model, folds: int, progress: Callable[[float, str], None]) -> ValidationReport:
    """Without folds, the cohort is new to the model."""
    progress(0.0, "Checking")
    return cross_validate_fit(model, cohort, folds, progress) if folds else model.validate(cohort)


def main() -> None:
    # The reports get a pipe that a fit's own workers do not inherit, so it closes when this process ends.
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def report(**fields: Any) -> None:
        print(json.dumps(fields), file=reports, flush=True)  # fails, and so ends the fit, once the server is gone

    torch.set_num_threads(max(torch.get_num_threads() - 1, 1))  # one core is left to the dashboard
    kind, cohort, options = pickle.load(sys.stdin.buffer)
    options["progress"] = lambda done, stage: report(done=done, stage=stage)
    try:
        if kind == "validation":
            result = pickle.dumps(_validate(cohort, **options))
        else:
            result = (fit if kind == "ctp" else fit_effects)(cohort, **options).to_zip()
        report(result=base64.b64encode(result).decode())
    except (InputError, FitError) as error:
        report(error=str(error))
    except BrokenPipeError:
        pass
    except Exception as error:
        log_fault(error)
        report(error="The fit stopped because of a fault in CTP. The terminal shows where it happened.")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
