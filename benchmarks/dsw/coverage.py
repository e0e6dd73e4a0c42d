"""Does the average effect's 95% interval hold the truth in small cohorts?"""

import pandas as pd

import ctp_engine as ctp
from ctp_engine.simulators.icu import OUTCOME, TREATMENT, simulate_icu


def coverage(patients: int, cohorts: int, gamma: float) -> pd.DataFrame:
    """The truth is the mean effect over all of a cohort's decisions that have a next round."""
    rows = []
    for seed in range(100, 100 + cohorts):
        ward = simulate_icu(patients, gamma, seed)
        checks = ctp.fit_effects(ward.cohort(), TREATMENT, OUTCOME).card["checks"]
        truth = ward.effect[ward.table["patient"].duplicated(keep="last")].mean()
        rows.append({**(checks["average_effect"] or {}), "naive": checks["naive_difference"], "truth": truth})
    found = pd.DataFrame(rows)
    summary = {
        "Covered": f"{found['truth'].between(found['low'], found['high']).sum()} of {cohorts}",
        "True effect": f"{found['truth'].mean():.2f}",
        "Doubly robust": f"{found['estimate'].mean():.2f}",
        "Its RMSE": f"{((found['estimate'] - found['truth']) ** 2).mean() ** 0.5:.2f}",
        "Half-width": f"{(found['high'] - found['low']).mean() / 2:.2f}",
        "Naive difference": f"{found['naive'].mean():.2f}",
    }
    return pd.DataFrame([summary])
