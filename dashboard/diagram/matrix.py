"""A graph as a matrix: a row per cause and a column per effect. It stays readable where lines would not."""

import re

from markupsafe import escape

from ctp_engine import Model
from ctp_engine.plots import GRID

from .canvas import Picture
from .drawing import LETTER
from .links import OUTSIDE_GRAPH, Link, label, legend_links, pick_attributes

LONGEST_LABEL = 24


def matrix(model: Model, nodes: set[str], links: list[Link], chosen: tuple[str, ...]) -> Picture:
    roles = dict(model.graph.nodes(data="role"))
    causes = sorted(nodes, key=lambda name: (roles[name] != "feature", _naturally(label(model, name))))
    effects = [name for name in causes if roles[name] in ("feature", "event")]
    causes = [name for name in causes if roles[name] != "event"]
    cell = 30 if len(effects) <= 16 else 20 if len(effects) <= 30 else 16
    names = {name: _shortened(label(model, name)) for name in nodes}
    edge = max(max(map(len, names.values())) * LETTER + 12, 62)
    row = {name: edge + position * cell for position, name in enumerate(causes)}
    column = {name: edge + position * cell for position, name in enumerate(effects)}
    right, bottom = edge + len(effects) * cell, edge + len(causes) * cell

    rules = [f"M{edge} {y}H{right}" for y in (*row.values(), bottom)]
    rules += [f"M{x} {edge}V{bottom}" for x in (*column.values(), right)]
    parts = [f'<path d="{"".join(rules)}" stroke="{GRID}"/>']
    if chosen and chosen[0] in row:
        parts.append(f'<rect x="0" y="{row[chosen[0]]}" width="{right}" height="{cell}" fill="{GRID}"/>')
    if chosen and chosen[-1] in column:
        parts.append(f'<rect x="{column[chosen[-1]]}" y="0" width="{cell}" height="{bottom}" fill="{GRID}"/>')
    text = 'fill="currentColor" font-size="12.5"'
    parts.append(f'<text y="14" {text} font-weight="600">Effect →<tspan x="0" dy="16">Cause ↓</tspan></text>')
    for name, y in row.items():
        button = pick_attributes([name], label(model, name))
        parts.append(
            f'<text x="{edge - 6}" y="{y + cell / 2 + 4}" text-anchor="end" {text} {button}>{names[name]}</text>'
        )
    for name, x in column.items():
        parts.append(
            f'<text transform="translate({x + cell / 2 + 4} {edge - 6}) rotate(-90)" {text}>{names[name]}</text>'
        )
    for link in links:
        words = link.described(model)
        parts.append(
            f'<g class="ctp-link" data-kind="{link.kind}" '
            f'transform="translate({column[link.effect]} {row[link.cause]})" '
            f"{pick_attributes(link.ends, words)}><title>{escape(words)}</title>{_cell(link, cell)}</g>"
        )

    samples = legend_links(links)
    samples.insert(2, (Link("", "", weight=1.0), "Darker is stronger"))
    tags = sorted({link.tag for link in links} & {"extra", "reversed"})
    samples += [(Link("", "", tag=word), word.capitalize()) for word in tags]
    keys = [(f'<g transform="translate(24 0)">{_cell(link, 18)}</g>', meaning) for link, meaning in samples]
    return Picture("".join(parts), right + 2, bottom + 2, keys, "The causal graph as a matrix", clickable=True)


def _cell(link: Link, size: int) -> str:
    glyphs = {"near": "?", "missing": "M", "hidden": "~", "extra": "E", "reversed": "R"}
    signs = {"raises": "+", "lowers": "−"}
    glyph = glyphs.get(link.kind) or glyphs.get(link.tag) or signs.get(link.direction, "±")
    opacity = 0.0 if link.kind in OUTSIDE_GRAPH else (0.25 + 0.5 * link.weight) * link.opacity
    outlines = {"required": 'stroke="currentColor" stroke-width="1.6"', "learned": ""}
    outline = outlines.get(link.kind, f'stroke="{link.colour}" stroke-dasharray="2 2"')
    return (
        f'<rect class="ctp-halo" width="{size}" height="{size}" fill="none"/>'
        f'<rect x="1" y="1" width="{size - 2}" height="{size - 2}" rx="2" fill="{link.colour}" '
        f'fill-opacity="{opacity:.2f}" {outline}/>'
        f'<text x="{size / 2}" y="{size / 2 + 4}" text-anchor="middle" font-size="12" '
        f'fill="currentColor">{glyph}</text>'
    )


def _shortened(text: str) -> str:
    return escape(text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 1]}…")


def _naturally(text: str) -> str:
    """A sort key that puts x2 before x10."""
    return re.sub(r"\d+", lambda digits: digits.group().zfill(9), text.casefold())
