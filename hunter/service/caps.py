"""How much someone in Slack may have. A refusal names what fills the cap."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from hunter import catalog, clouds
from hunter.config import Config
from hunter.errors import NotAllowedError
from hunter.journal import Tx, hunts, machines, resources
from hunter.model import Cause, Choice, Hunt, HuntState, Request, Resource, ResourceState
from hunter.request import describe
from hunter.support.units import format_duration, format_price, format_usd, plural
from hunter.watch.reports.cost import Budget, budgets

_MOST_NAMED = 5
_DAY_S = 86400  # what a budget counts for a machine with no time limit
_TO_TYPE_H = 0.25  # a suggestion must still fit after this long, while machines go on spending
_ASK = "Ask an admin to raise it."
_SHORTER_S = (12 * 3600, 8 * 3600, 4 * 3600, 2 * 3600, 3600)


class CapError(NotAllowedError):
    """`fits` is a request that has been tried and passed. Without one, the `advice` is given."""

    def __init__(
        self, problem: str, advice: str, *, field: str | None = None, fits: Request | None = None
    ) -> None:
        fix = f"This would fit: `{describe(fits, for_slack=True)}`." if fits else advice
        super().__init__(f"{problem} {fix}", field=field)
        self.problem = problem
        self.fits = fits


@dataclass(frozen=True, slots=True)
class Room:
    """What one person's next request may take."""

    machines: float
    usd_per_hour: float
    usd: float


@dataclass(frozen=True, slots=True)
class _Share:
    """What one machine or hunt takes of the caps."""

    name: str
    machines: int
    usd_per_hour: float
    seconds: float  # for which it may go on

    @property
    def usd(self) -> float:
        return self.usd_per_hour * self.seconds / 3600


def with_time_limit(config: Config, request: Request) -> Request:
    """Under `caps.max_for`, a request without --for gets that, or `defaults.for` if it is shorter."""
    most_s = config.caps.max_for
    if most_s is None:
        return request
    serving = clouds.serving(request)
    if not any(cloud.enforces_for for cloud in serving):
        raise NotAllowedError(
            f"Machines from Slack must end within {format_duration(most_s)} (`caps.max_for`), and "
            f"{serving[0].title} cannot enforce that. Use the command line, or ask an admin."
        )
    if unbound := [cloud.place for cloud in serving if cloud.place and not cloud.enforces_for]:
        # Its watcher would keep to --for, but root can end a watcher.
        places = tuple(place for place in request.places if place not in unbound)
        request = replace(request, places=places, query=None, order=None)
    return replace(request, run_for_s=request.run_for_s or min(most_s, config.defaults.run_for or most_s))


def run_s(config: Config, request: Request) -> int:
    """For how long a budget counts a request's machines."""
    has_default = not request.keep_alive and all(cloud.enforces_for for cloud in clouds.serving(request))
    return request.run_for_s or (config.defaults.run_for if has_default else None) or _DAY_S


def check(tx: Tx, config: Config, hunt: Hunt) -> None:
    """Refuse a hunt, not yet stored, that could take its owner or the team past a cap.

    Call it in the transaction that stores the hunt.
    """
    if not hunt.restricted:
        return
    own = config.caps.allowance(hunt.owner)
    _check_hunts(hunts.unended(tx, hunt.owner), own.hunts)
    if hunt.starts is None:
        _check_time(hunt.request, config.caps.max_for)
        _check_machines(hunt, _shares(tx, config, hunt.owner), own.machines)
    if hunt.usd_high is None:
        fix = "Ask an admin to set it in `[prices]`." if hunt.machine_types else "Give it a max-price."
        raise NotAllowedError(f"Its price is unknown, so it cannot be held to the caps. {fix}")
    new = _hunt_share(tx, config, hunt)
    for budget, shares in _budgets(tx, config, hunt.owner):
        if new.usd > _usd_left(budget, shares):
            advice = "Wait for next month, or ask an admin to raise it."
            raise CapError(_over_budget(new, budget, shares), advice)
    _check_hourly(new, *_tightest(tx, config, hunt.owner))


def room(tx: Tx, config: Config, owner: str) -> Room:
    most = config.caps.allowance(owner).machines
    have = sum(each.machines for each in _shares(tx, config, owner))
    _, cap, hourly = _tightest(tx, config, owner)
    left = [
        _usd_left(budget, shares) - _TO_TYPE_H * sum(each.usd_per_hour for each in shares)
        for budget, shares in _budgets(tx, config, owner)
    ]
    return Room(math.inf if most is None else most - have, _room(cap, hourly), min(left, default=math.inf))


def hold_to_budget(config: Config, tx: Tx, hunt_id: int) -> Hunt:
    """End a hunt under way that its budgets no longer have room for. Its machines stay."""
    hunt = hunts.get(tx, hunt_id)
    if not (hunt.restricted and hunt.state.active):
        return hunt
    for budget, shares in _budgets(tx, config, hunt.owner):
        if _usd_left(budget, shares) < 0:
            own = _hunt_share(tx, config, hunt)
            error = _over_budget(own, budget, [each for each in shares if each != own])
            return hunts.end(tx, hunt_id, HuntState.FAILED, Cause.BUDGET, error)
    return hunt


