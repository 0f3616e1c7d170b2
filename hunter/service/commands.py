"""Following the commands that machines run by themselves, as one sent from Slack is."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace

import structlog

from hunter.clouds.provider import Publishes
from hunter.config import Config
from hunter.engine import Context, Engine
from hunter.errors import CloudError, UsageError
from hunter.journal import Tx, commands, hunts
from hunter.model import Actor, CommandRun, CommandState, Resource, ResourceState
from hunter.service.rules import Part
from hunter.support.logs import redact
from hunter.support.text import screen_lines
from hunter.watch.notices import outbox
from hunter.watch.notices.kinds import Addresser, CommandEnded

log = structlog.get_logger()

_CHECK_S = 5.0
_SLOWEST_S = 60.0  # between readings of a machine that has been up for long
_SILENT_S = 1200.0
_LINES = 40

_Runs = Sequence[tuple[Resource, CommandRun]]


class Commands(Part):
    def __init__(self, config: Config, context: Context, engine: Engine) -> None:
        super().__init__(config, context, engine)
        self._read_at: dict[int, float] = {}

    async def logs(self, hunt_id: int, actor: Actor) -> tuple[list[CommandRun], list[str]]:
        """Each machine's latest lines, read afresh, and what could not be read."""
        hunt = await self._journal.read(hunts.get, hunt_id)
        self._rules.require_owner(actor, hunt.owner, f"read the output of hunt {hunt_id}")
        if not hunt.request.command:
            raise UsageError(f"Hunt {hunt_id} was sent no command. One follows the request, after --.")
        problems = await self._read(await self._journal.read(commands.of_hunt, hunt_id))
        return [run for _, run in await self._journal.read(commands.of_hunt, hunt_id)], problems

    def keep_checking(self) -> None:
        """For the bot: put a notice in the outbox as each command ends, until the service closes."""
        every_s = max(_CHECK_S, self._context.intervals.watch_s)
        self._engine.repeat("commands", every_s, self._check)

    async def _check(self) -> None:
        untold = await self._journal.read(commands.untold)
        now = self._context.clock.now()
        self._read_at = {machine.id: self._read_at.get(machine.id, -math.inf) for machine, _ in untold}
        due = []
        for machine, run in untold:
            if now - self._read_at[machine.id] >= min(_up_s(machine, now) / 30, _SLOWEST_S):
                self._read_at[machine.id] = now
                due.append((machine, run))
        for problem in await self._read(due):
            log.warning("command.unread", problem=problem)
        if untold and any(run.state.ended for _, run in await self._journal.read(commands.untold)):
            await self._journal.write(_tell)

    async def _read(self, runs: _Runs) -> list[str]:
        problems: list[str] = []

        async def read(machine: Resource, before: CommandRun) -> None:
            published, provider = None, self._context.provider_of(machine)
            try:
                if machine.state is not ResourceState.GONE and isinstance(provider, Publishes):
                    published = await provider.command_run(machine)
            except CloudError as error:
                problems.append(f"{machine.name} could not be read: {error}")
                if not machine.status.down:  # a machine that is down can be judged without a reading
                    return
            if (run := _judge(machine, before, published, self._context.clock.now())) != before:
                await self._journal.write(commands.record, machine, run)

        await asyncio.gather(*(read(machine, run) for machine, run in runs if run.exit_code is None))
        return problems


def _judge(machine: Resource, before: CommandRun, published: CommandRun | None, now: float) -> CommandRun:
    """What the machine says, and what it cannot: that it has gone, stopped or fallen silent."""
    run = replace(published, output=_last_lines(published.output)) if published else before
    if run.state.ended:
        return run
    if machine.state is ResourceState.GONE:
        cause = "The machine was deleted before an exit code was seen."
    elif machine.status.down and run.state is CommandState.WAITING:
        return run  # the command is still to run, at the machine's next start
    elif machine.status.down:
        cause = f"The machine was {machine.status} before an exit code was seen."
    elif published is None and run.state is CommandState.WAITING and _up_s(machine, now) > _SILENT_S:
        cause = "The machine has said nothing of it. Its image or a policy may rule out guest attributes."
    else:
        return run
    return replace(run, state=CommandState.FAILED, cause=cause)


def _up_s(machine: Resource, now: float) -> float:
    return now - max(machine.kept_at or 0, machine.started_at or 0)


def _last_lines(output: str) -> str:
    return redact("\n".join(screen_lines(output)[-_LINES:]))


def _tell(tx: Tx) -> None:
    """One notice for each hunt."""
    by_hunt: dict[tuple[int, str], list[CommandRun]] = {}
    for machine, run in commands.untold(tx):
        if run.state.ended:
            commands.set_told(tx, machine.id)
            by_hunt.setdefault((machine.hunt_id or 0, machine.owner), []).append(run)
    for (hunt_id, owner), runs in by_hunt.items():
        outbox.add(tx, CommandEnded(*Addresser(tx).to(owner), hunt_id, tuple(runs)))
