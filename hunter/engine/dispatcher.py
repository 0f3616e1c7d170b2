"""The one task in a process that launches creates, for all its hunts: which launches next, and where.

Hunts take turns, and none may hold nearly all the slots, so a huge one cannot starve small ones. When the
turn's offering is scarce (it missed lately, or its quota is nearly used), the launch goes to whoever has
waited longest for the same thing, and the turn still counts as taken.

A pass runs after every result, so a hunt that cannot launch must cost it next to nothing.
"""

import math
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from operator import attrgetter

import structlog

from hunter.clouds.provider import Copies
from hunter.engine.context import Context
from hunter.engine.hunt import ActiveHunt
from hunter.engine.lifecycle.resource_tasks import ResourceTasks
from hunter.engine.scheduling.availability import Availability
from hunter.engine.scheduling.plan import Plan
from hunter.engine.scheduling.policy import Prospect, Race
from hunter.model import Offering, Resource, ResourceState, Source, labels_for
from hunter.support.tasks import wait_for

log = structlog.get_logger()

_RECONSIDER_S = 1.0  # the odds of attempts in flight change with their age
_TIGHT = 3  # launches that the quota still has room for
_HELD_PER_FREE = 7  # the slots that one hunt may hold for each that it leaves free
_LIKELY = 0.3  # the odds below which a zone is tried last, whatever its price


class Dispatcher:
    def __init__(
        self,
        context: Context,
        availability: Availability,
        tasks: ResourceTasks,
        hunts: dict[int, ActiveHunt],
    ) -> None:
        self._context = context
        self._availability = availability
        self._tasks = tasks
        self._hunts = hunts

    async def run(self) -> None:
        changed = self._availability.changed
        while True:
            changed.clear()
            try:
                again_in_s = self._dispatch()
            except Exception as error:  # or every hunt would sit idle, looking healthy, until its deadline
                log.exception("dispatcher.crashed")
                for hunt in self._hunts.values():
                    hunt.fail(error)
                again_in_s = _RECONSIDER_S
            await wait_for(changed, again_in_s if self._hunts else None)

    def resume(self, hunt: ActiveHunt, resource: Resource) -> None:
        """Put a dead process's attempt back in the race: it may be the only GPU that the hunt gets."""
        in_flight = resource.state is ResourceState.PENDING and not resource.create_over
        may_win = hunt.size == 1 and hunt.needed and resource.source_id is None  # a copy may be out of date
        if (in_flight or resource.state is ResourceState.HELD) and may_win:
            age_s = max(0, self._context.clock.now() - resource.created_at)
            self._tasks.race(resource, hunt.launch("", resource.offering, age_s))
        else:
            self._tasks.ensure_deleted(resource)

    def _dispatch(self) -> float:
        """Choose winners, launch all that may go now, and say when time alone could change either."""
        context, now = self._context, self._context.clock.monotonic()
        waits = (hunt.choose_winners(now) for hunt in self._hunts.values() if hunt.launches)
        wait_ends_in_s = min(waits, default=math.inf) - now
        scheduler = Scheduler(context, self._availability, self._hunts.values())
        if context.journal_error is None:
            # No await here: each launch reserves its slots, quota and rate before the next is chosen.
            for hunt, offering in scheduler.launches():
                launch = hunt.launch(context.token(12), offering)
                for nth in range(hunt.size):
                    resource = self._new_resource(hunt, offering)
                    if hunt.sources:
                        resource = self._as_copy(resource, hunt.sources[nth])
                    self._tasks.race(resource, launch)
        reconsider_s = _RECONSIDER_S if self._availability.in_flight else 60
        return max(0.001, min(scheduler.again_in_s, wait_ends_in_s, reconsider_s))

    def _as_copy(self, resource: Resource, source: Source) -> Resource:
        provider = self._context.provider_of(resource)
        assert isinstance(provider, Copies)
        offering = provider.booting_from(resource.offering, source)
        return replace(resource, offering=offering, source_id=source.image.id)

    def _new_resource(self, hunt: ActiveHunt, offering: Offering) -> Resource:
        context, row = self._context, hunt.row
        words = re.findall("[a-z0-9]+", offering.accelerator.lower())
        prefix = row.request.name or "-".join(words if words and words[0][0].isalpha() else ["gpu"])[:24]
        return Resource(
            name=f"{prefix.rstrip('-')}-{row.id}-{context.token(6)}",
            project=context.providers[offering.provider].project,
            offering=offering.limited(hunt.order_now().request, row.idle_stop_s),
            request_id=context.request_id(),
            labels=labels_for(context.journal.uuid, row.owner, row.id) | dict(row.labels),
            hunt_id=row.id,
            owner=row.owner,
        )


