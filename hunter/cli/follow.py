"""Following a hunt or a job: shows each winner, waits for duplicates to go, and sums up."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from hunter.cli import documents, job_views, live, views
from hunter.cli.job_views import Activity
from hunter.cli.output import Output, Stream
from hunter.cli.runner import Cli
from hunter.errors import ExitCode, HunterError, JournalError, UnsettledError
from hunter.jobs.assignment import Follower
from hunter.model import (
    Cause,
    Hunt,
    HuntState,
    Item,
    ItemState,
    Job,
    Request,
    Resource,
    Snapshot,
    problems_of,
)
from hunter.support.units import plural
from hunter.watch.reports.wording import hourly_cost, race_cost

if TYPE_CHECKING:
    from hunter.jobs.outcome import Outcome

_FEW = 4  # machines that are each worth three lines
_CODES = {
    Cause.SETUP: ExitCode.FAILED,
    Cause.BUDGET: ExitCode.FAILED,
    Cause.QUOTA: ExitCode.NO_QUOTA,
    Cause.CAPACITY: ExitCode.NO_CAPACITY,
}


def exit_code(causes: Collection[Cause | None]) -> ExitCode:
    return next((code for cause, code in _CODES.items() if cause in causes), ExitCode.DONE)


async def left_to_background(cli: Cli, hunt_ids: Sequence[int]) -> ExitCode:
    """The end of a command with --async."""
    out = cli.out
    await cli.settle()  # what a key took over from a dead process
    snapshots = await cli.hunter.hunts.get(hunt_ids)
    out.document["hunts"] = [documents.hunt(snapshot) for snapshot in snapshots]
    for snapshot in snapshots:
        hunt = snapshot.hunt
        name = f"{'Job' if snapshot.items else 'Hunt'} {hunt.id}"
        if hunt.state.ended and hunt.cause:
            out.result.line(f"{name} {hunt.state.replace('_', ' ')}. ", out.with_flags(hunt.error or ""))
        else:
            how = "goes on in the background" if snapshot.driven else "has ended"
            out.result.line((name, "bold"), f" {how}. To follow it: {out.hint('attach', hunt.id)}")
    code = exit_code([snapshot.hunt.cause for snapshot in snapshots])
    return ExitCode.NOT_RUN if code and out.has_command else code


class Teller(Follower):
    """Shows only the notes and warnings."""

    def __init__(self, out: Output) -> None:
        self._out = out

    def say(self, text: str) -> None:
        self._out.notes.line((self._out.with_flags(text), "dim"))

    def warn(self, text: str) -> None:
        self._out.warn(text)


class HuntFollower(Teller):
    def __init__(
        self, cli: Cli, hunts: Sequence[Hunt], on_ready: Mapping[int, str], *, watches: bool = False
    ) -> None:
        """`on_ready` has the hooks, by hunt. It `watches` hunts that other processes run."""
        super().__init__(cli.out)
        self._cli = cli
        self._hunter = cli.hunter
        self._ids = [hunt.id for hunt in hunts]
        self._brief = sum(hunt.wanted for hunt in hunts) > _FEW
        self._on_ready = on_ready
        self._updates = cli.hunter.hunts.watch if watches else cli.hunter.hunts.follow
        self._hooks = cli.hunter.hooks(cli.out.line_from)
        self._announced: set[int] = set()
        self._screen = live.Screen(cli.out)
        self._snapshots: list[Snapshot] = []
        self._show([Snapshot(hunt, (), (), (), 0, 0.0) for hunt in hunts])

    async def follow(self) -> ExitCode:
        out, result = self._out, self._out.result
        if self._screen.is_terminal and result.file.isatty():
            out.result = out.notes  # only the display's own console can print above it
        display = asyncio.create_task(self._keep_drawing(), name="display")
        try:
            await self._run()
        finally:
            display.cancel()
            self._screen.clear()
            out.result = result
            await self._refresh()
            self._close()
        hunts = [snapshot.hunt for snapshot in self._snapshots]
        if code := exit_code([hunt.cause for hunt in hunts]):
            return code
        cancelled = any(hunt.state is HuntState.CANCELLED for hunt in hunts)
        return ExitCode.CANCELLED if cancelled else ExitCode.DONE

    async def _run(self) -> None:
        upkeep = self._hunter.upkeep
        try:
            await upkeep.recover()
            upkeep.keep_recovering()
            async with aclosing(self._updates(self._ids)) as updates:
                async for snapshots in updates:
                    self._show(snapshots)
                    self._start_hooks()
            try:
                await self._showing(asyncio.ensure_future(upkeep.settle(self._ids)))
            except UnsettledError:
                await self._hooks.wait()  # a stuck duplicate is no reason to end the winner's job
                raise
            self._start_hooks()  # of a machine whose mark was late
            await self._hooks.wait()
        except (Exception, asyncio.CancelledError) as error:
            self._hooks.stop()
            await self._showing(asyncio.ensure_future(self._cli.wind_down(error)))
            raise
        finally:
            await self._hooks.wait()

    async def _keep_drawing(self) -> None:
        """Off a terminal it shows nothing: there the log has a line for each event."""
        while self._screen.is_terminal:
            self._screen.draw(live.frame(self._snapshots, self._hunter.clock.now(), *self._screen.size))
            await asyncio.sleep(live.FRAME_S)

    async def _showing(self, work: asyncio.Future[None]) -> None:
        """Keep the display and the JSON current until `work` is done."""
        try:
            while not (await asyncio.wait([work], timeout=0.25))[0]:
                await self._refresh()
            work.result()
        finally:
            work.cancel()

    async def _refresh(self) -> None:
        with suppress(JournalError):
            self._show(await self._hunter.hunts.get(self._ids))

    def _show(self, snapshots: list[Snapshot]) -> None:
        self._snapshots = snapshots
        if self._out.as_json:
            self._out.document["hunts"] = [documents.hunt(snapshot) for snapshot in snapshots]
        for machine in (machine for snapshot in snapshots for machine in snapshot.machines):
            if machine.id not in self._announced:
                self._announced.add(machine.id)
                views.winner(self._out, machine, brief=self._brief)

    def _start_hooks(self) -> None:
        for snapshot in self._snapshots:
            if hook := self._on_ready.get(snapshot.hunt.id):
                for machine in snapshot.machines:
                    self._hooks.start(hook, machine)

    def _close(self) -> None:
        out, snapshots = self._out, self._snapshots
        if self._on_ready:
            out.document["hooks"] = [{"name": n, "exit_code": code} for n, code in self._hooks.codes.items()]
        if failed := [name for name, code in self._hooks.codes.items() if code]:
            out.warn(f"--on-ready failed for {', '.join(failed)}. A failed hook deletes no machine.")
        for snapshot in snapshots:
            self._close_hunt(snapshot)
            for problem in problems_of(snapshot.machines):
                out.warn(problem)
        out.result.line(f"The {'simulated ' if out.simulated else ''}race: {race_cost(snapshots)}.")
        if not (machines := [machine for snapshot in snapshots for machine in snapshot.machines]):
            return
        views.stopping_lines(out.result, machines, self._hunter.clock.now())
        if len(machines) == 1:
            out.result.line(f"When you are done: {out.hint('delete', machines[0].name)}")
            return
        out.result.line(f"{plural(len(machines), 'machine')}, {hourly_cost(machines)}.")
        if self._brief:
            out.result.line(f"To log in: {out.hint('ssh', machines[0].name)}")
        words = [word for s in snapshots if s.machines for word in ("--hunt", s.hunt.id)]
        out.result.line(f"When you are done: {out.hint('delete', *words)}")

    def _close_hunt(self, snapshot: Snapshot) -> None:
        hunt = snapshot.hunt
        if hunt.state is HuntState.WON:
            return
        how = hunt.state.replace("_", " ") if hunt.state.ended else "has not ended,"
        text = f"Hunt {self._out.id_of(hunt.id)} {how} with {hunt.won} of {plural(hunt.wanted, 'machine')}."
        self._out.notes.line(
            (text, "red" if hunt.cause else "yellow"), self._out.with_flags(f" {hunt.error or ''}".rstrip())
        )
        if not hunt.state.ended and snapshot.unsettled:
            self._out.notes.line(views.in_flight(snapshot))
        if hunt.cause and snapshot.tries:
            self._out.notes.line(f"Each zone's answer: {self._out.hint('attempts', hunt.id)}")


class JobFollower(Teller):
    """Stdout gets a single item's output, and nothing else."""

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
        outcome = await self._see_through(self._until_left(work))
        if self._detached:
            return ExitCode.DONE
        if outcome.error and not outcome.cancelled:
            raise HunterError(outcome.error)
        return outcome.exit_code

    def halts(self) -> bool:
        """Whether an interruption is a wish to stop the work."""
        return not (self._detached or self._cli.signals.hung_up)

    async def _until_left(self, work: Callable[[Follower], Awaitable["Outcome"]]) -> "Outcome":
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
        outcome = await self._see_through(self._hunter.jobs.end(hunt_id, self._hunter.me, self))
        if any(item.state is ItemState.RUNNING for item in outcome.items):
            raise UnsettledError(f"Its commands are not confirmed ended. {outcome.error or ''}".strip())

    async def _see_through(self, work: Awaitable["Outcome"]) -> "Outcome":
        """Returns once all that should be gone is."""
        display = asyncio.create_task(self._keep_drawing(), name="display")
        outcome = None
        try:
            self._hunter.upkeep.keep_recovering()
            outcome = await work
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
