"""The file that a detached process has as its stdout and stderr, kept to a bounded size."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_MOST_BYTES = 1 << 20
_KEPT_S = 30 * 86400


@dataclass(frozen=True, slots=True)
class LogFile:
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
