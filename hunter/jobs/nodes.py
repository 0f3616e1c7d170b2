"""One command on several nodes: what they are told of each other, and how they start and end together."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from hunter.engine import Start
from hunter.errors import HunterError
from hunter.jobs.assignment import Assignment
from hunter.jobs.moving import Mover
from hunter.jobs.reach import DownError, Reach
from hunter.journal import duties, placements, resources, sets
from hunter.journal.placements import Stake
from hunter.journal.tries import Try
from hunter.model import Ending, Resource, Status
from hunter.support.units import format_price

_PAUSE_S, _LONGEST_PAUSE_S = 120.0, 1800.0
_PORT = "29500"  # PyTorch's usual one
_LOOK_S = 15.0  # between looks at a machine that waits for the others
_CLOUD_LAG_S = 5.0  # a node's peers may feel its loss before the cloud shows it


def variables(rank: int, addresses: Sequence[str], *, has_gpus: bool) -> dict[str, str]:
    """torchrun ignores plain MASTER_ADDR and MASTER_PORT, and other launchers know only those."""
    found = {
        "HUNTER_NODES": str(len(addresses)),
        "HUNTER_INDEX": str(rank),
        "HUNTER_NODE_IPS": "\n".join(addresses),
        "MASTER_ADDR": addresses[0],
        "MASTER_PORT": _PORT,
        "PET_NNODES": str(len(addresses)),
        "PET_NODE_RANK": str(rank),
        "PET_MASTER_ADDR": addresses[0],
        "PET_MASTER_PORT": _PORT,
    }
    # `auto` would hide a broken driver, by starting a worker for each CPU core.
    return found | {"PET_NPROC_PER_NODE": "gpu"} if has_gpus else found


def last_lines(rank: int, output: bytes) -> bytes:
    """To show after node 0's output."""
    return b"\n[The last lines of node %d, which failed]\n%s" % (rank, output)


async def start_together(
    assignment: Assignment,
    reach: Reach,
    fetched: set[int],
    why_not_stop: Callable[[Stake], Awaitable[str | None]],
) -> None:
    """A ready node waits here until the set has started, or until it has something else to do."""
    context, job, crew, machine = assignment.context, assignment.job, assignment.crew, reach.machine
    assignment.follower.doing(machine, "waiting for the other nodes")
    crew.ready.add(machine.id)
    look_at = context.clock.monotonic() + _LOOK_S
    try:
        while True:
            written = context.journal.next_write()
            if await context.journal.read(sets.complete, job, set(crew.ready)):
                await context.persist(sets.begin, job, crew.ready)
                crew.wakings, crew.must_stay_up = 0, set()
            await _wake_if_all_are_back(assignment)
            stake = await context.journal.read(placements.stake, job, machine.id)
            if stake.open_try or not stake.has_next or any(each.id not in fetched for each in stake.owed):
                return
            is_stalled = await context.journal.read(sets.is_stalled, job, machine, set(crew.missed))
            if is_stalled and machine.id not in crew.must_stay_up:
                if not (why_not := await why_not_stop(stake)):
                    await _rest(assignment, reach)
                    return
                crew.must_stay_up.add(machine.id)
                cost = format_price(machine.offering.usd_per_hour)
                assignment.follower.warn(f"{machine.name} waits for the other nodes at {cost}. {why_not}")
            if context.clock.monotonic() >= look_at:
                await reach.look()
                look_at = context.clock.monotonic() + _LOOK_S
            await context.until_changed(written)
    finally:
        crew.ready.discard(machine.id)


async def _wake_if_all_are_back(assignment: Assignment) -> None:
    crew = assignment.crew
    present = crew.ready | crew.resting
    is_whole = await assignment.context.journal.read(sets.complete, assignment.job, present)
    if is_whole and crew.resting:
        crew.resting.clear()
        crew.wakings += 1


async def _rest(assignment: Assignment, reach: Reach) -> None:
    """Stop a node until the others are back. Raises `DownError` when it is to be started again."""
    context, job, crew, machine = assignment.context, assignment.job, assignment.crew, reach.machine
    crew.ready.discard(machine.id)
    assignment.follower.warn(
        f"Stopping {machine.name}, so that it is not billed while another node is missing."
    )
    await reach.close()
    if not await context.persist(sets.ask_to_rest, job, machine.id, context.process):
        return
    assignment.engine.start_duty(machine.id, "stop")
    while await context.journal.read(duties.get, machine.id, "stop"):
        await asyncio.sleep(context.intervals.watch_s)
    reach.machine = await context.journal.read(resources.get, machine.id)
    if not reach.machine.status.down:  # the cloud refused
        crew.must_stay_up.add(machine.id)
        return
    reach.was_up = False  # or the stop would be taken for a person's
    assignment.follower.doing(machine, "stopped until the others are back")
    patience_s = await context.journal.read(placements.work_at_stake_s, job, reach.machine)
    offer_at = context.clock.monotonic() + patience_s
    crew.resting.add(machine.id)
    try:
        while machine.id in crew.resting:
            stake = await context.journal.read(placements.stake, job, machine.id)
            if not stake.has_next:
                break
            is_overdue = stake.hunt.won < job.nodes and context.clock.monotonic() > offer_at
            if is_overdue and stake.state == "working":  # a whole new set may start afresh, in any zone
                await context.persist(placements.offer, job, machine.id)
            await asyncio.sleep(context.intervals.watch_s)
            await _wake_if_all_are_back(assignment)
        else:
            await context.persist(placements.reclaim, job, machine.id)
            raise DownError(Ending.STOPPED)
    finally:
        crew.resting.discard(machine.id)


async def move_together(
    assignment: Assignment, machine: Resource, start: Start, *, is_worth_it: bool
) -> None:
    """Once a node's start has missed, the others stop, and all move. Raises `HunterError` if they cannot."""
    context, crew = assignment.context, assignment.crew
    await start.missed.wait()
    crew.missed.add(machine.id)
    # The others' stop may free just enough for this start, and then the start of one of them would miss.
    held_until = context.clock.monotonic() + min(_PAUSE_S * (2**crew.wakings - 1), _LONGEST_PAUSE_S)
    start.is_held_back = lambda: (
        context.clock.monotonic() < held_until or bool(crew.move_goes_first and crew.move_goes_first())
    )
    members = await context.journal.read(sets.members, assignment.job)
    if crew.move_goes_first or not (is_worth_it and members):
        return
    mover = Mover(assignment, members)
    crew.move_goes_first = mover.goes_before_a_start
    try:
        while not all(each.id in crew.resting | crew.missed for each in members):
            if crew.must_stay_up:
                raise HunterError("Another node cannot be stopped.")
            if not await context.journal.read(sets.members, assignment.job):
                return
            await asyncio.sleep(context.intervals.watch_s)
        await mover.run()
    finally:
        crew.move_goes_first = None


async def until_broken(assignment: Assignment, attempt: Try) -> None:
    """Returns once another node's part has failed, or is lost."""
    context = assignment.context
    while True:
        written = context.journal.next_write()
        if await context.journal.read(sets.is_broken, assignment.job, attempt):
            return
        await context.until_changed(written)


async def check_not_lost(reach: Reach, *, has_failed: bool) -> None:
    """Before a node's end is recorded. Raises `DownError` if the cloud is taking the machine."""
    if has_failed:
        await asyncio.sleep(_CLOUD_LAG_S)
    await reach.look()
    for _ in range(60):
        if reach.machine.status is not Status.STOPPING:
            return
        await asyncio.sleep(_CLOUD_LAG_S)
        await reach.look()
