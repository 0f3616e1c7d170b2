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
from collections.abc import AsyncIterable, Sequence
from contextlib import suppress
from typing import IO, Self

from hunter import clouds
from hunter.errors import HunterError
from hunter.jobs.link import Sink, UnreachableError
from hunter.jobs.login import OWN_LOGIN, without_gcloud
from hunter.model import Resource

CHUNK = 1 << 20
_LONGEST_REPLY = 1 << 16
_CLOSE_S = 2.0
# The machine counts a process of this name as work, so one whose hunter has vanished must not stay.
_LOOP = 'while IFS= read -r -d "" -t 300 call; do eval "$call"; done'
REMOTE = f"exec bash --norc -c {shlex.quote(_LOOP)} gpu-hunter-job"


class Shell:
    def __init__(self, process: asyncio.subprocess.Process, complaints: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self._process, self._in, self._out = process, process.stdin, process.stdout
        self._complaints = complaints

    @classmethod
    async def open(cls, machine: Resource, *, saves_memory: bool = False) -> Self:
        """With `saves_memory`, gcloud does not stay beside ssh for as long as the connection lasts."""
        if not machine.ssh:
            raise UnreachableError("It has no address yet.")
        is_further_host = any(word.startswith("--worker") for word in machine.ssh)  # with a key of its own
        if saves_memory and machine.ssh[0] == "gcloud" and not is_further_host:
            return await cls.start(await without_gcloud(machine, REMOTE))
        cloud = clouds.named(machine.offering.provider)
        return await cls.start(cloud.login(machine, REMOTE, prompts=False, options=OWN_LOGIN))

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

    async def call(
        self, text: str, sink: Sink | None = None, data: AsyncIterable[bytes] | None = None
    ) -> str:
        """Run shell text, and return the `$reply` that it sets. After any failure, close this shell."""
        token = secrets.token_hex(16)
        try:
            self._in.write(os.fsencode(f"reply=\n{text}\nprintf '\\0%s%s\\n' {token} \"$reply\"\0"))
            if data:
                async for chunk in data:
                    self._in.write(chunk)
                    await self._in.drain()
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
