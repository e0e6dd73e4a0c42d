"""The answer in words and figures: one sentence, a small table, and whether the cohort covers the scenario."""

from collections.abc import Iterable

import numpy as np
from markupsafe import Markup

from ctp_engine import Column, Sweep

from .. import wording
from ..blocks import answer, card, caution, join, note, quiet, strong, table, tag
from . import risk_text
from .question import PIN_NAMES, described
from .what_if import WhatIf

HEADER = ("Untreated", "Treated", "Difference", "Bounds", "What the models say")
OUTSIDE = tag("span", "outside the data", style="ctp-flag")
NOT_NO_EFFECT = "That is not the same as no effect."
FIRST_ROWS = 3


def change_unit(column: Column) -> str:
    return "percentage points" if column.is_chance else column.unit


def change_title(column: Column) -> str:
    """For the axis along which a change is drawn."""
    return f"Change in {column.label}" + (f" ({unit})" if (unit := change_unit(column)) else "")


def subject(column: Column) -> str:
    chance = "risk" if column.role == "event" else "chance"
    return f"the {chance} of {column.label}" if column.is_chance else column.label


def figures(
    column: Column, untreated: float, treated: float, low: float, high: float, shared: int | None = None
) -> tuple[str, str, str, str]:
    """Both courses, their difference and its bounds, so that they add up as printed.

    The difference is that of the rounded courses, and the bounds are rounded outwards, so they still contain it. In a
    ranking, whose rows have `shared` decimals, it is the difference that is rounded, so that the order shows.
    """
    decimals, factor = wording.digits(column, treated - untreated) if shared is None else shared, column.factor
    before, after = (round(float(value) * factor, decimals) for value in (untreated, treated))
    after = after if shared is None else before + round(float(treated - untreated) * factor, decimals)
    ends = wording.rounded_outwards(low, high, column.factor, decimals)
    return (
        wording.number(before, decimals),
        wording.number(after, decimals),
        wording.number(after - before, decimals, signed=True),
        " to ".join(wording.number(end, decimals, signed=True) for end in ends),
    )


def shared_decimals(column: Column, effects: Iterable[float]) -> int:
    """For a table of one outcome: enough to show its largest effect."""
    return wording.digits(column, max(map(abs, effects), default=0.0))


def no_link(causes: str, effect: str) -> Markup:
    ends = (strong(causes), " to ", strong(effect))
    return join("No sign of an effect. No link was found in this cohort from ", *ends, f". {NOT_NO_EFFECT}")


def meaning(what_if: WhatIf) -> Markup:
    schema = what_if.case.schema
    return note(
        f"The band and the bounds span the lowest to the highest of {what_if.case.study.model.members} models that "
        "all fit the cohort. An effect is likely if they all agree on its direction. "
        "Holding a marker is not a drug dose: it assumes that the value is reached, by whatever "
        "means, with no side effects.",
        " Untreated means that recorded treatments go on as they were." if schema.treatments else "",
        f" {risk_text.MEANING}" if what_if.is_about_event else "",
    )


def summaries(what_if: WhatIf, stops: range, most_rows: int = FIRST_ROWS) -> tuple[list[Markup], Markup]:
    """The answer at each of these stops, and one made of their longest parts, which shows how much room they need."""
    names = what_if.affected[:most_rows]
    parts = [(sentence(what_if, stop), effects_table(what_if, stop, names), coverage(what_if, stop)) for stop in stops]
    return [card(*own) for own in parts], card(*(max(texts, key=len) for texts in zip(*parts, strict=True)))


