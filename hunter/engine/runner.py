"""One hunt's own task: keeps its plan fresh, says why it waits, and ends it when it cannot go on."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import structlog

from hunter.engine.causes import diagnose
from hunter.engine.context import Context
from hunter.engine.hunt import ActiveHunt
from hunter.engine.scheduling.plan import NoPlaceError, Plan, Planner
from hunter.errors import JournalError, UsageError
from hunter.journal import Tx, attempts, hunts
from hunter.model import Cause, Hunt, HuntState
from hunter.support.tasks import wait_for
from hunter.support.units import format_usd

log = structlog.get_logger()

_SUMMARY_S = 60.0
_FULL_REPLAN_S = 600.0  # a full fleet must not replace a machine at last week's prices
_QUIET_S = 0.25  # a gap between attempts that is shorter than this needs no explanation
_Ending = tuple[HuntState, Cause, str]
RaisePrice = Callable[[Tx, int, Collection[float]], Hunt]  # a hunt's `usd_high`, as far as its caps allow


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
                    self._availability.odds.load(
                        shape, *await self._context.journal.read(attempts.results, shape)
                    )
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
        if hunt.launches or not hunt.needed or (said := (self._why()[1], hunt.turn)) == self._said:
            return
        if self._said is None or self._said[0] != said[0]:
            log.info("hunt.waiting", hunt=hunt.id, why=said[0])
        self._said = said
        offerings = hunt.plan.offerings if hunt.plan else ()
        cooled = min(
            (self._availability.cool_until(o) for o in offerings if not hunt.is_ruled_out(o)), default=0
        )
        in_s = cooled - clock.monotonic()
        next_try_at = clock.now() + in_s if in_s > 0 else None
        await self._context.persist(hunts.set_waiting, hunt.id, said[0], next_try_at)


def _price_obstacle(plan: Plan) -> str | None:
    most, prices = plan.request.max_price, [each.usd_per_hour for each in plan.too_dear if each.usd_per_hour]
    if plan.offerings or not (most and prices):
        return None
    return (
        f"The cheapest now costs {format_usd(min(prices))} an hour, and this hunt may pay {format_usd(most)}."
    )
