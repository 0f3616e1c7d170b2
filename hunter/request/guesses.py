"""Trying an error's "Did you mean" before anybody is offered it."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from hunter.errors import UsageError

T = TypeVar("T")

_GUESS = re.compile(r" Did you mean (\S+)\?")
_MOST_SLIPS = 3  # in one request


def read_or_guess(read: Callable[[str | Sequence[str]], T], text: str | Sequence[str]) -> T:
    """As `read(text)`, but an error keeps its guess only if the text can be read with that."""
    try:
        return read(text)
    except UsageError as error:
        latest = error
        for _ in range(_MOST_SLIPS):
            if (better := corrected(text, latest)) is None:
                break
            try:
                read(better)
            except UsageError as refusal:
                text, latest = better, refusal
            else:
                raise error from None
        if latest is not error:
            withdraw(error, latest)
        raise


def corrected(text: str | Sequence[str], error: UsageError) -> str | list[str] | None:
    """The text with the error's guess in it. None if there is no guess."""
    guess = _GUESS.search(str(error))
    if not (guess and error.typed):
        return None
    slip = re.compile(rf"(?<![a-wyzA-WYZ0-9_-]){re.escape(error.typed)}(?![\w-])")  # it may follow 2x
    words = [text] if isinstance(text, str) else list(text)
    better = [slip.sub(lambda _: guess[1], word) for word in words]
    if better == words:
        return None
    return better[0] if isinstance(text, str) else better


def withdraw(error: UsageError, refusal: UsageError) -> None:
    """Say why the guess would not help, unless that quotes what was typed, which may be secret."""
    why = _GUESS.sub("", str(refusal))
    is_safe = not re.search(r"(^| )'", why)
    error.args = (
        _GUESS.sub(lambda guess: f" If you meant {guess[1]}: {why}" if is_safe else "", str(error)),
    )
