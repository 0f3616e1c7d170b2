"""Everything that a command prints. Text is always shown as text: never as markup or control codes.

out.result.line(...), .table(...)    for stdout; silent under --json
out.notes.line(...), out.warn(...)   for stderr
out.preview                          what a question is about: stdout, or stderr under --json
out.document                         the object that --json prints, once, however the command ends
out.hint("delete", name)             a command to paste, with this one's --demo and --config
"""

import errno
import json
import math
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, TextIO, cast

from hunter.cli import tables
from hunter.cli.tables import Cell
from hunter.errors import ExitCode
from hunter.support import streams

if TYPE_CHECKING:
    from rich.console import Console

_READER_LEFT = (errno.EPIPE, errno.EIO)  # a closed pipe, or a terminal that hung up


class _File:
    """A standard stream whose failure cannot interrupt a hunt. After one, what is written is dropped."""

    def __init__(self, file: TextIO | None) -> None:
        self._file = file
        self.encoding = getattr(file, "encoding", None) or "utf-8"
        self.error: OSError | None = None

    def write(self, text: str | bytes) -> None:
        if self._file is not None and self.error is None:
            streams.write(self._file, text, self._failed)

    def _failed(self, error: OSError) -> None:
        assert self._file is not None
        self.error = error
        with open(os.devnull, "w") as null, suppress(OSError):  # noqa: PTH123
            os.dup2(null.fileno(), self._file.fileno())  # or Python's own last flush fails too

    def flush(self) -> None:
        self.write("")

    def isatty(self) -> bool:
        return self._file is not None and self._file.isatty()


class Stream:
    def __init__(self, file: TextIO | None) -> None:
        self.file = _File(file)

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=cast("IO[str]", self.file), markup=False, highlight=False, emoji=False)

    def line(self, *cells: Cell) -> None:
        """One line, never broken, so that a command in it can be copied."""
        self.console.print(tables.join(cells), soft_wrap=True)

    async def pass_on(self, data: bytes) -> None:
        """Another program's output, byte for byte. It waits while much is still unread."""
        self.file.write(data)
        await streams.room()

    def table(
        self, headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, optional: Sequence[str] = ()
    ) -> None:
        """See `tables.lay_out`. Only a terminal has a width to fit."""
        width = self.console.width if self.file.isatty() else None
        self.console.print(tables.stack(tables.lay_out(headers, rows, width, optional)), soft_wrap=True)


class Output:
    def __init__(self, program: str, *, as_json: bool) -> None:
        self.as_json = as_json
        self.stdout = Stream(sys.stdout)
        self.notes = Stream(sys.stderr)
        self.result = Stream(None) if as_json else self.stdout
        self.document: dict[str, Any] = {}
        self.simulated: bool | None = None  # known once the config is read
        self.has_command = False  # a job's command owns the low exit codes, so our own errors avoid them
        self.flags: list[str] = []
        self.via: str | None = None  # the computer whose hunts are being shown, if it is another
        self.secrets: list[str] = []  # for output that goes to a file
        self._program = program
        self._has_json_text = False

    @property
    def preview(self) -> Stream:
        return self.notes if self.as_json else self.result

    def warn(self, text: str) -> None:
        self.notes.line(("Warning: ", "yellow"), self.without_secrets(self.with_flags(text)))

    def line_from(self, name: str, line: str) -> None:
        """A line that a hook or a set-up printed."""
        self.notes.line((f"[{name}] ", "cyan"), self.without_secrets(line))

    def without_secrets(self, text: str) -> str:
        from hunter.support.logs import redact

        return redact(text, self.secrets) if self.secrets else text

    def problems(self, problems: Iterable[str]) -> None:
        """What could not be checked: warnings, and a key of the JSON."""
        self.document["problems"] = distinct = list(dict.fromkeys(problems))
        for problem in distinct:
            self.warn(problem)

    def add_to_json_text(self, key: str, text: str) -> None:
        """For one key whose text may be too long to hold. It is printed at once, ahead of the other keys."""
        if not self._has_json_text:
            self.stdout.file.write(f'{{\n  {json.dumps(key)}: "')
            self._has_json_text = True
        self.stdout.file.write(json.dumps(text)[1:-1])

    def hint(self, *words: object) -> str:
        return f"{self._program} {self._for_host(shlex.join([*map(str, words), *self.flags]))}"

    def id_of(self, hunt_id: int) -> str:
        return f"{self.via}:{hunt_id}" if self.via else str(hunt_id)

    def _for_host(self, command: str) -> str:
        """A host's bare ID would mean another hunt here."""
        if self.via is None:
            return command
        command = re.sub("^delete( --hunt [0-9]+)+", "delete NAME", command)
        host = shlex.quote(self.via)
        return re.sub(r"^(attach|logs|status|attempts|cancel) (?=[0-9]+( |$))", rf"\1 {host}:", command)

    def with_flags(self, text: str) -> str:
        """Make each `hunter ...` that a message quotes act on the same journal as this command."""
        flags = "".join(f" {shlex.quote(flag)}" for flag in self.flags)
        return re.sub(
            r"`hunter ([a-z][^`]*?)(`| -- [^`]*`)",  # what follows -- is a job's own
            lambda found: f"`{self._program} {self._for_host(found[1])}{flags}{found[2]}",
            text,
        )

    def finish(self, code: int, error: str | None = None) -> int:
        """Print the error, if any, and the JSON object. Returns the exit code."""
        if error:
            from hunter.support.logs import redact

            if self.has_command and code <= ExitCode.UNSETTLED:
                code = ExitCode.NOT_RUN
            self.document["error"] = error = redact(self.with_flags(error), self.secrets)
            self.notes.line(("" if code >= ExitCode.CANCELLED else "Error: ", "bold red"), error)
        if self.as_json and (self.document or self.simulated is not None):
            if self.via:
                for hunt in self.document.get("hunts", []):
                    hunt["via"] = self.via
            label = {} if self.simulated is None else {"simulated": self.simulated}
            text = json.dumps(_finite(label | self.document), indent=2, default=str)
            if self._has_json_text:
                text = '",' + text.removeprefix("{")
            self.stdout.file.write(f"{text}\n")
        self.stdout.file.flush()
        patience_s = 1 if code >= ExitCode.CANCELLED else None  # a signal is obeyed even if nobody reads
        streams.drain(patience_s)
        if (lost := self.stdout.file.error) and lost.errno not in _READER_LEFT:
            self.notes.line(f"Error: the result could not be written: {lost.strerror}.")
            code = ExitCode.NOT_RUN if self.has_command else code or ExitCode.FAILED
        self.notes.file.flush()
        streams.drain(patience_s)
        return code


def _finite(value: object) -> object:
    """JSON has no Infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
