"""A drawing with its legend, for the page or for a file."""

from dataclasses import dataclass

from markupsafe import Markup

from ..blocks import join, tag

PAPER = "var(--st-background-color, #fff)"
SMALLEST_SCALE = 0.72  # below it text cannot be read, so the picture scrolls


@dataclass(frozen=True)
class Picture:
    body: str
    width: float
    height: float
    keys: list[tuple[str, str]]  # a sample that fits 44 by 18 pixels, and its meaning
    alt: str
    clickable: bool

    def markup(self) -> Markup:
        drawing = Markup(
            f'<div class="ctp-canvas" tabindex="0"><svg viewBox="0 0 {self.width:.0f} {self.height:.0f}" '
            f'role="{"group" if self.clickable else "img"}" aria-label="{self.alt}" style="width:100%;'
            f'max-width:{self.width:.0f}px;min-width:{self.width * SMALLEST_SCALE:.0f}px">{self.body}</svg></div>'
        )
        keys = (
            tag("span", Markup(f'<svg width="44" height="18" aria-hidden="true">{sample}</svg>'), text)
            for sample, text in self.keys
        )
        return join(tag("div", *keys, style="ctp-legend"), drawing)

    def file(self) -> str:
        width, height = max(self.width, 340), self.height + 22 * len(self.keys) + 14
        legend = "".join(
            f'<g transform="translate(14 {self.height + 22 * row:.0f})">{sample}'
            f'<text x="52" y="13" font-size="13" fill="currentColor">{text}</text></g>'
            for row, (sample, text) in enumerate(self.keys)
        )
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" color="#1c2430" '
            'font-family="Helvetica, Arial, sans-serif"><rect width="100%" height="100%" fill="#fff"/>'
            f"{self.body}{legend}</svg>"
        ).replace(PAPER, "#fff")
