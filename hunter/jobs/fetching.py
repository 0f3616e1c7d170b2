"""Bringing one try's results home, and recording whether all of them came."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from hunter.engine import Context
from hunter.errors import HunterError, JournalError
from hunter.jobs import results
from hunter.jobs.assignment import Assignment, Follower
from hunter.jobs.link import Results, SilentError
from hunter.jobs.reach import Reach
from hunter.journal import Tx, hunts, jobs, outputs, tries
from hunter.journal.tries import Try
from hunter.model import Cause, HuntState, Item, ItemState, Job
from hunter.support.units import format_bytes, some_of

_MOST_UNASKED_BYTES = 10**9
_MOST_UNFETCHED = 3  # in a row, before a list pauses


async def open_log(assignment: Assignment, reach: Reach, number: int) -> Path:
    """Where an item's output goes, with nothing of anybody else's there."""
    folder = assignment.job.folder(number)
    of_pod = (
        [folder / str(rank + 1) for rank in range(len(reach.machine.hosts))] if reach.machine.is_pod else []
    )
    await _make_room(assignment, reach, [folder] if assignment.job.numbered else [folder / "log", *of_pod])
    return folder / "log"


async def fetch(assignment: Assignment, reach: Reach, attempt: Try) -> Item:
    """The try must have ended, and its log be here."""
    assignment.follower.doing(reach.machine, "fetching", attempt.number)
    job, context = assignment.job, assignment.context
    try:
        found = await _bring(assignment, reach, attempt)
    except (SilentError, JournalError):
        raise
    except HunterError as error:
        return await context.persist(_record_shortfall, job, attempt, str(error))
    item, missing = await context.persist(_record, job, attempt, found)
    if missing and item.state is not ItemState.DONE:
        assignment.follower.warn(f"{'' if job.nodes else _whose(job, attempt)}{_no(missing)}")
    return item


async def _bring(assignment: Assignment, reach: Reach, attempt: Try) -> Results:
    """Raises `HunterError` unless all that there is has come."""
    job, folder = assignment.job, assignment.job.folder(attempt.number)
    found = await reach.call(reach.link.results, attempt.name)
    if job.fetches_changes and found.size > _MOST_UNASKED_BYTES:
        raise HunterError(
            f"It wrote {format_bytes(found.size)}, and without --fetch at most 1 GB comes back."
        )
    if not job.numbered:
        await _make_room(assignment, reach, [folder / results.local_name(path) for path in found.matches])
    progress = partial(assignment.follower.moved, reach.machine)
    fetch_warnings = await reach.call(reach.link.fetch, attempt.name, folder, found.size, progress)
    for warning in [*found.left_out, *fetch_warnings]:
        assignment.follower.warn(f"{_whose(job, attempt)}{warning}")
    if found.unreadable:
        raise HunterError(f"It cannot read {some_of(found.unreadable)}.")
    return found


def _whose(job: Job, attempt: Try) -> str:
    if job.nodes:
        return f"Node {attempt.number - 1}: "
    return f"Item {attempt.number}: " if job.numbered else ""


def _no(missing: Sequence[str]) -> str:
    return f"There is no {some_of(missing, 10)} to fetch."


def _record(tx: Tx, job: Job, attempt: Try, found: Results) -> tuple[Item, list[str]]:
    """Returns the item, and the paths that are now known to be missing."""
    settled, missing = tries.note_lacking(tx, job, attempt, found.missing)
    due = [each for each in settled if each.id != attempt.id]
    if settled or not tries.may_have_succeeded(tx, job, attempt):  # a failure need not wait for other nodes
        due.append(attempt)
    written = some_of(found.written, 10) if found.written else "nothing in its folder"
    for each in due:
        if missing and tries.may_have_succeeded(tx, job, each):
            _record_shortfall(tx, job, each, f"{_no(missing)} The command wrote {written}.")
        else:
            tries.note_fetched(tx, job, each)
    return jobs.item(tx, job, attempt.number), missing


def _record_shortfall(tx: Tx, job: Job, attempt: Try, shortfall: str) -> Item:
    tries.note_shortfall(tx, attempt, shortfall)
    is_habit = job.each and tries.unfetched_in_a_row(tx, job, _MOST_UNFETCHED) == _MOST_UNFETCHED
    if is_habit and jobs.queued(tx, job.id, 1):
        error = f"The list is paused, as {_MOST_UNFETCHED} items in a row could not be fetched."
        hunts.end(tx, job.id, HuntState.FAILED, Cause.SETUP, error)
    return jobs.item(tx, job, attempt.number)


async def _make_room(assignment: Assignment, reach: Reach, paths: Sequence[Path]) -> None:
    job = assignment.job
    if reach.link.writes_files and job.env_prefix:  # a host's folder has only this job's results
        await assignment.context.persist(outputs.claim, job.id, paths)
    elif reach.link.writes_files:
        await make_room(assignment.context, job, job.id, paths, assignment.began_at, assignment.follower)


async def make_room(
    context: Context, job: Job, writer: int | str, paths: Sequence[Path], began_at: float, follower: Follower
) -> None:
    """Move aside whatever is at these paths and is not this writer's, and claim the paths for it."""
    if not (others := await context.journal.read(outputs.others, writer, paths)):
        return
    output = Path(job.output)
    earlier = output / f"earlier-{datetime.fromtimestamp(began_at).astimezone():%Y%m%d-%H%M%S}"
    if moved := results.move_aside(others, output, earlier):
        follower.warn(f"{some_of(moved)} was in the way, and is now in {earlier}.")
    await context.persist(outputs.claim, writer, others)
