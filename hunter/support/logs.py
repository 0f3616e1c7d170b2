"""Log output, on stderr: readable on a terminal, one JSON object a line elsewhere."""

import logging
import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import structlog
from structlog.typing import EventDict, WrappedLogger

from hunter.support import streams

_SECRET_VARIABLES = (
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "SLACK_SIGNING_SECRET",
    "SLACK_WEBHOOK_URL",
    "VAST_API_KEY",
)
_SECRET_SHAPES = r"xox[a-z]-[\w-]+|xapp-[\w-]+|ya29\.[\w.-]+|(?<=Bearer )[\w.~+/=-]+|(?<=ticket=)[\w-]+"
_SHORTEST_SECRET = 6
_MOST_BYTES = 1 << 20
_KEPT_S = 30 * 86400


def redact(text: str, others: Iterable[str] = ()) -> str:
    """The last line of defence: no code of ours logs a secret, but a library's error might quote one."""
    values = [*others, *(os.environ.get(name, "") for name in _SECRET_VARIABLES)]
    for line in "\n".join(values).splitlines():
        if len(secret := line.strip()) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[redacted]")
    return re.sub(_SECRET_SHAPES, "[redacted]", text)


class _Stderr:
    """Looks `sys.stderr` up each time, as a live display swaps it to print above itself."""

    def write(self, text: str) -> None:
        streams.write(sys.stderr, redact(text))

    def flush(self) -> None:
        """`write` has done that."""


def _printable(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """A cloud's or a user's text must not drive the terminal."""
    return {
        key: re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", value) if isinstance(value, str) else value
        for key, value in event.items()
    }


def configure(level: int = logging.INFO, **context: object) -> None:
    """For a program's start. `context` goes on every line; HUNTER_LOG=debug overrides `level`."""
    level = logging.getLevelNamesMapping().get(os.environ.get("HUNTER_LOG", "").upper(), level)
    terminal = sys.stderr.isatty()
    shared: list[structlog.typing.Processor] = [
        lambda _, __, event: {**event, **context},
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
        structlog.processors.format_exc_info,
        _printable,
    ]
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if terminal:
        colors = "NO_COLOR" not in os.environ
        renderer = structlog.dev.ConsoleRenderer(
            colors=colors, exception_formatter=structlog.dev.plain_traceback
        )
    handler = logging.StreamHandler(_Stderr())
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared))
    # Libraries log whole requests below WARNING.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("hunter").setLevel(logging.DEBUG)
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logging.getLogger("hunter"),
    )


@dataclass(frozen=True, slots=True)
class LogFile:
    """The file that a detached process has as its stdout and stderr, kept to a bounded size."""

    path: Path

    def begin(self) -> BinaryIO:
        """Open it for a new process, and remove the logs beside it that are long out of use."""
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        for other in self.path.parent.glob("*.log*"):
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > _KEPT_S:
                    other.unlink()
        return self._renew()

    def trim(self) -> None:
        """For the process that writes it: go on in a new file if this one is full."""
        with suppress(OSError):  # a full disk must not end the work
            if os.fstat(2).st_size > _MOST_BYTES:
                with self._renew() as file:
                    os.dup2(file.fileno(), 1)
                    os.dup2(file.fileno(), 2)

    def lines(self) -> list[str]:
        with suppress(OSError):
            return self.path.read_text(errors="replace").splitlines()
        return []

    def _renew(self) -> BinaryIO:
        with suppress(FileNotFoundError):
            self.path.replace(f"{self.path}.1")
        return self.path.open("ab")
