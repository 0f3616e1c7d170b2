"""The journal, clouds, clock and limits that every part of the engine uses, with helpers for calling them."""

import asyncio
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random
from typing import Concatenate, Literal, ParamSpec, TypeVar

import structlog

from hunter.clouds.provider import Audits, Ended, HasOperations, Preempts, Provider, Stops, SwitchesOff
from hunter.config.schema import Limits
from hunter.config.slack import People
from hunter.errors import CloudError, JournalError, Kind
from hunter.journal import Journal, Locks, Tx, duties, hunts, sightings
from hunter.model import Hunt, Resource, Sighting, WhyOff
from hunter.support.clock import Bucket, Clock
from hunter.support.tasks import Tasks, backoff, wait_for

P = ParamSpec("P")
T = TypeVar("T")
log = structlog.get_logger()

_TOKEN_ALPHABET = "23456789abcdefghjkmnpqrstuvwxyz"  # nothing that reads as something else
_THROTTLE_PAUSE_S = 2.0
_LONGEST_DELETE_DELAY_S = 10.0
_PASSING_S = 20.0  # errors that last longer are reported
_FAILED_POLLS = 3
_LEAST_GAP_S = 0.05  # between two looks at the journal, however busy the hunts are


@dataclass(frozen=True, slots=True)
class Intervals:
    """How often background work runs. Long simulations stretch these."""

    watch_s: float = 0.5  # for changes that other processes make, such as a cancel
    heartbeat_s: float = 15.0
    keep_alive_s: float = 20.0
    recover_s: float = 30.0
    sweep_s: float = 300.0


@dataclass(slots=True)
class Context:
    journal: Journal
    locks: Locks
    providers: Mapping[str, Provider]
    limits: Limits
    clock: Clock
    random: Random
    # Providers to search even if the journal has never used them, as it may be a replacement for a lost one.
    searched: tuple[str, ...] = ()
    intervals: Intervals = field(default_factory=Intervals)
    tasks: Tasks = field(default_factory=Tasks)
    journal_error: JournalError | None = None  # set while writes fail
    people: People = field(default_factory=People)
    serves_team: bool = False  # the bot does, so its views cover team machines unasked
    # Comes before each create and start, in its transaction. It ends a hunt that may spend no more.
    hold_to_budget: Callable[[Tx, int], Hunt] = field(default_factory=lambda: hunts.get)
    process: str = field(init=False)
    # By resource: since when its calls have failed, the problem that was reported, and the latest error.
    _failing: dict[int, tuple[float, str | None, Kind | None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.process = self.token(16)
        writes = Bucket(self.limits.writes_per_second)
        for provider in self.providers.values():
            provider.creates.within = provider.deletes.within = provider.changes.within = writes

    def token(self, length: int) -> str:
        return "".join(self.random.choices(_TOKEN_ALPHABET, k=length))

    def request_id(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def provider_of(self, resource: Resource) -> Provider:
        return self.providers[resource.offering.provider]

    async def persist(self, job: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Write, however long the journal takes to accept it: what comes next depends on it."""
        pauses = backoff(0.5, 10)
        while True:
            try:
                result = await self.journal.write(job, *args, **kwargs)
            except JournalError as error:
                if self.journal_error is None:
                    log.error("journal.unwritable", error=str(error))
                self.journal_error = error
                await asyncio.sleep(next(pauses))
            else:
                self.journal_error = None
                return result

    async def until_changed(self, written: asyncio.Event) -> None:
        """Wait for `journal.next_write()`, or until it is time to look for other processes' writes."""
        await asyncio.sleep(_LEAST_GAP_S)
        await wait_for(written, self.intervals.watch_s - _LEAST_GAP_S)

    async def look(self, resource: Resource) -> Sighting | None:
        """The resource as the cloud has it now. A namesake that is not ours counts as nothing."""
        sighting = await self.provider_of(resource).look(resource)
        return sighting if sighting and resource.is_seen_in(sighting) else None

    async def look_closely(self, machine: Resource) -> Sighting | None:
        """For a machine that has come up, this also asks whether the cloud did that, as after maintenance."""
        sighting, provider = await self.look(machine), self.provider_of(machine)
        if sighting and sightings.has_come_up(machine, sighting) and isinstance(provider, Audits):
            with suppress(CloudError):  # without the records, a person may have started it
                return replace(sighting, restarted_by_cloud=await provider.restarted_by_cloud(machine))
        return sighting

    def power_of(self, resource: Resource) -> Stops:
        provider = self.provider_of(resource)
        if not isinstance(provider, Stops):
            raise CloudError(Kind.REJECTED, f"The cloud of {resource.name} cannot stop or start a machine.")
        return provider

    async def preempted(self, resource: Resource) -> bool:
        provider = self.provider_of(resource)
        return isinstance(provider, Preempts) and await provider.preempted(resource)

    async def why_off(self, resource: Resource) -> WhyOff | None:
        provider = self.provider_of(resource)
        return await provider.why_off(resource) if isinstance(provider, SwitchesOff) else None

    async def poll(self, resource: Resource, operation: str) -> Ended:
        """Wait for an operation to end. Raises if it cannot be followed, which says nothing of its result."""
        provider, failures = self.provider_of(resource), 0
        if not isinstance(provider, HasOperations):
            return Ended()
        while True:
            began = self.clock.monotonic()
            try:
                if ended := await provider.wait(resource, operation):
                    return ended
                failures = 0
            except CloudError as error:
                failures += 1
                if error.kind is Kind.NOT_FOUND or failures == _FAILED_POLLS:
                    raise
            await asyncio.sleep(max(0, began + provider.traits.poll_s - self.clock.monotonic()))

    async def follow(self, resource: Resource, operation: str) -> CloudError | None:
        """An operation's error, if it is seen to end with one. For callers who look afterwards anyway."""
        try:
            return (await self.poll(resource, operation)).error
        except CloudError:
            return None

    async def note_problem(self, resource: Resource, error: CloudError | None, doing: str = "") -> None:
        """Tell everyone of an error that will not pass by itself, or has not. None says that all is well."""
        now = self.clock.monotonic()
        since, said, _ = self._failing.pop(resource.id, (now, None, None))
        text = None
        if error:
            lasting = error.kind is Kind.REJECTED or now - since >= _PASSING_S
            text = f"Cannot {doing}: {error}" if lasting else said
            self._failing[resource.id] = since, text, error.kind
        if text and text != said:
            log.warning("resource.trouble", name=resource.name, zone=resource.offering.zone, problem=text)
        if text or said:  # each time, as another process's stop may have cleared it
            await self.persist(duties.set_problem, resource.id, text)

    def is_refused(self) -> bool:
        """Whether calls are failing, and all of them for a reason that only a person can mend."""
        return {kind for _, _, kind in self._failing.values()} == {Kind.REJECTED}

    def forget_problem(self, resource: Resource) -> None:
        self._failing.pop(resource.id, None)

    def slow_down(
        self, provider: Provider, calls: Literal["creates", "deletes", "changes"], error: CloudError
    ) -> None:
        """Pause one kind of call if the cloud said to. No other kind may hold up deletes for long."""
        if error.kind is Kind.THROTTLED:
            bucket: Bucket = getattr(provider, calls)
            pause_s = error.retry_after_s or _THROTTLE_PAUSE_S
            shared = calls != "deletes" and bucket is provider.deletes
            bucket.pause(min(pause_s, _LONGEST_DELETE_DELAY_S) if shared else pause_s)
