"""The paper's two pairs on hourly records of the MIMIC-III demo: vasopressor on pressure, ventilator on SpO2."""

from pathlib import Path

import numpy as np
import pandas as pd

import ctp_engine as ctp
from ctp_engine.dsw.card import OutcomeValidation
from ctp_engine.dsw.checks import validate_outcomes
from ctp_engine.dsw.summary import imbalanced
from ctp_engine.dsw.training import Folds, cross_fitted

PAIRS = {"vasopressor": "map", "ventilator": "spo2"}
_NO_INPUTS = ["subject_id", "dbsource", "hospital_expire_flag"]


def real_pairs(visits: Path) -> pd.DataFrame:
    """The errors are those of a model fitted on two people in three; the effects, of one fitted on everyone."""
    table = pd.read_csv(visits)
    unseen = pd.factorize(table["subject_id"], sort=True)[0] % 3 == 2
    everyone, training, test = (
        ctp.read_cohort(
            part.drop(columns=_NO_INPUTS), id="icustay_id", time="hour", static=["age", "male"], treatments=list(PAIRS)
        )
        for part in (table, table[~unseen], table[unseen])
    )
    rows = []
    for treatment, outcome in PAIRS.items():
        errors = _errors(ctp.fit_effects(training, treatment, outcome), test)
        card = ctp.fit_effects(everyone, treatment, outcome).card
        checks, average = card["checks"], card["checks"]["average_effect"]
        rows.append(
            {
                "Pair": f"{treatment} on {outcome}",
                "RMSE": f"{errors['rmse']:.2f}",
                "Last value": f"{errors['last_value_rmse']:.2f}",
                "Average effect": "{estimate:+.2f} ({low:+.2f} to {high:+.2f})".format(**average)
                if average
                else "none",
                "Naive": f"{checks['naive_difference']:+.2f}",
                "Overlap": f"{checks['overlap']['share']:.1%}",
                "Effective size": "{:.0f} untreated, {:.0f} treated".format(
                    *(arm["effective"] for arm in checks["sample"].values())
                ),
                "Imbalanced": f"{len(imbalanced(card))} of {len(checks['balance'])}",
            }
        )
    return pd.DataFrame(rows)


def _errors(model: ctp.EffectModel, patients: ctp.Cohort) -> OutcomeValidation:
    """At every visit of patients that no member has seen, which is to say of one fold that all members left out."""
    unseen = Folds(np.zeros(len(patients.patients), np.int64), np.zeros(model.members, np.int64))
    predicted = cross_fitted(model.network, model.encoding.tensors(patients, model.device), unseen)
    return validate_outcomes(model.estimand.decisions(patients, model.schema), predicted.cpu().numpy())
