"""The answer in words and figures: one sentence, a small table, and whether the cohort covers the scenario."""

import math

import numpy as np

from ctp_engine.cohort.column import Column
from ctp_engine.whatif.answers import Sweep

from .. import wording
from ..blocks import Markup, answer, card, caution, join, note, quiet, strong, table, tag
from ..cautions import doubts
from ..study import Study
from .case import Outlook
from .question import PIN_NAMES, described

HEADER = ("Untreated", "Treated", "Difference", "Bounds", "Models that agree")
OUTSIDE = tag("span", "outside the data", style="ctp-flag")
NOT_NO_EFFECT = "That is not the same as no effect."
FIRST_ROWS = 3


def change_unit(column: Column) -> str:
    return "percentage points" if wording.is_chance(column) else column.unit


def change_title(column: Column) -> str:
    """For the axis along which a change is drawn."""
    return f"Change in {column.label}" + (f" ({unit})" if (unit := change_unit(column)) else "")


def subject(column: Column) -> str:
    return f"the chance of {column.label}" if wording.is_chance(column) else column.label


def figures(column: Column, untreated: float, treated: float, low: float, high: float) -> tuple[str, str, str, str]:
    """Both courses, their difference and its bounds, so that they add up as printed.

    The difference is that of the rounded courses, and the bounds are rounded outwards, so they still contain it.
    """
    decimals, factor = wording.digits(column, treated - untreated), wording.factor(column)
    before, after = (round(float(value) * factor, decimals) for value in (untreated, treated))
    scale = 10**decimals
    ends = (math.floor(low * factor * scale + 1e-9) / scale, math.ceil(high * factor * scale - 1e-9) / scale)
    return (
        wording.number(before, decimals),
        wording.number(after, decimals),
        wording.number(after - before, decimals, signed=True),
        " to ".join(wording.number(end, decimals, signed=True) for end in ends),
    )


def no_link(causes: str, effect: str) -> Markup:
    return join("No link was found in this cohort from ", strong(causes), " to ", strong(effect), f". {NOT_NO_EFFECT}")


def doubt(study: Study) -> Markup:
    reasons = doubts(study.model.card)
    return caution(" ".join(reasons)) if reasons else Markup()


def meaning(outlook: Outlook) -> Markup:
    schema = outlook.case.schema
    return note(
        f"The band and the bounds span the lowest to the highest of {outlook.case.study.model.members} models that "
        "all fit the cohort. Holding a marker is not a drug dose: it assumes that the value is reached, by whatever "
        "means, with no side effects.",
        " Untreated means that recorded treatments go on as they were." if schema.treatments else "",
    )


def summaries(outlook: Outlook, stops: range, most_rows: int = FIRST_ROWS) -> tuple[list[Markup], Markup]:
    """The answer at each of these stops, and one made of their longest parts, which shows how much room they need."""
    names = outlook.affected[:most_rows]
    parts = [(sentence(outlook, stop), effects_table(outlook, stop, names), coverage(outlook, stop)) for stop in stops]
    return [card(*own) for own in parts], card(*(max(texts, key=len) for texts in zip(*parts, strict=True)))


def sentence(outlook: Outlook, stop: int) -> Markup:
    schema, question = outlook.case.schema, outlook.question.at_value(outlook.stops[stop])
    column = schema.columns[outlook.outcome]
    if outlook.outcome not in outlook.affected:
        causes = wording.listed([schema.columns[name].label for name in outlook.treated])
        return answer(no_link(causes, column.label if outlook.affected else "any other feature"))
    effect, cell = outlook.sweep.effects[stop], (outlook.row, outlook.places[column.name])
    mean, low, high = effect.mean[cell], effect.min[cell], effect.max[cell]
    treatment, when = described(question.steps, schema), f"in {wording.span(question.ahead, schema.time_unit)}"
    if low == high == 0:
        late = min(step.delay for step in question.steps) >= question.ahead
        why = "it has not begun to act by then" if late else "it changes nothing that leads there"
        return answer(f"{treatment} leaves ", strong(subject(column)), f" as it would be {when}: {why}.")
    courses = (one.mean[cell] for one in (outlook.sweep.untreated, outlook.sweep.treated[stop]))
    untreated, treated, difference, _ = figures(column, next(courses), next(courses), low, high)
    size = f"{difference.lstrip('+−')} {change_unit(column)}".rstrip()
    result = f"{'lower' if mean < 0 else 'raise'} {subject(column)} by {size}"
    percent = "%" * wording.is_chance(column)
    values = f"{treated}{percent} instead of {untreated}{percent}"
    if treated == untreated:
        result, values = f"barely change {subject(column)}", f"{treated}{percent} either way"
    verb = "is predicted to" if effect.supported[cell] and not low < 0 < high else "might"
    split = " The models disagree on the direction." if low < 0 < high else ""
    return answer(
        f"{treatment} {verb} ", strong(result), f" {when}: ", tag("span", f"{values}.", style="ctp-whole"), split
    )


