"""Telling an owner of what nobody asked this journal for: a preemption, or somebody's act elsewhere."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hunter.config.slack import People, is_user_id
from hunter.journal import Tx, attempts, hunts, machines, use
from hunter.model import Resource, Status, Tier
from hunter.watch.notices.events import DOWN, claim, was_told
from hunter.watch.notices.kinds import ActedOn, Addresser, Notice, Preempted, per_owner

_ELSEWHERE = {"stop": "stopped elsewhere", "start": "started elsewhere", "delete": "deleted elsewhere"}
_LIMIT_SLACK_S = 120
_NEWS_S = 86400  # for how long a change is worth explaining


@dataclass(frozen=True, slots=True)
class Change:
    """Two are equal if the cloud's answer about one serves for the other."""

    machine: Resource = field(compare=False)
    run: tuple[int, int]  # the machine's ID, and its latest run's
    verb: str | None  # what somebody may have done to it
    tells_preemption: bool  # should it turn out to be one

    @property
    def may_be_preemption(self) -> bool:
        return self.tells_preemption or (self.verb != "start" and self.machine.offering.tier is Tier.SPOT)


@dataclass(frozen=True, slots=True)
class Explanation:
    """What the cloud's records say of a change."""

    preempted: bool | None = None  # None if it was not asked
    accounts: Mapping[str, str] = field(default_factory=dict)  # from `Audits.accounts`


def lately_vanished(tx: Tx) -> list[Resource]:
    return [each for each in use.vanished_since(tx, tx.now - _NEWS_S) if each.kept_at is not None]


def unexplained(tx: Tx) -> list[Change]:
    # A keep-alive hunt restores and shows its own preempted machines.
    kept_alive = {hunt.id for hunt in hunts.unended(tx) if hunt.request.keep_alive and hunt.state.active}
    found = []
    for machine in [*machines.kept(tx), *lately_vanished(tx)]:
        verb = _unasked_verb(tx, machine) if is_user_id(machine.owner) else None
        if verb and was_told(tx, _ELSEWHERE[verb], machine):
            verb = None
        lost = machine.hunt_id not in kept_alive and _looks_preempted(machine)
        lost = lost and not was_told(tx, DOWN, machine)
        if verb or lost:
            found.append(Change(machine, (machine.id, use.latest_run(tx, machine.id)), verb, lost))
    return found


def tell(
    tx: Tx,
    explanations: Mapping[Change, Explanation],
    addresser: Addresser,
    people: People,
    default_for_s: int | None,
) -> list[Notice]:
    """Of those changes that still stand, as the cloud may have been slow to answer."""
    taken: list[Resource] = []
    acts: dict[tuple[str, str, str], list[Resource]] = {}
    standing: Sequence[Change] = unexplained(tx) if explanations else ()
    for change in (each for each in standing if each in explanations):
        machine, verb, found = change.machine, change.verb, explanations[change]
        if change.tells_preemption and claim(tx, DOWN, machine) and found.preempted:
            taken.append(machine)
        if not verb or not claim(tx, _ELSEWHERE[verb], machine):
            continue
        if verb == "start" and _is_own_restart(tx, machine):
            continue
        by = _who(verb, found.accounts, people)
        is_news = by != machine.owner if by else _is_news_unnamed(tx, change, found, default_for_s)
        if is_news:
            acts.setdefault((machine.owner, by, verb), []).append(machine)
    return [
        *(Preempted(*addresser.to(owner), group) for owner, group in per_owner(taken)),
        *(ActedOn(*addresser.to(owner), by, verb, tuple(group)) for (owner, by, verb), group in acts.items()),
    ]


def _looks_preempted(machine: Resource) -> bool:
    may_be = machine.offering.tier is Tier.SPOT or machine.status is Status.PREEMPTED
    return may_be and bool(machine.status.down or machine.gone_at) and not (machine.parked or machine.why_off)


def _unasked_verb(tx: Tx, machine: Resource) -> str | None:
    """What has lately been done to a machine, with no record here of anybody asking."""
    if machine.gone_at:
        return "delete"
    if machine.status is Status.STOPPED and not machine.parked and machine.why_off == "":
        stopped_at = use.with_stop_time(tx, machine).stopped_at or 0
        start = machines.last_start(tx, machine.id)
        # Asking for a start takes away the record of the stop, though the machine may stay stopped.
        is_known = start and not start.won and start.created_at > (machine.started_at or 0)
        return "stop" if tx.now - stopped_at < _NEWS_S and not is_known else None
    lately = tx.now - (machine.started_at or 0) < _NEWS_S
    if machine.status is Status.RUNNING and lately and (ended_at := use.previous_end(tx, machine.id)):
        start = machines.last_start(tx, machine.id)
        return None if start and start.won and (start.ended_at or tx.now) >= ended_at else "start"
    return None


def _is_own_restart(tx: Tx, machine: Resource) -> bool:
    """As by keep-alive, or after a late mark, which have no hunt of their own."""
    return attempts.has_started(tx, machine.id, use.previous_end(tx, machine.id) or 0)


def _who(verb: str, accounts: Mapping[str, str], people: People) -> str:
    """A person, or else an account that is known not to be the one that made the machine."""
    account, maker = accounts.get(verb, ""), accounts.get("create")
    if not account or account == maker:
        return ""
    return people.with_account(account) or (account if maker else "")


def _is_news_unnamed(tx: Tx, change: Change, found: Explanation, default_for_s: int | None) -> bool:
    """Only for machines won in Slack. Other owners most likely acted from their own command line."""
    machine = change.machine
    hunt = hunts.get(tx, machine.hunt_id) if machine.hunt_id else None
    if hunt is None or not hunt.restricted or hunt.request.keep_alive:
        return False
    if change.may_be_preemption and found.preempted is not False:
        return False
    return change.verb == "start" or not _ran_out(machine, hunt.request.run_for_s or default_for_s)


def _ran_out(machine: Resource, limit_s: int | None) -> bool:
    if machine.gone_at:
        return machine.expiry_action == "delete" and (machine.expires_at or math.inf) <= machine.gone_at
    ran_s = (machine.stopped_at or 0) - (machine.started_at or 0)
    return limit_s is not None and ran_s >= limit_s - _LIMIT_SLACK_S
