"""Every method on the simulated ward, as the hidden severity weighs more and more in who is treated."""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

import ctp_engine as ctp
from benchmarks.dsw.baselines import BASELINES
from benchmarks.dsw.task import Array, Task
from ctp_engine.cohort.cohort import Cohort
from ctp_engine.dsw.encoding import DecisionEncoding
from ctp_engine.dsw.estimand import check_estimand
from ctp_engine.dsw.settings import EffectSettings
from ctp_engine.simulators.icu import OUTCOME, TREATMENT, simulate_icu

GAMMAS = (0.1, 0.3, 0.5, 0.8)
UNSEEN_PATIENTS = 4000
VARIANTS = {
    "DSW": EffectSettings(),
    "DSW with the paper's weights": EffectSettings(weighting=True),
    "DSW without weights": EffectSettings(weighting=False),
    "DSW without attention": EffectSettings(attention=False),
}


def compare(patients: int, seeds: int) -> pd.DataFrame:
    """A row per method and a column per gamma: root PEHE / ATE error / factual RMSE, in mmHg, averaged over seeds."""
    rows = []
    for gamma in GAMMAS:
        for seed in range(10, 10 + seeds):
            for row in _errors(patients, gamma, seed):
                print(gamma, seed, *row, file=sys.stderr, flush=True)
                rows.append((f"γ = {gamma}", *row))
    errors = pd.DataFrame(rows, columns=["gamma", "Method", "pehe", "ate", "rmse"])
    means = errors.groupby(["Method", "gamma"], sort=False).mean()
    cells = means.map(lambda error: "–" if np.isnan(error) else f"{error:.2f}").agg(" / ".join, axis=1)
    return cells.unstack().loc[errors["Method"].unique()].reset_index()


def summaries(encoding: DecisionEncoding, cohort: Cohort) -> Array:
    """All that DSW reads at a visit (which includes means so far), the visit before, and two fading averages."""
    tensors = encoding.tensors(cohort, torch.device("cpu"))
    now = np.hstack([tensors.inputs.numpy(), tensors.context.numpy()])
    changing = [values for label, values in encoding.covariates(cohort) if label.endswith(("latest", "before"))]
    by_patient = pd.DataFrame(np.nan_to_num(changing).T).groupby(cohort.patient_index)
    fading = [by_patient.ewm(halflife=visits).mean() for visits in (1.5, 4)]
    return np.hstack([now, by_patient.shift().fillna(0.0), *fading])


def _errors(patients: int, gamma: float, seed: int) -> Iterator[tuple[str, float, float, float]]:
    """Unseen patients are asked about at their last round but one, so that the outcome of that decision is known."""
    training, ward = simulate_icu(patients, gamma, seed).cohort(), simulate_icu(UNSEEN_PATIENTS, gamma, seed + 1000)
    whole = ward.cohort()
    asked = whole.starts[1:] - 2
    unseen = whole.take(np.arange(len(whole.times)) <= asked[whole.patient_index])
    given, happened = ward.table[TREATMENT].to_numpy()[asked], ward.table[OUTCOME].to_numpy()[asked + 1]

    def scored(untreated: Array, effect: Array) -> tuple[float, float, float]:
        miss, factual = effect - ward.effect[asked], untreated + given * effect
        return np.mean(miss**2) ** 0.5, abs(miss.mean()), np.mean((factual - happened) ** 2) ** 0.5

    for name, settings in VARIANTS.items():
        found = ctp.fit_effects(training, TREATMENT, OUTCOME, seed=seed, settings=settings).estimate(unseen)
        yield name, *scored(found["untreated"].to_numpy(), found["effect"].to_numpy())

    # The static methods learn the outcome on DSW's scale too: as its departure from a line through the last value.
    estimand, schema = check_estimand(training, TREATMENT, OUTCOME, 1)
    encoding, decisions = DecisionEncoding.fit(training, schema, estimand), estimand.decisions(training, schema)
    outcome, has_outcome, last = encoding.outcome, decisions.has_outcome, unseen.starts[1:] - 1
    target = outcome.target(outcome.baseline(decisions.last_outcome), decisions.outcome)
    seen = (
        summaries(encoding, training)[has_outcome],
        decisions.treatment[has_outcome],
        target[has_outcome],
        decisions.patient[has_outcome],
    )
    task = Task(*seen, summaries(encoding, unseen)[last], seed)
    baseline = outcome.baseline(estimand.decisions(unseen, schema).last_outcome[last])
    for name, method in BASELINES.items():
        untreated, effect = method(task)
        yield name, *scored(baseline + outcome.spread * untreated, outcome.spread * effect)
