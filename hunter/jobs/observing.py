"""Looking at a job and its output from a process that does not drive it. Nothing here changes it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hunter.engine import Context
from hunter.errors import HunterError, UsageError
from hunter.jobs.assignment import Follower
from hunter.jobs.link import Link, Sink
from hunter.jobs.shell import CHUNK
from hunter.journal import Journal, Tx, hunts, jobs, outputs, placements, processes, tries
from hunter.model import Item, ItemState, Job, Resource

_TAIL = 1024  # bytes that tell the log which was being shown from one that has replaced it


class Observer:
    """Follows a job from the journal and the log that its driver copies here. It logs in nowhere."""

    def __init__(self, context: Context, job: Job, follower: Follower) -> None:
        self._context, self._job, self._follower = context, job, follower
        self._version: object = None
        self._items: dict[int, Item] = {}
        self._machines: dict[str, Resource] = {}
        self._offset, self._tail, self._shown_try = 0, b"", 0

    async def run(self) -> None:
        """Until no process drives the job."""
        self._follower.began(self._job)
        # Twice in a row, as a job that is being handed to the background has no process for a moment.
        quiet_looks = 0
        while True:
            is_driven = processes.is_driven(self._context.locks, self._job.id)
            quiet_looks = 0 if is_driven else quiet_looks + 1
            if news := await self._context.journal.read(self._news):
                self._report(*news)
            if self._job.items == 1:
                await self._show_output(is_last=quiet_looks == 2)
            if quiet_looks == 2:
                return
            await asyncio.sleep(self._context.intervals.watch_s / 2)

    def _news(self, tx: Tx) -> tuple[tuple[Item, ...], list[Resource]] | None:
        """A long list is read only when something has changed."""
        job_id = self._job.id
        version = hunts.get(tx, job_id).revision, jobs.tally(tx, job_id)
        if version == self._version and self._job.items > 1:
            return None
        self._version = version
        return jobs.items(tx, job_id), placements.every(tx, job_id)

    def _report(self, items: tuple[Item, ...], machines: list[Resource]) -> None:
        self._machines = {machine.name: machine for machine in machines}
        changed = [item for item in items if item.machine and item != self._items.get(item.number)]
        # Endings come first, as a machine may have gone on to its next item.
        for item in sorted(changed, key=lambda item: item.state is ItemState.RUNNING):
            self._items[item.number] = item
            machine = self._machines[str(item.machine)]
            if item.state is ItemState.RUNNING:
                self._follower.doing(machine, "running", item.number)
            elif item.shortfall or not item.unfetched:
                self._follower.doing(machine, None)
                self._follower.ended(item)

    async def _show_output(self, *, is_last: bool) -> None:
        for item in self._items.values():
            if await self._context.journal.read(outputs.others, self._job.id, [item.log]):
                return  # what lies there is not this job's
            with suppress(FileNotFoundError), item.log.open("rb") as file:
                file.seek(self._offset - len(self._tail))
                tail = file.read(len(self._tail))
                if tail != self._tail:
                    if len(tail) < len(self._tail) and item.tries == self._shown_try and not is_last:
                        return  # a new process is copying the same output again
                    self._offset, self._tail = file.seek(0), b""
                while data := file.read(CHUNK):
                    self._offset += len(data)
                    self._tail, self._shown_try = (self._tail + data)[-_TAIL:], item.tries
                    await self._follower.output(self._machines[str(item.machine)], item.number, data)


async def show_output(
    journal: Journal,
    connect: Callable[[Job, Resource], Link],
    job_id: int,
    number: int | None,
    show: Sink,
    warn: Callable[[str], None],
    *,
    demo: bool,
) -> None:
    """An item's output so far: from its machine until it is fetched, and from the output folder after."""
    job, item = await journal.read(_find_item, job_id, number)
    if demo:
        return await show(b"Simulated: nothing was executed.\n")
    if not item.tries:
        raise UsageError(f"Item {item.number} of job {job_id} has not started.")
    if running := await journal.read(_where_it_runs, job, item):
        machine, name = running
        if await _from_machine(connect(job, machine), name, item, show, warn):
            return None
    return await show_file(item.log, show)


async def show_file(log: Path, show: Sink) -> None:
    try:
        with log.open("rb") as file:
            while data := file.read(CHUNK):
                await show(data)
    except OSError as error:
        raise HunterError(f"Cannot read {log}: {error.strerror}.") from None


async def _from_machine(link: Link, name: str, item: Item, show: Sink, warn: Callable[[str], None]) -> bool:
    """False if the copy here is the best that there is."""
    has_shown = False

    async def pass_on(data: bytes) -> None:
        nonlocal has_shown
        has_shown = True
        await show(data)

    try:
        await link.follow(name, None, pass_on, wait=False)
    except HunterError as error:
        if has_shown or not item.log.exists():
            raise HunterError(f"Cannot read the output on {item.machine}: {error}") from None
        warn(f"Cannot reach {item.machine}, so this is only what was copied earlier. {error}")
        return False
    finally:
        await link.close()
    return True


def _find_item(tx: Tx, job_id: int, number: int | None) -> tuple[Job, Item]:
    job, items = jobs.get(tx, job_id), jobs.items(tx, job_id)
    if job.nodes:  # node 0 by default
        items, number = tuple(jobs.item(tx, job, each) for each in job.numbers_with(1)), number or 1
    found = [item for item in items if number in (None, item.number)]
    if len(found) != 1:
        first, last = items[0].number, items[-1].number
        raise UsageError(
            f"Say which item of job {job_id}, as in `hunter logs {job_id} {first}`. "
            f"Its items are numbered from {first} to {last}."
        )
    return job, found[0]


def _where_it_runs(tx: Tx, job: Job, item: Item) -> tuple[Resource, str] | None:
    for machine in placements.holding(tx, job.id):
        attempt = tries.open_on(tx, job, machine.id)
        if attempt and attempt.number == item.number:
            return machine, attempt.name
    return None
