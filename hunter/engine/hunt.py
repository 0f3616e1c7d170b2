"""One running hunt, in memory: its launches, what it was refused, and which machines it keeps."""

import asyncio
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hunter.engine.refusals import Refusal, Refusals
from hunter.engine.scheduling.availability import Availability, Reservation
from hunter.engine.scheduling.plan import Plan
from hunter.errors import CloudError, Kind
from hunter.model import PRICE_MARGIN, CreateResult, Hunt, HuntState, Offering, Order, Outcome, Source
from hunter.support.clock import Clock
from hunter.support.units import format_duration, format_price

_FLEET_REFUSAL_S = 600.0
_QUEUE_PATIENCE_S = 120.0  # a queue that has not delivered by then lets the next alternative start
_LONGEST_WAIT_S = 120.0  # of a machine that is up, for a better one
_WORTH_WAITING = 0.15  # the least chance of that better one: a zone that keeps missing is not waited for
_STOCKOUT_WINDOW = 2.5  # times the usual stockout
_LEAST_RUN_S = 60


@dataclass(slots=True, eq=False)
class Launch:
    """Creates that win or lose together: one, or a whole --same-zone set. Times are monotonic."""

    hunt: "ActiveHunt"
    id: str
    offering: Offering
    at: float
    is_retry: bool = False  # its hunt has tried this offering before
    inherited: bool = False  # from a dead process, so its time says nothing
    waits_until: float | None = None  # set once all are up: the end of its wait for a better launch
    waited: bool = False
    kept: bool = False
    chosen: asyncio.Event = field(default_factory=asyncio.Event)  # it is to be kept now
    closed: asyncio.Event = field(default_factory=asyncio.Event)  # it is kept, or can no longer be
    _up: int = 0
    _confirmed: int = 0

    def reserve(self) -> Reservation:
        """A slot and quota for one of its creates."""
        return self.hunt.availability.reserve(self.offering, self.hunt.id, self.at, timed=not self.inherited)

    def create_ended(self, reservation: Reservation, error: CloudError | None) -> CreateResult | None:
        """Free the create's slot, and learn from its result. Returns what to journal of that."""
        hunt = self.hunt
        hunt.learn(self, error)
        if error:
            self.drop()
        return hunt.availability.learn(reservation, error, hunt.plan.offerings if hunt.plan else ())

    def came_up(self, up_for_s: float) -> str | None:
        """Count a create as up. If the whole launch must now wait for a better one, returns why."""
        hunt, now = self.hunt, self.hunt.clock.monotonic()
        self._up += 1
        if self._up < hunt.size:
            return None
        up_at = now - max(0, up_for_s) if self.inherited else now  # its wait began with the last process
        wait_s = min(up_at - self.at, _LONGEST_WAIT_S) if hunt.row.request.prefer == "cheap" else 0
        self.waits_until = up_at + max(0, wait_s)
        hunt.choose_winners(now)
        hunt.availability.changed.set()
        others = hunt.better_than(self) or [other for other in hunt.launches if other is not self]
        if self.chosen.is_set() or not others:
            return None
        self.waited = True
        have, want = (
            f"{each.accelerator} in {each.zone} at {format_price(each.usd_per_hour)}"
            for each in (self.offering, min(others, key=_best_first).offering)
        )
        return f"{have} is up. Waiting up to {format_duration(max(0, self.waits_until - now))} for {want}."

    def is_last_to_confirm(self) -> bool:
        """Each create calls this once the launch is chosen. The last caller keeps the whole set."""
        self._confirmed += 1
        return self._confirmed == self.hunt.size and not self.closed.is_set()

    def finish(self, row: Hunt, *, kept: bool) -> None:
        self.kept = kept
        self.drop()
        self.hunt.update(row)

    def drop(self) -> None:
        self.closed.set()
        if self in self.hunt.launches:
            self.hunt.launches.remove(self)
            self.hunt.changed.set()
            self.hunt.availability.changed.set()

    def stockout_likely_for_s(self) -> float:
        """For how long an unwanted create is left to fail by itself, which saves sending a delete."""
        hunt = self.hunt
        somebody_waits = hunt.row.state in (HuntState.CANCELLED, HuntState.PAUSED)
        if somebody_waits or self.offering.queues or self.offering.listed:
            return 0
        window_s = _STOCKOUT_WINDOW * hunt.availability.stockout_s(self.offering)
        return max(0, self.at + window_s - hunt.clock.monotonic())


