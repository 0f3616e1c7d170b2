"""Text as people deliver it: typed on a keyboard, a phone or in Slack, or saved in a file."""

import json
import re
import shlex
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from hunter.errors import UsageError
from hunter.request.values import MAX_SCRIPT_BYTES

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


def _too_large(path: Path, limit_bytes: int) -> UsageError:
    return UsageError(f"{path} is over the limit of {limit_bytes // 1024} KiB.")


def _read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        if path.stat().st_size > limit_bytes:
            raise _too_large(path, limit_bytes)
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)  # a pipe has no size to check beforehand
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > limit_bytes:
        raise _too_large(path, limit_bytes)
    return data


def read_text(path: Path, limit_bytes: int) -> str:
    """UTF-8, UTF-16 or UTF-32, without its byte-order mark and with LF line ends."""
    data = _read_bytes(path, limit_bytes)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not Unicode text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{path} is not a text file. Save it as plain text in UTF-8.")
    text = text.lstrip("\ufeff").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text if "\n" in text else text.replace("\r", "\n")


def read_script(path: Path) -> str:
    """A startup script, in a form that Linux runs."""
    script = read_text(path, MAX_SCRIPT_BYTES)
    if len(script.encode()) > MAX_SCRIPT_BYTES:
        raise _too_large(path, MAX_SCRIPT_BYTES)
    if not script.strip():
        raise UsageError(f"The startup script {path} is empty.")
    return script
