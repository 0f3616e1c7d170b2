"""An item's output so far: from its machine until it is fetched, and from the output folder after."""

from collections.abc import Callable
from pathlib import Path

from hunter.errors import HunterError, UsageError
from hunter.jobs.link import Link, Sink
from hunter.jobs.shell import CHUNK
from hunter.journal import Journal, Tx, jobs, placements, tries
from hunter.model import Item, Job, Resource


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
