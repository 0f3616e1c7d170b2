"""The lines of `--each`: reading them, and putting each into the command."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from hunter.errors import UsageError
from hunter.model import Job, Line
from hunter.request.text import read_text

_LARGEST_LIST = 16 << 20
_LONGEST_LINE = 100_000  # bytes; Linux refuses a word of 128 KiB
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_SHELL_OPTIONS_WITH_VALUES = ("-o", "+o", "-O", "+O", "--rcfile")
_QUOTED = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
_CURLY_QUOTES = "[\u2018\u2019\u201c\u201d\u201e]"


def read(path: Path, command: Sequence[str]) -> dict[int, Line]:
    """By line number. Raises `UsageError` for a line that would not run as it reads."""
    lines = {}
    is_shell_text = _takes_whole_line(command)
    for number, text in enumerate(read_text(path.expanduser(), _LARGEST_LIST).split("\n"), 1):
        if text.strip() and not text.strip().startswith("#"):
            try:
                lines[number] = _line(text, is_shell_text=is_shell_text)
            except ValueError as error:
                raise UsageError(f"{path}, line {number}: {error}") from None
    if not lines:
        raise UsageError(f"--each {path} has no items. Give one on each line.")
    return lines


def _line(text: str, *, is_shell_text: bool) -> Line:
    if len(text.encode()) > _LONGEST_LINE:
        raise ValueError("it is over the limit of 100 kB. Put the data in a file, and name that.")
    text = _without_comment(text).strip()
    unquoted = re.sub(_QUOTED, " ", text)
    if re.search(_CURLY_QUOTES, unquoted):
        raise ValueError("it has curly quotes, which do not quote anything. Use straight ones.")
    operator = re.search(r"&&|[|<>;]", unquoted)
    if operator and not is_shell_text:
        raise ValueError(
            f"no shell would read its {operator[0]}. Put that in quotes to pass it on as text, "
            "or write whole commands on the lines and run them with `-- bash -c {}`."
        )
    try:
        return Line(tuple(shlex.split(text)), text)
    except ValueError as error:
        raise ValueError(f"{str(error).lower()}.") from None


def _without_comment(text: str) -> str:
    """As in a shell, only a # that starts a word starts a comment. shlex would cut `a#b` too."""
    for token in re.finditer(rf"{_QUOTED}|[ \t]#", text):
        if token[0][0] in " \t":
            return text[: token.start()]
    return text


def command_for(job: Job, line: Line) -> list[str]:
    """The line goes wherever `{}` stands for it, and otherwise at the end."""
    command = list(job.command)
    if not job.each:
        return command
    text_at = _shell_text_at(command)
    if text_at == len(command):
        return [*command, line.text]
    replaced = [_replace(word, line, is_shell_text=at == text_at) for at, word in enumerate(command)]
    if all(words is None for words in replaced):
        return [*command, *line.words]
    result = []
    for word, words in zip(command, replaced, strict=True):
        result += [word] if words is None else words
    return result


def _replace(word: str, line: Line, *, is_shell_text: bool) -> list[str] | None:
    """None if the word has no place for the line."""
    if "{}" not in word:
        return None
    if is_shell_text:
        return [line.text if word.strip() == "{}" else _into_shell_text(word, line)]
    if word == "{}":
        return list(line.words)
    if re.search(r"""[\s'";]""", word):  # program text, in which {} means something else
        return None
    return [word.replace("{}", " ".join(line.words))]


def _into_shell_text(text: str, line: Line) -> str:
    def fill(token: re.Match[str]) -> str:
        first = token[0][0]
        if first == "\\":
            return token[0]
        if first == "{":
            return shlex.join(line.words)
        # Inside quotes the line stays one word. Those quotes are closed around it, so nothing in it expands.
        return token[0].replace("{}", f"{first}{shlex.quote(' '.join(line.words))}{first}")

    return re.sub(rf"{_QUOTED}|\{{\}}", fill, text, flags=re.DOTALL)


def _takes_whole_line(command: Sequence[str]) -> bool:
    at = _shell_text_at(command)
    return at is not None and (at == len(command) or command[at].strip() == "{}")


def _shell_text_at(command: Sequence[str]) -> int | None:
    """The position of a shell's -c text. That is the command's length if the text is left for the line."""
    for shell_at, word in enumerate(command):
        if PurePosixPath(word).name not in _SHELLS:
            continue
        at, has_c = shell_at + 1, False
        while at < len(command) and command[at].startswith(("-", "+")):
            option = command[at]
            has_c = has_c or bool(re.fullmatch("-[a-zA-Z]*c[a-zA-Z]*", option))
            takes_value = option in _SHELL_OPTIONS_WITH_VALUES or re.fullmatch("-[a-z]+o", option)
            at += 2 if takes_value else 1
        if has_c:
            return min(at, len(command))
    return None
