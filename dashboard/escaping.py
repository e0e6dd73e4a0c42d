"""Users' text stays text in Streamlit's labels, captions and alerts, which read a Markdown dialect of their own."""

import re

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Links, e-mail addresses and emoji codes are found after the backslashes are gone; a word joiner breaks them unseen.
_FOUND_LATE = re.compile(r":(?=\S)|@|www(?=\.)", re.IGNORECASE)


def markdown(text: object) -> str:
    joined = _FOUND_LATE.sub("\\g<0>\u2060", " ".join(str(text).split()))
    return _PUNCTUATION.sub(r"\\\g<0>", joined)
