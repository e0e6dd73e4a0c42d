"""Comparing names as people mean them, and quoting them in messages."""

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

__all__ = ["counted", "match_name"]


def fold(text: object) -> str:
    """Text without the differences that people do not mean: letter case and spacing."""
    return unicodedata.normalize("NFC", " ".join(str(text).split())).casefold()


def match_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that is meant: the same one, or else one that differs only in letter case or spacing."""
    names = list(known)
    return name if name in names else next((other for other in names if fold(other) == fold(name)), None)


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: `'a', 'b' and 3 more`."""
    texts = [str(name) for name in names]
    shown = ", ".join(f"'{text[:60]}…'" if len(text) > 60 else f"'{text}'" for text in texts[:most])
    return f"{shown} and {len(texts) - most:,} more" if len(texts) > most else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def significant(number: float, digits: int = 3) -> str:
    """So many significant digits, without an exponent for the numbers of a lab."""
    return f"{float(f'{number:.{digits}g}'):g}"


def hint(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or the list."""
    names = list(known)
    close = get_close_matches(name[:100], names[:2000], n=1)
    return f"Did you mean {quoted(close)}?" if close else f"Choose from {quoted(names, 12)}."
