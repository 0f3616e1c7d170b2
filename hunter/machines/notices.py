"""What people are told without asking."""

from dataclasses import dataclass
from typing import Literal

from hunter.machines.findings import Assessment, Findings, Others
from hunter.model import Resource


@dataclass(frozen=True, slots=True)
class Notice:
    key: str  # unique, and the same after a restart
    owner: str  # empty for the digest
    for_team: bool  # its owner cannot be reached, or it has none


@dataclass(frozen=True, slots=True)
class Reminder(Notice):
    findings: Findings


@dataclass(frozen=True, slots=True)
class Digest(Notice):
    findings: tuple[Findings, ...]  # of the owners who cannot be reached
    reminded: tuple[Findings, ...]  # of those who get a reminder of their own
    others: Others


@dataclass(frozen=True, slots=True)
class Alert(Notice):
    """These need not be `idle` yet: `idle_s` and `idle_usd` say how long they have done nothing."""

    assessments: tuple[Assessment, ...]


@dataclass(frozen=True, slots=True)
class Expiring(Notice):
    machines: tuple[Resource, ...]
    then: Literal["stop", "delete"] | None  # None if the limit was not set by `--for`


@dataclass(frozen=True, slots=True)
class Preempted(Notice):
    machines: tuple[Resource, ...]


@dataclass(frozen=True, slots=True)
class StopWarning(Notice):
    assessments: tuple[Assessment, ...]
    grace_s: float  # from its delivery


@dataclass(frozen=True, slots=True)
class Stopped(Notice):
    machines: tuple[Resource, ...]
