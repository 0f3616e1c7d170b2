"""Getting a machine ready for a job's items, and following one command there to its end."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from hunter import catalog
from hunter.errors import HunterError
from hunter.jobs import nodes, options
from hunter.jobs.assignment import Assignment
from hunter.jobs.link import Phase, Report, Sign, Sink
from hunter.jobs.reach import Reach
from hunter.journal import hunts, placements, sets
from hunter.model import Cause, HuntState
from hunter.support.tasks import backoff
from hunter.support.units import format_duration

_DRIVER_S = 900.0
_SHUTDOWN_S = 90.0  # a runner that is gone may be the first sign of a preemption
_SETUP_TRIES = 4  # when a reboot cuts it short
_SETUP_TAIL = 8192
_SIGKILL_CODE = 137


class SetupError(HunterError):
    def __init__(self, text: str, output: bytes) -> None:
        super().__init__(text)
        self.output = output.decode(errors="replace")  # may hold secrets, so it is never journalled


async def get_ready(assignment: Assignment, reach: Reach) -> None:
    """Safe to repeat, as the machine remembers what has been done."""
    job, follower, machine = assignment.job, assignment.follower, reach.machine
    options.variables(job)  # without them, nothing can be started
    follower.doing(machine, "logging in")
    await reach.log_in()
    follower.doing(machine, "sending the folder")
    stake = await assignment.context.journal.read(placements.stake, job, machine.id)
    unsafe = [each.name for each in stake.unsafe]
    for warning in await reach.call(reach.link.upload, unsafe, partial(follower.moved, machine)):
        follower.warn(warning)
    if machine.offering.accelerator_count and not catalog.find_tpu(machine.offering.accelerator):
        await _wait_for_driver(assignment, reach)
    if job.setup:
        await _set_up(assignment, reach, job.setup)


async def _wait_for_driver(assignment: Assignment, reach: Reach) -> None:
    assignment.follower.doing(reach.machine, "waiting for the GPU driver")
    clock, pauses = assignment.context.clock, backoff(1, 5)
    give_up_at = clock.monotonic() + _DRIVER_S
    while not await reach.call(reach.link.has_driver):
        if clock.monotonic() >= give_up_at:
            waited = format_duration(_DRIVER_S)
            raise HunterError(f"nvidia-smi fails after {waited}. Use an --image with a driver.")
        await asyncio.sleep(next(pauses))


async def _set_up(assignment: Assignment, reach: Reach, text: str) -> None:
    name, machine, tail = assignment.job.setup_name, reach.machine, bytearray()

    async def show(data: bytes) -> None:
        tail[:] = (tail + data)[-_SETUP_TAIL:]
        await assignment.follower.output(machine, None, data)

    assignment.follower.doing(machine, "setting up")
    begin = partial(start, assignment, reach, name, [text])
    for _ in range(_SETUP_TRIES):
        report = await follow(assignment, reach, name, begin, None, show)
        if report.exit_code == 0:
            return
        await reach.call(reach.link.forget, name)
        if report.phase is Phase.EXITED:
            break
    how = "did not finish" if report.exit_code is None else f"failed with exit code {report.exit_code}"
    cause = cause_of(report)
    error = f"--setup {how} on {machine.name}: {cause}." if cause else f"--setup {how} on {machine.name}."
    await assignment.context.persist(hunts.end, assignment.job.id, HuntState.FAILED, Cause.SETUP, error)
    raise SetupError(error, bytes(tail))


async def start(
    assignment: Assignment, reach: Reach, name: str, words: list[str], item: int | None = None
) -> None:
    job, machine = assignment.job, reach.machine
    stake = await assignment.context.journal.read(placements.stake, job, machine.id)
    env = {**options.variables(job), "HUNTER_NAME": machine.name, "HUNTER_INDEX": str(stake.rank)}
    if item is not None:
        env["HUNTER_ITEM"] = "1" if job.nodes else str(item)
    if job.nodes and item is None:  # which other nodes there will be is not yet known
        env["HUNTER_NODES"] = str(job.nodes)
    elif job.nodes:
        addresses = await assignment.context.journal.read(sets.addresses, job)
        has_gpus = not catalog.find_tpu(machine.offering.accelerator)
        env = nodes.variables(stake.rank, addresses, has_gpus=has_gpus) | env
    await reach.call(reach.link.start, name, words, env, item, [each.name for each in stake.unsafe])


async def follow(
    assignment: Assignment,
    reach: Reach,
    name: str,
    begin: Callable[[], Awaitable[None]] | None,
    log: Path | None,
    show: Sink,
) -> Report:
    """Follow a command to its end. If it was never started, `begin` does that."""
    clock, killed_at = assignment.context.clock, None
    while True:
        report = await reach.call(reach.link.follow, name, log, show)
        if report.phase is Phase.ABSENT and begin:
            await begin()
        elif report.phase is Phase.KILLED:
            killed_at = killed_at or clock.monotonic()
            await reach.look()
            if clock.monotonic() - killed_at >= _SHUTDOWN_S:
                await reach.call(reach.link.stop, name)  # the command may have outlived its runner
                return report
            await asyncio.sleep(5)
        elif report.phase is not Phase.RUNNING:
            return report


def cause_of(report: Report) -> str | None:
    """What lies behind a failure, with the fix."""
    if not report.exit_code:
        return None
    if Sign.DISK_FULL in report.signs:
        return "the machine's disk is full (raise --disk)"
    if Sign.OUT_OF_MEMORY in report.signs:
        return "the machine ran out of memory, and the kernel killed a process (try a larger --machine-type)"
    if report.exit_code == _SIGKILL_CODE:
        return "it got SIGKILL, which most often means that the machine ran out of memory"
    return None
