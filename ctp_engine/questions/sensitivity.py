"""How strong unmeasured confounding would have to be to explain an effect away: VanderWeele and Ding's E-value."""

import math

from ctp_engine.cohort.column import Column

_LOG_RATIO_PER_SD = 0.91  # their conversion of a standardised difference to a risk ratio
_LEAST_CHANCE = 1e-4


def e_value(risk_ratio: float) -> float:
    """The risk ratio that a confounder needs with both the treatment and the outcome, to give this one alone."""
    ratio = max(risk_ratio, 1 / risk_ratio)
    return ratio + math.sqrt(ratio * (ratio - 1))


def confounding_sentence(outcome: Column, baseline: float, effect: float, low: float, high: float) -> str:
    """For an average effect and its interval. `baseline` is the mean outcome without the treatment."""

    def needed(change: float) -> float:
        if outcome.kind == "yes_no":
            return e_value(max(baseline + change, _LEAST_CHANCE) / max(baseline, _LEAST_CHANCE))
        return e_value(math.exp(min(_LOG_RATIO_PER_SD * abs(change) / outcome.sd, 30)))

    if low <= 0 <= high:
        return f"Chance alone could explain the effect on {outcome.label}, so it takes no unrecorded cause to do that."
    return (
        f"To explain away the effect on {outcome.label}, an unrecorded cause would have to make both the treatment and "
        f"the outcome {needed(effect):.1f} times as likely, beyond what the table records (the E-value). With "
        f"{needed(min(low, high, key=abs)):.1f} times, the interval would reach 0."
    )
