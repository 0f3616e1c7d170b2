"""`--on-ready`: a local command for each machine won, at most once, whichever processes follow its hunt."""

import asyncio
import os
import signal
import sysconfig
from collections.abc import Callable
from contextlib import suppress

from hunter.config import Config
from hunter.errors import JournalError
from hunter.journal import Journal, Tx, resources
from hunter.model import Resource
from hunter.support.tasks import Tasks, wait_for_any
from hunter.support.text import screen_lines

_GRACE_S = 10.0  # between SIGTERM and SIGKILL
_LONGEST_LINE = 65536

_NOT_STARTED = 126  # as a shell reports it


class Hooks:
    def __init__(self, config: Config, journal: Journal, say: Callable[[str, str], None]) -> None:
        """`say` takes a machine's name and one line of its hook's output."""
        self.codes: dict[str, int] = {}  # of the hooks that this process ran, by machine
        self._config = config
        self._journal = journal
        self._say = say
        self._slots = asyncio.Semaphore(config.limits.hooks_at_once)
        self._tasks = Tasks()
        self._stopping = asyncio.Event()  # for the hooks that have been started so far
        self._started: dict[int, asyncio.Task[None]] = {}

    def start(self, command: str, machine: Resource) -> None:
        """Safe to repeat."""
        if machine.id not in self._started:
            hook = self._run(command, machine, self._stopping)
            self._started[machine.id] = self._tasks.spawn(f"hook {machine.name}", hook)

    async def wait(self) -> None:
        if self._started:
            await asyncio.wait(self._started.values())

    def stop(self) -> None:
        """End the running hooks and their children. Those still queued are left for a resume."""
        # Not by cancelling: a hook that is being spawned would lose its exit code, and its children run on.
        self._stopping.set()
        self._stopping = asyncio.Event()

    async def _run(self, command: str, machine: Resource, stopping: asyncio.Event) -> None:
        if self._slots.locked():
            most = self._config.limits.hooks_at_once
            text = f"Its hook waits, as limits.hooks_at_once is {most}. The machine bills meanwhile."
            self._say(machine.name, text)
        async with self._slots:
            if stopping.is_set():
                return
            try:
                # Claimed no sooner than it can start, so that a crash loses none that was only queued.
                if claimed := await self._journal.write(_claim, machine.id):
                    await self._execute(command, claimed, stopping)
            except (JournalError, OSError) as error:
                self.codes[machine.name] = _NOT_STARTED
                self._say(machine.name, f"The hook could not be started: {error}")

    async def _execute(self, command: str, machine: Resource, stopping: asyncio.Event) -> None:
        process = await asyncio.create_subprocess_shell(
            command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env=self._environment(machine),
            start_new_session=True,  # so that all of it can be signalled as one
        )
        relay = self._tasks.spawn(f"hook output {machine.name}", self._relay(process, machine.name))
        ended = asyncio.Event()
        relay.add_done_callback(lambda _: ended.set())
        try:
            await wait_for_any(ended, stopping)
        finally:
            for number in (signal.SIGTERM, signal.SIGKILL):
                if not relay.done():
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, number)
                    await asyncio.wait([relay], timeout=_GRACE_S)
            relay.cancel()

    async def _relay(self, process: asyncio.subprocess.Process, name: str) -> None:
        assert process.stdout is not None
        rest = b""
        while chunk := await process.stdout.read(_LONGEST_LINE):
            *lines, rest = (rest + chunk).split(b"\n")
            if len(rest) > _LONGEST_LINE:
                lines, rest = [*lines, rest], b""
            for line in lines:
                self._say(name, _plain(line))
            await asyncio.sleep(0)  # a talkative hook must not hold up the race
        if rest:
            self._say(name, _plain(rest))
        code = await process.wait()
        self.codes[name] = code if code >= 0 else 128 - code
        if code:
            self._say(name, f"The hook ended with exit code {self.codes[name]}.")

    def _environment(self, machine: Resource) -> dict[str, str]:
        """With all that `hunter` needs, inside the hook, to be found and to use the same journal."""
        config = self._config
        return {
            **os.environ,
            "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")]),
            **({"HUNTER_CONFIG": str(config.path.absolute())} if config.path else {}),
            **({"HUNTER_DEMO": "1"} if config.demo else {}),
            "HUNTER_NAME": machine.name,
            "HUNTER_ZONE": machine.offering.zone,
            "HUNTER_PROVIDER": machine.offering.provider,
            "HUNTER_IP": machine.ip or "",
            "HUNTER_INDEX": str(machine.index),
        }


def _claim(tx: Tx, resource_id: int) -> Resource | None:
    sql = "UPDATE resources SET hook_started = true WHERE id = ? AND state = 'kept' AND NOT hook_started"
    return resources.get(tx, resource_id) if tx.run(sql, resource_id) else None


def _plain(line: bytes) -> str:
    return screen_lines(line.decode(errors="replace"))[-1]