@dataclass(frozen=True, slots=True)
class _Ready:
    """The offerings of a plan that are not cooling, in the order in which to try them."""

    prospects: list[Prospect]
    sole_best: Offering | None  # the one that clearly beats every other likely one


class Scheduler:
    """One pass over the hunts at one moment. It changes nothing but whose turn it is."""

    def __init__(self, context: Context, availability: Availability, hunts: Collection[ActiveHunt]) -> None:
        self.again_in_s = math.inf  # when time alone could allow another launch
        self._context = context
        self._availability = availability
        self._now = context.clock.monotonic()
        self._hunts = hunts
        self._ready: dict[tuple[Plan, str], _Ready] = {}
        self._out_of_tokens: set[str] = set()  # providers with no token left for this pass
        self._blocked: set[Plan | None] = {None}  # plans with nothing to try but what is being tried

    def launches(self) -> Iterator[tuple[ActiveHunt, Offering]]:
        """The caller must reserve each launch's slots, quota and rate before taking the next."""
        if not self._free_slots():
            return
        queue = deque(sorted(self._hunts, key=attrgetter("turn")))
        turn = queue[-1].turn if queue else 0
        while queue:
            hunt = queue.popleft()
            if hunt.plan in self._blocked and _has_nothing_in_flight(hunt):
                continue
            if not (offering := self._choose(hunt)):
                continue
            if hunt.size > self._free_slots():
                tied_up = self._availability.long_running(self._now)
                if hunt.size > self._context.limits.max_in_flight - tied_up:
                    continue
                return  # a set waits for slots, which single creates would otherwise take one by one
            turn = hunt.turn = turn + 1
            queue.append(hunt)
            yield self._older_hunts_claim(hunt, offering) or (hunt, offering)
            if not self._free_slots():
                return

    @cached_property
    def _longest_waiting_first(self) -> list[ActiveHunt]:
        return sorted(self._hunts, key=attrgetter("waiting_since"))

    def _older_hunts_claim(self, hunt: ActiveHunt, offering: Offering) -> tuple[ActiveHunt, Offering] | None:
        """Scarce capacity goes to the hunt that has waited longest, though not quota for its spares."""
        ledger = self._availability.quota
        tight = ledger.tightest(offering) if ledger.room(offering, self._now) < _TIGHT else None
        scarce = offering.key if self._availability.is_scarce(offering, self._now) else None
        if not tight and not scarce:
            return None

        def shares_quota(other: Offering) -> bool:
            return tight is not None and tight.key in dict(other.needs)

        def competes(other: Offering) -> bool:
            if other.key == scarce and all(launch.offering.key != scarce for launch in older.launches):
                return True
            return len(older.launches) < older.needed and shares_quota(other)

        @cache
        def is_rival(plan: Plan | None) -> bool:
            return plan is not None and any(o.key == scarce or shares_quota(o) for o in plan.offerings)

        for older in self._longest_waiting_first:
            if older is hunt:
                break
            fits = is_rival(older.plan) and older.size <= self._free_slots()
            if fits and (choice := self._choose(older, competes)):
                return older, choice
        return None

    def _choose(self, hunt: ActiveHunt, among: Callable[[Offering], bool] | None = None) -> Offering | None:
        plan, request, availability = hunt.plan, hunt.row.request, self._availability
        if plan is None or not hunt.needed or not self._may_have_slots(hunt):
            return None
        if not any(map(self._has_token, plan.providers)):
            self._blocked.add(plan)
            return None
        racing = [launch for launch in hunt.launches if launch.waits_until is None]
        race = Race(
            request,
            hunt.needed - (len(hunt.launches) - len(racing)),  # those that are up count as won
            [launch.offering for launch in racing],
            lambda: [
                availability.prospect(launch.offering, self._now - launch.at, hunt.size) for launch in racing
            ],
            self._context.limits.max_surplus_usd,
        )
        if not race.has_room():
            return None
        ready = self._ready_in(plan, request.prefer)
        last_rank = hunt.open_rank(self._now)
        retry = None
        may_double = request.prefer == "cheap" and request.count == 1 and not request.once
        sole_best = ready.sole_best if may_double else None
        for new in ready.prospects:
            if (offering := new.offering).rank > last_rank:
                break
            if among and not among(offering):
                continue
            missed = availability.missed_since(offering, hunt.entered_at)
            if missed and (retry or request.once):
                continue
            allowed = race.allows(new, retry=missed, sole_best=offering is sole_best)
            if allowed and self._may_try(hunt, offering):
                if not missed:
                    return offering  # untried ones first
                retry = offering
        is_open = (self._is_open(each.offering, None, 1) for each in ready.prospects)
        if not retry and _has_nothing_in_flight(hunt) and not any(is_open):
            self._blocked.add(plan)
        return retry

    def _free_slots(self) -> int:
        return max(0, self._context.limits.max_in_flight - self._availability.in_flight)

    def _may_have_slots(self, hunt: ActiveHunt) -> bool:
        held = len(hunt.launches) * hunt.size
        return not held or held < _HELD_PER_FREE * (self._free_slots() - hunt.size + 1)

    def _may_try(self, hunt: ActiveHunt, offering: Offering) -> bool:
        if hunt.is_ruled_out(offering):
            return False
        if offering.queues and hunt.launches and not self._may_queue(_HELD_PER_FREE):
            return False
        if hunt.row.request.parallel == "all" and not offering.listed:
            return self._fits(offering, hunt.size)
        return self._is_open(offering, hunt.id, hunt.size)

    def _is_open(self, offering: Offering, hunt_id: int | None, size: int) -> bool:
        probed = self._availability.is_being_probed(offering, hunt_id, self._now)
        return not probed and self._fits(offering, size)

    def _may_queue(self, held_per_free: int) -> bool:
        """Queues do not give slots back for hours, so all of them together count as one hunt."""
        queued = self._availability.queued
        return queued < held_per_free * (self._context.limits.max_in_flight - queued)

    def _fits(self, offering: Offering, size: int) -> bool:
        if offering.queues and not self._may_queue(2 * _HELD_PER_FREE):  # even a hunt's first
            return False
        return (
            self._has_token(offering.provider) and self._availability.quota.room(offering, self._now) >= size
        )

    def _has_token(self, provider: str) -> bool:
        if provider in self._out_of_tokens:
            return False
        bucket = self._context.providers[provider].creates
        if bucket.available():
            return True
        self._out_of_tokens.add(provider)
        self.again_in_s = min(self.again_in_s, max(bucket.wait_s(), 0.001))
        return False

    def _ready_in(self, plan: Plan, prefer: str) -> _Ready:
        """Hunts with one request share a plan, so this is worked out once for them all."""
        if (plan, prefer) not in self._ready:
            ready = []
            for offering in plan.offerings:
                if (cooling_s := self._availability.cool_until(offering) - self._now) > 0:
                    self.again_in_s = min(self.again_in_s, cooling_s)
                else:
                    ready.append(self._availability.prospect(offering))

            def order(each: Prospect) -> tuple[float, ...]:
                offering = each.offering
                price = (each.chance < _LIKELY, plan.price_bands[offering.key]) if prefer == "cheap" else ()
                # The sort is stable, and plans list the cheaper first. Rounded odds let price break ties.
                return offering.rank, offering.preference, *price, -round(each.chance * 10)

            ready.sort(key=order)
            self._ready[plan, prefer] = _Ready(ready, self._sole_best(ready))
        return self._ready[plan, prefer]

    def _sole_best(self, ready: list[Prospect]) -> Offering | None:
        likely = [
            p.offering for p in ready if p.chance >= _LIKELY and p.offering.rank == ready[0].offering.rank
        ]
        if len(likely) < 2 or likely[0].queues or self._availability.is_scarce(likely[0], self._now):
            return None
        return likely[0] if all(map(likely[0].beats, likely[1:])) else None


def _has_nothing_in_flight(hunt: ActiveHunt) -> bool:
    """Such a hunt waits for the results of other hunts' creates, unless it is `--parallel all`."""
    return not hunt.launches and hunt.row.request.parallel != "all"
