"""The answer in words and figures: one sentence, a small table, and whether the cohort covers the scenario."""

import numpy as np

from ctp_engine.cohort.column import Column
from ctp_engine.whatif.answers import Sweep

from .. import wording
from ..blocks import Markup, answer, caution, join, note, quiet, strong, table, tag
from .case import Outlook
from .question import PIN_NAMES, described

HEADER = ("Untreated", "Treated", "Difference", "Bounds", "Models that agree")
OUTSIDE = tag("span", "outside the data", style="ctp-flag")
NOT_NO_EFFECT = "That is not the same as no effect."


def change_unit(column: Column) -> str:
    return "percentage points" if wording.is_chance(column) else column.unit


def subject(column: Column) -> str:
    return f"the chance of {column.label}" if wording.is_chance(column) else column.label


def change(column: Column, mean: float, low: float, high: float) -> tuple[str, str]:
    """A difference and its bounds, with the same decimals."""
    decimals = wording.digits(column, mean)
    shown = [wording.number(value * wording.factor(column), decimals, signed=True) for value in (mean, low, high)]
    return shown[0], f"{shown[1]} to {shown[2]}"


def no_link(causes: str, effect: str) -> Markup:
    return join("No link was found in this cohort from ", strong(causes), " to ", strong(effect), f". {NOT_NO_EFFECT}")


def meaning(outlook: Outlook) -> Markup:
    schema = outlook.case.schema
    return note(
        f"The band and the bounds span the lowest to the highest of {outlook.case.study.model.members} models that "
        "all fit the cohort. Holding a marker is not a drug dose: it assumes that the value is reached, by whatever "
        "means, with no side effects.",
        " Untreated means that recorded treatments go on as they were." if schema.treatments else "",
    )


def summaries(outlook: Outlook, stops: range, most_rows: int | None = None) -> list[Markup]:
    """The answer at each of these stops. All take the same room, so that the charts below stay still in a drag."""
    parts = [(sentence(outlook, stop), coverage(outlook, stop)) for stop in stops]
    longest = [tag("div", max(texts, key=len), style="ctp-spacer") for texts in zip(*parts, strict=True)]
    return [
        join(
            tag("div", words, longest[0], style="ctp-steady"),
            effects_table(outlook, stop, most_rows),
            tag("div", covered, longest[1], style="ctp-steady"),
        )
        for stop, (words, covered) in zip(stops, parts, strict=True)
    ]


def sentence(outlook: Outlook, stop: int) -> Markup:
    schema, question = outlook.case.schema, outlook.question.at_value(outlook.stops[stop])
    column = schema.columns[outlook.outcome]
    if outlook.outcome not in outlook.affected:
        causes = wording.listed([schema.columns[name].label for name in outlook.treated])
        return answer(no_link(causes, column.label if outlook.affected else "any other feature"))
    effect, cell = outlook.sweep.effects[stop], (outlook.row, outlook.places[column.name])
    mean, low, high = effect.mean[cell], effect.min[cell], effect.max[cell]
    treatment, when = described(question.steps, schema), f"{wording.span(question.ahead, schema.time_unit)} ahead"
    if low == high == 0:
        late = min(step.delay for step in question.steps) >= question.ahead
        why = "it has not begun to act by then" if late else "it changes nothing that leads there"
        return answer(f"{treatment} leaves ", strong(subject(column)), f" as it would be {when}: {why}.")
    decimals = wording.digits(column, mean)
    size = f"{wording.number(abs(mean) * wording.factor(column), decimals)} {change_unit(column)}".rstrip()
    result = strong(f"{'lower' if mean < 0 else 'raise'} {subject(column)} by {size}")
    verb = "is predicted to" if effect.supported[cell] and not low < 0 < high else "might"
    treated, untreated = (
        wording.number(one.mean[cell] * wording.factor(column), decimals) + "%" * wording.is_chance(column)
        for one in (outlook.sweep.treated[stop], outlook.sweep.untreated)
    )
    doubt = " The models disagree on the direction." if low < 0 < high else ""
    return answer(f"{treatment} {verb} ", result, f" {when}: {treated} instead of {untreated}.{doubt}")


def effects_table(outlook: Outlook, stop: int, most_rows: int | None = None) -> Markup:
    if not outlook.affected:
        return Markup()
    rows = []
    for name in outlook.affected[:most_rows]:
        column = outlook.case.schema.columns[name]
        label = strong(column.label) if name == outlook.outcome else column.label
        rows.append(_row(outlook, join(label, " ", quiet(wording.unit(column))), outlook.sweep, stop, column))
    return table([f"At {wording.moment(outlook.asked, outlook.case.schema.time_unit)}", *HEADER], rows)


def comparison(outlook: Outlook) -> Markup:
    """The outcome under each pinned scenario."""
    assert outlook.pinned is not None
    schema, column = outlook.case.schema, outlook.case.schema.columns[outlook.outcome]
    rows = []
    for place, steps in enumerate(outlook.question.pins):
        name = join(tag("span", PIN_NAMES[place], style=f"ctp-pin ctp-pin-{place}"), " ", described(steps, schema))
        buttons = Markup(
            f'<button data-pick="edit {place}" aria-label="Open scenario {PIN_NAMES[place]}">Open</button> '
            f'<button data-pick="drop {place}" aria-label="Unpin scenario {PIN_NAMES[place]}">Unpin</button>'
        )
        rows.append([*_row(outlook, name, outlook.pinned, place, column), buttons])
    at = wording.moment(outlook.asked, schema.time_unit)
    return table([f"{wording.titled(column)} at {at}", *HEADER, "Scenario"], rows)


def coverage(outlook: Outlook, stop: int) -> Markup:
    effect = outlook.sweep.effects[stop]
    shown = [outlook.places[name] for name in (*outlook.affected, *outlook.treated) if name in outlook.places]
    if not effect.supported[: outlook.row + 1, shown].all():
        return caution(strong("Outside the data. "), " ".join(effect.notes), " Dotted curves are guesses.")
    if effect.notes:
        return caution(" ".join(effect.notes))
    return note("✓ This scenario stays within what the cohort has shown.")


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
    column: Column, members: int, untreated: float, treated: float, mean: float, low: float, high: float, agreeing: int
) -> list[object]:
    """The figures under `HEADER`."""
    decimals = wording.digits(column, mean)
    courses = [wording.number(value * wording.factor(column), decimals) for value in (untreated, treated)]
    difference, bounds = change(column, mean, low, high)
    return [*courses, strong(difference), bounds, f"{agreeing} of {members}" if mean else "–"]


def _row(outlook: Outlook, name: Markup, sweep: Sweep, scenario: int, column: Column) -> list[object]:
    effect, cell = sweep.effects[scenario], (outlook.row, outlook.places[column.name])
    assert effect.agreeing is not None
    arrays = (sweep.untreated.mean, sweep.treated[scenario].mean, effect.mean, effect.min, effect.max, effect.agreeing)
    figures = cells(column, outlook.case.study.model.members, *(array[cell].item() for array in arrays))
    return [name if effect.supported[cell] else join(name, " ", OUTSIDE), *figures]
