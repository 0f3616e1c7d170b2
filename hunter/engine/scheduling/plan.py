"""From a request to the offerings that may fill it."""

import asyncio
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hunter import clouds
from hunter.clouds.provider import Provider
from hunter.engine.context import Context
from hunter.engine.scheduling.prices import SpotPrices
from hunter.errors import CloudError, HunterError, Kind, UsageError
from hunter.model import Cause, Move, Offering, Quota, Request, Skipped, Survey, Tier
from hunter.support.units import format_usd, some_of

_SHARED_S = 1.0  # hunts that ask within this long share one plan
_NO_IDLE_STOP = "Spot TPUs, pods and machines without gce.reporter cannot stop when idle; omit --idle-stop"


@dataclass(frozen=True, eq=False)
class Plan:
    """Where a request can be tried. With a `cause` it cannot be, and `error` says why."""

    request: Request
    offerings: tuple[Offering, ...]
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    quotas: tuple[Quota, ...] = ()
    quota_fix: str = ""
    unsurveyed: tuple[str, ...] = ()  # each cloud that could not be asked, and why
    cause: Cause | None = None
    error: str | None = None
    passing: bool = False  # the cause may clear by itself
    field: str | None = None  # of the request, if changing that one would help
    unpriced: tuple[str, ...] = ()  # the zones that `priced` left out
    too_dear: tuple[Offering, ...] = ()  # those that only the request's `max_price` left out

    def priced(self) -> "Plan":
        """Without the offerings of unknown price, which no cap can hold, unless there are no others."""
        known = tuple(each for each in self.offerings if each.usd_per_hour is not None)
        unknown = [each for each in self.offerings if each.usd_per_hour is None]
        if not known or not unknown:
            return self
        skipped = dict.fromkeys(Skipped(o.zone, f"{o.machine_type} has no known price") for o in unknown)
        zones = tuple(dict.fromkeys(each.zone for each in unknown))
        return replace(self, offerings=known, skipped=(*self.skipped, *skipped), unpriced=zones)

    @property
    def skipped_by_reason(self) -> dict[str, list[str]]:
        return _by_reason(self.skipped)

    @property
    def machine_types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(offering.machine_type for offering in self.offerings))

    @property
    def usd_low(self) -> float | None:
        return min((o.usd_per_hour for o in self.offerings if o.usd_per_hour is not None), default=None)

    @property
    def usd_high(self) -> float | None:
        """The most that one machine could cost an hour, or None if that is unknown."""
        prices = [offering.usd_per_hour for offering in self.offerings]
        if not prices or None in prices:
            return self.request.max_price
        return max(price for price in prices if price is not None)

    @cached_property
    def providers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(offering.provider for offering in self.offerings))

    @cached_property
    def price_bands(self) -> dict[str, int]:
        """By offering, the cheapest lowest. Those in one band cost about the same."""
        bands, band, first = {}, 0, None
        for offering in sorted(self.offerings, key=lambda o: (o.rank, o.usd_per_hour or math.inf)):
            if first is None or first.beats(offering):
                band, first = band + 1, offering
            bands[offering.key] = band
        return bands

    @cached_property
    def ranks(self) -> tuple[int, ...]:
        return tuple(sorted({offering.rank for offering in self.offerings}))


class NoPlaceError(UsageError):
    def __init__(self, message: str, plan: Plan) -> None:
        super().__init__(message, field="max_price" if plan.too_dear else "places")
        self.plan = plan


class Planner:
    def __init__(self, context: Context, prices: SpotPrices) -> None:
        self._prices = prices
        self._context = context
        self._recent: dict[Request, tuple[float, asyncio.Task[Plan | HunterError]]] = {}

    async def plan(self, request: Request, *, max_age_s: float = _SHARED_S) -> Plan:
        """Raises `UsageError` for a request that no amount of waiting could fill."""
        goal, now = request.goal(), self._context.clock.monotonic()
        made_at, task = self._recent.get(goal, (-math.inf, None))
        if task is None or (task.done() and now - made_at > max_age_s):
            self._recent = {key: entry for key, entry in self._recent.items() if now - entry[0] < 600}
            task = self._context.tasks.spawn("plan", self._plan_or_error(goal))
            self._recent[goal] = now, task
        result = await asyncio.shield(task)
        if isinstance(result, HunterError):
            raise result
        return result

    async def _plan_or_error(self, request: Request) -> Plan | HunterError:
        named = [cloud.name for cloud in clouds.serving(request)]
        providers = [provider for name, provider in self._context.providers.items() if name in named]
        results = await asyncio.gather(*(self._survey(provider, request) for provider in providers))
        if not providers:
            return UsageError("No cloud offers that. `gpus` lists what there is.")
        if refusal := next((result for result in results if isinstance(result, UsageError)), None):
            return refusal
        failures = {p.name: r for p, r in zip(providers, results, strict=True) if isinstance(r, CloudError)}
        try:
            return _combine(request, [result for result in results if isinstance(result, Survey)], failures)
        except UsageError as error:
            return error

    async def _survey(self, provider: Provider, request: Request) -> Survey | HunterError:
        try:
            survey = await provider.survey(request)
        except HunterError as error:
            return error
        return replace(survey, offerings=tuple(await self._prices.apply(survey.offerings)))


