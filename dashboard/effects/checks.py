"""What an epidemiologist checks, drawn from the model's card: the average effect, overlap, balance and sample size."""

from markupsafe import Markup

from ctp_engine import EffectModel
from ctp_engine.dsw import BALANCED, Balance, Checks, imbalanced
from ctp_engine.plots import balance_chart, overlap_chart
from ctp_engine.text import counted

from .. import blocks, live, wording
from ..blocks import strong
from ..wording import NOTICE
from .phrases import EffectPhrases

LIMITS = (
    "The checks cover what the table records. If those who chose the treatment saw something that the history does "
    "not reveal, part of the naive difference's bias stays in every estimate, and no check here can show it.",
    "Only one outcome is modelled, so a larger effect is not advice to treat. Side effects are not weighed.",
    "Death and discharge are not modelled: an effect is that in patients who are measured again.",
)


def show(model: EffectModel) -> None:
    card, phrases = model.card, EffectPhrases.of(model)
    checks, cohort = card["checks"], card["cohort"]
    balanced = len(checks["balance"]) - len(imbalanced(card))
    sizes = [
        (f"{arm['effective']:,.0f}", f"effective sample, of {arm['decisions']:,} {name}")
        for name, arm in checks["sample"].items()
    ]
    blocks.write(
        blocks.card(
            _average(phrases, checks, model.confounding), *map(blocks.caution, (*model.cautions, *model.failed_checks))
        ),
        blocks.figures(
            [
                (f"{checks['overlap']['share']:.0%}", "of decisions could have gone either way"),
                *(
                    [(f"{balanced} of {len(checks['balance'])}", "covariates balanced by weighting")]
                    if checks["average_effect"]
                    else []
                ),
                *sizes,
            ]
        ),
    )
    overlap, balance = "Overlap: could either choice have been made?", "Balance: do the weights make the arms alike?"
    panels = [
        live.Panel(
            "overlap", strong(overlap), "Histogram of propensities in each arm", overlap_chart(checks["overlap"])
        ),
        live.Panel("balance", strong(balance), "Differences between the arms", balance_chart(checks["balance"])),
    ]
    live.charts(panels, "checks")
    simulated = ["The patients are simulated, so nothing here is a finding about a real drug."]
    fitted = f"Fitted on {counted(cohort['decisions'], 'decision')} of {counted(cohort['patients'], 'patient')}."
    blocks.write(
        blocks.heading("Limits"),
        blocks.bullets([*(simulated if card["source"].get("simulated") else []), *LIMITS, strong(NOTICE)]),
        blocks.heading("The model"),
        blocks.bullets(
            filter(None, [card["source"].get("description"), fitted, card["validation"]["verdict"], *card["notes"]])
        ),
        blocks.heading("Every covariate"),
        blocks.note(f"Treated minus untreated, in standard deviations. Within {BALANCED} counts as balanced."),
        blocks.table(["Covariate", "Before weighting", "After weighting"], map(_row, checks["balance"])),
    )


def _average(phrases: EffectPhrases, checks: Checks, confounding: str) -> Markup:
    naive = phrases.with_unit(phrases.signed(checks["naive_difference"])[0])
    plain = blocks.note("Simply comparing treated with untreated visits, however unlike, gives ", strong(naive), ".")
    if (average := checks["average_effect"]) is None:
        return blocks.join(blocks.answer("No average effect can be given."), plain)
    estimate, low, high = phrases.signed(average["estimate"], average["low"], average["high"])
    return blocks.join(
        blocks.answer(
            f"The average effect on {phrases.subject} is ",
            strong(phrases.with_unit(estimate)),
            f" (doubly robust; 95% interval {low} to {high}).",
            " The cohort does not settle its direction." if average["low"] < 0 < average["high"] else "",
        ),
        plain,
        blocks.note(confounding),
    )


def _row(row: Balance) -> list[str]:
    sizes = (row["before"], row["after"])
    return [row["covariate"], *("–" if size is None else wording.number(size, 2, signed=True) for size in sizes)]