def raise_price(config: Config, tx: Tx, hunt_id: int, prices: Collection[float]) -> Hunt:
    """Let a hunt under way pay the highest of these prices that its request and its caps allow."""
    hunt = hunts.get(tx, hunt_id)
    left = room(tx, config, hunt.owner)
    more = min(left.usd_per_hour, left.usd * 3600 / max(1, _hunt_share(tx, config, hunt).seconds))
    high = hunt.usd_high or 0
    lacks = hunt.wanted if hunt.request.keep_alive else max(1, hunt.wanted - hunt.won)  # any may be lost
    most = min(high + more / lacks, hunt.request.max_price or math.inf)
    fitting = [usd for usd in prices if high < usd <= most]
    return hunts.change(tx, hunt_id, usd_high=max(fitting)) if fitting else hunt


def _tightest(tx: Tx, config: Config, owner: str) -> tuple[str, float, list[_Share]]:
    """Whose hourly cap has the least room (the owner's or the team's), that cap, and what fills it."""
    limits = [("your", config.caps.allowance(owner).usd_per_hour, _shares(tx, config, owner))]
    if config.caps.usd_per_hour_team is not None:
        limits.append(("the team's", config.caps.usd_per_hour_team, _shares(tx, config)))
    return min(limits, key=lambda limit: _room(*limit[1:]))


def _budgets(tx: Tx, config: Config, owner: str) -> list[tuple[Budget, list[_Share]]]:
    """Each that binds this owner, with what is still adding to it."""
    return [(each, _shares(tx, config, each.owner or None)) for each in budgets(tx, config, owner)]


def _shares(tx: Tx, config: Config, owner: str | None = None) -> list[_Share]:
    """What exists now, and the most that the hunts under way could add. Dearest first."""
    under_way = hunts.unended(tx, owner)
    kept_alive = {hunt.id: hunt.deadline for hunt in under_way if hunt.request.keep_alive}
    starting = {hunt.starts for hunt in under_way}

    def share(machine: Resource) -> _Share:
        runs = not machine.status.down or (machine.hunt_id in kept_alive and not machine.parked)
        usd = machine.offering.usd_per_hour if runs and machine.id not in starting else 0
        limit_at = machine.expires_at if machine.expiry_action else None  # not a host's last day on offer
        ends_at = limit_at or kept_alive.get(machine.hunt_id or 0, math.inf)
        seconds = (machine.offering.run_for_s or _DAY_S) if ends_at == math.inf else max(0, ends_at - tx.now)
        name = machine.name + (f", {machine.condition}" if machine.condition else "")
        return _Share(name, 1, usd or 0, seconds)

    shares = [share(each) for each in [*machines.kept(tx, owner), *_stuck(tx, under_way, owner)]]
    shares += [_hunt_share(tx, config, hunt) for hunt in under_way]
    return sorted(shares, key=lambda each: -each.usd_per_hour)


def _hunt_share(tx: Tx, config: Config, hunt: Hunt) -> _Share:
    """For the machines that it lacks. One that is started again has its first time limit anew."""
    lacks = hunt.wanted - hunt.won
    seconds: float = run_s(config, hunt.request)
    if hunt.starts is not None:
        machine = resources.get(tx, hunt.starts)
        seconds = run_s(config, hunts.get(tx, machine.hunt_id).request) if machine.hunt_id else _DAY_S
        seconds = machine.offering.run_for_s or seconds
    elif hunt.keeping_since:
        seconds = max(0, min(seconds, hunt.deadline - tx.now))
    return _Share(f"hunt {hunt.id}", 0 if hunt.starts else lacks, (hunt.usd_high or 0) * lacks, seconds)


def _stuck(tx: Tx, under_way: Sequence[Hunt], owner: str | None) -> list[Resource]:
    """What bills until a person acts. A duplicate that is on its way out holds nobody up."""
    hunting = {hunt.id for hunt in under_way if hunt.won < hunt.wanted}  # whose share covers their attempts
    return [
        each
        for each in resources.live(tx, "state != 'kept' AND (doubtful OR problem IS NOT NULL)")
        if owner in (None, each.owner)
        and (each.doubtful or each.state is ResourceState.SURPLUS or each.hunt_id not in hunting)
    ]


def _over_budget(new: _Share, budget: Budget, shares: Sequence[_Share]) -> str:
    whose = "Your" if budget.owner else "The team's"
    cost = f"That could cost {format_usd(new.usd)} in {format_duration(new.seconds)}. " if new.usd else ""
    text = (
        f"{cost}{whose} budget is {format_usd(budget.usd)} a month, and "
        f"about {format_usd(budget.spent_usd)} has been spent {budget.month}."
    )
    if running := _priced(shares):
        text += f" Another {format_usd(sum(each.usd for each in shares))} is set aside for {running}."
    return text


