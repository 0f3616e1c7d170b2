"""Following a job, for `run`, `attach` and `cancel`. Stdout gets a single item's output, and nothing else."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from hunter.cli import documents, job_views, live, views
from hunter.cli.follow import Teller
from hunter.cli.job_views import Activity
from hunter.cli.output import Stream
from hunter.cli.runner import Cli
from hunter.errors import ExitCode, HunterError, JournalError, UnsettledError
from hunter.jobs.assignment import Follower
from hunter.model import Item, ItemState, Job, Request, Resource, Snapshot

if TYPE_CHECKING:
    from hunter.jobs.outcome import Outcome


class JobFollower(Teller):
    def __init__(self, cli: Cli, request: Request | None = None, *, detach: bool = False) -> None:
        """If the terminal closes, or with `detach` once a command has started, it goes to the background."""
        super().__init__(cli.out)
        self._request, self._detach = request, detach
        self._work: asyncio.Future[Outcome] | None = None
        self._detached = False
        self._cli, self._hunter = cli, cli.hunter
        self._item_output = cli.out.preview
        cli.out.result = cli.out.notes  # stdout is kept for the item's output
        self._on_ready = request.on_ready if request else None
        self._hooks = cli.hunter.hooks(cli.out.line_from)
        self._screen = live.Screen(cli.out)
        self._job: Job | None = None
        self._activities: dict[str, Activity] = {}
        self._announces = True
        self._announced: set[int] = set()

    async def follow(self, work: Callable[[Follower], Awaitable["Outcome"]]) -> int:
        """Returns the exit code."""
        outcome = await self._see_through(partial(self._until_left, work))
        if self._detached:
            return ExitCode.DONE
        if outcome.error and not outcome.cancelled:
            raise HunterError(outcome.error)
        return outcome.exit_code

    def halts(self) -> bool:
        """Whether an interruption is a wish to stop the work."""
        return not (self._detached or self._cli.signals.hung_up)

    async def _until_left(self, work: Callable[[Follower], Awaitable["Outcome"]], _: Follower) -> "Outcome":
        self._work = asyncio.ensure_future(work(self))
        try:
            return await self._work
        except asyncio.CancelledError:
            if self._job is None or self.halts():
                raise
            await self._hunter.background.start(self._job.id, self._request)
            if self._cli.signals.received:
                raise
            return await self._hunter.jobs.outcome(self._job.id)

    async def cancel(self, hunt_id: int) -> None:
        """After its hunt has been cancelled."""
        self._item_output, self._announces = Stream(None), False
        outcome = await self._see_through(partial(self._hunter.jobs.end, hunt_id, self._hunter.me))
        if any(item.state is ItemState.RUNNING for item in outcome.items):
            raise UnsettledError(f"Its commands are not confirmed ended. {outcome.error or ''}".strip())

    async def _see_through(self, work: Callable[[Follower], Awaitable["Outcome"]]) -> "Outcome":
        """Returns once all that should be gone is."""
        display = asyncio.create_task(self._keep_drawing(), name="display")
        outcome = None
        try:
            self._hunter.upkeep.keep_recovering()
            outcome = await work(self)
            display.cancel()
            self._screen.clear()
            await self._hooks.wait()
            await self._cli.settle([] if self._detached else [outcome.job.id])
        except (Exception, asyncio.CancelledError) as error:
            self._hooks.stop()
            await self._cli.wind_down(error)
            raise
        finally:
            display.cancel()
            self._screen.clear()
            await self._hooks.wait()
            await self._sum_up(outcome)
        return outcome

    def began(self, job: Job) -> None:
        self._job = job
        self._announces = self._announces and not job.machine

    async def output(self, machine: Resource, item: int | None, data: bytes) -> None:
        is_other_node = self._has_nodes and (item or machine.index + 1) > 1
        if self._is_single and not is_other_node:
            stream = self._item_output if item else self._out.notes
            await stream.pass_on(data)
        elif activity := self._activities.get(machine.name):
            activity.hear(data)

    def stands(self, snapshot: Snapshot, tally: dict[ItemState, int]) -> None:
        if self._screen.is_terminal and not self._is_streaming:
            working, now = list(self._activities.values()), self._hunter.clock.now()
            self._screen.draw(job_views.frame(snapshot, tally, working, now, *self._screen.size))

    def doing(self, machine: Resource, what: str | None, item: int | None = None) -> None:
        if what is None:
            self._activities.pop(machine.name, None)
            return
        self._activities[machine.name] = Activity(machine, what, item, self._hunter.clock.now())
        if self._announces and machine.id not in self._announced:
            self._announced.add(machine.id)
            views.winner(self._out, machine, brief=self._has_nodes or not self._is_single)
            if self._on_ready:
                self._hooks.start(self._on_ready, machine)
        if self._is_streaming:
            self._screen.clear()

    def started(self) -> None:
        if self._detach and self._work and not (self._detached or self._cli.signals.received):
            self._detached = self._work.cancel()

    def moved(self, machine: Resource, done: int, total: int) -> None:
        self._activities[machine.name].moved = done, total

    def ended(self, item: Item) -> None:
        if not self._is_single or (item.state is ItemState.QUEUED and not self._has_nodes):
            self._out.notes.line(*job_views.ending(item))

    @property
    def _is_single(self) -> bool:
        return self._job is not None and self._job.items == 1

    @property
    def _has_nodes(self) -> bool:
        return self._job is not None and self._job.nodes > 1

    @property
    def _is_streaming(self) -> bool:
        """The command has the terminal to itself."""
        return self._is_single and any(each.has_output for each in self._activities.values())

    async def _keep_drawing(self) -> None:
        while self._screen.is_terminal:
            if self._job:
                with suppress(JournalError):
                    self.stands(*await self._hunter.jobs.progress(self._job.id))
            await asyncio.sleep(live.FRAME_S)

    async def _sum_up(self, outcome: "Outcome | None") -> None:
        if self._job is None:
            return
        with suppress(JournalError):
            latest = await self._hunter.jobs.outcome(self._job.id)
            outcome = replace(latest, setup_output=outcome.setup_output if outcome else None)
        if outcome is None:
            return
        self._out.document["hunts"] = [documents.hunt(outcome.snapshot)]
        if self._on_ready:
            self._out.document["hooks"] = [{"name": n, "exit_code": c} for n, c in self._hooks.codes.items()]
        if outcome.setup_output and (self._has_nodes or not self._is_single):
            for line in outcome.setup_output.splitlines():
                self._out.line_from("setup", line)
        for problem in outcome.snapshot.problems:
            self._out.warn(problem)
        job_views.summary(self._out, outcome, self._hunter.clock.now())
