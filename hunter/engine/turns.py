"""Which hunt launches next, and where.

Hunts take turns, so a huge one cannot starve small ones. When the turn's offering is scarce (it missed last
time, or its quota is nearly used), the launch goes to whoever has waited longest for the same thing, and
the turn still counts as taken.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from hunter.engine import policy
from hunter.engine.board import Board
from hunter.engine.context import Context
from hunter.engine.entrant import Entrant
from hunter.engine.plan import Plan
from hunter.model import Offering

_TIGHT = 3  # launches that the quota still has room for
_RESERVED_SHARE = 8  # one slot in this many is out of reach of any single hunt


class Turns:
    """One pass over the hunts at one moment. It changes nothing but whose turn it is."""

    def __init__(self, context: Context, board: Board, entrants: Iterable[Entrant]) -> None:
        self.again_in_s = math.inf  # when time alone could allow another launch
        self._context = context
        self._board = board
        self._now = context.clock.monotonic()
        self._entrants = [entrant for entrant in entrants if entrant.plan and entrant.needed]
        self._ready: dict[Plan, list[Offering]] = {}

    def launches(self) -> Iterator[tuple[Entrant, Offering]]:
        """The caller must reserve each launch's slots, quota and rate before taking the next."""
        queue = deque(sorted(self._entrants, key=lambda entrant: entrant.turn))
        turn = queue[-1].turn if queue else 0
        while queue and self._board.in_flight < self._context.limits.max_in_flight:
            entrant = queue.popleft()
            if offering := self._choose(entrant):
                turn = entrant.turn = turn + 1
                queue.append(entrant)
                yield self._senior_claim(entrant, offering) or (entrant, offering)
                self._ready.clear()

    @cached_property
    def _by_seniority(self) -> list[Entrant]:
        return sorted(self._entrants, key=lambda entrant: entrant.waiting_since)

    def _senior_claim(self, entrant: Entrant, offering: Offering) -> tuple[Entrant, Offering] | None:
        ledger = self._board.ledger
        tight = ledger.tightest(offering) if ledger.room(offering, self._now) < _TIGHT else None
        if not tight and not self._board.is_dry(offering, self._now):
            return None

        def competes(other: Offering) -> bool:
            return other.key == offering.key or (tight is not None and tight.key in dict(other.needs))

        for senior in self._by_seniority:
            if senior is entrant:
                break
            if choice := self._choose(senior, competes):
                return senior, choice
        return None

    def _choose(self, entrant: Entrant, among: Callable[[Offering], bool] | None = None) -> Offering | None:
        assert entrant.plan is not None
        board, now, request = self._board, self._now, entrant.hunt.request
        ready = self._ready_in(entrant.plan)
        if not ready or not self._has_slots(entrant):
            return None
        bets = [policy.Bet(each.offering, board.chance(each.offering, each.at)) for each in entrant.launches]
        if not policy.has_room(request, entrant.needed, bets):
            return None
        last_rank, retry = entrant.open_rank(board, now), None
        for offering in filter(among, ready):
            if offering.rank > last_rank:
                break
            if not self._may_try(entrant, offering):
                continue
            if not policy.allows(
                request, entrant.needed, bets, offering, self._context.limits.max_surplus_usd
            ):
                continue
            if not board.missed_since(offering, entrant.entered_at):
                return offering  # untried ones first
            retry = retry or (None if request.once else offering)
        return retry

    def _has_slots(self, entrant: Entrant) -> bool:
        most = self._context.limits.max_in_flight
        own = len(entrant.launches) * entrant.size
        fair = not own or own + entrant.size <= most - most // _RESERVED_SHARE
        return fair and self._board.in_flight + entrant.size <= most

    def _may_try(self, entrant: Entrant, offering: Offering) -> bool:
        if entrant.is_barred(offering):
            return False
        if entrant.size > 1 and self._board.ledger.room(offering, self._now) < entrant.size:
            return False
        if entrant.hunt.request.parallel == "all" and not offering.listed:
            return True
        return not self._board.is_being_probed(offering, entrant.hunt.id, self._now)

    def _ready_in(self, plan: Plan) -> list[Offering]:
        """The offerings that any hunt could try now, best first. Hunts with one request share a plan."""
        if plan not in self._ready:
            waits = {
                name: self._rate_wait_s(name) for name in dict.fromkeys(o.provider for o in plan.offerings)
            }
            odds, wall = self._board.odds, self._context.clock.now()
            ready = [o for o in plan.offerings if not waits[o.provider] and self._is_ready(o)]
            # The sort is stable, and a plan lists the cheaper first. Odds are rounded so that price can tell.
            ready.sort(key=lambda o: (o.rank, o.preference, -round(odds.before(o, wall), 1)))
            self._ready[plan] = ready
        return self._ready[plan]

    def _rate_wait_s(self, provider: str) -> float:
        bucket = self._context.providers[provider].creates
        if bucket.available():
            return 0
        wait_s = max(bucket.wait_s(), 0.001)
        self.again_in_s = min(self.again_in_s, wait_s)
        return wait_s

    def _is_ready(self, offering: Offering) -> bool:
        if (cooling_s := self._board.cool_until(offering) - self._now) > 0:
            self.again_in_s = min(self.again_in_s, cooling_s)
            return False
        return self._board.ledger.room(offering, self._now) >= 1