def effects_table(outlook: Outlook, stop: int, names: list[str]) -> Markup:
    if not names:
        return Markup()
    rows = []
    for name in names:
        column = outlook.case.schema.columns[name]
        label = strong(column.label) if name == outlook.outcome else column.label
        rows.append(_row(outlook, join(label, " ", quiet(wording.unit(column))), outlook.sweep, stop, column))
    at = f"At {wording.moment(outlook.asked, outlook.case.schema.time_unit)}"
    part = f" ({len(names)} of {len(outlook.affected)} affected features)" * (len(names) < len(outlook.affected))
    return table([at + part, *HEADER], rows)


def comparison(outlook: Outlook) -> Markup:
    """The outcome under each pinned scenario."""
    assert outlook.pinned is not None
    schema, column = outlook.case.schema, outlook.case.schema.columns[outlook.outcome]
    rows = []
    for place, steps in enumerate(outlook.question.pins):
        name = join(tag("span", PIN_NAMES[place], style=f"ctp-pin ctp-pin-{place}"), " ", described(steps, schema))
        buttons = Markup(
            f'<button data-pick="edit {place}" aria-label="Open scenario {PIN_NAMES[place]}">Open</button> · '
            f'<button data-pick="drop {place}" aria-label="Unpin scenario {PIN_NAMES[place]}">Unpin</button>'
        )
        rows.append([*_row(outlook, name, outlook.pinned, place, column), buttons])
    at = wording.moment(outlook.asked, schema.time_unit)
    return table([f"{wording.titled(column)} at {at}", *HEADER, "Scenario"], rows)


def coverage(outlook: Outlook, stop: int) -> Markup:
    if _is_covered(outlook, stop):
        return tag("p", "✓ This scenario stays within what the cohort has shown.", style="ctp-covered")
    return caution(strong("Outside the data. "), " ".join(_reasons(outlook, stop)))


def further_notes(outlook: Outlook) -> Markup:
    """What else the engine has to say, beyond the reasons given with the answer."""
    said = [] if _is_covered(outlook, outlook.chosen) else _reasons(outlook, outlook.chosen)
    rest = [text for text in outlook.sweep.effects[outlook.chosen].notes if text not in said]
    return caution(" ".join(rest)) if rest else Markup()


def _is_covered(outlook: Outlook, stop: int) -> bool:
    shown = [outlook.places[name] for name in (*outlook.affected, *outlook.treated) if name in outlook.places]
    return bool(outlook.sweep.effects[stop].supported[: outlook.row + 1, shown].all())


def _reasons(outlook: Outlook, stop: int) -> list[str]:
    """The first reason that holds even without treatment, and the first that the treatment brings."""
    general = outlook.sweep.untreated.notes
    return [*general[:1], *[text for text in outlook.sweep.effects[stop].notes if text not in general][:1]]


def unlinked(outlook: Outlook) -> Markup:
    columns = outlook.case.schema.columns
    rest = [columns[name].label for name in outlook.places if name not in (*outlook.affected, *outlook.treated)]
    causes = wording.listed([columns[name].label for name in outlook.treated])
    return note(no_link(causes, wording.listed(rest, 6).replace(" and ", " or "))) if rest else Markup()


def hindsight(outlook: Outlook) -> Markup:
    """How the hidden visits fell against the untreated forecast."""
    case, untreated = outlook.case, outlook.sweep.untreated
    later = slice(len(case.seen.times), None)
    names = [name for name in outlook.places if case.schema.columns[name].kind != "yes_no"]
    if not case.hidden or not names or untreated.low is None or untreated.high is None:
        return Markup()
    cells = np.searchsorted(outlook.times, case.visits.times[later])[:, None], [outlook.places[n] for n in names]
    values = np.column_stack([case.measured(name)[later] for name in names])
    inside = int(((untreated.low[cells] <= values) & (values <= untreated.high[cells])).sum())
    return note(
        strong(f"{inside} of {int(np.isfinite(values).sum())} hidden measurements"),
        " fell inside the untreated forecast's measurement range. About 9 in 10 should.",
    )


def cells(
    column: Column, members: int, untreated: float, treated: float, low: float, high: float, agreeing: int
) -> list[object]:
    """The figures under `HEADER`."""
    *courses, difference, bounds = figures(column, untreated, treated, low, high)
    return [*courses, strong(difference), bounds, f"{agreeing} of {members}" if low or high else "–"]


def _row(outlook: Outlook, name: Markup, sweep: Sweep, scenario: int, column: Column) -> list[object]:
    effect, cell = sweep.effects[scenario], (outlook.row, outlook.places[column.name])
    assert effect.agreeing is not None
    arrays = (sweep.untreated.mean, sweep.treated[scenario].mean, effect.min, effect.max, effect.agreeing)
    shown = cells(column, outlook.case.study.model.members, *(array[cell].item() for array in arrays))
    return [name if effect.supported[cell] else join(name, " ", OUTSIDE), *shown]
