"""A machine's life after the win: list, stop, start, move, keep and adopt."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hunter import clouds
from hunter.clouds.provider import Marks
from hunter.engine import Engine, Plan, labels_of
from hunter.errors import CloudError, HunterError, Kind, NotAllowedError, UnsettledError, UsageError
from hunter.journal import Tx, actions, asks, duties, hunts, machines, processes, resources, team
from hunter.model import (
    JOURNAL_LABEL,
    Actor,
    Choice,
    Hunt,
    HuntState,
    Order,
    Request,
    Resource,
    ResourceState,
    Sighting,
    Status,
    labels_for,
    names_and_zones,
)
from hunter.request.targets import read_targets
from hunter.service import caps, names
from hunter.service.rules import Part
from hunter.support.units import format_duration

_MARK_WAIT_S = 60.0


@dataclass(frozen=True, slots=True)
class MachineList:
    machines: list[Resource]
    problems: list[str]  # what could not be checked against the cloud
    unsettled: list[Resource]  # not machines, or not any more, and yet perhaps billing

    @property
    def billing(self) -> list[Resource]:
        """What every list and total must cover."""
        return [*self.machines, *self.unsettled]


def find(tx: Tx, name: str, unsettled: bool = False) -> Resource:
    """The machine of this name, or a `UsageError`. With `unsettled`, anything that is not gone will do."""
    known = resources.named(tx, name)
    kept = [resource for resource in known if resource.state is ResourceState.KEPT]
    kept = [machine for machine in kept if not machine.team] or kept
    if len(kept) == 1:
        return kept[0]
    if kept:
        raise UsageError(
            f"Several machines have that name: {names_and_zones(kept)}. Use the cloud's console."
        )
    if live := next((resource for resource in known if resource.gone_at is None), None):
        if unsettled:
            return live
        raise UsageError(f"{name} is not a machine: it is {live.condition}. It can be stopped or deleted.")
    if any(resource.kept_at is not None for resource in known):
        raise UsageError(f"{name} has been deleted.")
    names = [machine.name for machine in machines.kept(tx)]
    near = [each for each in names if name and each.startswith(name)]
    near += difflib.get_close_matches(name[:64], names, 1, 0.75)
    hint = f"Did you mean {near[0]}?" if near else "`list` shows those that it has."
    raise UsageError(f"This hunter has no machine named {name[:64]!r}. {hint}")


class Machines(Part):
    async def list(self, owner: str | None = None, *, check: bool = True, team: bool = False) -> MachineList:
        """Oldest first. Without `check`, as the journal last saw them, and at once.

        `team` adds the machines that other journals handed over. The bot's lists always have them.
        """
        team = team or self._context.serves_team
        owner = owner and self._context.people.person(owner)

        def read(tx: Tx) -> MachineList:
            unsettled = processes.may_be_billing(tx, self._context.locks, owner)
            return MachineList(machines.kept(tx, owner, team=team), [], unsettled)

        known = await self._journal.read(read)
        if not check:
            return known
        problems = await self._engine.refresh(known.billing, team=team)
        return replace(await self._journal.read(read), problems=problems)

    async def get(self, name: str, *, check: bool = False) -> Resource:
        """By name. One that the journal lacks is looked for among the team's."""
        try:
            machine = await self._journal.read(find, name, True)
        except UsageError:
            problems = await self._engine.refresh([], team=True)
            try:
                return await self._journal.read(find, name, True)
            except UsageError as error:
                raise UsageError(" ".join([str(error), *problems])) from None
        if check:
            await self._engine.refresh([machine])
            machine = await self._journal.read(find, name, True)
        return machine

    async def full_name(self, name: str, actor: Actor) -> str:
        """For a name that was typed, which may be the --name or --key of one of the actor's machines."""
        owners = self._context.people.names(actor.name)
        with suppress(UsageError):  # some of those that it fits may have been deleted elsewhere
            found = await self._journal.read(names.full_name, name, owners)
            if await self._journal.read(names.is_known, found):
                return found
        await self.list(actor.name, team=True)
        return await self._journal.read(names.full_name, name, owners)

    async def short_names(self, actor: Actor) -> Sequence[str]:
        return await self._journal.read(names.to_complete, self._context.people.names(actor.name))

    async def by_id(self, resource_id: int) -> Resource | None:
        """Any resource, in whatever state."""
        with suppress(IndexError):
            return await self._journal.read(resources.get, resource_id)
        return None

    def require_stoppable(self, machine: Resource) -> None:
        """For a front end, before it warns of what a stop does."""
        if reason := clouds.why_not_stop(machine):
            raise UsageError(f"{reason} To stop paying for it, delete it.")

    async def stop(self, name: str, actor: Actor, why: str = "", *, automatic: bool = False) -> Resource:
        """Returns once the cloud has stopped it. Its disk stays; its GPU may not come back.

        An `automatic` stop gives way to a `keep` or a `start` that this journal has not yet heard of.
        """

        def ask(tx: Tx) -> tuple[Resource, Hunt | None]:
            machine = self._own(tx, name, actor, "stop", unsettled=True)
            self.require_stoppable(machine)
            if not automatic:
                asks.add(tx, machine, "stop")
            machines.ask_to_stop(tx, machine.id, actor, self._context.process, why)
            start = machines.last_start(tx, machine.id)
            return machine, start and hunts.end(tx, start.id, HuntState.CANCELLED)

        async def begin() -> Resource:
            machine, start = await self._journal.write(ask)
            if start:
                self._engine.hunt_changed(start)
            self._engine.start_duty(machine.id, "stop")
            return machine

        await self.get(name)
        await self._engine.register_process()
        machine = await self._context.tasks.finish(f"stop {name}", begin())
        done, machine = await self._await_duty(machine.id, "stop")
        if not done:
            said = f" {machine.problem}" if machine.problem else ""
            raise UnsettledError(f"{name} is not confirmed stopped.{said} `hunter cleanup` carries on.")
        if machine.state is ResourceState.GONE:
            raise CloudError(Kind.REJECTED, f"{name} no longer exists.")
        if machine.problem and not machine.parked:
            raise CloudError(Kind.REJECTED, machine.problem.replace("It", name, 1))
        if machine.status is not Status.STOPPED:
            raise HunterError(f"{name} was not stopped: somebody has started it since, or has kept it.")
        return machine

    async def start(
        self,
        name: str,
        actor: Actor,
        *,
        timeout_s: float | None = None,
        reply_to: str | None = None,
        resumable: bool = False,
        elsewhere: Plan | None = None,
    ) -> Hunt:
        """Begin a hunt for a stopped machine's capacity. However that ends, the machine stays whole.

        `elsewhere` is where a copy of it may go instead.
        """
        self._rules.admit(actor, reply_to)
        await self.get(name, check=True)
        if actor.restricted:  # so that a machine which has gone fills no cap
            await self._engine.refresh(await self._journal.read(machines.kept))
        await self._engine.register_process()

        def open_start(tx: Tx) -> Hunt:
            machine = self._own(tx, name, actor, "start")
            if machine.status is Status.RUNNING:
                raise UsageError(f"{name} is running already.")
            if reason := clouds.why_not_stop(machine):
                raise UsageError(f"{reason} Delete it, and hunt for another.")
            other = machines.starting(tx, machine.id)
            if other and elsewhere and not other.request.move:
                hunts.end(tx, other.id, HuntState.CANCELLED, error="A move has taken its place.")
            elif other:
                raise UsageError(f"Hunt {other.id} is starting {name} already. `cancel {other.id}` ends it.")
            offering = machine.offering
            choice = Choice(offering.accelerator, offering.accelerator_count)
            hunt = Hunt(
                text=f"start {name}",
                request=Request((choice,), (offering.zone,)),
                owner=machine.owner,
                origin=actor.origin,
                created_at=tx.now,
                deadline=tx.now + (timeout_s or self._config.defaults.timeout),
                restricted=actor.restricted,
                resumable=resumable,
                starts=machine.id,
                reply_to=reply_to,
                machine_types=(offering.machine_type,),
                usd_low=offering.usd_per_hour,
                usd_high=offering.usd_per_hour,
                process=self._context.process,
            )
            if elsewhere:
                hunt = _widened(hunt, machine, elsewhere)
            caps.check(tx, self._config, hunt)
            machines.ask_to_run(tx, machine, actor)
            return hunts.add(tx, hunt, [offering, *(elsewhere.offerings if elsewhere else ())])

        async def run() -> Hunt:
            hunt = await self._journal.write(open_start)
            self._engine.run_hunt(hunt, Order(hunt.request))
            return hunt

        await self._engine.recover()  # a dead process's start would stand in the way
        return await self._context.tasks.finish(f"start {name}", run())

    async def move(
        self,
        name: str,
        actor: Actor,
        places: Sequence[str] = (),
        *,
        timeout_s: float | None = None,
        reply_to: str | None = None,
        resumable: bool = False,
    ) -> Hunt:
        """As `start`, but a copy of the machine may win in another zone. The original then stays stopped."""
        self._rules.admit(actor, reply_to)
        machine = await self.get(name, check=True)
        await self._journal.read(self._own, machine.name, actor, "move")
        plan = await _plan_move(self._engine, machine, places, actor)
        return await self.start(
            machine.name, actor, timeout_s=timeout_s, reply_to=reply_to, resumable=resumable, elsewhere=plan
        )

    async def keep(self, name: str, for_s: float, actor: Actor, *, may_shorten: bool = True) -> Resource:
        """Silence reminders, and call off a job's --rm. The cloud itself still acts at `expires_at`."""
        most_s = self._config.caps.max_keep
        if actor.restricted and for_s > most_s:
            raise NotAllowedError(f"A machine can be kept for at most {format_duration(most_s)} at a time.")

        def keep(tx: Tx) -> Resource:
            machine = self._own(tx, name, actor, "keep")
            actions.add(tx, actor, "keep", name, format_duration(for_s))
            least = 0 if may_shorten else machine.quiet_until or 0
            machines.set_quiet(tx, machine.id, max(tx.now + for_s, least))
            return self._claim(tx, machine.id)

        if (await self.get(name)).team:
            await self.get(name, check=True)  # its own journal may be deleting it
        await self._engine.register_process()
        machine = await self._journal.write(keep)
        self._engine.start_duty(machine.id, "mark")
        done, machine = await self._await_duty(machine.id, "mark")
        said = f" {machine.problem}" if machine.problem else ""
        if not done and machine.team:
            raise UnsettledError(f"{name} has not been told, so only this hunter knows of the keep.{said}")
        if not done and (await self._journal.read(machines.mark_of, machine)).idle_stop_s:
            raise UnsettledError(f"{name} has not been told, so --idle-stop may still switch it off.{said}")
        return machine

    async def adopt(self, name: str, owner: str, actor: Actor) -> tuple[Resource, str | None]:
        """Take over a machine made elsewhere, or a doubtful one. Also returns any warning."""
        self._rules.require_admin(actor, "adopt a machine")
        found = await self._engine.sweep(unmanaged=True)
        target = found.named(name, unmanaged=True)
        bare = target.name if target else name
        labels = labels_for(self._journal.uuid, owner)
        owner = self._context.people.person(owner)

        def adopt(tx: Tx) -> Resource:
            namesakes = resources.named(tx, bare)
            if any(other.state is ResourceState.KEPT and not other.team for other in namesakes):
                raise UsageError(f"This hunter has a machine named {bare} already.")
            if target is None or target.offering.is_image:
                raise UsageError(f"No GPU machine is named {name[:64]!r}. {' '.join(found.problems)}".strip())
            if isinstance(target, Sighting) and (shared := resources.seen_in(tx, target)) and shared.team:
                find(tx, bare)  # it may have been deleted since
                actions.add(tx, actor, "adopt", bare, f"for {owner}")
                machines.observe(tx, [(shared.id, target)])
                team.adopt(tx, shared.id, owner)
                return self._claim(tx, shared.id)
            if isinstance(target, Sighting):
                # Until a look shows our labels, any other journal's must not pass for a newer adoption.
                theirs = target.labels if JOURNAL_LABEL in target.labels else None
                resource = replace(target.as_resource(), labels=theirs or labels, owner=owner)
                resource = machines.take_in(tx, resource, target)
            elif not (resource := resources.get(tx, target.id)).doubtful:
                raise UsageError(f"{name} has just been dealt with. `list` shows how things stand.")
            actions.add(tx, actor, "adopt", bare, f"for {owner}")
            self._claim(tx, resource.id)
            return machines.hand_over(tx, resource.id, owner)

        await self._engine.register_process()
        machine = await self._journal.write(adopt)
        warning = None
        provider = self._context.provider_of(machine)
        if isinstance(target, Sighting) and isinstance(provider, Marks):
            await provider.changes.take()
            try:
                await provider.adopt(replace(machine, labels=labels))
            except CloudError as error:
                warning = f"It is tracked by its ID, but could not be labelled: {error}"
        self._engine.start_duty(machine.id, "mark")
        done, machine = await self._await_duty(machine.id, "mark")
        if not (done or warning):
            warning = machine.problem or "It is not yet marked as handed over."
        return machine, warning

    def _claim(self, tx: Tx, resource_id: int) -> Resource:
        machine = resources.get(tx, resource_id)
        if machine.is_asked_to("delete") and machine.status is Status.STOPPING:
            raise UsageError(f"It is too late: the cloud is deleting {machine.name}.")
        asks.add(tx, machine, "keep")
        duties.add(tx, resource_id, "mark", self._context.process)
        return resources.get(tx, resource_id)

    async def _await_duty(self, resource_id: int, kind: duties.Kind) -> tuple[bool, Resource]:
        """Whether the duty is over, and the resource as it is then. Only a stop outwaits a problem."""
        timeout_s = _MARK_WAIT_S if kind == "mark" else self._config.limits.settle_timeout
        give_up_at = self._context.clock.monotonic() + timeout_s
        while True:
            written = self._journal.next_write()
            duty, machine = await self._journal.read(
                lambda tx: (duties.get(tx, resource_id, kind), resources.get(tx, resource_id))
            )
            is_late = self._context.clock.monotonic() >= give_up_at
            if duty is None or is_late or (kind == "mark" and machine.problem):
                return duty is None, machine
            await self._context.until_changed(written)

    def _own(self, tx: Tx, name: str, actor: Actor, verb: str, *, unsettled: bool = False) -> Resource:
        machine = find(tx, name, unsettled)
        self._rules.require_owner(actor, machine.owner, f"{verb} {name}")
        return machine