def sentence(what_if: WhatIf, stop: int) -> Markup:
    if what_if.is_about_event:
        return tag("div", risk_text.sentence(what_if, stop), risk_text.icon_array(what_if, stop), style="ctp-risk")
    schema, question = what_if.case.schema, what_if.question.at_value(what_if.stops[stop])
    column = schema.variables[what_if.outcome]
    if what_if.outcome not in what_if.affected:
        causes = wording.listed([schema.variables[name].label for name in what_if.treated])
        return answer(no_link(causes, column.label if what_if.affected else "any other feature"))
    effect, cell = what_if.sweep.effects[stop], (what_if.row, what_if.positions[column.name])
    mean, low, high = effect.mean[cell], effect.min[cell], effect.max[cell]
    described_as, when = described(question.treatments, schema), f"in {wording.span(question.ahead, schema.time_unit)}"
    if low == high == 0:
        late = min(treatment.delay for treatment in question.treatments) >= question.ahead
        why = "it has not begun to act by then" if late else "it changes nothing that leads there"
        if not late and any(each.condition or each.how in ("below", "above") for each in question.treatments):
            why = "no model passes the level in time to change it"
        return answer(f"{described_as} leaves ", strong(subject(column)), f" as it would be {when}: {why}.")
    assert effect.finding is not None
    if effect.finding[cell] != "likely":
        is_unclear = effect.finding[cell] == "unclear"
        verb, finding = ("has", "an unclear effect") if is_unclear else ("shows", "no sign of an effect")
        size = _possible_size(column, low, high)
        return answer(f"{described_as} {verb} ", strong(f"{finding} on {subject(column)}"), f" {when}: {size}.")
    courses = (one.mean[cell] for one in (what_if.sweep.untreated, what_if.sweep.treated[stop]))
    untreated, treated, difference, _ = figures(column, next(courses), next(courses), low, high)
    size = f"{difference.lstrip('+−')} {change_unit(column)}".rstrip()
    result = f"{'lower' if mean < 0 else 'raise'} {subject(column)} by {size}"
    percent = "%" * column.is_chance
    values = f"{treated}{percent} instead of {untreated}{percent}"
    if treated == untreated:
        result, values = f"barely change {subject(column)}", f"{treated}{percent} either way"
    verb = "is likely to" if effect.supported[cell] else "might"
    return answer(f"{described_as} {verb} ", strong(result), f" {when}: ", tag("span", f"{values}.", style="ctp-whole"))


def _possible_size(column: Column, low: float, high: float) -> str:
    """Of an effect whose bounds include 0."""
    decimals = wording.digits(column, max(-low, high))
    fall, rise = (
        f"{wording.number(abs(end), decimals)} {change_unit(column)}".rstrip()
        for end in wording.rounded_outwards(low, high, column.factor, decimals)
    )
    if low and high:
        return f"from a fall of {fall} to a rise of {rise}"
    return "from no change to " + (f"a fall of {fall}" if low else f"a rise of {rise}")


def effects_table(what_if: WhatIf, stop: int, names: list[str]) -> Markup:
    if not names:
        return Markup()
    rows = []
    for name in names:
        column = what_if.case.schema.variables[name]
        label = strong(column.label) if name == what_if.outcome else column.label
        rows.append(_row(what_if, join(label, " ", quiet(wording.unit(column))), what_if.sweep, stop, column))
    at = f"At {wording.moment(what_if.asked, what_if.case.schema.time_unit)}"
    part = f" ({len(names)} of {len(what_if.affected)} affected)" * (len(names) < len(what_if.affected))
    return table([at + part, *HEADER], rows)


def comparison(what_if: WhatIf) -> Markup:
    """The outcome under each pinned scenario."""
    assert what_if.pinned is not None
    schema, column = what_if.case.schema, what_if.case.schema.variables[what_if.outcome]
    cell, rows = (what_if.row, what_if.positions[column.name]), []
    shared = shared_decimals(column, [effect.mean[cell] for effect in what_if.pinned.effects])
    for position, treatments in enumerate(what_if.question.pins):
        name = join(
            tag("span", PIN_NAMES[position], style=f"ctp-pin ctp-pin-{position}"), " ", described(treatments, schema)
        )
        buttons = Markup(
            f'<button data-pick="edit {position}" aria-label="Open scenario {PIN_NAMES[position]}">Open</button> · '
            f'<button data-pick="drop {position}" aria-label="Unpin scenario {PIN_NAMES[position]}">Unpin</button>'
        )
        rows.append([*_row(what_if, name, what_if.pinned, position, column, shared), buttons])
    at = wording.moment(what_if.asked, schema.time_unit)
    return table([f"Pinned: {wording.titled(column)} at {at}", *HEADER, "Scenario"], rows)


