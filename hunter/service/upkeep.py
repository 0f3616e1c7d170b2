"""Finishing what was left unfinished: recovery, sweeps, and waiting until all is settled."""

import asyncio
from collections.abc import Collection

import structlog

from hunter.config import Config
from hunter.engine import Context, Engine, Sweep
from hunter.errors import HunterError, UnsettledError
from hunter.journal import Tx, actions, duties, hunts, machines, processes, resources, team
from hunter.model import Action, Hunt, Resource, ResourceState, names_and_zones, problems_of
from hunter.service.hunts import Hunts
from hunter.service.rules import Part
from hunter.support.tasks import unless
from hunter.support.units import format_duration

log = structlog.get_logger()

_BOT_LOCK = "bot"
_DECIDE_S = 30.0
_FIRST_LOOK_S = 10.0
_LONGEST_OUTAGE_S = 86400.0


class Upkeep(Part):
    def __init__(self, config: Config, context: Context, engine: Engine, hunting: Hunts) -> None:
        super().__init__(config, context, engine)
        self._hunts = hunting

    async def recover(self) -> None:
        """Take over from dead processes. Begin hunts first, so that resumed ones keep their attempts."""
        await self._engine.recover()

    async def find_others(self, *, unmanaged: bool = False) -> Sweep:
        """Strays, doubtful resources and, if asked, other people's GPU machines. Deletes nothing."""
        return await self._engine.sweep(unmanaged=unmanaged)

    async def clean_up(self) -> Sweep:
        """Begin to delete all that should be gone, and return what is a person's to decide."""
        await self._engine.recover()
        await self._until_decided()
        found = await self._engine.sweep(delete=True)
        await self._engine.prune()
        return found

    async def settle(self, hunt_ids: Collection[int] = (), timeout_s: float | None = None) -> None:
        """Wait until all that this process, or these hunts, must delete, mark or stop is confirmed.

        Raises `UnsettledError`, naming what is left, after `limits.settle_timeout`.
        """
        context = self._context
        if timeout_s is None:
            timeout_s = self._config.limits.settle_timeout
        give_up_at = context.clock.monotonic() + timeout_s
        while True:
            written = self._journal.next_write()
            left = await self._journal.read(processes.outstanding, context.process, hunt_ids)
            due = await self._journal.read(duties.outstanding, context.process, hunt_ids)
            due = [(kind, machine) for kind, machine in due if duties.is_urgent(kind, machine)]
            late = context.clock.monotonic() >= give_up_at
            if late or not (left or due or self._engine.is_winding_down()):
                break
            dead = await self._journal.read(processes.dead, context.locks) if hunt_ids else []
            if dead:
                await self._engine.recover()
            await context.until_changed(written)
        texts = [self._engine.describe_unsettled(left)] if left else []
        for kind, machine in due:
            if kind == "stop" or machine.offering.unclaimed_s:
                texts.append(_undone(kind, machine, context.clock.now()))
        doubtful = await self._journal.read(resources.live, "doubtful")
        if ours := [resource for resource in doubtful if resource.hunt_id in hunt_ids]:
            fix = "`hunter adopt NAME` keeps one, and `hunter delete NAME` deletes it."
            texts.append(f"Never handed over, and up for over an hour: {names_and_zones(ours)}. {fix}")
        if texts:
            raise UnsettledError(" ".join(texts))

    async def outlast_outage(self, hunt_id: int) -> None:
        """After `settle` has given up, for a process with no terminal to give back: go on for a day.

        A refusal ends that, so that a process with better credentials can take over.
        """

        async def until_refused() -> None:
            while not (self._context.is_refused() or self._journal.is_lost):
                await asyncio.sleep(self._context.intervals.watch_s)

        settling = await unless(self.settle([hunt_id], _LONGEST_OUTAGE_S), until_refused())
        await (self.settle([hunt_id], timeout_s=0) if settling.cancelled() else settling)

    def keep_recovering(self) -> None:
        """For a process that stays up: go on taking over from those that die."""
        self._engine.repeat("recover", self._context.intervals.recover_s, self._engine.recover)

    async def serve_bot(self) -> None:
        """Become this journal's one bot: resume its hunts, and recover and sweep until the service closes."""
        if not self._context.locks.acquire(_BOT_LOCK):
            raise HunterError(f"Another bot is running on {self._journal.where}. Stop it first.")
        self._context.serves_team = True
        await self._journal.write(team.join_owners, self._context.people)
        await self._take_over()
        # Caps count team machines, so the first request waits a little for them to be known.
        await asyncio.wait([self._context.tasks.spawn("team", self._find_team())], timeout=_FIRST_LOOK_S)
        self._engine.repeat("recover", self._context.intervals.recover_s, self._take_over)
        self._engine.repeat("sweep", self._context.intervals.sweep_s, self._sweep)

    def release_bot(self) -> None:
        self._context.locks.release(_BOT_LOCK)

    async def open_work(self) -> tuple[list[Hunt], list[Resource]]:
        """The hunts that have not ended, and the resources that are not gone."""
        return await self._journal.read(lambda tx: (hunts.unended(tx), resources.live(tx)))

    def journal_trouble(self) -> str | None:
        """What is wrong with the journal, with the fix and what may be running. Never waits."""
        return self._engine.trouble()

    async def cloud_trouble(self) -> list[str]:
        """What the clouds keep refusing, where that costs money or machines."""

        def stuck(tx: Tx) -> list[Resource]:
            due = (machine for kind, machine in duties.outstanding(tx) if duties.is_urgent(kind, machine))
            return [*resources.live(tx, "state != 'kept' AND problem IS NOT NULL"), *due]

        return problems_of(await self._journal.read(stuck))

    async def require_attended(self) -> None:
        """Raises `UnsettledError` for what other processes hold and are not getting rid of."""
        texts = await self.cloud_trouble()
        if silent := await self._journal.read(processes.unattended, self._context.locks):
            texts.append(
                f"A process that has gone silent may have these running: {names_and_zones(silent)}. "
                "Resume it, or kill it and run `hunter cleanup`."
            )
        if texts:
            raise UnsettledError(" ".join(texts))

    async def audit(self, limit: int = 100) -> list[Action]:
        """Who did what, oldest first."""
        return await self._journal.read(actions.recent, limit)

    async def _until_decided(self) -> None:
        """Wait while the cloud is asked whether a dead process's leftovers are surplus or doubtful."""
        context = self._context
        give_up_at = context.clock.monotonic() + min(_DECIDE_S, self._config.limits.settle_timeout)
        while context.clock.monotonic() < give_up_at:
            written = self._journal.next_write()
            left = await self._journal.read(processes.outstanding, context.process, ())
            if all(resource.state is ResourceState.SURPLUS or resource.problem for resource in left):
                return
            await context.until_changed(written)

    async def _take_over(self) -> None:
        await self._hunts.resume_all()
        await self._engine.recover()

    async def _find_team(self) -> None:
        try:
            known = await self._journal.read(machines.kept)
            problems = await self._engine.refresh([machine for machine in known if machine.team], team=True)
        except HunterError as error:
            problems = [str(error)]
        for problem in problems:
            log.warning("sweep.incomplete", problem=problem)

    async def _sweep(self) -> None:
        problems = await self._engine.refresh(await self._journal.read(machines.kept))
        for problem in dict.fromkeys(problems + (await self.clean_up()).problems):
            log.warning("sweep.incomplete", problem=problem)


def _undone(kind: duties.Kind, machine: Resource, now: float) -> str:
    said = f" {machine.problem}" if machine.problem else ""
    if kind == "stop":
        return f"{machine.name} is not confirmed stopped.{said} `hunter cleanup` carries on."
    left_s = (machine.started_at or now) + (machine.offering.unclaimed_s or 0) - now
    when = f"in {format_duration(left_s)}" if left_s > 0 else "at any moment"
    state = "is yours, but it is not marked as handed over, so it switches itself off"
    if machine.offering.deletes_unclaimed:
        state = "is not handed over, as it could not be marked. It deletes itself"
    return (
        f"{machine.name} {state} {when} unless it has had a login or work.{said} `hunter cleanup` carries on."
    )