async def _plan_move(engine: Engine, machine: Resource, typed: Sequence[str], actor: Actor) -> Plan:
    """Where a copy could go. Raises `UsageError` if the machine cannot move."""
    if machine.is_supervisor:
        raise UsageError(f"{machine.name} is a supervisor, and a copy would drive its runs a second time.")
    if not machine.status.down:
        raise UsageError(
            f"{machine.name} is {machine.status}, and only a stopped machine can move. Stop it first."
        )
    _, places = read_targets(" ".join(["any", *typed]))
    if typed and (not places or set(places) & set(clouds.places())):
        raise UsageError("A disk moves only within Compute Engine. Name zones or regions, such as us.")
    request = await engine.moves.request([machine], places)
    found = replace(await engine.plan(request), request=request)
    return found.priced() if actor.restricted else found


def _widened(start: Hunt, machine: Resource, elsewhere: Plan) -> Hunt:
    """A start, made a move. It stays a start if no other zone is open to the machine."""
    if not (elsewhere.offerings or elsewhere.passing):
        return start
    both = replace(elsewhere, offerings=(machine.offering, *elsewhere.offerings))
    return replace(
        start,
        text=" ".join(["move", machine.name, *elsewhere.request.places]),
        request=elsewhere.request,
        labels=labels_of(machine),
        idle_stop_s=elsewhere.request.idle_stop_s,
        usd_low=both.usd_low,
        usd_high=both.usd_high,
    )
