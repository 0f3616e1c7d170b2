"""Tells when somebody else's process has ended."""

import os
import select
from pathlib import Path

from hunter.errors import UsageError

_PROC = Path("/proc")


class Process:
    """The process that has this PID now. As a zombie it has ended, and a later owner of the PID is not it."""

    def __init__(self, pid: int) -> None:
        if pid == os.getpid():
            raise UsageError(f"Process {pid} is this waiter itself. Give the PID of the job to wait for.")
        self.pid = pid
        self._pidfd = _open_pidfd(pid)
        self._started = _state_and_start(pid)[1]
        if self._pidfd is None and not self._started:
            raise UsageError(f"There is no process {pid} to wait for. Look its PID up with `ps -e`.")

    def running(self) -> bool:
        if self._pidfd is not None:
            return not select.select([self._pidfd], [], [], 0)[0]
        state, started = _state_and_start(self.pid)
        return started == self._started and state not in ("Z", "X")

    def close(self) -> None:
        if self._pidfd is not None:
            os.close(self._pidfd)


def _open_pidfd(pid: int) -> int | None:
    """Works where /proc hides other users' processes, but old kernels and some sandboxes lack it."""
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError, OverflowError):
        return None


def _state_and_start(pid: int) -> tuple[str, str]:
    """Both empty if there is no such process."""
    try:
        line = (_PROC / str(pid) / "stat").read_bytes()
    except OSError:
        return "", ""
    fields = line.rpartition(b")")[2].decode().split()  # the name before it may hold anything
    return fields[0], fields[19]
