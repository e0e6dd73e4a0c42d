"""A DSW card's findings in sentences, for the command line and the dashboard. All of it is plain text."""

from ctp_engine.cohort.column import Column
from ctp_engine.dsw.card import Balance, EffectCard
from ctp_engine.dsw.checks import BALANCED
from ctp_engine.questions.sensitivity import confounding_sentence

_AMPLE_OVERLAP = 0.8


def imbalanced(card: EffectCard) -> list[Balance]:
    """The covariates on which the arms still differ after weighting, worst first."""
    rows = [row for row in card["checks"]["balance"] if abs(row["after"] or 0) > BALANCED]
    return sorted(rows, key=lambda row: -abs(row["after"] or 0))


def describe_findings(card: EffectCard, outcome: Column) -> list[str]:
    """The average effect beside the naive difference, the overlap, the error on unseen patients and the E-value."""
    checks = card["checks"]
    factor, unit = (100, " percentage points") if outcome.kind == "yes_no" else (1, f" {outcome.unit}".rstrip())
    effect = "No average effect can be given"
    if average := checks["average_effect"]:
        estimate, low, high = (factor * end for end in (average["estimate"], average["low"], average["high"]))
        effect = f"The average effect is {estimate:+.3g}{unit} (95% interval {low:+.3g} to {high:+.3g})"
    untreated, treated = (f"{arm['effective']:,.0f} of {arm['decisions']:,}" for arm in checks["sample"].values())
    return [
        f"{effect}; the naive difference between the arms is {factor * checks['naive_difference']:+.3g}{unit}.",
        f"The arms overlap at {checks['overlap']['share']:.0%} of the decisions. "
        f"The effective sample size is {treated} treated and {untreated} untreated.",
        card["validation"]["verdict"],
        *filter(None, [describe_confounding(card, outcome)]),
    ]


def describe_confounding(card: EffectCard, outcome: Column) -> str:
    if (average := card["checks"]["average_effect"]) is None:
        return ""
    untreated, treated = (arm["decisions"] for arm in card["checks"]["sample"].values())
    baseline = outcome.mean - average["estimate"] * treated / (treated + untreated)
    return confounding_sentence(outcome, baseline, average["estimate"], average["low"], average["high"])


def describe_failed_checks(card: EffectCard) -> list[str]:
    """A sentence for each check that fails."""
    checks, found = card["checks"], []
    if checks["average_effect"] is None:
        found.append(
            "The history all but decides who is treated, so there are too few like patients in both arms to compare. "
            "No estimate is supported."
        )
    elif (share := checks["overlap"]["share"]) < _AMPLE_OVERLAP:
        found.append(f"The average effect holds only for the {share:.0%} of decisions that could have gone either way.")
    if rows := imbalanced(card):
        found.append(
            f"After weighting, the arms still differ by more than {BALANCED} standard deviations on {len(rows)} of "
            f"{len(checks['balance'])} covariates, most on '{rows[0]['covariate']}' ({rows[0]['after']:+.2f})."
        )
    return found
