"""An active hunt as the dispatcher sees it."""

import asyncio
from dataclasses import dataclass, field

from hunter.engine.board import Board
from hunter.engine.ledger import reaches
from hunter.engine.plan import Plan
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Hunt, HuntState, Offering, Order

_MOST_FAILURES = 5  # rounds in a row on one offering, none of them a stockout
_FLEET_BAR_S = 600.0
_QUEUE_PATIENCE_S = 120.0  # a queue that has not delivered by then lets the next alternative start


@dataclass(slots=True, eq=False)
class Launch:
    """Creates that win or lose together: one, or a whole --same-zone set."""

    id: str
    offering: Offering
    at: float
    unwanted: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True, slots=True)
class Bar:
    """A refusal that this hunt would only meet again."""

    origin: Offering
    error: CloudError
    at: float

    def covers(self, offering: Offering) -> bool:
        if self.error.kind is Kind.QUOTA_LIMIT and offering.shape != self.origin.shape:
            return False
        scope = Scope.OFFERING if self.error.kind is Kind.FAILED else self.error.scope
        return reaches(self.origin, scope, offering)


@dataclass(slots=True, eq=False)
class Entrant:
    """Times here are monotonic."""

    hunt: Hunt
    order: Order
    entered_at: float
    waiting_since: float  # its start, or its latest win
    plan: Plan | None = None
    turn: int = 0  # when it last launched, in launches
    launches: list[Launch] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    failures: dict[str, list[float]] = field(default_factory=dict)  # when, by offering
    crash: str | None = None
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    closed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def size(self) -> int:
        """Creates per launch."""
        return self.hunt.wanted if self.hunt.request.same_zone else 1

    @property
    def needed(self) -> int:
        """How many launches must still win."""
        if self.hunt.state is not HuntState.HUNTING or self.closed.is_set() or self.crash:
            return 0
        return (self.hunt.wanted - self.hunt.won) // self.size

    def update(self, hunt: Hunt, now: float) -> None:
        """Follow the journal, and let go of the launches that can no longer be kept."""
        if hunt.revision <= self.hunt.revision:
            return
        if hunt.won != self.hunt.won:
            self.waiting_since = now
        if hunt.process != self.hunt.process or not hunt.state.active:
            self.close()
        news = (hunt.won, hunt.state, hunt.deadline) != (self.hunt.won, self.hunt.state, self.hunt.deadline)
        self.hunt = hunt
        if not self.needed:
            for launch in list(self.launches):
                self.drop(launch)
        if news:
            self.changed.set()

    def fail(self, error: Exception) -> None:
        """A fault of our own: launch no more, and have the hunt ended."""
        self.crash = f"The hunter itself failed: {error!r}. Please report this."
        self.changed.set()

    def close(self) -> None:
        self.closed.set()
        self.changed.set()
        for launch in list(self.launches):
            self.drop(launch)

    def drop(self, launch: Launch) -> None:
        launch.unwanted.set()
        if launch in self.launches:
            self.launches.remove(launch)
            self.changed.set()

    def learn(self, launch: Launch, error: CloudError | None, now: float) -> None:
        key = launch.offering.key
        if error is None or error.kind is Kind.STOCKOUT:
            self.failures.pop(key, None)
            return
        failures = self.failures.setdefault(key, [])
        if error.kind is Kind.FAILED and (not failures or launch.at >= failures[-1]):  # one for each round
            failures.append(now)
        if error.kind in (Kind.REJECTED, Kind.QUOTA_LIMIT) or len(failures) >= _MOST_FAILURES:
            self.bars.append(Bar(launch.offering, error, now))
            self.changed.set()

    def lift_old_bars(self, now: float) -> bool:
        """A fleet runs for weeks, and outlasts a refusal that would end any other hunt."""
        lifted = [bar for bar in self.bars if self.hunt.keeping_since and now - bar.at > _FLEET_BAR_S]
        for bar in lifted:
            self.bars.remove(bar)
        return bool(lifted)

    def is_barred(self, offering: Offering) -> bool:
        return any(bar.covers(offering) for bar in self.bars)

    def has_missed(self, offering: Offering, board: Board, now: float) -> bool:
        """Whether this hunt has had its try at an offering, be it through another hunt's create."""
        return (
            board.missed_since(offering, self.entered_at)
            or self.is_barred(offering)
            or board.ledger.room(offering, now, once_ours_end=True) < self.size
        )

    def open_rank(self, board: Board, now: float) -> int:
        """The last alternative that may be tried: the first that has not yet missed everywhere."""
        assert self.plan is not None
        queued = {
            launch.offering.rank
            for launch in self.launches
            if launch.offering.queues and now - launch.at > _QUEUE_PATIENCE_S
        }
        for rank in self.plan.ranks[:-1]:
            offerings = (offering for offering in self.plan.offerings if offering.rank == rank)
            if rank not in queued and not all(
                self.has_missed(offering, board, now) for offering in offerings
            ):
                return rank
        return self.plan.ranks[-1]
