"""What holds a hunt up, in the words of the errors that its offerings met."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hunter.engine.hunt import ActiveHunt
from hunter.engine.refusals import gist
from hunter.engine.scheduling.plan import Plan
from hunter.errors import CloudError, Kind
from hunter.model import Cause, Offering, Quota
from hunter.support.units import some_of

_MOST_ERRORS = 3
_CAUSES = {Kind.STOCKOUT: Cause.CAPACITY, Kind.QUOTA: Cause.QUOTA, Kind.QUOTA_LIMIT: Cause.QUOTA}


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
    if (sold_out or not plan.offerings) and (
        short := [skip.place for skip in plan.skipped if skip.for_quota]
    ):
        said.append(f"Not tried, for lack of quota: {some_of(short)}.")
    if dear := [each for each in plan.too_dear if each.usd_per_hour and not each.listed]:
        said.append(f"Not tried, as they cost more than this hunt may pay: {_zones(dear)}.")
    said += [f"Not tried on {why}" for why in plan.unsurveyed]

    causes = {each.cause for each in obstacles} | ({Cause.CAPACITY} if under_way else set())
    cause = next((each for each in (Cause.CAPACITY, Cause.QUOTA, Cause.SETUP) if each in causes), None)
    return cause or Cause.CAPACITY, " ".join(said) or "Waiting for its turn under the rate limits."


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
