"""How a job stands, for the end of a command. This is the one place that decides its exit code."""

from collections.abc import Sequence
from dataclasses import dataclass

from hunter.errors import ExitCode
from hunter.journal import Locks, Tx, hunts, jobs, placements, snapshots
from hunter.model import Item, ItemState, Job, Resource, Snapshot
from hunter.support.units import plural

_MOST_NAMED = 3


@dataclass(frozen=True, slots=True)
class Outcome:
    job: Job
    snapshot: Snapshot
    usd: float | None  # so far
    cancelled: bool
    unfetched: tuple[Resource, ...]  # machines that may have results which are not here
    old_disks: tuple[Resource, ...]  # preempted machines with unfinished work
    error: str | None  # why the hunter left items unfinished, or successes unfetched
    setup_output: str | None = None  # its end, if it failed

    @property
    def items(self) -> tuple[Item, ...]:
        return self.snapshot.items

    @property
    def exit_code(self) -> int:
        """0 means that every command ran and succeeded, and that its results are here."""
        if self.cancelled:
            return ExitCode.CANCELLED
        if self.error:
            return ExitCode.NOT_RUN
        failed = [item for item in self.items if item.state is ItemState.FAILED]
        if failed and len(self.items) > 1:
            return ExitCode.FAILED
        if failed:
            return failed[0].exit_code or ExitCode.NOT_RUN
        if all(item.state is ItemState.DONE and not item.unfetched for item in self.items):
            return ExitCode.DONE
        return ExitCode.NOT_RUN


def outcome(tx: Tx, job_id: int, locks: Locks, troubles: Sequence[str]) -> Outcome:
    hunt = hunts.get(tx, job_id)
    snapshot = snapshots.of(tx, hunt, locks)
    errors = _unfetched_successes(snapshot.items)
    if hunt.state.ended and (errors or jobs.is_unfinished(tx, job_id)):
        said = hunt.error or ""
        errors = [said, *(trouble for trouble in troubles if trouble not in said), *errors]
    unfetched = placements.holding(tx, job_id)
    return Outcome(
        job=jobs.get(tx, job_id),
        snapshot=snapshot,
        usd=jobs.usd(tx, job_id),
        cancelled=jobs.is_cancelled(tx, job_id),
        unfetched=tuple(unfetched),
        old_disks=tuple(each for each in placements.old_disks(tx, job_id) if each not in unfetched),
        error=" ".join(errors).strip() or None,
    )


def _unfetched_successes(items: Sequence[Item]) -> list[str]:
    unfetched = [item for item in items if item.state is ItemState.DONE and item.unfetched]
    texts = []
    for item in unfetched[:_MOST_NAMED]:
        what = f"Item {item.number}" if len(items) > 1 else "The command"
        texts.append(f"{what} succeeded on {item.machine}, but its results are not all here.")
        if item.shortfall:
            texts.append(item.shortfall)
    if len(unfetched) > _MOST_NAMED:
        texts.append(f"The same goes for {plural(len(unfetched) - _MOST_NAMED, 'other item')}.")
    return texts
