"""What an epidemiologist asks of an observational estimate: overlap, balance, effective size and the average effect.

Every figure uses cross-fitted predictions, made by members that never trained on the patient. The results are plain
JSON for the card, and hold no patient's row.
"""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float, Int

from ctp_engine.dsw.card import AverageEffect, Balance, Checks, OutcomeValidation
from ctp_engine.dsw.estimand import Decisions
from ctp_engine.dsw.weights import overlap_limits, stabilised_weights
from ctp_engine.evaluation.metrics import error_ratio, forecast_errors

BALANCED = 0.1  # the customary limit for a standardised mean difference
ARMS = ("untreated", "treated")
_BINS = 20


def run_checks(
    decisions: Decisions,
    predicted: Float[np.ndarray, "visit 3"],
    covariates: Iterable[tuple[str, Float[np.ndarray, " visit"]]],
) -> Checks:
    """`predicted` has the propensity, and the untreated and treated potential outcomes."""
    propensity, has_outcome = predicted[:, 0], decisions.has_outcome
    share = float(np.nanmean(decisions.treatment))
    low, high = overlap_limits(share)
    overlaps = has_outcome & (propensity >= low) & (propensity <= high)
    comparable = not any(decisions.too_few(overlaps, arm) for arm in (0, 1))
    weights = np.where(
        overlaps & comparable, stabilised_weights(decisions.treatment, propensity.clip(low, high), share), 0
    )
    arms = [has_outcome & (decisions.treatment == arm) for arm in (0, 1)]
    untreated, treated = (np.histogram(propensity[arm], _BINS, (0, 1))[0].tolist() for arm in arms)
    return {
        "overlap": {
            "limits": [low, high],
            "share": float(overlaps.sum() / has_outcome.sum()),
            "untreated": untreated,
            "treated": treated,
        },
        "sample": {
            name: {"decisions": int(arm.sum()), "effective": effective_size(weights[arm])}
            for name, arm in zip(ARMS, arms, strict=True)
        },
        "balance": [row for label, values in covariates if (row := _balance(label, values, arms, weights))],
        "naive_difference": float(decisions.outcome[arms[1]].mean() - decisions.outcome[arms[0]].mean()),
        "average_effect": doubly_robust(
            decisions.treatment[overlaps], decisions.outcome[overlaps], predicted[overlaps], decisions.patient[overlaps]
        )
        if comparable
        else None,
    }


def effective_size(weights: Float[np.ndarray, " n"]) -> float:
    """Kish's formula: the number of equally weighted cases that would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def doubly_robust(
    given: Float[np.ndarray, " visit"],
    outcome: Float[np.ndarray, " visit"],
    predicted: Float[np.ndarray, "visit 3"],
    patient: Int[np.ndarray, " visit"],
) -> AverageEffect:
    """The augmented inverse-probability estimate, with a 95% interval that treats each patient as one cluster."""
    from scipy.special import stdtrit  # slow to import, and no estimate needs it

    propensity, untreated, treated = predicted.T
    correction = np.where(given == 1, (outcome - treated) / propensity, (untreated - outcome) / (1 - propensity))
    scores = treated - untreated + correction
    sizes, estimate = np.bincount(patient), float(scores.mean())
    clusters = np.count_nonzero(sizes)
    error = float(
        np.linalg.norm(np.bincount(patient, scores - estimate)) / len(scores) * (clusters / (clusters - 1)) ** 0.5
    )
    # A few long histories among short ones count as few clusters.
    margin = error * float(stdtrit(max(effective_size(sizes.astype(np.float64)) - 1, 3), 0.975))
    return {"estimate": estimate, "low": estimate - margin, "high": estimate + margin, "standard_error": error}


def validate_outcomes(decisions: Decisions, predicted: Float[np.ndarray, "visit 3"]) -> OutcomeValidation:
    """The error of the outcome under the treatment that was really given, beside two simple guesses."""
    known = decisions.has_outcome
    outcome, mean = decisions.outcome[known], float(decisions.outcome[known].mean())
    last_value = np.nan_to_num(decisions.last_outcome[known], nan=mean)
    forecast = decisions.factual(predicted)[known]
    ratio = error_ratio(forecast - outcome, last_value - outcome, decisions.patient[known])
    return {
        **forecast_errors(outcome, forecast, last_value, mean),
        **ratio.validation("On the outcomes of unseen patients"),
    }


def _balance(
    label: str,
    values: Float[np.ndarray, " visit"],
    arms: list[Bool[np.ndarray, " visit"]],
    weights: Float[np.ndarray, " visit"],
) -> Balance | None:
    """The standardised mean difference, treated minus untreated. Both figures use the unweighted spread."""
    rows = [arm & ~np.isnan(values) for arm in arms]
    if min(row.sum() for row in rows) < 2 or (spread := np.mean([values[row].var() for row in rows]) ** 0.5) < 1e-9:
        return None

    def difference(weight: np.ndarray) -> float:
        untreated, treated = (np.average(values[row], weights=weight[row]) for row in rows)
        return float((treated - untreated) / spread)

    after = difference(weights) if all(weights[row].any() for row in rows) else None
    return {"covariate": label, "before": difference(np.ones(len(values))), "after": after}
