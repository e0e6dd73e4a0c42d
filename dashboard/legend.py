"""Legends that stand outside their charts."""

from markupsafe import Markup

from ctp_engine.plots import CONTRAST

from .blocks import tag


def key(text: str, colour: str, dashes: str = "none", width: float = 2.2, mark: str = "line") -> Markup:
    """An entry of a legend that stands outside its charts."""
    stroke = f'<path d="M1 8H27" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}"/>'
    samples = {
        "line": stroke,
        "band": f'<rect y="2" width="28" height="12" fill="{colour}" opacity="0.2"/>{stroke}',
        "hatching": f'<path d="M0 15L13 1M8 15L21 1M16 15L28 2" stroke="{CONTRAST}" opacity="0.5"/>{stroke}',
        "dot": f'<circle cx="20" cy="8" r="3.5" fill="{colour}"/>',
        "ring": f'<circle cx="20" cy="8" r="4" fill="none" stroke="{colour}" stroke-width="1.5"/>',
        "cross": f'<path d="M1 8H27M10 4l8 8m0-8l-8 8" stroke="{colour}" stroke-width="1.3"/>',
    }
    return tag("span", Markup(f'<svg width="28" height="16" aria-hidden="true">{samples[mark]}</svg>'), text)
