"""What people are told unasked, and who reads it. The outbox stores these, so a new field needs a default."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from hunter.config.slack import is_user_id
from hunter.journal import Tx, meta
from hunter.model import CommandRun, Resource
from hunter.watch.idle.findings import Assessment, Findings, Others
from hunter.watch.reports.cost import Budget

Result = Literal["done", "failed", "unconfirmed"]  # by the cloud's word. The last is still being tried
T = TypeVar("T", Resource, Assessment)


@dataclass(frozen=True)
class Notice:
    key: str  # unique, and the same after a restart
    owner: str  # empty for the digest
    for_team: bool  # its owner cannot be reached, or it has none


@dataclass(frozen=True)
class Reminder(Notice):
    findings: Findings


@dataclass(frozen=True)
class Digest(Notice):
    findings: tuple[Findings, ...]  # of the owners who cannot be reached
    reminded: tuple[Findings, ...]  # of those who get a reminder of their own
    others: Others


@dataclass(frozen=True)
class Alert(Notice):
    """These need not be `idle` yet: `idle_s` and `idle_usd` say how long they have done nothing."""

    assessments: tuple[Assessment, ...]


@dataclass(frozen=True)
class Expiring(Notice):
    machines: tuple[Resource, ...]
    then: Literal["stop", "delete"] | None  # None if the cloud does not say


@dataclass(frozen=True)
class Preempted(Notice):
    machines: tuple[Resource, ...]


@dataclass(frozen=True)
class StopWarning(Notice):
    assessments: tuple[Assessment, ...]
    grace_s: float  # from its delivery


@dataclass(frozen=True)
class SwitchedOff(Notice):
    """By themselves, for the reason in each one's `why_off`."""

    machines: tuple[Resource, ...]


@dataclass(frozen=True)
class Stopped(Notice):
    machines: tuple[Resource, ...]


@dataclass(frozen=True)
class CommandEnded(Notice):
    """For its owner alone, as it holds the command's output."""

    hunt_id: int
    runs: tuple[CommandRun, ...]


@dataclass(frozen=True)
class ActedOn(Notice):
    """Somebody other than their owner asked for this."""

    by: str  # a person or a cloud's account; empty if that is not known, and so may be its owner
    verb: str  # stop, start or delete
    machines: tuple[Resource, ...]
    result: Result = "done"


@dataclass(frozen=True)
class BudgetWarning(Notice):
    budget: Budget


@dataclass(frozen=True)
class Rendered(Notice):
    """One that was still in the outbox of a format 1 journal, which stored Slack's message."""

    text: str
    blocks: list[dict[str, Any]]
    stale_at: float | None
    warns_of_stop: bool


@dataclass(frozen=True, slots=True)
class Addresser:
    tx: Tx

    def to(self, owner: str) -> tuple[str, str, bool]:
        """The fields that every notice begins with."""
        number = int(meta.get(self.tx, "notices") or 0) + 1
        meta.put(self.tx, "notices", str(number))
        return f"notice-{number}", owner, not is_user_id(owner)


def per_owner(items: Iterable[T]) -> list[tuple[str, tuple[T, ...]]]:
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(item.owner if isinstance(item, Resource) else item.machine.owner, []).append(item)
    return [(owner, tuple(group)) for owner, group in groups.items()]
