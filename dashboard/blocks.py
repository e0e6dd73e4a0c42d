"""The page's typography as HTML: a title, the answer, notes, figures and tables. Plain strings are escaped."""

from collections.abc import Iterable, Sequence

import streamlit as st
from markupsafe import Markup, escape


def join(*parts: object) -> Markup:
    return Markup(_escaped(parts))


def tag(name: str, *parts: object, style: str = "") -> Markup:
    """An element around the parts; `style` names its classes in style.css."""
    classes = f' class="{style}"' if style else ""
    return Markup(f"<{name}{classes}>{_escaped(parts)}</{name}>")


def strong(text: object) -> Markup:
    return tag("strong", text)


def quiet(text: object) -> Markup:
    return tag("span", text, style="ctp-quiet")


def pick_button(pick: object, text: object) -> Markup:
    """A button that reports `pick`, within `live.clickable`."""
    return Markup('<button data-pick="{}">{}</button>').format(pick, text)


def title(text: str, subtitle: object = "") -> Markup:
    return tag("div", tag("h1", text), tag("p", subtitle) if subtitle else "", style="ctp-title")


def heading(text: object) -> Markup:
    return tag("h2", text, style="ctp-heading")


def answer(*parts: object) -> Markup:
    """The sentence that a page exists to give."""
    return tag("p", *parts, style="ctp-answer")


def card(*parts: object) -> Markup:
    """The tinted box that holds a page's answer."""
    return tag("div", *parts, style="ctp-card")


def note(*parts: object) -> Markup:
    return tag("p", *parts, style="ctp-note")


def caution(*parts: object) -> Markup:
    return tag("p", *parts, style="ctp-caution")


def cautions(sentences: Sequence[str]) -> Markup:
    """All of them in one caution; nothing if there is none."""
    return caution(" ".join(sentences)) if sentences else Markup()


def bullets(items: Iterable[object]) -> Markup:
    return tag("ul", *(tag("li", item) for item in items), style="ctp-list")


def figures(pairs: Iterable[tuple[object, object]]) -> Markup:
    """A row of tiles, each a (figure, what it is) pair."""
    tiles = (tag("div", strong(figure), quiet(meaning)) for figure, meaning in pairs)
    return tag("div", *tiles, style="ctp-figures")


def table(header: Sequence[object], rows: Iterable[Sequence[object]], text_columns: int = 1) -> Markup:
    """A table whose first columns hold words and whose others hold right-aligned figures."""

    def line(cells: Sequence[object], cell: str) -> Markup:
        return tag("tr", *(tag(cell, v, style="ctp-figure" if i >= text_columns else "") for i, v in enumerate(cells)))

    body = tag("table", tag("thead", line(header, "th")), tag("tbody", *(line(row, "td") for row in rows)))
    return Markup(f'<div class="ctp-table" tabindex="0">{body}</div>')


def write(*parts: object) -> None:
    if html := join(*parts):
        st.html(html)


def _escaped(parts: Iterable[object]) -> str:
    """`Markup.join` would copy every part twice, and a page has thousands."""
    return "".join([part if isinstance(part, Markup) else escape(part) for part in parts])
