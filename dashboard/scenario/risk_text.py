"""A risk as a count among 100 patients, in words and as an icon array."""

from markupsafe import Markup

from ctp_engine import Answer, Column

from .. import wording
from ..blocks import answer, join, strong, tag
from .question import described
from .what_if import WhatIf

MEANING = (
    "A risk's band also holds each model's own guess at how this patient's disease goes on. A model keeps "
    "that guess with and without the treatment, so all can agree on the difference while the two bands overlap."
)
_DOUBTS = {"unclear": " The effect is unclear.", "no sign": " There is no sign of an effect."}


def sentence(what_if: WhatIf, stop: int) -> Markup:
    schema, question = what_if.case.schema, what_if.question.at_value(what_if.stops[stop])
    effect, cell = what_if.sweep.effects[stop], (what_if.row, what_if.positions[what_if.outcome])
    assert effect.finding is not None
    untreated, treated = _counts(what_if, stop)
    fate = _fate(schema.events[what_if.outcome], "would" if effect.supported[cell] else "might")
    within = wording.span(question.ahead, schema.time_unit)
    usual = _between(what_if.sweep.untreated, cell)
    opening = join("Of 100 patients like this, ", strong(f"{untreated} {fate}"), f" within {within}, ", usual)
    treatment = described(question.treatments, schema)
    if effect.min[cell] == effect.max[cell] == 0:
        return answer(opening, f". {treatment} shows ", strong("no sign of an effect"), " on that.")
    bounds = _between(what_if.sweep.treated[stop], cell)
    result = join(f"; with the treatment ({treatment[0].lower()}{treatment[1:]}), ", strong(treated), ", ", bounds, ".")
    agreement = f" Every model finds that it {'lowers' if effect.mean[cell] < 0 else 'raises'} the risk."
    return answer(opening, result, _DOUBTS.get(effect.finding[cell], agreement))


def _between(risks: Answer, cell: tuple[int, int]) -> Markup:
    """The ends of the band that the chart draws."""
    low, high = wording.rounded_outwards(risks.min[cell], risks.max[cell], 100)
    return tag("span", f"between {low:.0f} and {high:.0f}", style="ctp-whole")


def icon_array(what_if: WhatIf, stop: int) -> Markup:
    """Those who have the event either way, then those whom the treatment spares or harms, then the rest."""
    untreated, treated = _counts(what_if, stop)
    either, changed = min(untreated, treated), abs(treated - untreated)
    change = "more" if treated > untreated else "fewer"
    icons = [tag("i", style=look) for look in ("ctp-either", f"ctp-{change}", "")]
    grid = join(*(icon * count for icon, count in zip(icons, (either, changed, 100 - either - changed), strict=True)))
    words = f"Of 100 patients: {either} either way, and {changed} {change} with the treatment"
    keys = tag("p", icons[0], f"{either} either way", icons[1], f"{changed} {change}")
    return tag("div", Markup('<div role="img" aria-label="{}">{}</div>').format(words, grid), keys, style="ctp-icons")


def _counts(what_if: WhatIf, stop: int) -> tuple[int, int]:
    cell, sweep = (what_if.row, what_if.positions[what_if.outcome]), what_if.sweep
    return round(100 * sweep.untreated.mean[cell]), round(100 * sweep.treated[stop].mean[cell])


def _fate(event: Column, mood: str) -> str:
    return f"{mood} die" if event.label.casefold() in ("death", "died", "dead") else f"{mood} reach {event.label}"
