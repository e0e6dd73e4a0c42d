"""How well a model forecasts patients' later visits, beside the simplest alternatives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ctp_engine.cohort.cohort import Cohort
from ctp_engine.dynamics.histories import Histories
from ctp_engine.dynamics.layout import Array
from ctp_engine.errors import InputError
from ctp_engine.learning.calibration import NOMINAL, Backtest
from ctp_engine.whatif.ensemble import Ensemble

LEVELS = (0.5, 0.6, 0.7, 0.8, NOMINAL, 0.95)


def evaluate(ensemble: Ensemble, cohort: Cohort, ranges: Mapping[float, Array]) -> dict[str, Any]:
    """Forecast the later half of each patient's visits from the earlier half. `ranges` are by nominal coverage."""
    layout = ensemble.layout
    histories = Histories.of(cohort, layout)
    test = Backtest.of(ensemble, histories)
    values = layout.schema.numbers(cohort, layout.features)
    visit = np.cumsum(histories.is_visit) - 1
    population = np.array([column.mean for column in layout.columns])
    actual = values[visit[test.node]]
    if np.isnan(actual).all():
        raise InputError("There is no later measurement to check a forecast on. Give patients with two or more visits.")
    last = pd.DataFrame(values).groupby(cohort.owners).ffill().to_numpy()[visit[test.known]]
    last = np.where(np.isnan(last), population, last)
    inside = test.inside(ranges[NOMINAL])

    features: dict[str, dict[str, Any]] = {}
    for k, column in enumerate(layout.columns):
        seen = ~np.isnan(actual[:, k])
        figures: dict[str, Any] = {"measurements": int(seen.sum())}
        features[column.name] = figures
        truth, guesses = actual[seen, k], {"": test.mean[seen, k], "last_value_": last[seen, k]}
        if column.kind == "yes_no":
            figures |= {f"{name}auc": _auc(truth, guess) for name, guess in guesses.items()}
        elif seen.any():
            guesses["population_"] = population[k]
            figures |= {f"{name}rmse": _rms(guess - truth) for name, guess in guesses.items()}
            figures["coverage"] = float(inside[seen, k].mean())

    # Yes/no features have their AUC, and join the pooled figures only if no other feature was measured.
    pooled = ~layout.yes_no[:-1] & ~np.isnan(actual).all(0)
    pooled |= not pooled.any()
    sd = np.array([column.sd for column in layout.columns])
    error, simple = (_rms(((guess - actual) / sd)[:, pooled]) for guess in (test.mean, last))
    ratio = error / max(simple, 1e-9)
    observed = {level: float(np.nanmean(test.inside(ends)[:, pooled])) for level, ends in ranges.items()}
    patients = len(np.unique(test.known))
    comparison = (
        f"the forecasts erred {1 - ratio:.0%} less than carrying the last value forward."
        if ratio < 0.995
        else f"the model does not beat carrying the last value forward: its error is {ratio:.2f} times as large."
    )
    return {
        "patients": patients,
        "rmse_vs_last_value": ratio,
        "beats_last_value": bool(ratio < 0.995),
        "coverage": observed[NOMINAL],
        "features": features,
        "calibration": [{"nominal": level, "observed": share} for level, share in observed.items()],
        "verdict": f"On the later visits of {patients:,} patients, {comparison}",
    }


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.nanmean(errors**2)))


def _auc(truth: Array, guess: Array) -> float | None:
    """The chance that a yes has a higher guess than a no. None unless both occur."""
    yes, no = int(truth.sum()), int((1 - truth).sum())
    ranks = pd.Series(guess).rank().to_numpy()
    return float((ranks[truth == 1].sum() - yes * (yes + 1) / 2) / (yes * no)) if yes and no else None
