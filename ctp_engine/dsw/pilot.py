"""How much the inverse-probability weights should count, from held-out patients.

Weights protect against a misfit where one arm is rare, and cost precision everywhere. A short pilot fits the same
networks with and without them, and compares their errors on the patients that they left out.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from ctp_engine.dsw.estimand import Decisions
from ctp_engine.dsw.network import DSWNetwork
from ctp_engine.dsw.settings import EffectSettings
from ctp_engine.dsw.tensors import DecisionTensors
from ctp_engine.dsw.training import Folds, cross_fitted, train
from ctp_engine.dsw.weights import WEIGHT_LIMIT, stabilised_weights

PILOT_EFFORT = 0.3  # of the fit's, for each of the two
_DECISIVE = 2.0  # the standard errors in favour of the weights from which they count in full


def weight_powers(
    tensors: DecisionTensors,
    decisions: Decisions,
    folds: Folds,
    settings: EffectSettings,
    effort: float,
    seed: int,
    on_step: Callable[[float], None],
) -> Float[np.ndarray, " member"]:
    """Each member's power of the weights, from the patients of the other folds."""
    if settings.weighting != "auto":
        return np.full(len(folds.member), float(settings.weighting))
    one_each, predictions = Folds(folds.patient, np.unique(folds.member)), []
    sizes = (len(one_each.member), tensors.inputs.shape[1], tensors.context.shape[1], tensors.targets.shape[1])
    for power in (0.0, 1.0):
        network, rng = DSWNetwork(*sizes, settings, seed).to(tensors.inputs.device), np.random.default_rng(seed)
        for done in train(network, tensors, one_each, settings, PILOT_EFFORT * effort, rng, np.full(sizes[0], power)):
            on_step((power + done) / 2)
        predictions.append(cross_fitted(network, tensors, one_each).cpu().numpy())
    gain = weighted_gain(decisions, *predictions)
    return np.array([evidence_power(gain[folds.patient != own]) for own in folds.member])


def weighted_gain(
    decisions: Decisions, plain: Float[np.ndarray, "visit 3"], weighted: Float[np.ndarray, "visit 3"]
) -> Float[np.ndarray, " patient"]:
    """How much less the weighted fit errs. The errors are weighted too, so they stand for both arms."""
    propensity = ((plain[:, 0] + weighted[:, 0]) / 2).clip(1e-4, 1 - 1e-4)
    weights = stabilised_weights(decisions.treatment, propensity, np.nanmean(decisions.treatment)).clip(
        max=WEIGHT_LIMIT
    )
    without, with_weights = ((decisions.factual(each) - decisions.outcome) ** 2 for each in (plain, weighted))
    return np.bincount(decisions.patient, np.nan_to_num(weights * (without - with_weights)))


def evidence_power(gain: Float[np.ndarray, " patient"]) -> float:
    """0 unless the weights did better, and rising to 1 with the evidence that they did."""
    return float(np.clip(gain.mean() / (gain.std() / len(gain) ** 0.5 + 1e-30) / _DECISIVE, 0, 1))
