"""One hunt's own task: keeps its plan fresh, says why it waits, and ends it when it cannot go on."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import structlog

from hunter.engine.context import Context
from hunter.engine.hunt import ActiveHunt
from hunter.engine.refusals import gist
from hunter.engine.scheduling.plan import NoPlaceError, Plan, Planner
from hunter.errors import CloudError, JournalError, Kind, UsageError
from hunter.journal import Tx, attempts, hunts
from hunter.model import Cause, Hunt, HuntState, Offering, Quota
from hunter.support.tasks import wait_for
from hunter.support.units import format_usd, some_of

_MOST_ERRORS = 3
_CAUSES = {Kind.STOCKOUT: Cause.CAPACITY, Kind.QUOTA: Cause.QUOTA, Kind.QUOTA_LIMIT: Cause.QUOTA}
log = structlog.get_logger()

_SUMMARY_S = 60.0
_FULL_REPLAN_S = 600.0  # a full fleet must not replace a machine at last week's prices
_QUIET_S = 0.25  # a gap between attempts that is shorter than this needs no explanation
_Ending = tuple[HuntState, Cause, str]
RaisePrice = Callable[[Tx, int, Collection[float]], Hunt]  # a hunt's `usd_high`, as far as its caps allow


@dataclass(frozen=True, slots=True)
class _Obstacle:
    offering: Offering
    error: CloudError

    @property
    def cause(self) -> Cause:
        return _CAUSES.get(self.error.kind, Cause.SETUP)


def diagnose(hunt: ActiveHunt, plan: Plan) -> tuple[Cause, str]:
    """The cause is capacity if that was all that any offering lacked; else quota, if that was."""
    now = hunt.clock.monotonic()
    # A marketplace stops showing a host that failed.
    delisted = (each.origin for each in hunt.refusals.latest.values() if each.origin.listed)
    offerings = list({each.key: each for each in (*delisted, *plan.offerings)}.values())
    errors = {each.key: error for each in offerings if (error := _in_the_way(hunt, plan, each, now))}
    obstacles = [_Obstacle(each, errors[each.key]) for each in offerings if each.key in errors]
    sold_out = [each.offering for each in obstacles if each.cause is Cause.CAPACITY]
    under_way = [launch.offering for launch in hunt.launches if launch.offering.key not in errors]

    said = []
    if sold_out:
        said.append(f"No capacity in {'any zone' if len(sold_out) == len(offerings) else _zones(sold_out)}.")
    if queued := [each for each in under_way if each.queues]:
        said.append(f"Still queued, for capacity or for quota, in {_zones(queued)}.")
    if starting := [each for each in under_way if not each.queues]:
        said.append(f"Still being created in {_zones(starting)}.")
    said += _quoted([each for each in obstacles if each.cause is not Cause.CAPACITY or each.error.fix], plan)
    if not plan.offerings:
        said.append("No offer matches just now.")
    short = [skip.place for skip in plan.skipped if skip.for_quota]
    if short and (sold_out or not plan.offerings):
        said.append(f"Not tried, for lack of quota: {some_of(short)}.")
    if dear := [each for each in plan.too_dear if each.usd_per_hour and not each.listed]:
        said.append(f"Not tried, as they cost more than this hunt may pay: {_zones(dear)}.")
    said += [f"Not tried on {why}" for why in plan.unsurveyed]

    causes = {each.cause for each in obstacles}
    cause = Cause.CAPACITY
    if causes and not sold_out and not under_way:
        cause = Cause.QUOTA if Cause.QUOTA in causes else Cause.SETUP
    return cause, " ".join(said) or "Waiting for its turn under the rate limits."


def _in_the_way(hunt: ActiveHunt, plan: Plan, offering: Offering, now: float) -> CloudError | None:
    if refusal := hunt.refusals.ruling_out(offering):
        return refusal.error
    quota = hunt.availability.quota
    full = quota.obstacle(offering, hunt.size, now, once_ours_end=True)
    if not full:
        latest = hunt.refusals.latest.get(offering.key)
        if error := latest.error if latest else hunt.availability.latest_miss(offering, now):
            return error
        full = None if hunt.launches else quota.obstacle(offering, hunt.size, now)  # other hunts hold it
    if isinstance(full, Quota):
        words = f"{full.metric} ({full.place}) has too little left of its limit of {full.limit:g}."
        return CloudError(Kind.QUOTA, f"{words} {plan.quota_fix}".strip())
    return full


def _quoted(obstacles: Sequence[_Obstacle], plan: Plan) -> list[str]:
    """Each error once, the commonest first, with where it came from unless it came from everywhere."""
    groups: dict[str, list[_Obstacle]] = {}
    for each in obstacles:
        groups.setdefault(gist(each.error.message), []).append(each)
    lines = []
    for group in sorted(groups.values(), key=len, reverse=True)[:_MOST_ERRORS]:
        error = group[0].error
        everywhere = len(group) == len(plan.offerings) and all(str(o.error) == str(error) for o in group)
        where = "" if everywhere else f"In {_zones(each.offering for each in group)}: "
        said = f"Quota is in use. {error}" if error.kind is Kind.QUOTA else str(error)
        lines.append(where + said)
    return lines


def _zones(offerings: Iterable[Offering]) -> str:
    return some_of([each.zone for each in offerings])


class HuntRunner:
    def __init__(self, context: Context, planner: Planner, hunt: ActiveHunt, raise_price: RaisePrice) -> None:
        self._raise_price = raise_price
        self._context = context
        self._availability = hunt.availability
        self._planner = planner
        self._hunt = hunt
        self._summary_at = context.clock.monotonic() + _SUMMARY_S
        self._replan_s = min(max(self._context.limits.retry_after, 2), 60)
        self._planned_at = -math.inf
        self._no_plan: _Ending | None = None
        self._unreachable: str | None = None  # why the latest plan could not be made
        self._said: tuple[str, int] | None = None

    async def run(self, plan: Plan | None) -> None:
        """Returns when the hunt has ended, or is no longer this process's."""
        hunt, clock = self._hunt, self._context.clock
        if plan and not plan.passing:
            await self._use_plan(plan)
        elif plan:
            self._unreachable = plan.error
        while not hunt.closed.is_set():
            hunt.changed.clear()
            if clock.now() >= hunt.row.deadline:
                await self._keep_what_is_up()
                hunt.update(await self._context.persist(hunts.expire, hunt.id, self._why()))
                continue
            if clock.monotonic() - self._planned_at >= (self._replan_s if hunt.needed else _FULL_REPLAN_S):
                await self._replan()
            hunt.forget_old_refusals()
            self._log_summary()
            if ending := self._ending():
                hunt.update(await self._context.persist(hunts.end, hunt.id, *ending))
            elif not await wait_for(hunt.changed, _QUIET_S):
                await self._explain()
                await wait_for(hunt.changed, self._next_review_s())

    async def _keep_what_is_up(self) -> None:
        """At the deadline a dearer machine is better than none."""
        hunt = self._hunt
        while hunt.up:
            hunt.changed.clear()
            hunt.choose_winners(math.inf)
            await wait_for(hunt.changed, _QUIET_S)

    def _log_summary(self) -> None:
        """Once every offering has been tried, a line for each attempt would fill a disk."""
        hunt, now = self._hunt, self._context.clock.monotonic()
        if hunt.unlogged and now >= self._summary_at:
            log.info("hunt.summary", hunt=hunt.id, **hunt.unlogged)
            hunt.unlogged.clear()
            self._summary_at = now + _SUMMARY_S

    def _next_review_s(self) -> float:
        # Other hunts' results count towards --once, and they do not wake this task.
        review_s = 1 if self._hunt.row.request.once else self._replan_s
        return max(0, min(review_s, self._hunt.row.deadline - self._context.clock.now() - _QUIET_S))

    async def _replan(self) -> None:
        """A failure keeps the old plan: a hunt that is under way outlasts a bad minute."""
        self._planned_at = self._context.clock.monotonic()
        hunt = self._hunt
        if hunt.row.restricted and any(launch.offering.queues for launch in hunt.launches):
            # A queue rents with no further create.
            hunt.update(await self._context.persist(self._context.hold_to_budget, hunt.id))
        plan = await self._plan()
        if await self._may_pay_more(plan):
            plan = await self._plan()
        if hunt.plan and plan.too_dear:  # however old a plan may be, its price limit holds
            dear = {each.key for each in plan.too_dear}
            within = tuple(each for each in hunt.plan.offerings if each.key not in dear)
            hunt.plan = replace(hunt.plan, offerings=within, too_dear=plan.too_dear)
        may_pass = plan.too_dear or (plan.cause is Cause.SETUP and (plan.passing or self._has_offerings()))
        if plan.cause and may_pass:
            self._unreachable = _price_obstacle(plan) or plan.error
        else:
            await self._use_plan(plan)

    async def _plan(self) -> Plan:
        """A restricted hunt is held to the price that its caps were checked against."""
        request, row = self._hunt.order.request, self._hunt.row
        request = replace(request, max_price=row.usd_high) if row.restricted else request
        try:
            return await self._planner.plan(request, max_age_s=self._replan_s / 2)
        except UsageError as error:
            plan = error.plan if isinstance(error, NoPlaceError) else Plan(request, ())
            return replace(plan, cause=Cause.SETUP, error=str(error))

    async def _may_pay_more(self, plan: Plan) -> bool:
        """Spot prices move daily, and a zone should not be lost for a rise that the caps have room for."""
        hunt, before = self._hunt, self._hunt.row.usd_high
        risen = {o.usd_per_hour for o in plan.too_dear if o.usd_per_hour and o.price_source == "live"}
        if risen and hunt.row.restricted:
            hunt.update(await self._context.persist(self._raise_price, hunt.id, risen))
        return hunt.row.usd_high != before

    def _has_offerings(self) -> bool:
        return bool(self._hunt.plan and self._hunt.plan.offerings)

    async def _use_plan(self, plan: Plan) -> None:
        self._planned_at = self._context.clock.monotonic()
        self._availability.quota.read(plan.quotas)
        if plan.cause:
            self._no_plan = HuntState.FAILED, plan.cause, plan.error or ""
            return
        for shape in dict.fromkeys(offering.shape for offering in plan.offerings if not offering.listed):
            if not self._availability.odds.knows(shape):
                with suppress(JournalError):
                    records, times = await self._context.journal.read(attempts.results, shape)
                    self._availability.odds.load(shape, records, times)
        self._hunt.plan, self._no_plan, self._unreachable = plan, None, None
        self._availability.changed.set()

    def _ending(self) -> _Ending | None:
        hunt = self._hunt
        if hunt.crash:
            return HuntState.FAILED, Cause.SETUP, hunt.crash
        if not hunt.needed or hunt.launches:  # what is in flight may yet win
            return None
        if hunt.row.keeping_since and (hunt.row.won or hunt.row.request.keep_alive):
            return None  # a fleet, or a job with a worker, waits for whatever is wrong to be fixed
        if self._no_plan or hunt.plan is None:
            return self._no_plan
        offerings, now = hunt.plan.offerings, self._context.clock.monotonic()
        if offerings and all(map(hunt.is_ruled_out, offerings)):
            return HuntState.FAILED, *self._why()
        if hunt.row.request.once and all(hunt.has_missed(o, now) for o in offerings):
            cause, why = self._why()
            brought = f"One round brought {hunt.row.won} of {hunt.row.wanted} machines."
            return HuntState.TIMED_OUT, cause, f"{brought} {why}"
        return None

    def _why(self) -> tuple[Cause, str]:
        if self._no_plan:
            return self._no_plan[1:]
        if self._hunt.plan is None or (self._unreachable and not self._has_offerings()):
            return Cause.SETUP, self._unreachable or "The cloud cannot be reached just now."
        return diagnose(self._hunt, self._hunt.plan)

    async def _explain(self) -> None:
        hunt, clock = self._hunt, self._context.clock
        if hunt.launches or not hunt.needed:
            return
        _, why = self._why()
        if self._said == (why, hunt.turn):
            return
        if self._said is None or self._said[0] != why:
            log.info("hunt.waiting", hunt=hunt.id, why=why)
        self._said = why, hunt.turn
        offerings = hunt.plan.offerings if hunt.plan else ()
        cooled = min(
            (self._availability.cool_until(o) for o in offerings if not hunt.is_ruled_out(o)), default=0
        )
        in_s = cooled - clock.monotonic()
        next_try_at = clock.now() + in_s if in_s > 0 else None
        await self._context.persist(hunts.set_waiting, hunt.id, why, next_try_at)


def _price_obstacle(plan: Plan) -> str | None:
    most, prices = plan.request.max_price, [each.usd_per_hour for each in plan.too_dear if each.usd_per_hour]
    if plan.offerings or not (most and prices):
        return None
    return (
        f"The cheapest now costs {format_usd(min(prices))} an hour, and this hunt may pay {format_usd(most)}."
    )
