"""Stabilised inverse-probability weights, and the overlap that they need."""

from typing import Any

WEIGHT_LIMIT = 10.0


def stabilised_weights(given: Any, propensity: Any, share: Any) -> Any:
    """P(A) / p for a treated decision and (1 - P(A)) / (1 - p) for an untreated one. Takes arrays or tensors."""
    return (given * share + (1 - given) * (1 - share)) / (given * propensity + (1 - given) * (1 - propensity))


def overlap_limits(share: float) -> tuple[float, float]:
    """The propensities at which neither choice would weigh more than the limit: 0.05 to 0.95 if half are treated."""
    return share / WEIGHT_LIMIT, 1 - (1 - share) / WEIGHT_LIMIT
