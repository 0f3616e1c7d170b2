"""Text as keyboards, phones and Slack deliver it."""

import re
import shlex
import unicodedata
from collections.abc import Sequence

from hunter.errors import UsageError

STRAIGHT_QUOTES = str.maketrans("\u201c\u201d\u201e\u2018\u2019\u201a", "\"\"\"'''")
INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"))
_SPACES = " \t\r\n\u00a0\u2009\u202f\u3000"
_DASHES = "\u2010-\u2015\u2212"
_LINK = re.compile(r"<(?:(https?://)|mailto:|tel:)([^<>|]*)(?:\|([^<>]*))?>")
# A `*` beside a hyphen belongs to a pattern such as `us-*`.
_MARKUP = re.compile(r"(?<!\S)([*_~])(?![\s-])(.{1,4000}?)(?<![\s-])\1(?!\S)")
MAX_COMMAND_CHARS = 8000

_MENTION = re.compile(r"<([@#!])([\w^]+)(?:\|([^<>]*))?>")  # which a shell would take for a redirection
_SEPARATOR = re.compile(r"(?<!\S)(?:--|[\u2013-\u2015]-?)(?!\S)")  # autocorrect makes a long dash of --
# Pasted as code, or in quotes. To a shell, backticks would mean running what the command prints.
_WRAPPED = re.compile(r"(`|```)([^`]+)\1|\u201c([^\u201c\u201d]+)\u201d")


def plain_dashes(text: str) -> str:
    """Undo autocorrect, which makes one long dash of `--`."""
    return re.sub(f"[{_DASHES}]", "-", re.sub(rf"(?<!\S)[{_DASHES}]-?(?=[A-Za-z])", "--", text))


def split(text: str) -> list[str]:
    """Into words, as a shell would. A backslash is an ordinary character, as in a Windows path."""
    if not any(mark in text for mark in "'\""):
        text = text.translate(STRAIGHT_QUOTES)
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.whitespace = _SPACES
    lexer.commenters = lexer.escape = ""
    try:
        return list(lexer)
    except ValueError:
        raise UsageError("A quotation mark in the request is never closed. Close it or remove it.") from None


def is_several(word: str) -> bool:
    """Whether quotes made one word of several, other than an option and its value."""
    return any(space in word.partition("=")[0].strip(_SPACES) for space in _SPACES)


def without_curly_quotes(argv: Sequence[str]) -> list[str]:
    """A shell does not know curly quotes, and leaves them on the first and last words."""
    words = list(argv)
    if words and words[0].startswith(("\u201c", "\u2018")) and words[-1].endswith(("\u201d", "\u2019")):
        words[0] = words[0][1:]
        words[-1] = words[-1][:-1]
    return words


def unescape_slack(text: str) -> str:
    """Undo Slack's links and escapes."""
    text = _LINK.sub(lambda link: link[3] or (link[1] or "") + link[2], text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def normalize_slack(text: str) -> str:
    """What the person meant to type. Call it once: a second call would decode `&amp;lt;` twice."""
    text = unicodedata.normalize("NFKC", unescape_slack(text)).translate(INVISIBLE).translate(STRAIGHT_QUOTES)
    text = text.replace("`", "").strip().rstrip(".!,;")
    for _ in "*_~":  # the three kinds can nest
        text = _MARKUP.sub(r"\2", text)
    if quoted := re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", text):
        text = quoted[2]
    return plain_dashes(text).rstrip(".!,;").strip()


def split_command(raw: str) -> tuple[str, str | None]:
    """The request, normalised, and any command, in which only what Slack changed is undone."""
    raw = _unwrapped(raw)
    separators = (each for each in _SEPARATOR.finditer(raw) if not _ends_in_quotes(raw[: each.start()]))
    found = next(separators, None)
    if found is None:
        return normalize_slack(raw), None
    request = normalize_slack(raw[: found.start()])
    rest = _MENTION.sub(lambda name: name[1].replace("!", "@") + (name[3] or name[2]), raw[found.end() :])
    if rest.rstrip().endswith("`"):
        rest = _unwrapped(rest)
    command = unescape_slack(rest).translate(STRAIGHT_QUOTES).strip()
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
