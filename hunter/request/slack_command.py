"""`REQUEST -- TEXT`, as Slack delivers it."""

import re

from hunter.errors import UsageError
from hunter.request.text import STRAIGHT_QUOTES, normalize_slack, split, unescape_slack

MAX_COMMAND_CHARS = 8000

_MENTION = re.compile(r"<([@#!])([\w^]+)(?:\|([^<>]*))?>")  # which a shell would take for a redirection
_SEPARATOR = re.compile(r"(?<!\S)(?:--|[\u2013-\u2015]-?)(?!\S)")  # autocorrect makes a long dash of --
# Pasted as code, or in quotes. To a shell, backticks would mean running what the command prints.
_WRAPPED = re.compile(r"(`|```)([^`]+)\1|\u201c([^\u201c\u201d]+)\u201d")


def split_command(raw: str) -> tuple[str, str | None]:
    """The request, normalised, and any command, in which only what Slack changed is undone."""
    raw = _unwrapped(raw)
    found = next(
        (each for each in _SEPARATOR.finditer(raw) if not _ends_in_quotes(raw[: each.start()])), None
    )
    if found is None:
        return normalize_slack(raw), None
    request = normalize_slack(raw[: found.start()])
    rest = _MENTION.sub(lambda name: name[1].replace("!", "@") + (name[3] or name[2]), raw[found.end() :])
    command = (
        unescape_slack(_unwrapped(rest) if rest.rstrip().endswith("`") else rest)
        .translate(STRAIGHT_QUOTES)
        .strip()
    )
    if not command:
        return request, None
    if len(command) > MAX_COMMAND_CHARS:
        raise UsageError(
            f"The command has {len(command)} characters, and the limit is {MAX_COMMAND_CHARS}. "
            "Have it fetch a script instead."
        )
    if re.search("[\0\ud800-\udfff]", command):
        raise UsageError("The command holds a character that is not text. Type it again.")
    return request, command


def _unwrapped(text: str) -> str:
    found = _WRAPPED.fullmatch(text.strip())
    return (found[2] or found[3]) if found else text


def _ends_in_quotes(text: str) -> bool:
    try:
        split(text.translate(STRAIGHT_QUOTES))
    except UsageError:
        return True
    return False