def _check_hunts(under_way: Sequence[Hunt], most: int) -> None:
    if len(under_way) >= most:
        named = _some([f"hunt {each.id}" for each in under_way])
        fix = f"Cancel one first: {named}." if most else _ASK
        raise NotAllowedError(
            f"You have {plural(len(under_way), 'hunt')} under way, and the cap is {most}. {fix}"
        )


def _check_time(request: Request, most_s: int | None) -> None:
    if most_s is not None and (request.run_for_s or math.inf) > most_s:
        problem = f"The cap on a run from Slack is {format_duration(most_s, exact=True)}."
        raise CapError(problem, "No shorter run was found that passes the other caps.", field="run_for_s")


def _check_machines(hunt: Hunt, shares: Sequence[_Share], most: int | None) -> None:
    have = sum(each.machines for each in shares)
    if most is not None and have + hunt.wanted > most:
        problem = f"That would make {plural(have + hunt.wanted, 'machine')}, and your cap is {most}."
        if have:
            problem += f" You have {_some([each.name for each in shares if each.machines])}."
        advice = "Delete one first: stopped ones count too." if have else _ASK
        raise CapError(problem, advice, field="count")


def _check_hourly(new: _Share, whose: str, cap: float, shares: Sequence[_Share]) -> None:
    left = _room(cap, shares)
    if new.usd_per_hour <= left:
        return
    cost = format_usd(new.usd_per_hour)
    problem = f"That could cost {cost} an hour, and would pass {whose} cap of {format_usd(cap)} an hour."
    if named := _priced(shares):
        problem += f" {format_usd(cap - left)} of it is taken by {named}."
    raise CapError(problem, "Ending those makes room." if new.usd_per_hour <= cap else _ASK)


def _room(cap: float, shares: Sequence[_Share]) -> float:
    return cap - sum(each.usd_per_hour for each in shares)


def _usd_left(budget: Budget, shares: Sequence[_Share]) -> float:
    return budget.usd - budget.spent_usd - sum(each.usd for each in shares)


def _priced(shares: Sequence[_Share]) -> str:
    return _some([f"{each.name} ({format_price(each.usd_per_hour)})" for each in shares if each.usd_per_hour])


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return "; ".join(names[:_MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")


# What would fit instead


def smaller(config: Config, request: Request, prices: Sequence[float], room: Room) -> Iterator[Request]:
    """Requests like a refused one that may fit. They are estimates, so try each before offering it.

    The least change comes first: the same machines, which cost `prices`, and then others.
    """
    if config.caps.max_for and request.run_for_s:
        request = replace(request, run_for_s=min(request.run_for_s, config.caps.max_for))
    if same := _shrunk(config, request, prices, room):
        yield same
    for choice, its_prices in _other_machines(config, request):
        other = replace(request, choices=(choice,), machine_type=None)
        if fitting := _shrunk(config, other, its_prices, room):
            yield fitting


def _shrunk(config: Config, request: Request, prices: Sequence[float], room: Room) -> Request | None:
    """Give up the dearer places first, then machines, and then time."""
    if not prices:
        return None
    rounded = [max(1, math.ceil(usd * 100)) / 100 for usd in prices]
    asked_s = run_s(config, request)
    for seconds in (asked_s, *(each for each in _SHORTER_S if each < asked_s)):
        usd_per_hour = min(room.usd_per_hour, room.usd * 3600 / seconds)
        count = int(min(request.count, room.machines, usd_per_hour // min(rounded)))
        if count < 1:
            continue
        highest = max(usd for usd in rounded if usd <= usd_per_hour / count or usd == min(rounded))
        return replace(
            request,
            count=count,
            max_price=request.max_price if highest == max(rounded) else highest,
            run_for_s=request.run_for_s if seconds == asked_s else seconds,
        )
    return None


def _other_machines(config: Config, request: Request) -> list[tuple[Choice, list[float]]]:
    """Each with its prices. Other sizes of the GPUs asked for come first, and then the dearest."""
    asked = {choice.accelerator for choice in request.choices}
    found = [
        (shape.choice, prices)
        for gpu in catalog.gpus()
        for shape in catalog.shapes(gpu.name)
        if not gpu.ends and shape == catalog.shape_for(shape.choice) and shape.choice not in request.choices
        if request.tiers[0] in shape.tiers and (prices := _prices(config, shape, request))
    ]
    return sorted(found, key=lambda each: (each[0].accelerator not in asked, -min(each[1])))


def _prices(config: Config, shape: catalog.Shape, request: Request) -> list[float]:
    zones = catalog.zones_offering(shape.accelerator).items()
    regions = {region for zone, region in zones if catalog.in_places(request.places, zone, region)}
    found = (catalog.price(shape, region, request.tiers[0], config.prices) for region in regions)
    return [usd for usd in found if usd is not None and usd <= (request.max_price or math.inf)]
