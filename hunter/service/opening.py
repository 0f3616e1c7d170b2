"""The transaction that opens a hunt, or finds the one that its key names."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from hunter import clouds
from hunter.config import Config
from hunter.engine import Context, Plan
from hunter.errors import JournalError, NotAllowedError, RepeatedRequestError, UsageError
from hunter.journal import Journal, Tx, actions, hunts, keys, machines, meta, processes
from hunter.model import NO_SERVICE_ACCOUNT, Actor, Hunt, HuntState, Order, Request, Resource
from hunter.request import describe, read_script
from hunter.request.parsing import lent_to_slack
from hunter.service import caps, ssh_keys

JOB_IDLE_STOP_S = 3600
AddJob = Callable[[Tx, Hunt], Hunt]


async def order_for(config: Config, journal: Journal, request: Request, actor: Actor) -> Order:
    if request.same_zone and request.count > config.limits.max_in_flight:
        most = config.limits.max_in_flight
        raise UsageError(
            f"--same-zone sends all {request.count} creates at once, but limits.max_in_flight is {most}."
        )
    if not actor.restricted:
        own_key = await journal.read(meta.get, "own_key")
        return Order(request, await _script(request), own_key=own_key)
    # The parser has an allow-list for Slack; this holds even for a request that was built some other way.
    if request != request.public() or request.service_account:
        raise NotAllowedError(
            "Scripts, hooks, metadata, owners and service accounts cannot be set from Slack."
        )
    # The bot's credentials make the machine, so its owner needs a way in of their own.
    keys = tuple(await journal.read(ssh_keys.lines, actor))
    allows_commands = config.demo if config.slack.allow_commands is None else config.slack.allow_commands
    if request.command and not allows_commands:
        raise NotAllowedError(
            "Commands are off in Slack, as one has the machine's identity and network. "
            "An admin can set `slack.allow_commands = true`."
        )
    for cloud in clouds.serving(request):
        if request.command:
            cloud.check_command(config)
        cloud.check_restricted(config, has_key=bool(keys))
    if request.slack_preset:
        request = replace(request, **lent_to_slack(request.slack_preset, config.presets))
    request = replace(request, service_account=config.slack.service_account or NO_SERVICE_ACCOUNT)
    return Order(request, await _script(request), ssh_keys=keys, os_login=not keys)


async def _script(request: Request) -> str | None:
    if request.script_text:
        return request.script_text
    path = request.startup_script
    return await asyncio.to_thread(read_script, Path(path).expanduser()) if path else None


def idle_stop_s(config: Config, request: Request, *, is_job: bool) -> int | None:
    """No default applies under --then delete: a stop would clear the limit by which the cloud deletes it."""
    if request.idle_stop_s is not None or request.then == "delete":
        return request.idle_stop_s or None
    default_s = JOB_IDLE_STOP_S if is_job or request.command else None
    return (default_s if config.defaults.idle_stop is None else config.defaults.idle_stop) or None


@dataclass(frozen=True, slots=True)
class Opened:
    hunt: Hunt
    ours: bool  # to run; otherwise it is over, or another process runs it
    taken: tuple[Resource, ...] = ()


@dataclass(frozen=True, slots=True)
class Opening:
    config: Config
    context: Context
    actor: Actor
    reply_to: str | None = None
    confirmation: str | None = None
    resumable: bool = False
    add_job: AddJob | None = None

    def open(self, tx: Tx, request: Request, plan: Plan) -> Opened:
        if self.context.journal.is_lost:
            raise JournalError(f"Nothing was started. {self.context.journal.trouble()}")
        if request.job_preset and not self.add_job:
            raise UsageError(
                f"The preset {request.job_preset!r} has a job's options. Give the command after --."
            )
        old = hunts.by_key(tx, request.key) if request.key else None
        if old and (found := self._again(tx, old, request)):
            return found
        hunt = self._new(tx, request, plan)
        self._refuse_repeat(tx, hunt)
        self.check(tx, request, plan)
        hunt = hunts.add(tx, hunt, plan.offerings)
        hunt = self.add_job(tx, hunt) if self.add_job else hunt
        actions.add(tx, self.actor, "hunt", f"hunt {hunt.id}", hunt.text)
        # A cloud that is out of reach is waited for, unless caps would go unchecked for lack of prices.
        if plan.cause and (hunt.restricted or not plan.passing):
            return Opened(hunts.end(tx, hunt.id, HuntState.FAILED, plan.cause, plan.error), ours=False)
        return Opened(hunt, ours=True)

    def check(self, tx: Tx, request: Request, plan: Plan) -> None:
        """Raise what `open` would refuse with, and write nothing."""
        old = hunts.by_key(tx, request.key) if request.key else None
        if old and (machines.of_hunt(tx, old.id) or (not old.state.ended and tx.now < old.deadline)):
            _refuse_other_goal(old, request)
        elif not plan.cause:  # a plan that fails is reported with its own cause, not with a cap
            caps.check(tx, self.config, self._new(tx, request, plan))

    def _new(self, tx: Tx, request: Request, plan: Plan) -> Hunt:
        owner = request.owner or self.actor.name
        return Hunt(
            text=describe(request.public()),
            request=request,
            owner=self.context.people.person(owner),
            labels=keys.labels(owner, request, job=bool(self.add_job)),
            origin=self.actor.origin,
            wanted=request.count,
            created_at=tx.now,
            deadline=self._deadline(tx, request),
            restricted=self.actor.restricted,
            idle_stop_s=idle_stop_s(self.config, request, is_job=bool(self.add_job)),
            resumable=self.resumable,
            open_ended=bool(self.add_job),
            has_secrets=request.has_secrets,
            key=request.key,
            reply_to=self.reply_to,
            machine_types=plan.machine_types,
            usd_low=plan.usd_low,
            usd_high=plan.usd_high,
            process=self.context.process,
        )

    def _again(self, tx: Tx, old: Hunt, request: Request) -> Opened | None:
        """Follow, resume or top up the hunt that has this key. None if nothing is left of it."""
        process, locks = self.context.process, self.context.locks
        if not processes.is_alive(locks, old.process):
            old = hunts.expire(tx, old.id)
        if not old.open_ended:
            keys.let_go(tx, old)
        have = len(machines.of_hunt(tx, old.id))
        if old.state.ended and not have and not old.open_ended:
            return None
        if old.open_ended or self.add_job:  # a job is repeated by `Jobs.run`, which does not come here
            raise UsageError(
                f"The key {old.key!r} belongs to hunt {old.id}, for another command. Use a new key."
            )
        _refuse_other_goal(old, request)
        if request.count > old.wanted:
            actions.add(tx, self.actor, "grow", f"hunt {old.id}", f"to {request.count} machines")
            old = hunts.grow(tx, old, request.count, self._deadline(tx, request))
        if not old.state.ended and not processes.is_alive(locks, old.process) and not request.same_zone:
            machines.recount(tx, old)
        if resumed := processes.resume(tx, old.id, process, locks):
            actions.add(tx, self.actor, "resume", f"hunt {old.id}")
            return Opened(resumed[0], True, tuple(resumed[1]))
        complete = old.state is HuntState.WON and have >= old.wanted and not request.keep_alive
        if complete or not old.state.ended:
            return Opened(old, ours=False)
        if request.same_zone and have < old.wanted:
            raise UsageError(
                f"Hunt {old.id} has {have} of its {old.wanted} machines left, and a --same-zone set cannot "
                f"be topped up. Delete them with `delete --hunt {old.id}`, or use another key."
            )
        actions.add(tx, self.actor, "resume", f"hunt {old.id}")
        hunt = hunts.reopen(tx, old, request, process, machines.recount(tx, old), self._deadline(tx, request))
        return Opened(hunt, ours=True)

    def _deadline(self, tx: Tx, request: Request) -> float:
        return tx.now + (request.timeout_s or self.config.defaults.timeout)

    def _refuse_repeat(self, tx: Tx, hunt: Hunt) -> None:
        """A slash command that seemed to time out gets typed again, and a button gets pressed twice."""
        if self.confirmation is not None:
            if not tx.run("INSERT OR IGNORE INTO used_confirmations VALUES (?)", self.confirmation):
                raise UsageError("That hunt has been started already.")
        elif hunt.restricted:
            for other in hunts.unended(tx, hunt.owner):
                same = other.starts is None and other.request.goal() == hunt.request.goal()
                if same and other.won < other.wanted:
                    raise RepeatedRequestError(other.id)


def _refuse_other_goal(old: Hunt, request: Request) -> None:
    """A higher count is the same goal, except with --same-zone, whose machines are won together."""
    if not request.same_zone and old.request.goal() == replace(request, count=old.wanted).goal():
        if request.count < old.wanted:
            raise UsageError(
                f"The key {old.key!r} belongs to hunt {old.id}, for {old.wanted} machines, and a lower "
                f"--count deletes none. Give --count {old.wanted} or more, or use another key."
            )
    elif old.request.goal() != request.goal():
        raise UsageError(
            f"The key {old.key!r} belongs to hunt {old.id}, for a different request: {old.text}. "
            f"Use another key, or delete that one with `delete --hunt {old.id}`."
        )
