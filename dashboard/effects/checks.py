"""What an epidemiologist checks, drawn from the model's card: the average effect, overlap, balance and sample size."""

from typing import Any

import numpy as np

from ctp_engine.cohort.words import counted
from ctp_engine.dsw.checks import BALANCED
from ctp_engine.dsw.model import EffectModel
from ctp_engine.dsw.summary import cautions, imbalanced

from .. import blocks, escaping, live, wording
from ..blocks import Markup, strong
from ..cautions import NOTICE
from ..charting import CONTRAST, TREATED, UNTREATED, Spec, axis, spec, translucent
from .terms import Terms

CHARTED = 12
LIMITS = (
    "The checks cover what the table records. If those who chose the treatment saw something that the history does "
    "not reveal, part of the naive difference's bias stays in every estimate, and no check here can show it.",
    "Only one outcome is modelled, so a larger effect is not advice to treat. Side effects are not weighed.",
    "Death and discharge are not modelled: an effect is that in patients who are measured again.",
)


def show(model: EffectModel) -> None:
    card, terms = model.card, Terms.of(model)
    checks, cohort = card["checks"], card["cohort"]
    balanced = len(checks["balance"]) - len(imbalanced(card))
    sizes = [
        (f"{arm['effective']:,.0f}", f"effective sample, of {arm['decisions']:,} {name}")
        for name, arm in checks["sample"].items()
    ]
    blocks.write(
        blocks.card(_average(terms, checks), *map(blocks.caution, cautions(card))),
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
        live.Panel("overlap", strong(overlap), "Histogram of propensities in each arm", _overlap(checks["overlap"])),
        live.Panel("balance", strong(balance), "Differences between the arms", _balance(checks["balance"])),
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


def _average(terms: Terms, checks: dict[str, Any]) -> Markup:
    naive = terms.with_unit(terms.signed(checks["naive_difference"])[0])
    plain = blocks.note("Simply comparing treated with untreated visits, however unlike, gives ", strong(naive), ".")
    if (average := checks["average_effect"]) is None:
        return blocks.join(blocks.answer("No average effect can be given."), plain)
    estimate, low, high = terms.signed(average["estimate"], average["low"], average["high"])
    return blocks.join(
        blocks.answer(
            f"The average effect on {terms.subject} is ",
            strong(terms.with_unit(estimate)),
            f" (doubly robust; 95% interval {low} to {high}).",
            " The cohort does not settle its direction." if average["low"] < 0 < average["high"] else "",
        ),
        plain,
    )


def _row(row: dict[str, Any]) -> list[str]:
    sizes = (row["before"], row["after"])
    return [row["covariate"], *("–" if size is None else wording.number(size, 2, signed=True) for size in sizes)]


def _stripe(start: float, end: float, colour: str) -> Spec:
    place = {"type": "rect", "x0": start, "x1": end, "y0": 0, "y1": 1, "yref": "paper", "layer": "below"}
    return place | {"fillcolor": translucent(colour, 0.14), "line": {"width": 0}}


def _overlap(overlap: dict[str, Any]) -> Spec:
    """Each arm as shares of its own size, so that a rare treatment shows."""
    bins, (low, high) = len(overlap["treated"]), overlap["limits"]
    bars = [
        {"type": "bar", "name": arm.capitalize(), "uid": arm, "marker": {"color": colour}, "customdata": overlap[arm]}
        | {"x": ((np.arange(bins) + 0.5) / bins).tolist(), "y": np.divide(overlap[arm], sum(overlap[arm])).tolist()}
        | {"hovertemplate": "%{customdata:,} decisions near %{x:.0%}"}
        for arm, colour in (("untreated", UNTREATED), ("treated", TREATED))
    ]
    return spec(
        bars,
        330,
        bargap=0.15,
        xaxis=axis("Chance of treatment (shaded: no overlap)", tickformat=".0%", range=[0, 1], showgrid=False),
        yaxis=axis("Share of the arm", tickformat=".0%", nticks=6),
        shapes=[_stripe(0, low, CONTRAST), _stripe(high, 1, CONTRAST)],
    )


def _balance(rows: list[dict[str, Any]]) -> Spec:
    """The covariates that differ most, before or after."""
    shown = sorted(rows, key=lambda row: -max(abs(row["before"]), abs(row["after"] or 0)))[:CHARTED]
    places = list(range(len(shown)))
    dots = [
        {"x": [row[when] for row in shown], "y": places, "name": f"{when.capitalize()} weighting", "uid": when}
        | {"mode": "markers", "marker": {"size": 9, "color": colour, "symbol": symbol}, "hovertemplate": "%{x:+.2f}"}
        for when, colour, symbol in (("before", CONTRAST, "diamond-open"), ("after", TREATED, "circle"))
    ]
    labels = [escaping.plotly(row["covariate"]) for row in shown]
    return spec(
        dots,
        330,
        xaxis=axis("Difference in SDs (shaded: balanced)", zeroline=True, zerolinecolor=UNTREATED, tickangle=0),
        yaxis=axis(tickvals=places, ticktext=labels, range=[len(shown) - 0.5, -0.5], tickfont={"size": 12}),
        shapes=[_stripe(-BALANCED, BALANCED, TREATED)],
    )
