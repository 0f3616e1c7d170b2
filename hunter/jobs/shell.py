"""One ssh connection to a bash that runs call after call, so that only the first pays for a login.

Calls go in on stdin, which keeps the values of variables out of every command line. An answer is any bytes,
then a marker that is new for each call, then one line. The exit code of ssh is never used.
"""

import asyncio
import os
import secrets
import shlex
import signal
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import IO, Self

from hunter.errors import HunterError
from hunter.jobs.link import Sink, UnreachableError
from hunter.support.tasks import in_thread

CHUNK = 1 << 20
_LONGEST_REPLY = 1 << 16
_CLOSE_S = 2.0
# The machine counts a process of this name as work, so one whose hunter has vanished must not stay.
_SILENCE_S = 300
_LOOP = f'while IFS= read -r -d "" -t {_SILENCE_S} call; do eval "$call"; done'
REMOTE = f"exec bash --norc -c {shlex.quote(_LOOP)} gpu-hunter-job"
Sent = Callable[[int], None]  # is told how many bytes of a call's data have gone


def long_call(text: str) -> tuple[str, list[bytes]]:
    """A short call that runs `text`, and its data. Bash reads a call itself one byte at a time."""
    data = os.fsencode(f"{{ {text}\n}}")  # in braces, none of it runs unless all arrives
    return f'text=$(timeout {_SILENCE_S} head -c {len(data)}) || exit; eval "$text"; unset text', [data]


class Shell:
    def __init__(self, process: asyncio.subprocess.Process, complaints: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self._process, self._in, self._out = process, process.stdin, process.stdout
        self._complaints = complaints

    @classmethod
    async def start(cls, argv: Sequence[str]) -> Self:
        """`argv` logs in and runs `REMOTE`."""
        complaints = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=complaints,
                limit=CHUNK,
                start_new_session=True,  # a Ctrl-C is ours to act on
            )
        except OSError as error:
            complaints.close()
            raise UnreachableError(f"Cannot run {argv[0]}: {error.strerror}.") from None
        assert process.stdin
        # A .bashrc that ends in `exec zsh` takes the remote command's place. That shell reads this line.
        process.stdin.write(f"{REMOTE}\n\0".encode())
        return cls(process, complaints)

    async def call(self, text: str, sink: Sink | None, data: Iterable[bytes], sent: Sent | None) -> str:
        """Run shell text, and return the `$reply` that it sets. After any failure, close this shell."""
        token, pieces, size = secrets.token_hex(16), iter(data), 0
        try:
            self._in.write(os.fsencode(f"reply=\n{text}\nprintf '\\0%s%s\\n' {token} \"$reply\"\0"))
            while data and (piece := await in_thread(next, pieces, b"")):
                self._in.write(piece)
                await self._in.drain()
                if sent:
                    sent(size := size + len(piece))
            await self._in.drain()
        except ConnectionError:
            raise self._lost() from None
        marker, held = f"\0{token}".encode(), b""
        while chunk := await self._out.read(CHUNK):
            held += chunk
            at = held.find(marker)
            cut = at if at >= 0 else held.find(b"\0", -len(marker))  # where the marker may be beginning
            if cut < 0:
                cut = len(held)
            if cut and sink:
                await sink(held[:cut])
            held = held[cut:]
            if at >= 0 and b"\n" in held:
                return held[len(marker) :].partition(b"\n")[0].decode(errors="replace")
            if len(held) > _LONGEST_REPLY:
                raise HunterError("Its answer makes no sense.")
        raise self._lost()

    async def close(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)  # gcloud's ssh too
        self._in.close()
        self._complaints.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_S):  # a shared connection's master may hold the pipe open
                while await self._out.read(CHUNK):
                    pass
                await self._process.wait()

    def _lost(self) -> UnreachableError:
        self._complaints.seek(max(0, self._complaints.seek(0, os.SEEK_END) - 400))
        said = " ".join(self._complaints.read().decode(errors="replace").split())
        return UnreachableError(said or "The connection was closed.")


class Connection(ABC):
    """A shell that is opened by the first call, and again by the call after any failure."""

    def __init__(self, error_prefix: str) -> None:
        self._error_prefix = error_prefix
        self._shell: Shell | None = None

    @abstractmethod
    async def _connect(self) -> None:
        """Must call `_log_in`."""

    async def _log_in(
        self, argv: Sequence[str], timeout_s: float, text: str, data: Iterable[bytes] = ()
    ) -> str:
        """`text` is the first call, which defines what later calls use. Returns its reply."""
        self._shell = await Shell.start(argv)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                return await self._call(text, data=data)
        raise UnreachableError("It does not answer.")

    async def _call(
        self, text: str, sink: Sink | None = None, data: Iterable[bytes] = (), sent: Sent | None = None
    ) -> str:
        """Raises for the replies `error WHY`, and `again WHY`, which is worth another try."""
        try:
            if self._shell is None:
                await self._connect()
            assert self._shell
            reply = await self._shell.call(text, sink, data, sent)
            kind, _, said = reply.partition(" ")
            if kind == "again":
                raise UnreachableError(said)
            if kind == "error":
                raise HunterError(f"{self._error_prefix}: {said}")
        except BaseException:
            await self.close()  # the rest of this answer would be taken for the next
            raise
        return reply

    async def close(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            await shell.close()
