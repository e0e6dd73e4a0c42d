"""A graph drawn in layers, as SVG."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from markupsafe import Markup, escape

from ctp_engine import Model
from ctp_engine.plots import CONTRAST, TREATED, UNTREATED, Edge, LayeredLayout, layered

from .canvas import PAPER, Picture
from .links import Link, label, legend_links, pick_attributes

Point = complex  # x + iy, so that turning and scaling are one product
MARGIN = 14
GAP = 62  # between layers
LETTER = 6.9  # the mean width of one, in pixels
LOOKS = {"treated": "Treated", "reached": "Can be reached from it", "outcome": "Outcome"}


@dataclass(frozen=True)
class Diagram:
    model: Model
    nodes: set[str]
    links: list[Link]
    room: tuple[int, int]  # it runs across or down, whichever fits this better
    looks: Mapping[str, str] = field(default_factory=dict)  # node -> one of LOOKS, or "chosen"
    lit: set[Edge] | None = None  # if given, all other links fade
    clickable: bool = False

    def markup(self) -> Markup:
        return self.picture().markup()

    def picture(self) -> Picture:
        _, width, height = self._frame
        paths = self._paths()
        order = sorted(self.links, key=lambda link: self.lit is not None and link.ends in self.lit)
        body = "".join([*(self._link(link, *paths[link.ends]) for link in order), *map(self._node, sorted(self.nodes))])
        keys = [(stroke(link, "M2 9H34", 42 + 9j, 1, 20 + 9j), text) for link, text in legend_links(self.links)]
        keys.insert(2, (f'<path d="M2 9L42 5.5v7z" fill="{UNTREATED}"/>', "Thicker is stronger"))
        present = set(self.looks.values())
        keys += [(_box(22 + 9j, 30, 14, look, "feature"), text) for look, text in LOOKS.items() if look in present]
        if self.nodes & self.model.schema.events.keys():
            keys.append((_box(22 + 9j, 30, 14, "", "event"), "Event"))
        return Picture(body, width, height, keys, "The causal graph, from causes to effects", self.clickable)

    @cached_property
    def _lines(self) -> dict[str, list[str]]:
        return {
            name: textwrap.wrap(label(self.model, name), 16, max_lines=2, placeholder="…") or [""]
            for name in self.nodes
        }

    @cached_property
    def _size(self) -> tuple[float, float]:
        longest = max(len(line) for lines in self._lines.values() for line in lines)
        return max(longest * LETTER + 20, 44), 12 + 15 * max(map(len, self._lines.values()))

    @cached_property
    def _arranged(self) -> tuple[LayeredLayout, bool, float]:
        """The layout, whether it runs down, and the distance from layer to layer."""
        edges = frozenset(link.ends for link in self.links if link.kind != "near")
        (width, height), (room_width, room_height) = self._size, self.room
        across, down = layered(edges, height + 20), layered(edges, width + 16)
        fits_across = min(room_width / (across.layers * (width + GAP) or 1), 1.5 * room_height / (across.breadth or 1))
        fits_down = min(room_width / (down.breadth or 1), 1.5 * room_height / (down.layers * (height + GAP) or 1))
        if fits_across >= min(fits_down, 1):
            return across, False, width + max(GAP, min(2 * GAP, room_width / max(across.layers, 1) - width))
        return down, True, height + min(GAP, max(0.7 * GAP, room_height / down.layers - height))

    def _point(self, layer: float, offset: float) -> Point:
        _, down, pitch = self._arranged
        along = layer * pitch + self._size[down] / 2
        return (complex(offset, along) if down else complex(along, offset)) + complex(MARGIN, MARGIN)

    @cached_property
    def _frame(self) -> tuple[dict[str, Point], float, float]:
        """The nodes' centres and the picture's size. Nodes without a link stand in rows at the bottom."""
        layout, down, pitch = self._arranged
        (width, height), length = self._size, max((layout.layers - 1) * pitch + self._size[down], 0)
        right, bottom = (layout.breadth, length) if down else (length, layout.breadth)
        centres = {name: self._point(*position) for name, position in layout.positions.items()}
        loose = sorted(self.nodes - set(centres))
        per_row = max(int(max(right, self.room[0] - 2 * MARGIN) // (width + 12)), 1)
        for position, name in enumerate(loose):
            row, column = divmod(position, per_row)
            corner = complex(MARGIN + column * (width + 12), MARGIN + bottom + 12 + row * (height + 12))
            centres[name] = corner + complex(width, height) / 2
        right = max(right, min(len(loose), per_row) * (width + 12) - 12)
        return centres, right + 2 * MARGIN, bottom + math.ceil(len(loose) / per_row) * (height + 12) + 2 * MARGIN

    def _paths(self) -> dict[Edge, tuple[str, Point, Point, Point]]:
        """For each link: its path, its tip, the direction at its tip, and its middle."""
        layout, down, _ = self._arranged
        forward, sideways = (1j, 1) if down else (1, 1j)
        half = forward * self._size[down] / 2
        meeting = defaultdict(list)  # links that share a side of a node are spread along it, in the order they arrive
        for edge, route in sorted(layout.routes.items()):
            meeting[route[0], 0].append((route[1][1], edge))
            meeting[route[-1], -1].append((route[-2][1], edge))
        port = {}
        for (_, end), arrivals in meeting.items():
            apart = min(15, (self._size[not down] - 8) / len(arrivals))
            for position, (_, edge) in enumerate(sorted(arrivals)):
                port[edge, end] = (position - (len(arrivals) - 1) / 2) * apart * sideways

        paths = {link.ends: self._arc(link) for link in self.links if link.kind == "near"}
        for edge, route in layout.routes.items():
            centres = [self._point(*position) for position in route]
            points = [centres[0] + half + port[edge, 0], centres[-1] - half + port[edge, -1]]
            points[1:1] = [centre + side * half for centre in centres[1:-1] for side in (-1, 1)]
            heading = forward
            if layout.positions[edge[0]] != route[0]:
                points, heading = points[::-1], -forward
            tip = points[-1] - 2 * heading
            points[-1] = tip - 8 * heading
            pull = [heading * ((b - a) / heading).real / 2 for a, b in pairwise(points)]
            curves = (f"C{_xy(a + p)} {_xy(b - p)} {_xy(b)}" for (a, b), p in zip(pairwise(points), pull, strict=True))
            middle = (points[len(points) // 2 - 1] + points[len(points) // 2]) / 2
            paths[edge] = (f"M{_xy(points[0])}{''.join(curves)}", tip, heading, middle)
        return paths

    def _arc(self, link: Link) -> tuple[str, Point, Point, Point]:
        """A near miss has no lane: it bows from node to node, so that it moves nothing."""
        centres, width, height = self._frame
        cause, effect = centres[link.cause], centres[link.effect]
        bow = (cause + effect) / 2 + (effect - cause) / abs(effect - cause) * 1j * max(abs(effect - cause) / 4, 60)
        bow = complex(min(max(bow.real, 0), width), min(max(bow.imag, 0), height))

        def border(centre: Point) -> Point:
            away = bow - centre
            return centre + away / max(
                abs(away.real) / (self._size[0] / 2 + 2), abs(away.imag) / (self._size[1] / 2 + 2)
            )

        start, tip = border(cause), border(effect)
        heading = (effect - bow) / abs(effect - bow)
        return f"M{_xy(start)}Q{_xy(bow)} {_xy(tip - 8 * heading)}", tip, heading, (start + 2 * bow + tip) / 4

    def _link(self, link: Link, path: str, tip: Point, heading: Point, middle: Point) -> str:
        text = link.described(self.model)
        faded = ' opacity="0.22"' if self.lit is not None and link.ends not in self.lit else ""
        button = pick_attributes(link.ends, text) if self.clickable else ""
        return (
            f'<g class="ctp-link" data-kind="{link.kind}" {button}{faded}><title>{escape(text)}</title>'
            f'<path class="ctp-halo" d="{path}" fill="none" stroke="transparent" stroke-width="12"/>'
            f"{stroke(link, path, tip, heading, middle)}</g>"
        )

    def _node(self, name: str) -> str:
        centre, lines, look = self._frame[0][name], self._lines[name], self.looks.get(name, "")
        text = escape(label(self.model, name))
        ink = "#fff" if look in ("treated", "chosen") else "currentColor"
        rows = " ".join(
            f'<text x="{centre.real:.1f}" y="{centre.imag + 4.5 + 15 * (row - (len(lines) - 1) / 2):.1f}" fill="{ink}" '
            f'text-anchor="middle" font-size="13.5">{escape(line)}</text>'
            for row, line in enumerate(lines)
        )
        button = pick_attributes([name], label(self.model, name)) if self.clickable else ""
        box = _box(centre, *self._size, look, self.model.graph.nodes[name]["role"])
        return f'<g class="ctp-node" data-look="{look}" {button}><title>{text}</title>{box}{rows}</g>'


def stroke(link: Link, path: str, tip: Point, heading: Point, middle: Point) -> str:
    """A link's line and head: a bar if it lowers, or else an arrow. One that the user gave carries a diamond."""
    paint = f'stroke="{link.colour}" stroke-linecap="round" stroke-linejoin="round"'
    wing, base = (3.5 + link.width / 2) * heading * 1j, tip - 9 * heading
    if link.direction != "lowers":
        head = f'<path d="M{_xy(tip)}L{_xy(base + wing)}L{_xy(base - wing)}z" fill="{link.colour}"/>'
    else:
        bar = tip - 2 * heading
        head = f'<path d="M{_xy(base)}L{_xy(bar)}M{_xy(bar + wing)}L{_xy(bar - wing)}" {paint} stroke-width="2.4"/>'
    line = f'<path d="{path}" fill="none" {paint} stroke-width="{link.width:.1f}" stroke-dasharray="{link.dashes}"/>'
    marks = f'<g opacity="{link.opacity:.2f}">{line}{head}</g>'
    if link.kind == "required":
        marks += f'<path d="M{_xy(middle - 6)}l6-6 6 6-6 6z" style="fill:{PAPER}" {paint} stroke-width="2"/>'
    if link.tag:
        marks += (
            f'<text x="{middle.real:.1f}" y="{middle.imag + 4:.1f}" text-anchor="middle" font-size="12" '
            'font-weight="600" fill="currentColor" paint-order="stroke" '
            f'style="stroke:{PAPER};stroke-width:5px">{link.tag}</text>'
        )
    return marks


def _box(centre: Point, width: float, height: float, look: str, role: str) -> str:
    shape = (
        f'x="{centre.real - width / 2:.1f}" y="{centre.imag - height / 2:.1f}" width="{width:.1f}" height="{height}" '
        f'rx="{ {"feature": 7, "event": 7, "static": 0}.get(role, height / 2) }"'
    )
    fill, opacity = {"treated": ("#1a63b8", 1), "chosen": ("#1a63b8", 1), "": (UNTREATED, 0.08)}.get(
        look, (TREATED, 0.2)
    )
    outline = 'stroke="currentColor" stroke-width="2.4"' if look == "outcome" else f'stroke="{fill}"'
    dashes = ' stroke-dasharray="4 3"' if role == "hidden" else ""
    if role == "event" and not look:
        fill, opacity, outline = CONTRAST, 0.14, f'stroke="{CONTRAST}" stroke-width="1.6"'
    return (
        f'<rect {shape} style="fill:{PAPER}"/><rect {shape} fill="{fill}" fill-opacity="{opacity}" {outline}{dashes}/>'
    )


def _xy(point: Point) -> str:
    return f"{point.real:.1f} {point.imag:.1f}"
