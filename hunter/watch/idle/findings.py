"""Verdicts with their cost, sorted into what each owner could fix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hunter.config.schema import IdleConfig
from hunter.model import Resource, Status
from hunter.watch.idle.judge import Use, Verdict


def is_kept(machine: Resource, now: float) -> bool:
    """Whether it is under `keep`."""
    return (machine.quiet_until or 0) > now


@dataclass(frozen=True, slots=True)
class Assessment:
    """One machine's use at one time. A machine that this journal does not have has the ID 0."""

    machine: Resource
    verdict: Verdict
    at: float

    @property
    def use(self) -> Use:
        return self.verdict.use

    @property
    def kept(self) -> bool:
        return is_kept(self.machine, self.at)

    @property
    def running_s(self) -> float:
        return self.at - (self.machine.started_at or self.machine.created_at)

    @property
    def idle_s(self) -> float | None:
        return None if self.verdict.idle_since is None else self.at - self.verdict.idle_since

    @property
    def idle_usd(self) -> float | None:
        price = self.machine.offering.usd_per_hour
        return None if price is None or self.idle_s is None else price * self.idle_s / 3600

    @property
    def usd_per_day(self) -> float | None:
        price = self.machine.offering.usd_per_hour
        return None if price is None else price * 24


def idle_first(assessments: Iterable[Assessment]) -> list[Assessment]:
    """Then those of unknown use, and the dearest first among equals."""
    order = (Use.IDLE, Use.UNKNOWN, Use.BUSY)
    return sorted(assessments, key=lambda each: (order.index(each.use), -(each.usd_per_day or 0)))


@dataclass(frozen=True, slots=True)
class Findings:
    """What one owner could fix, dearest first. Machines under `keep` are left out."""

    owner: str
    idle: tuple[Assessment, ...] = ()
    unknown: tuple[Assessment, ...] = ()  # of unknown use, and running for `idle.unknown_after`
    stopped: tuple[Resource, ...] = ()  # for `idle.stopped_after` by `stopped_at`, and paying for disks
    doubtful: tuple[Resource, ...] = ()  # to adopt or delete, and all else that may be billing unwanted

    def __bool__(self) -> bool:
        return bool(self.idle or self.unknown or self.stopped or self.doubtful)


@dataclass(frozen=True, slots=True)
class Others:
    """Machines that this journal does not have, running or not. They are only ever read."""

    unmanaged: tuple[Assessment, ...] = ()
    strays: tuple[Assessment, ...] = ()


@dataclass(frozen=True, slots=True)
class Review:
    assessments: tuple[Assessment, ...]  # of every running machine
    findings: tuple[Findings, ...]  # only of owners with something to fix
    others: Others
    problems: tuple[str, ...]  # what could not be checked
    blind: bool = False  # no cloud could be read at all


@dataclass(frozen=True, slots=True)
class Preview:
    idle: tuple[Assessment, ...]
    problems: tuple[str, ...]
    left_out: tuple[Assessment, ...] = ()  # idle but under `keep`, or of unknown use


@dataclass(frozen=True, slots=True)
class Cleaned:
    doomed: tuple[Resource, ...]
    spared: tuple[tuple[Resource, str], ...]  # each with the reason


def is_long_unknown(assessment: Assessment, config: IdleConfig) -> bool:
    running = assessment.machine.status is Status.RUNNING
    return running and assessment.use is Use.UNKNOWN and assessment.running_s >= config.unknown_after


def is_long_stopped(machine: Resource, now: float, config: IdleConfig) -> bool:
    return machine.status.down and now - (machine.stopped_at or now) >= config.stopped_after


def needs_attention(others: Others, config: IdleConfig) -> bool:
    """Other people's busy machines are worth listing, but no reason to write to anyone."""
    return bool(others.strays) or any(
        each.use is Use.IDLE
        or is_long_unknown(each, config)
        or is_long_stopped(each.machine, each.at, config)
        for each in others.unmanaged
    )


def by_owner(
    assessments: Sequence[Assessment], resources: Sequence[Resource], now: float, config: IdleConfig
) -> tuple[Findings, ...]:
    """`resources` are the machines and the unsettled resources."""
    running = sorted((a for a in assessments if not a.kept), key=lambda a: -(a.usd_per_day or 0))
    stopped = [r for r in resources if is_long_stopped(r, now, config) and not is_kept(r, now)]
    found = (
        Findings(
            owner,
            tuple(a for a in running if a.machine.owner == owner and a.use is Use.IDLE),
            tuple(a for a in running if a.machine.owner == owner and is_long_unknown(a, config)),
            tuple(r for r in stopped if r.owner == owner and not r.condition),
            tuple(r for r in resources if r.owner == owner and r.condition),
        )
        for owner in sorted({resource.owner for resource in resources})
    )
    return tuple(filter(None, found))
