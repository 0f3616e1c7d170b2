"""One job in one process: a worker for each machine that its hunt wins, while there is work for it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from hunter.errors import CloudError, HunterError, JournalError
from hunter.jobs.assignment import Assignment
from hunter.jobs.preparing import SetupError
from hunter.jobs.worker import Worker
from hunter.journal import Tx, hunts, jobs, placements, sets
from hunter.model import Cause, Hunt, HuntState, Resource
from hunter.support.units import format_duration


@dataclass(frozen=True, slots=True)
class _View:
    hunt: Hunt
    cancelled: bool
    queued: int  # counted only as far as --count, so that a long list costs no more than a short one
    at_work: int
    machines: list[Resource]  # empty unless the hunt has changed
    outworn: list[Resource]  # replaced, and with no work on them that is still needed


class Driver:
    """The caller holds the job's lock."""

    def __init__(self, assignment: Assignment, most: int, why_not_rent: str | None = None) -> None:
        """It rents until `most` machines are at work, unless there is a reason not to."""
        self.troubles: list[str] = []
        self.setup_output: str | None = None
        self._assignment = assignment
        self._context, self._job = assignment.context, assignment.job
        self._most = 0 if why_not_rent else most
        self._why_not_rent = why_not_rent
        self._workers: dict[int, Worker] = {}  # by machine, as are the next two
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._left: set[int] = set()
        self._staying: dict[int, Worker] = {}  # nodes that are through, and wait for the rest

    async def run(self) -> None:
        """Until no more can be done, or the job is cancelled."""
        if await self._context.journal.read(jobs.is_cancelled, self._job.id):
            return await self.halt(restarts=True)  # it is taken up only for what was not fetched
        try:
            cancelled = await self._hand_out()
            if not cancelled:
                await self._let_nodes_go()
        finally:
            await self._drop_tasks()
        if cancelled:
            return await self.halt()
        await self._see_off_replaced()
        return await self._change(jobs.conclude, " ".join(self.troubles) or self._why_no_machine())

    async def halt(self, *, restarts: bool = False) -> None:
        """End the commands, fetch what there is, and honour --rm. The hunt must be paused or over."""
        for machine in await self._context.journal.read(placements.workers, self._job.id):
            if machine.id not in self._left:
                self._start(machine, partial(Worker.halt, restarts=restarts))
        try:
            await asyncio.gather(*self._tasks.values())
            await self._let_nodes_go()
        finally:
            await self._drop_tasks()
        await self._see_off_replaced()

    async def _hand_out(self) -> bool:
        """Returns whether it is cancelled."""
        context, timeout_s = self._context, self._assignment.timeout_s
        revision, demand, seen_off = -1, None, set()
        busy_at = context.clock.monotonic()
        while True:
            written = context.journal.next_write()
            for machine_id in [machine_id for machine_id, task in self._tasks.items() if task.done()]:
                self._tasks.pop(machine_id).result()
            view = await context.journal.read(self._view, revision)
            hunt, revision = view.hunt, view.hunt.revision
            if view.cancelled:
                return True
            for machine in view.machines:
                if machine.id not in self._workers:
                    self._start(machine, Worker.work)
            for machine in view.outworn:
                if machine.id not in self._tasks and machine.id not in seen_off:
                    seen_off.add(machine.id)
                    await self._see_off(machine)
            if not (view.queued and hunt.state.active):
                for machine_id in self._tasks:
                    self._workers[machine_id].unneeded.set()
            is_hunting = bool(view.queued) and hunt.state is HuntState.HUNTING
            if not (self._tasks or is_hunting):
                return False
            lacks_nodes = bool(view.queued) and hunt.state.active and hunt.won < self._job.nodes
            is_waiting = (is_hunting or lacks_nodes) and hunt.keeping_since is not None
            if view.at_work and not lacks_nodes:
                busy_at = context.clock.monotonic()
            elif is_waiting and context.clock.monotonic() - busy_at > timeout_s:
                error = f"No machine came in {format_duration(timeout_s)}. {hunt.waiting or ''}"
                await self._change(hunts.end, HuntState.TIMED_OUT, Cause.CAPACITY, error.strip())
            if (view.queued, view.at_work) != demand:
                demand = view.queued, view.at_work
                await self._want_workers()
            await context.until_changed(written)

    def _view(self, tx: Tx, revision: int) -> _View:
        hunt = hunts.get(tx, self._job.id)
        return _View(
            hunt=hunt,
            cancelled=jobs.is_cancelled(tx, hunt.id),
            queued=len(jobs.queued(tx, hunt.id, hunt.request.count)),
            at_work=placements.count_at_work(tx, hunt.id),
            machines=placements.workers(tx, hunt.id) if hunt.revision != revision else [],
            outworn=placements.replaced(tx, hunt.id, only_safe=True),
        )

    async def _let_nodes_go(self) -> None:
        """Only once all are through is it known which results are owed, and which are missing."""
        for worker in list(self._staying.values()):
            self._start(worker.machine, Worker.fetch_the_rest)
        await asyncio.gather(*self._tasks.values())
        for machine_id, worker in self._staying.items():
            self._tasks[machine_id] = asyncio.create_task(self._leave(worker), name=f"leave {machine_id}")
        await asyncio.gather(*self._tasks.values())

    def _why_no_machine(self) -> str:
        if self._job.machine:
            return f"{self._job.machine} went down before the job was through."
        if self._why_not_rent:
            return f"No machine was rented. {self._why_not_rent}"
        return "No machine is left for its items, and a --same-zone set cannot be topped up."

    async def _see_off_replaced(self) -> None:
        for machine in await self._context.journal.read(placements.replaced, self._job.id):
            await self._see_off(machine)

    async def _see_off(self, replaced: Resource) -> None:
        """Delete it if its work is safe, and stop it if it has come up late."""
        try:
            replaced, _ = await self._assignment.engine.examine(replaced)
            is_down = replaced.status.down
        except CloudError:
            is_down = replaced.parked
        if is_down or self._job.deletes:  # somebody may be using a machine that is up
            await Worker(self._assignment, replaced).leave()

    def _start(self, machine: Resource, work: Callable[[Worker], Awaitable[None]]) -> None:
        if machine.id not in self._workers:
            self._workers[machine.id] = Worker(self._assignment, machine)
        task = self._see_out(self._workers[machine.id], work)
        self._tasks[machine.id] = asyncio.create_task(task, name=f"worker {machine.name}")

    async def _drop_tasks(self) -> None:
        tasks, self._tasks = list(self._tasks.values()), {}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _see_out(self, worker: Worker, work: Callable[[Worker], Awaitable[None]]) -> None:
        follower, name = self._assignment.follower, worker.machine.name
        is_through = False
        self._staying.pop(worker.machine.id, None)
        try:
            await work(worker)
            is_through = True
        except SetupError as error:
            self.setup_output = self.setup_output or error.output
        except JournalError:
            raise
        except HunterError as error:
            self._most -= 1  # rent no replacement: the fault may be on this computer
            self.troubles.append(f"Gave up on {name}. {error}")
            follower.warn(self.troubles[-1])
        if self._job.nodes and not worker.is_lost and await self._note_node_through(worker) and is_through:
            self._staying[worker.machine.id] = worker
        else:
            await self._leave(worker)

    async def _note_node_through(self, worker: Worker) -> bool:
        """Returns whether it is one of the set."""
        machine = worker.machine
        error = " ".join(self.troubles) or f"{machine.name} is down, and the other nodes need it."
        is_member, hunt = await self._context.persist(sets.note_through, self._job, machine.id, error)
        self._assignment.engine.hunt_changed(hunt)
        return is_member

    async def _leave(self, worker: Worker) -> None:
        await worker.leave()
        self._left.add(worker.machine.id)
        self._assignment.follower.doing(worker.machine, None)
        await self._want_workers()

    async def _want_workers(self) -> None:
        hunt = await self._context.persist(placements.want_workers, self._job, self._most)
        self._assignment.engine.hunt_changed(hunt)

    async def _change(self, change: Callable[..., Hunt], *args: object) -> None:
        self._assignment.engine.hunt_changed(await self._context.persist(change, self._job.id, *args))