def _combine(request: Request, surveys: Sequence[Survey], failures: dict[str, CloudError]) -> Plan:
    quotas = {quota.key: quota for survey in surveys for quota in survey.quotas}
    found = [offering for survey in surveys for offering in survey.offerings]
    if request.move:
        found = _for_move(found, request.move, ranks=len(request.tiers))
        if not found and not failures:
            return Plan(request, (), cause=Cause.CAPACITY, error="No other zone of its places offers it.")
    skipped = [skip for survey in surveys for skip in survey.skipped]
    skipped += [Skipped(name, str(error)) for name, error in failures.items()]
    offerings, too_dear = [], []
    for offering in found:
        unfit, dear = _cannot_idle_stop(offering, request), _over_max_price(offering, request)
        short = _over_limit(offering, request, quotas)
        if skip := unfit or dear or short:
            skipped.append(skip)
            if not (unfit or short):
                too_dear.append(offering)
        else:
            offerings.append(offering)
    fix = " ".join(dict.fromkeys(survey.quota_fix for survey in surveys if survey.quota_fix))
    plan = Plan(
        request,
        tuple(sorted(offerings, key=lambda o: (o.rank, o.preference, o.usd_per_hour or math.inf, o.zone))),
        tuple(dict.fromkeys(skipped)),
        tuple(dict.fromkeys(note for survey in surveys for note in survey.notes)) + _live_note(offerings),
        tuple(quotas.values()),
        fix,
        tuple(f"{name}: {error}" for name, error in failures.items()),
        too_dear=tuple(too_dear),
    )
    # A marketplace with nothing to show now may have something in a minute.
    may_change = any(o.listed for o in found) or any(not s.offerings and not s.skipped for s in surveys)
    if may_change or (offerings and failures):
        return plan
    if offerings:
        return _with_count_checked(plan, quotas)
    if failures:
        error = next(iter(failures.values()))
        passing = error.kind not in (Kind.REJECTED, Kind.FAILED)
        return replace(plan, cause=Cause.SETUP, error=str(error), passing=passing)
    if for_quota := [skip for skip in plan.skipped if skip.for_quota]:
        return replace(plan, cause=Cause.QUOTA, error=f"Not enough quota. {_reasons(for_quota)} {fix}")
    prices = [offering.usd_per_hour for offering in found if offering.usd_per_hour is not None]
    all_dear = prices and request.max_price is not None and min(prices) > request.max_price
    hint = f" The cheapest costs {format_usd(min(prices))} an hour: raise --max-price." if all_dear else ""
    raise NoPlaceError(f"No place is left to try. {_reasons(plan.skipped)}{hint}", plan)


def _for_move(offerings: Sequence[Offering], move: Move, ranks: int) -> list[Offering]:
    others = [each for each in offerings if each.zone != move.zone]
    return [replace(each, rank=each.rank + ranks) if each.zone in move.last else each for each in others]


def _live_note(offerings: Sequence[Offering]) -> tuple[str, ...]:
    spot = [each for each in offerings if each.tier is Tier.SPOT and not each.listed]
    live = list(dict.fromkeys(each.region for each in spot if each.price_source == "live"))
    if not live:
        return ()
    if all(each.price_source == "live" for each in spot):
        return ("Spot prices are live: the cloud is asked once a day.",)
    return (f"Spot prices are live in {', '.join(live)}, and estimates elsewhere.",)


def _cannot_idle_stop(offering: Offering, request: Request) -> Skipped | None:
    if not request.idle_stop_s or offering.stops_when_idle:
        return None
    return Skipped(offering.provider, _NO_IDLE_STOP)


def _over_max_price(offering: Offering, request: Request) -> Skipped | None:
    cap, price = request.max_price, offering.usd_per_hour
    if cap is None or (price is not None and price <= cap):
        return None
    cost = "has no known price" if price is None else f"costs {format_usd(price)} an hour"
    return Skipped(offering.region, f"{offering.machine_type} {cost}; --max-price is {format_usd(cap)}")


def _over_limit(offering: Offering, request: Request, quotas: dict[str, Quota]) -> Skipped | None:
    size = request.count if request.same_zone else 1
    for key, units in offering.needs:
        if (quota := quotas.get(key)) and quota.limit < units * size:
            reason = f"the {quota.metric} quota is {quota.limit:g}, and this needs {units * size:g}"
            return Skipped(quota.place, reason, for_quota=True)
    return None


def _with_count_checked(plan: Plan, quotas: dict[str, Quota]) -> Plan:
    """Refuse a count that the limits could not hold even if nobody else used them."""
    used: Counter[str] = Counter()
    left, tightest = plan.request.count, None
    for offering in sorted(plan.offerings, key=lambda o: sum(units for _, units in o.needs)):
        room = [
            ((quotas[k].limit - used[k]) // units, k) for k, units in offering.needs if k in quotas and units
        ]
        if not room or min(room)[0] >= left:
            return plan
        fits, key = min(room)
        left, tightest = left - int(fits), quotas[key]
        used.update({key: int(units * fits) for key, units in offering.needs})
    assert tightest is not None
    error = (
        f"Not enough quota: the limits allow {plan.request.count - left} of {plan.request.count} machines "
        f"({tightest.metric}, {tightest.place}: {tightest.limit:g}). Lower --count. {plan.quota_fix}"
    )
    return replace(plan, cause=Cause.QUOTA, error=error, field="count")


def _by_reason(skipped: Iterable[Skipped]) -> dict[str, list[str]]:
    places: dict[str, list[str]] = {}
    for skip in skipped:
        places.setdefault(skip.reason, []).append(skip.place)
    return places


def _reasons(skipped: Iterable[Skipped], most: int = 3) -> str:
    lines = [f"{some_of(names)}: {reason}" for reason, names in list(_by_reason(skipped).items())[:most]]
    return "; ".join(line.rstrip(".") for line in lines) + "."
