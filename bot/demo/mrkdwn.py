"""What a reader makes of Slack's markup: the words shown, and who is notified."""

import re
from functools import lru_cache

_CODE = re.compile(r"```(.+?)```|`([^`\n]+)`", re.DOTALL)
_EMPHASIS = re.compile(r"(?<![^\W_])([*_~])(?=\S)([^\n]+?)(?<=\S)\1(?![^\W_])")
_REFERENCE = re.compile(r"<([^<>|\n]+)(?:\|([^<>]*))?>")
_MENTION = re.compile(r"<(?:@|!subteam\^)(\w+)[|>]|<!(here|channel|everyone)[|>]")
_BARE_MENTION = re.compile(r"(?<![^\W_])(?<!<)@[^\W_]+")
# Stands in for a piece of code while the emphasis around it is removed.
_HOLE = "\ue000"


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


@lru_cache(maxsize=16384)  # each of many waiters reads the same messages
def shown(markup: str) -> str:
    """The words without their marks. A mention reads `@U123`, a link its label and a date its fallback."""
    code = (block or inline for block, inline in _CODE.findall(markup))
    prose, found = _CODE.sub(_HOLE, markup), 1
    while found:
        prose, found = _EMPHASIS.subn(r"\2", prose)
    text = re.sub(_HOLE, lambda _: next(code, ""), prose)
    return unescape(_REFERENCE.sub(_label, text))


def pings(markup: str, *, verbatim: bool) -> set[str]:
    """User and group IDs, and `@here` and its like. Unless `verbatim`, Slack also links a bare `@name`."""
    found = {who or f"@{crowd}" for who, crowd in _MENTION.findall(markup)}
    return found if verbatim else found | set(_BARE_MENTION.findall(markup))


def _label(reference: re.Match[str]) -> str:
    target, label = reference.groups()
    if target.startswith(("@", "#")):
        return target
    return label or re.sub("^!", "@", target)
