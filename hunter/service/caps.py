"""How much someone in Slack may have. A refusal names what fills the cap, and what would fit."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from hunter import catalog, clouds
from hunter.config import Config
from hunter.errors import NotAllowedError
from hunter.journal import Tx, hunts, machines, resources
from hunter.model import Hunt, Request, Resource, ResourceState
from hunter.request import describe
from hunter.support.units import format_duration, format_price, format_usd, plural
from hunter.watch.reports import budgets

_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class _Share:
    """What one machine or hunt takes of the caps."""

    name: str
    machines: int
    usd_per_hour: float


def with_time_limit(config: Config, request: Request) -> Request:
    """Under `caps.max_for`, a request without --for gets that, or `defaults.for` if it is shorter."""
    most_s = config.caps.max_for
    if most_s is None:
        return request
    serving = clouds.serving(request)
    if not any(cloud.enforces_for for cloud in serving):
        raise NotAllowedError(
            f"Machines from Slack must end within {format_duration(most_s)} (`caps.max_for`), and "
            f"{serving[0].title} cannot enforce that. Use the command line, or ask an admin.",
            field="choices",
        )
    return replace(request, run_for_s=request.run_for_s or min(most_s, config.defaults.run_for or most_s))


def check(tx: Tx, config: Config, hunt: Hunt) -> None:
    """Refuse a hunt, not yet stored, that could take its owner or the team past a cap.

    Call it in the transaction that stores the hunt.
    """
    if not hunt.restricted:
        return
    own = config.caps.allowance(hunt.owner)
    _check_budgets(tx, config, hunt.owner)
    _check_hunts(hunts.unended(tx, hunt.owner), own.hunts)
    if hunt.starts is None:
        _check_time(hunt.request, config.caps.max_for)
        _check_machines(hunt, _shares(tx, hunt.owner), own.machines)
    _check_spend(config, hunt, *_tightest(tx, config, hunt.owner))


def raise_price(config: Config, tx: Tx, hunt_id: int, prices: Collection[float]) -> Hunt:
    """Let a hunt under way pay the highest of these prices that its request and its caps allow."""
    hunt = hunts.get(tx, hunt_id)
    _, cap, shares = _tightest(tx, config, hunt.owner)
    high = hunt.usd_high or 0
    lacks = hunt.wanted if hunt.request.keep_alive else max(1, hunt.wanted - hunt.won)  # any may be lost
    most = min(high + _room(cap, shares) / lacks, hunt.request.max_price or math.inf)
    fitting = [usd for usd in prices if high < usd <= most]
    return hunts.change(tx, hunt_id, usd_high=max(fitting)) if fitting else hunt


def _tightest(tx: Tx, config: Config, owner: str) -> tuple[str, float, list[_Share]]:
    """Whose hourly cap has the least room (the owner's or the team's), that cap, and what fills it."""
    limits = [("your", config.caps.allowance(owner).usd_per_hour, _shares(tx, owner))]
    if config.caps.usd_per_hour_team is not None:
        limits.append(("the team's", config.caps.usd_per_hour_team, _shares(tx)))
    return min(limits, key=lambda limit: _room(*limit[1:]))


def _shares(tx: Tx, owner: str | None = None) -> list[_Share]:
    """What exists now, and the most that the hunts under way could add. Dearest first."""
    under_way = hunts.unended(tx, owner)
    kept_alive = {hunt.id for hunt in under_way if hunt.request.keep_alive}
    starting = {hunt.starts for hunt in under_way}

    def share(machine: Resource) -> _Share:
        runs = not machine.status.down or (machine.hunt_id in kept_alive and not machine.parked)
        usd = machine.offering.usd_per_hour if runs and machine.id not in starting else 0
        return _Share(machine.name + (f", {machine.condition}" if machine.condition else ""), 1, usd or 0)

    shares = [share(each) for each in [*machines.kept(tx, owner), *_stuck(tx, under_way, owner)]]
    for hunt in under_way:
        lacks = hunt.wanted - hunt.won
        shares.append(_Share(f"hunt {hunt.id}", 0 if hunt.starts else lacks, (hunt.usd_high or 0) * lacks))
    return sorted(shares, key=lambda each: -each.usd_per_hour)


def _stuck(tx: Tx, under_way: Sequence[Hunt], owner: str | None) -> list[Resource]:
    """What bills until a person acts. A duplicate that is on its way out holds nobody up."""
    hunting = {hunt.id for hunt in under_way if hunt.won < hunt.wanted}  # whose share covers their attempts
    return [
        each
        for each in resources.live(tx, "state != 'kept' AND (doubtful OR problem IS NOT NULL)")
        if owner in (None, each.owner)
        and (each.doubtful or each.state is ResourceState.SURPLUS or each.hunt_id not in hunting)
    ]


def _check_budgets(tx: Tx, config: Config, owner: str) -> None:
    for budget in budgets.read(tx, config, owner):
        if budget.is_spent:
            running = _priced(_shares(tx, budget.owner or None))
            whose = "Your" if budget.owner else "The team's"
            raise NotAllowedError(
                f"{whose} budget is {format_usd(budget.usd)} a month, and "
                f"about {format_usd(budget.spent_usd)} has been spent {budget.month}. Hunts and starts must "
                "wait for next month, or for an admin to raise it."
                + (f" Still adding to it: {running}." if running else ""),
                field="choices",
            )


def _check_hunts(under_way: Sequence[Hunt], most: int) -> None:
    if len(under_way) >= most:
        named = _some([f"hunt {each.id}" for each in under_way])
        fix = f"Cancel one first: {named}." if most else "Ask an admin to raise it."
        raise NotAllowedError(
            f"You have {plural(len(under_way), 'hunt')} under way, and the cap is {most}. {fix}",
            field="choices",
        )


def _check_time(request: Request, most_s: int | None) -> None:
    if most_s is not None and (request.run_for_s or math.inf) > most_s:
        most = format_duration(most_s, exact=True)
        raise NotAllowedError(
            f"The cap on a run from Slack is {most}. Write for={most} or less.", field="run_for_s"
        )


def _check_machines(hunt: Hunt, shares: Sequence[_Share], most: int | None) -> None:
    have = sum(each.machines for each in shares)
    if most is not None and have + hunt.wanted > most:
        named = _some([each.name for each in shares if each.machines])
        fix = "Delete one first: stopped ones count too." if have else "Ask an admin to raise it."
        raise NotAllowedError(
            f"That would make {plural(have + hunt.wanted, 'machine')}, and your cap is {most}. "
            + (f"You have {named}. " if named else "")
            + (f"count={most - have} would fit." if have < most else fix),
            field="count",
        )


def _check_spend(config: Config, hunt: Hunt, whose: str, cap: float, shares: Sequence[_Share]) -> None:
    if hunt.usd_high is None:
        fix = "Ask an admin to set it in `[prices]`." if hunt.machine_types else "Add max-price=USD."
        raise NotAllowedError(
            f"Its price is unknown, so it cannot be held to {whose} cap. {fix}", field="choices"
        )
    cost, room = hunt.usd_high * hunt.wanted, _room(cap, shares)
    if cost > room:
        named = _priced(shares)
        fixes = [_cheaper(config, hunt, hunt.usd_high, room) if hunt.starts is None else None]
        fixes.append("End one of those to make room." if cost <= cap else None)
        raise NotAllowedError(
            f"That could cost {format_usd(cost)} an hour, and would pass {whose} cap of {format_usd(cap)} "
            "an hour. "
            + (f"{format_usd(cap - room)} of it is taken by {named}. " if named else "")
            + (" ".join(filter(None, fixes)) or "Ask an admin to raise it."),
            field="count" if hunt.wanted > 1 else "choices",
        )


def _cheaper(config: Config, hunt: Hunt, usd_high: float, room: float) -> str | None:
    """The least change that fits: only its cheaper places, fewer machines, or a smaller one."""
    each = _whole_cents(room / hunt.wanted)
    if hunt.usd_low is not None and hunt.usd_low <= each:
        return f"With max-price={each:.2f} it would fit, in its cheaper places."
    if 0 < usd_high <= room:
        return f"count={int(room // usd_high)} would fit."
    request, most = hunt.request, _whole_cents(room)
    asked = {choice.accelerator for choice in request.choices}
    fitting = [
        (shape.accelerator in asked, min(prices), shape.accelerator_count, shape.choice)
        for gpu in catalog.gpus()
        for shape in catalog.shapes(gpu.name)
        if not gpu.ends and shape == catalog.shape_for(shape.choice, None) and request.tiers[0] in shape.tiers
        if (prices := _prices(config, shape, request)) and min(prices) <= most
    ]
    if not fitting:
        return None
    choice = max(fitting, key=lambda found: found[:3])[3]
    other = Request((choice,), request.places, tiers=request.tiers, run_for_s=request.run_for_s)
    return f"This would fit: `{describe(replace(other, max_price=most))}`."


def _prices(config: Config, shape: catalog.Shape, request: Request) -> list[float]:
    zones = catalog.zones_offering(shape.accelerator).items()
    regions = {region for zone, region in zones if catalog.in_places(request.places, zone, region)}
    found = (catalog.price(shape, region, request.tiers[0], config.prices) for region in regions)
    return [usd for usd in found if usd is not None]


def _room(cap: float, shares: Sequence[_Share]) -> float:
    return cap - sum(each.usd_per_hour for each in shares)


def _whole_cents(usd: float) -> float:
    return math.floor(usd * 100) / 100


def _priced(shares: Sequence[_Share]) -> str:
    return _some([f"{each.name} ({format_price(each.usd_per_hour)})" for each in shares if each.usd_per_hour])


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return "; ".join(names[:_MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")
