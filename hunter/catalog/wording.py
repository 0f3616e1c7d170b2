"""Phrases that error messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST_QUOTE = 40


def quote(text: str) -> str:
    """A short, printable part of someone's text, in quotes."""
    shown = "".join(c if c.isprintable() else "?" for c in text[:_LONGEST_QUOTE])
    return f"'{shown}{'...' * (len(text) > _LONGEST_QUOTE)}'"


def nearest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word[:80].lower(), list(known), n=1)), None)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with a leading space, or nothing if no known word is close."""
    match = nearest(word, known)
    return f" Did you mean {match}?" if match else ""


def either(items: Iterable[object]) -> str:
    """As in `1, 2, 4 or 8`."""
    *first, last = map(str, items)
    return f"{', '.join(first)} or {last}" if first else last
