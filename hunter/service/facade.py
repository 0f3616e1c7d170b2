"""The service as one object."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hunter.config import Config
from hunter.config.slack import People
from hunter.engine import Context, Engine
from hunter.errors import HunterError, JournalError, UsageError
from hunter.jobs.assignment import Follower
from hunter.jobs.hooks import Hooks
from hunter.jobs.options import JobOptions
from hunter.jobs.outcome import Outcome
from hunter.model import Hunt, HuntState, Item, Request, Snapshot
from hunter.service import caps, rules
from hunter.service.background import Background
from hunter.service.catalog import Catalog
from hunter.service.commands import Commands
from hunter.service.deleting import Deleting
from hunter.service.doctor import Doctor
from hunter.service.hunts import Hunts
from hunter.service.idle import Idle
from hunter.service.jobs import Checked, Jobs
from hunter.service.machines import Machines
from hunter.service.messages import Messages
from hunter.service.notices import Notices
from hunter.service.reports import Reports
from hunter.service.ssh_keys import SshKeys
from hunter.service.upkeep import Upkeep


class Service:
    def __init__(self, config: Config, context: Context) -> None:
        self.config = config
        self.clock = context.clock
        self.journal = context.journal  # front ends do not use it
        self.me = rules.local_actor()
        self._context = context
        context.people = self.people = People(config.people)
        context.hold_to_budget = partial(caps.hold_to_budget, config)
        self._hunted: set[int] = set()  # by `hunt`
        self._engine = Engine(context, partial(caps.raise_price, config))
        self.rules = rules.Rules(config)
        self.messages = Messages(context.journal)
        self.ssh_keys = SshKeys(context.journal)
        self.hunts = Hunts(config, context, self._engine)
        self.machines = Machines(config, context, self._engine)
        self.jobs = Jobs(config, context, self._engine, self.hunts)
        self.background = Background(config, context, self.hunts, self.jobs)
        self.deleting = Deleting(config, context, self._engine)
        self.idle = Idle(config, context, self._engine, self.deleting)
        self.notices = Notices(config, context, self.idle, self.machines)
        self.reports = Reports(config, context, self._engine)
        self.commands = Commands(config, context, self._engine)
        self.upkeep = Upkeep(config, context, self._engine, self.hunts)
        self.catalog = Catalog(config, context, self._engine)
        self.doctor = Doctor(config, context, self._engine)

    @property
    def simulated(self) -> bool:
        return self.config.demo

    async def warm_up(self) -> None:
        """Load the clouds' libraries now. Left until their first use, that stalls the event loop."""
        for provider in self._context.providers.values():
            await provider.warm_up()

    async def hunt(self, request: str) -> Snapshot:
        """Hunt, and return as soon as the machines are up or the hunt has ended without them.

        Duplicates are deleted in the background. If the caller is cancelled, so is the hunt.
        """
        [hunt] = await self.hunts.begin([self._parse(request)], self.me)
        return await self._see_through(hunt)

    async def move(self, name: str, *places: str, timeout_s: float | None = None) -> Snapshot:
        """As `hunt`, for a stopped machine or a copy of it in another zone."""
        return await self._see_through(await self.machines.move(name, self.me, places, timeout_s=timeout_s))

    async def _see_through(self, hunt: Hunt) -> Snapshot:
        self._hunted.add(hunt.id)
        try:
            await self.upkeep.recover()
            return await self._until_full(self.hunts.follow([hunt.id]))
        except BaseException:
            if hunt.process == self._context.process:
                with suppress(JournalError):
                    await self.hunts.cancel(hunt.id, self.me)
            raise

    async def _until_full(self, updates: AsyncGenerator[list[Snapshot]]) -> Snapshot:
        async with aclosing(updates):
            async for (snapshot,) in updates:
                if snapshot.hunt.state is HuntState.MAINTAINING:
                    break
        return snapshot

    async def run(
        self,
        request: str,
        command: Sequence[str],
        *,
        workdir: str | Path | None = None,
        setup: str | None = None,
        each: str | Path | None = None,
        fetch: Sequence[str] = (),
        output: str | Path | None = None,
        env: Sequence[str] = (),
        rm: bool = False,
        retries: int | None = None,
        include: Sequence[str] = (),
        nodes: int | None = None,
    ) -> list[Item]:
        """Run a job, and return its items once all have ended. Cancelling the call is like Ctrl-C."""
        options = JobOptions(command, workdir, setup, each, fetch, output, env, rm, retries, include, nodes)
        checked = await self.jobs.check(self._parse(request), options)
        return list(unless_failed(await self.jobs.run(checked, self.me, Follower())).items)

    async def exec(self, name: str, command: Sequence[str], **options: Any) -> list[Item]:
        """As `run` and with its keywords, on a machine that exists already."""
        checked = await self.check_exec(name, JobOptions(command, **options))
        return list(unless_failed(await self.jobs.run(checked, self.me, Follower())).items)

    async def check_exec(self, name: str, options: JobOptions) -> Checked:
        machine = await self.machines.get(await self.machines.full_name(name, self.me))
        if options.nodes is not None:
            raise UsageError("`exec` runs on one machine, or on all the hosts of one TPU pod. Drop nodes.")
        if not machine.hosts:  # it was last seen by an older version
            machine = await self.machines.get(machine.name, check=True)
        return await self.jobs.check_on(machine, options)

    async def start(self, request: str, command: Sequence[str] = (), **options: Any) -> int:
        """Leave a hunt, or a job with the keywords of `run`, to a background process. Returns its ID."""
        if not (command or options):
            [hunt_id] = await self.background.hunt([self._parse(request)], self.me)
            return hunt_id
        checked = await self.jobs.check(self._parse(request), JobOptions(command, **options))
        return await self.background.run(checked, self.me, Follower())

    async def attach(self, hunt_id: int) -> Snapshot:
        """Follow a hunt until it has its machines, or a job to its end. Cancelling only stops following."""
        if (await self.background.revive(hunt_id)).items:
            return unless_failed(await self.background.attach(hunt_id, self.me, Follower()))
        async with self.background.following(hunt_id):
            return await self._until_full(self.hunts.watch([hunt_id]))

    def _parse(self, request: str) -> Request:
        parsed = self.hunts.parse(request, self.me)
        if parsed.on_ready:
            raise UsageError("--on-ready is for the command line. Run your own code when `hunt` returns.")
        return parsed

    async def delete(self, *names: str) -> None:
        """Delete machines, and return once the cloud confirms that they are gone."""
        selection = await self.deleting.named(names, self.me)
        await self.deleting.confirm(await self.deleting.delete(selection, self.me))

    def hooks(self, say: Callable[[str, str], None]) -> Hooks:
        """For running `--on-ready`. `say` takes a machine's name and one line of its hook's output."""
        return Hooks(self.config, self.journal, say)

    async def wind_down(self, timeout_s: float | None = None) -> None:
        """Stop this process's hunts, and wait for what they had in flight. Raises `UnsettledError`."""
        await self.hunts.interrupt(self.me)
        await self.upkeep.settle(self._hunted, timeout_s)

    async def close(self, *, crash: bool = False) -> None:
        """Stop at once, leaving what is unsettled to the next process. With `crash`, write nothing more."""
        await self._engine.close(retire=not crash)
        self.upkeep.release_bot()


def unless_failed(outcome: Outcome, prefix: str = "") -> Snapshot:
    error = outcome.error
    if not error and not outcome.snapshot.hunt.state.ended:
        error = "The process that drove it has gone."
    if error:
        advice = f"`hunter attach {prefix}{outcome.job.id}` takes it up again."
        raise HunterError(f"{error} {advice}\n{outcome.setup_output or ''}".strip())
    return outcome.snapshot
