"""Hunts and jobs that go on without their terminal: this same program, started detached, drives each."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager

from hunter.config import Config
from hunter.engine import Context
from hunter.errors import HunterError, UsageError
from hunter.jobs import options
from hunter.jobs.assignment import Follower
from hunter.jobs.observing import Observer
from hunter.jobs.outcome import Outcome
from hunter.journal import Tx, hunts, jobs, placements, processes
from hunter.model import Actor, Hunt, Job, Request, Snapshot
from hunter.service import rules
from hunter.service.hunts import Hunts
from hunter.service.jobs import Checked, Jobs
from hunter.support import webhook
from hunter.support.logs import LogFile

_POLL_S = 0.02
_WORTH_REPEATING = ("Warning: ", "[setup] ")  # of the lines of a log, for somebody who attaches


class Background:
    def __init__(self, config: Config, context: Context, hunting: Hunts, running: Jobs) -> None:
        self._config = config
        self._rules = rules.Rules(config)
        self._context = context
        self._journal, self._locks = context.journal, context.locks
        self._hunts, self._jobs = hunting, running

    def log(self, hunt_id: int) -> LogFile:
        journal = self._config.database.resolve()
        return LogFile(journal.with_name(f"{journal.name}.logs") / f"{hunt_id}.log")

    async def hunt(self, requests: Sequence[Request], actor: Actor) -> list[int]:
        """Open these hunts, and `start` each."""
        webhook.optional_url()
        opened = await self._hunts.begin(requests, actor, background=True)
        for hunt, request in zip(opened, requests, strict=True):
            await self.start(hunt.id, request)
        return [hunt.id for hunt in opened]

    async def run(self, checked: Checked, actor: Actor, follower: Follower) -> int:
        """Open a job, or repeat the one under its key, and `start` it."""
        webhook.optional_url()
        job_id, repeats = await self._jobs.submit(checked, actor, follower)
        await self.start(job_id, checked.request, repeats=repeats)
        return job_id

    async def start(
        self,
        hunt_id: int,
        secrets: Request | None = None,
        *,
        env: Mapping[str, str] | None = None,
        prefix: str = "",
        repeats: bool = False,
    ) -> None:
        """Have a detached process drive a journalled hunt or job, and return once it has taken it up.

        Safe to repeat: it does nothing while any process drives it. The metadata, startup script and hook
        of `secrets` go through a pipe, and `env` is added to this process's environment. `prefix` goes
        before the ID in messages, as in "cloud:".
        """
        [before] = await self._hunts.get([hunt_id])
        hunt, secrets = before.hunt, secrets or before.hunt.request
        if before.driven or (hunt.state.ended and not before.items):
            return
        if hunt.has_secrets and not (before.items or secrets.has_secrets):  # a job can go on without renting
            raise UsageError(
                f"Hunt {hunt.id} had --metadata or --startup-script, which are not stored. "
                f"Give them again to `hunter attach {hunt.id}`."
            )
        lock = processes.background_lock(hunt_id)
        while not self._locks.acquire(lock):  # which also fails while another process only looks
            if self._locks.is_held(lock):
                return
        try:
            await self._journal.write(hunts.set_background, hunt_id, True)
            descriptor = self._locks.descriptor(lock)
            child = self._spawn(hunt_id, descriptor, env or {})
        finally:
            self._locks.release(lock)  # the child holds it from here on
        handed = {
            name: getattr(secrets, name) for name in ("metadata", "startup_script", "script_text", "on_ready")
        }
        message = json.dumps(handed | {"prefix": prefix, "repeats": repeats, "lock": descriptor}).encode()
        # The thread reaps the child too, and holds up no exit.
        threading.Thread(target=child.communicate, args=[message], name="background", daemon=True).start()
        while child.returncode is None and not await self._journal.read(_is_taken_up, hunt):
            await asyncio.sleep(_POLL_S)
        if child.returncode and (await self._journal.read(hunts.get, hunt_id)).background:
            log = self.log(hunt_id)
            raise HunterError(
                f"The background process ended at once. {' '.join(log.lines()[-1:])} Its log is {log.path}. "
                f"`hunter attach {prefix}{hunt_id}` tries again."
            )

    def _spawn(self, hunt_id: int, lock: int, env: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        config, log = self._config, self.log(hunt_id)
        # -P, as the working directory is the user's, and may have modules with any name.
        argv = [sys.executable, "-P", "-m", "hunter", "drive", str(hunt_id)]
        argv += ["--config", str(config.path.absolute())] if config.path else []
        argv += ["--demo"] if config.demo else []
        try:
            with log.begin() as file:
                return subprocess.Popen(
                    argv,
                    stdin=subprocess.PIPE,
                    stdout=file,
                    stderr=file,
                    env={**os.environ, **env},
                    pass_fds=[lock],
                    start_new_session=True,
                )
        except OSError as error:
            fix = f"Once that is mended, `hunter attach {hunt_id}` goes on."
            raise HunterError(f"Cannot start a background process: {error}. {fix}") from None

    async def finish(self, hunt_id: int) -> None:
        """For the background process, once it has done all that it could."""
        await self._journal.write(hunts.set_background, hunt_id, False)

    def is_followed(self, hunt_id: int) -> bool:
        return self._locks.is_held(f"followed-{hunt_id}")

    @asynccontextmanager
    async def following(self, hunt_id: int) -> AsyncIterator[None]:
        """Meanwhile the background process sends no word, as somebody sees what happens."""
        lock = f"followed-{hunt_id}"

        async def hold() -> None:
            while not self._locks.acquire(lock):  # another follower has it, and may leave first
                await asyncio.sleep(self._context.intervals.watch_s)

        holding = asyncio.create_task(hold(), name=f"follow {hunt_id}")
        try:
            yield
        finally:
            holding.cancel()
            self._locks.release(lock)

    async def revive(self, hunt_id: int, secrets: Request | None = None) -> Snapshot:
        """`start` it again if its background process has died. Returns how it then stands."""
        [snapshot] = await self._hunts.get([hunt_id])
        if snapshot.abandoned:
            await self.start(hunt_id, secrets)
            [snapshot] = await self._hunts.get([hunt_id])
        return snapshot

    async def attach(
        self,
        job_id: int,
        actor: Actor,
        follower: Follower,
        secrets: Request | None = None,
        fetch: Sequence[str] = (),
    ) -> Outcome:
        """Follow a job while another process drives it. If none does, take it up here."""
        self._rules.require_admin(actor, "attach to a job")
        job = await self._journal.read(jobs.get, job_id)
        if not options.paths_to_fetch(fetch):
            was_driven = (await self.revive(job_id, secrets)).driven
            if was_driven or await self._journal.read(placements.is_over, job_id):
                await self.observe(job, follower)
            if was_driven:
                return await self._jobs.outcome(job_id)
        return await self._jobs.attach(job_id, actor, follower, secrets, fetch)

    async def observe(self, job: Job, follower: Follower) -> None:
        """Until no process drives it."""
        async with self.following(job.id):
            await Observer(self._context, job, follower).run()
        for line in self.log(job.id).lines():
            if line.startswith(_WORTH_REPEATING):
                follower.say(line)

    async def until_won(self, hunt_id: int) -> Snapshot:
        """Wait until it has a machine, or has ended."""
        async with aclosing(self._hunts.follow([hunt_id])) as updates:
            async for (snapshot,) in updates:
                if snapshot.machines:
                    break
        return snapshot


def _is_taken_up(tx: Tx, before: Hunt) -> bool:
    hunt = hunts.get(tx, before.id)
    has_new_process = hunt.process not in (None, before.process)
    has_finished = not hunt.background  # its process may live on, to wait out an outage
    return has_new_process or has_finished or jobs.is_cancelled(tx, before.id)
