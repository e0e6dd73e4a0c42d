"""A risk as a count among 100 patients, in words and as an icon array."""

from markupsafe import Markup

from ctp_engine import Column
from ctp_engine.plots import CONTRAST, TREATED, UNTREATED

from .. import wording
from ..blocks import answer, join, strong, tag
from .question import described
from .what_if import WhatIf

MEANING = (
    "“Between” is the untreated count plus the bounds of the difference. A risk's own band is wider, since each model "
    "also follows its own guess at how this patient's disease goes on."
)
_FINDINGS = {"likely": "", "unclear": " The effect is unclear.", "no sign": " There is no sign of an effect."}
_ACROSS, _PITCH = 20, 11  # icons in a row, and pixels from one to the next


def sentence(what_if: WhatIf, stop: int) -> Markup:
    schema, question = what_if.case.schema, what_if.question.at_value(what_if.stops[stop])
    effect, cell = what_if.sweep.effects[stop], (what_if.row, what_if.positions[what_if.outcome])
    assert effect.finding is not None
    untreated, treated = _counts(what_if, stop)
    fate = _fate(schema.events[what_if.outcome], "would" if effect.supported[cell] else "might")
    within = wording.span(question.ahead, schema.time_unit)
    opening = join("Of 100 patients like this, ", strong(f"{untreated} {fate}"), f" within {within}")
    treatment = described(question.treatments, schema)
    if effect.min[cell] == effect.max[cell] == 0:
        return answer(opening, f". {treatment} shows ", strong("no sign of an effect"), " on that.")
    low, high = (
        min(max(untreated + end, 0), 100) for end in wording.rounded_outwards(effect.min[cell], effect.max[cell], 100)
    )
    bounds = tag("span", f"between {low:.0f} and {high:.0f}.", style="ctp-whole")
    result = join(f"; with the treatment ({treatment[0].lower()}{treatment[1:]}), ", strong(treated), ", ", bounds)
    return answer(opening, result, _FINDINGS[effect.finding[cell]])


def icon_array(what_if: WhatIf, stop: int) -> Markup:
    """Those who have the event either way, then those whom the treatment spares or harms, then the rest."""
    untreated, treated = _counts(what_if, stop)
    either, changed = min(untreated, treated), abs(treated - untreated)
    groups = [
        (either, "either way", "currentColor", 8.5),
        (changed, *(("more", CONTRAST) if treated > untreated else ("fewer", TREATED)), 8.5),
        (100 - either - changed, "not", UNTREATED, 3.5),
    ]
    paths, first = [], 0
    for count, _, colour, size in groups:
        places = (divmod(icon, _ACROSS) for icon in range(first, first + count))
        dots = "".join(f"M{_PITCH * column + 5} {_PITCH * row + 5}h0" for row, column in places)
        paths.append(f'<path d="{dots}" stroke="{colour}" stroke-width="{size}" stroke-linecap="round"/>')
        first += count
    words = f"Of 100 patients: {either} either way, and {changed} {groups[1][1]} with the treatment"
    picture = f'<svg width="{_ACROSS * _PITCH}" height="{100 // _ACROSS * _PITCH}" role="img" aria-label="{words}">'
    keys = [
        Markup('<i style="background:{}"></i>{} {}').format(colour, count, word)
        for count, word, colour, _ in groups[:2]
    ]
    return tag("div", Markup(f"{picture}{''.join(paths)}</svg>"), tag("p", *keys), style="ctp-icons")


def _counts(what_if: WhatIf, stop: int) -> tuple[int, int]:
    cell, sweep = (what_if.row, what_if.positions[what_if.outcome]), what_if.sweep
    return round(100 * sweep.untreated.mean[cell]), round(100 * sweep.treated[stop].mean[cell])


def _fate(event: Column, mood: str) -> str:
    return f"{mood} die" if event.label.casefold() in ("death", "died", "dead") else f"{mood} reach {event.label}"
