"""What an epidemiologist asks of an observational estimate: overlap, balance, effective size and the average effect.

Every figure uses cross-fitted predictions, made by members that never trained on the patient. The results are plain
JSON for the card, and hold no patient's row.
"""

from collections.abc import Iterable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctp_engine.dsw.outcome import Array
from ctp_engine.dsw.question import Decisions
from ctp_engine.dsw.weights import overlap_limits, stabilised_weights

BALANCED = 0.1  # the customary limit for a standardised mean difference
ARMS = ("untreated", "treated")
_BINS = 20


def run_checks(decisions: Decisions, predicted: Array, covariates: Iterable[tuple[str, Array]]) -> dict[str, Any]:
    """`predicted` is [visits, 3]: the propensity, and the outcome untreated and treated."""
    propensity, judged = predicted[:, 0], decisions.judged
    share = float(np.nanmean(decisions.given))
    low, high = overlap_limits(share)
    overlaps = judged & (propensity >= low) & (propensity <= high)
    comparable = not any(decisions.too_few(overlaps, arm) for arm in (0, 1))
    weights = np.where(overlaps & comparable, stabilised_weights(decisions.given, propensity.clip(low, high), share), 0)
    arms = [judged & (decisions.given == arm) for arm in (0, 1)]
    return {
        "overlap": {
            "limits": [low, high],
            "share": float(overlaps.sum() / judged.sum()),
            **{
                name: np.histogram(propensity[arm], _BINS, (0, 1))[0].tolist()
                for name, arm in zip(ARMS, arms, strict=True)
            },
        },
        "sample": {
            name: {"decisions": int(arm.sum()), "effective": effective_size(weights[arm])}
            for name, arm in zip(ARMS, arms, strict=True)
        },
        "balance": [row for label, values in covariates if (row := _balance(label, values, arms, weights))],
        "naive_difference": float(decisions.later[arms[1]].mean() - decisions.later[arms[0]].mean()),
        "average_effect": doubly_robust(
            decisions.given[overlaps], decisions.later[overlaps], predicted[overlaps], decisions.patient[overlaps]
        )
        if comparable
        else None,
    }


def effective_size(weights: Array) -> float:
    """Kish's formula: the number of equally weighted cases that would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def doubly_robust(given: Array, outcome: Array, predicted: Array, patient: NDArray[np.int64]) -> dict[str, float]:
    """The augmented inverse-probability estimate, with a 95% interval that treats each patient as one cluster."""
    propensity, untreated, treated = predicted.T
    correction = np.where(given == 1, (outcome - treated) / propensity, (untreated - outcome) / (1 - propensity))
    scores = treated - untreated + correction
    sizes, estimate = np.bincount(patient), float(scores.mean())
    clusters = np.count_nonzero(sizes)
    error = float(
        np.linalg.norm(np.bincount(patient, scores - estimate)) / len(scores) * (clusters / (clusters - 1)) ** 0.5
    )
    # A few long histories among short ones count as few clusters.
    margin = error * _student_975(max(effective_size(sizes.astype(np.float64)) - 1, 3))
    return {"estimate": estimate, "low": estimate - margin, "high": estimate + margin, "standard_error": error}


def validate(decisions: Decisions, predicted: Array) -> dict[str, Any]:
    """The error of the outcome under the treatment that was really given, beside two simple guesses."""
    judged = decisions.judged
    later, mean = decisions.later[judged], decisions.later[judged].mean()
    guesses = {
        "rmse": decisions.factual(predicted)[judged],
        "last_value_rmse": np.nan_to_num(decisions.latest[judged], nan=mean),
        "population_rmse": mean,
    }
    errors = {name: float(np.mean((guess - later) ** 2) ** 0.5) for name, guess in guesses.items()}
    beats = errors["rmse"] < errors["last_value_rmse"]
    verdict = (
        f"On unseen patients the outcome's RMSE is {errors['rmse']:.3g}, "
        f"{'against' if beats else 'no better than the'} {errors['last_value_rmse']:.3g} for its last value."
    )
    return {**errors, "beats_last_value": beats, "verdict": verdict}


def _balance(label: str, values: Array, arms: list[NDArray[np.bool_]], weights: Array) -> dict[str, Any] | None:
    """The standardised mean difference, treated minus untreated. Both figures use the unweighted spread."""
    rows = [arm & ~np.isnan(values) for arm in arms]
    if min(row.sum() for row in rows) < 2 or (spread := np.mean([values[row].var() for row in rows]) ** 0.5) < 1e-9:
        return None

    def difference(weight: Array) -> float | None:
        if not all(weight[row].any() for row in rows):
            return None
        untreated, treated = (np.average(values[row], weights=weight[row]) for row in rows)
        return float((treated - untreated) / spread)

    return {"covariate": label, "before": difference(np.ones(len(values))), "after": difference(weights)}


def _student_975(freedom: float) -> float:
    """The 97.5th percentile of Student's t by its Cornish-Fisher expansion, within 1% from 3 degrees of freedom."""
    z = NormalDist().inv_cdf(0.975)
    terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))
