"""Users' text stays text. Streamlit's labels, captions and alerts read Markdown; Plotly's labels read HTML."""

import re
from html import escape

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Links, e-mail addresses and emoji codes are found after the backslashes are gone; a word joiner breaks them unseen.
_FOUND_LATE = re.compile(r":(?=\S)|@|www(?=\.)", re.IGNORECASE)


def markdown(text: object) -> str:
    joined = _FOUND_LATE.sub("\\g<0>\u2060", " ".join(str(text).split()))
    return _PUNCTUATION.sub(r"\\\g<0>", joined)


def html(text: object) -> str:
    return escape(str(text))


def plotly(text: object) -> str:
    """Also safe inside a hover template, where `%{` would start a field."""
    return escape(str(text), quote=False).replace("%{", "%&#123;")