class ActiveHunt:
    """Times here are monotonic."""

    def __init__(self, row: Hunt, order: Order, availability: Availability, clock: Clock) -> None:
        self.id = row.id
        self.row = row  # as the journal last had it
        self.order = order
        self.availability = availability
        self.clock = clock
        self.entered_at = clock.monotonic()
        self.waiting_since = self.entered_at - max(0, clock.now() - row.created_at)  # or its latest win
        self.plan: Plan | None = None
        self.sources: Sequence[Source] = ()  # of a move: one for each create of a launch
        self.turn = 0  # when it last launched, in launches
        self.launches: list[Launch] = []
        self.refusals = Refusals()
        self.unlogged: Counter[str] = Counter()  # the outcomes of retries, for the next summary
        self.crash: str | None = None
        self.changed = asyncio.Event()
        self.closed = asyncio.Event()
        self._tried: set[str] = set()
        self._premium = 0.0  # the share of its price that is paid for not having waited

    @property
    def size(self) -> int:
        """Creates per launch."""
        return self.row.launch_size

    @property
    def needed(self) -> int:
        """How many launches must still win."""
        if self.row.state is not HuntState.HUNTING or self.closed.is_set() or self.crash:
            return 0
        return (self.row.wanted - self.row.won) // self.size

    @property
    def up(self) -> list[Launch]:
        """The launches that are up, and not yet kept or given up."""
        return [launch for launch in self.launches if launch.waits_until is not None]

    def launch(self, launch_id: str, offering: Offering, age_s: float | None = None) -> Launch:
        """`age_s` is given only for a launch that a dead process began."""
        at, is_retry = self.clock.monotonic() - (age_s or 0), offering.key in self._tried
        if not offering.listed:
            self._tried.add(offering.key)
        self.launches.append(Launch(self, launch_id, offering, at, is_retry, inherited=age_s is not None))
        return self.launches[-1]

    def order_now(self) -> Order:
        """Neither a replacement nor a restart may outlast the --for that began with the first machine."""
        row, request, now = self.row, self.order.request, self.clock.now()
        if request.move and self.order.until:
            return Order(replace(request, run_for_s=max(_LEAST_RUN_S, round(self.order.until - now))))
        if not (row.replaces and request.run_for_s):
            return self.order
        left_s = max(_LEAST_RUN_S, round(row.deadline - now)) if row.keeping_since else request.run_for_s
        # A machine cannot run past a fixed end, and a job's may have to be started again for its results.
        until = now + left_s if request.keep_alive else None
        return replace(self.order, request=replace(request, run_for_s=left_s), until=until)

    def update(self, row: Hunt) -> None:
        """Follow the journal, and drop the launches that can no longer be kept."""
        old = self.row
        if row.revision <= old.revision:
            return
        self.row = row
        if row.won != old.won:
            self.waiting_since = self.clock.monotonic()
        if row.process != old.process or not row.state.active:
            self.close()
        if not self.needed or row.tops_up != old.tops_up:
            self._drop_all()
        if (row.won, row.wanted, row.state, row.deadline) != (old.won, old.wanted, old.state, old.deadline):
            self.changed.set()
            self.availability.changed.set()

    def fail(self, error: Exception) -> None:
        """A fault of our own: launch no more, and have the hunt ended."""
        self.crash = f"The hunter itself failed: {error!r}. Please report this."
        self.changed.set()

    def close(self) -> None:
        self.closed.set()
        self.changed.set()
        self._drop_all()

    def _drop_all(self) -> None:
        for launch in list(self.launches):
            launch.drop()

    # Which machines to keep

    def choose_winners(self, now: float) -> float:
        """Choose the best of the launches that are up, unless enough better ones are still to come.

        When any has waited its time, the best of them is chosen. Returns when the next wait ends.
        """
        up = self.up
        waiting = sorted((launch for launch in up if not launch.chosen.is_set()), key=_best_first)
        places = self.needed - (len(up) - len(waiting))
        while waiting and places > 0:
            until, better = min(each.waits_until or 0 for each in waiting), self.better_than(waiting[0])
            if now < until and len(better) >= places and not self._can_afford(waiting[0], better):
                return until
            waiting.pop(0).chosen.set()
            places -= 1
        return math.inf

    def better_than(self, launch: Launch) -> list[Launch]:
        def chance(other: Launch) -> float:
            ages = (0, self.clock.monotonic() - other.at)
            return max(self.availability.prospect(other.offering, age_s).chance for age_s in ages)

        racing = (other for other in self.launches if other.waits_until is None and not other.offering.queues)
        return [
            each for each in racing if each.offering.beats(launch.offering) and chance(each) >= _WORTH_WAITING
        ]

    def _can_afford(self, launch: Launch, better: list[Launch]) -> bool:
        """A few dearer machines among many need not wait, while the whole stays within the price margin."""
        best, own = min(better, key=_best_first).offering, launch.offering
        if best.rank != own.rank or not (best.usd_per_hour and own.usd_per_hour):
            return False
        premium = self._premium + (own.usd_per_hour / best.usd_per_hour - 1) * self.size / self.row.wanted
        if premium <= PRICE_MARGIN:
            self._premium = premium
        return premium <= PRICE_MARGIN

    # Where it may still try

    def learn(self, launch: Launch, error: CloudError | None) -> None:
        offering, now = launch.offering, self.clock.monotonic()
        if error and launch.inherited:
            return  # a dead process was told that, perhaps long ago
        if error and launch.is_retry:
            self.unlogged[Outcome.of(error)] += 1
        if error is None:
            self.refusals.came_up(offering)
        elif error.kind is Kind.QUOTA:
            refusal = Refusal(offering, error, error.scope, now)
            # While another launch of ours may hold that quota, the error says nothing of who else does.
            if not any(other is not launch and refusal.covers(other.offering) for other in self.launches):
                self.refusals.out_of_quota(refusal, self.plan.offerings if self.plan else ())
        elif error.kind is not Kind.NOT_FOUND:  # which we deleted ourselves
            self.refusals.refused(offering, error, launch.at, now)
            self.changed.set()

    def forget_old_refusals(self) -> None:
        """A fleet runs for weeks, and outlasts a refusal that would end any other hunt."""
        if self.row.keeping_since and self.refusals.forget_before(self.clock.monotonic() - _FLEET_REFUSAL_S):
            self.availability.changed.set()

    def is_ruled_out(self, offering: Offering) -> bool:
        if self.row.tops_up not in (None, offering.key):
            return True
        return any(refusal.covers(offering) for refusal in self.refusals.lasting)

    def has_missed(self, offering: Offering, now: float) -> bool:
        """Whether this hunt has had its try at an offering, be it through another hunt's create."""
        return (
            self.availability.missed_since(offering, self.entered_at)
            or self.is_ruled_out(offering)
            or self.availability.quota.room(offering, now, once_ours_end=True) < self.size
        )

    def open_rank(self, now: float) -> int:
        """The last alternative that may be tried: the first that has not yet missed everywhere."""
        assert self.plan is not None
        overdue = (
            each for each in self.launches if each.offering.queues and now - each.at > _QUEUE_PATIENCE_S
        )
        queued = {launch.offering.rank for launch in overdue}
        for rank in self.plan.ranks[:-1]:
            offerings = (offering for offering in self.plan.offerings if offering.rank == rank)
            if rank not in queued and not all(self.has_missed(offering, now) for offering in offerings):
                return rank
        return self.plan.ranks[-1]


def _best_first(launch: Launch) -> tuple[int, float]:
    price = launch.offering.usd_per_hour
    return launch.offering.rank, math.inf if price is None else price