def coverage(what_if: WhatIf, stop: int) -> Markup:
    if _is_covered(what_if, stop):
        return tag(
            "p",
            f"✓ This {'risk' if what_if.is_about_event else 'scenario'} stays within what the cohort has shown.",
            style="ctp-covered",
        )
    return caution(strong("Outside the data. "), " ".join(_reasons(what_if, stop)))


def further_notes(what_if: WhatIf) -> Markup:
    """What else the engine has to say, beyond the reasons given with the answer."""
    said = [] if _is_covered(what_if, what_if.chosen) else _reasons(what_if, what_if.chosen)
    rest = [text for text in what_if.sweep.effects[what_if.chosen].notes if text not in said]
    return caution(" ".join(rest)) if rest else Markup()


def _is_covered(what_if: WhatIf, stop: int) -> bool:
    """A risk stays covered after the markers' courses have faded, which most patients no longer live to have."""
    names = [what_if.outcome] if what_if.is_about_event else [*what_if.affected, *what_if.treated]
    shown = [what_if.positions[name] for name in names if name in what_if.positions]
    return bool(what_if.sweep.effects[stop].supported[: what_if.row + 1, shown].all())


def _reasons(what_if: WhatIf, stop: int) -> list[str]:
    """The first reason that holds even without treatment, and the first that the treatment brings."""
    general = what_if.sweep.untreated.notes
    return [*general[:1], *[text for text in what_if.sweep.effects[stop].notes if text not in general][:1]]


def unlinked(what_if: WhatIf) -> Markup:
    columns = what_if.case.schema.variables
    rest = [columns[name].label for name in what_if.positions if name not in (*what_if.affected, *what_if.treated)]
    causes = wording.listed([columns[name].label for name in what_if.treated])
    return note(no_link(causes, wording.listed(rest, 6).replace(" and ", " or "))) if rest else Markup()


def hidden_visits_note(what_if: WhatIf) -> Markup:
    """How the hidden visits fell against the untreated forecast."""
    case, untreated = what_if.case, what_if.sweep.untreated
    later = slice(len(case.seen.times), None)
    names = [name for name in what_if.positions if case.schema.variables[name].kind != "yes_no"]
    if not case.hidden or not names or untreated.low is None or untreated.high is None:
        return Markup()
    cells = np.searchsorted(what_if.times, case.visits.times[later])[:, None], [what_if.positions[n] for n in names]
    values = np.column_stack([case.measured(name)[later] for name in names])
    inside = int(((untreated.low[cells] <= values) & (values <= untreated.high[cells])).sum())
    return note(
        strong(f"{inside} of {int(np.isfinite(values).sum())} hidden measurements"),
        " fell inside the untreated forecast's measurement range. About 9 in 10 should.",
    )


def cells(
    column: Column,
    members: int,
    untreated: float,
    treated: float,
    low: float,
    high: float,
    agreeing: int,
    finding: str,
    shared: int | None = None,
) -> list[object]:
    """The figures under `HEADER`."""
    *courses, difference, bounds = figures(column, untreated, treated, low, high, shared)
    said = "no sign of an effect" if finding == "no sign" else f"{finding}: {agreeing} of {members} agree"
    return [*courses, strong(difference), bounds, said]


def _row(
    what_if: WhatIf, name: Markup, sweep: Sweep, scenario: int, column: Column, shared: int | None = None
) -> list[object]:
    effect, cell = sweep.effects[scenario], (what_if.row, what_if.positions[column.name])
    assert effect.agreeing is not None
    assert effect.finding is not None
    arrays = (
        sweep.untreated.mean,
        sweep.treated[scenario].mean,
        effect.min,
        effect.max,
        effect.agreeing,
        effect.finding,
    )
    untreated, treated, low, high, agreeing, finding = (array[cell].item() for array in arrays)
    shown = cells(column, what_if.case.study.model.members, untreated, treated, low, high, agreeing, finding, shared)
    return [name if effect.supported[cell] else join(name, " ", OUTSIDE), *shown]
