"""Checking the journal against the clouds' own listings. Nothing is concluded from a listing alone."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import structlog

from hunter import clouds
from hunter.clouds.provider import Copies, Listing
from hunter.engine.context import Context
from hunter.engine.hunt import ActiveHunt
from hunter.engine.lifecycle.duties import Duties
from hunter.engine.lifecycle.resource_tasks import ResourceTasks
from hunter.errors import CloudError, HunterError, Kind, UsageError
from hunter.journal import Tx, asks, hunts, keys, machines, pruning, resources, sightings, team
from hunter.model import JOURNAL_LABEL, MANAGED_BY, Hunt, Resource, ResourceState, Sighting, Status
from hunter.support.tasks import backoff, gather_whole, wait_for

log = structlog.get_logger()

_SHARED_S = 10.0
_Project = tuple[str, str]  # with its provider first


@dataclass(slots=True)
class Sweep:
    """What a look at every project found that is a person's to decide."""

    strays: list[Sighting] = field(default_factory=list)  # our label, but not this journal's
    doubtful: list[Resource] = field(default_factory=list)
    unmanaged: list[Sighting] = field(default_factory=list)  # accelerators without our label
    problems: list[str] = field(default_factory=list)  # what could not be checked
    team: dict[str, Resource] = field(default_factory=dict)  # the strays that are team machines, by cloud ID

    @property
    def untracked(self) -> list[Sighting]:
        """The strays that are not team machines."""
        return [stray for stray in self.strays if stray.cloud_id not in self.team]

    def named(self, name: str, *, unmanaged: bool = False) -> Sighting | Resource | None:
        found: list[Sighting | Resource] = [*self.doubtful, *self.strays]
        if unmanaged:
            found += self.unmanaged
        matches = [each for each in found if name in (each.name, f"{each.offering.zone}/{each.name}")]
        if len(matches) > 1:
            choices = " or ".join(f"{each.offering.zone}/{each.name}" for each in matches)
            raise UsageError(f"Several machines have that name. Say which: {choices}.")
        return matches[0] if matches else None


async def refresh(context: Context, known: Sequence[Resource], *, everywhere: bool = False) -> list[str]:
    """Bring the journal up to date on these machines. Returns what could not be checked."""
    projects: dict[_Project, list[Resource]] = {}
    for machine in known:
        projects.setdefault((machine.offering.provider, machine.project), []).append(machine)
    required = await _projects(context) if everywhere else {}

    async def one(provider: str, project: str) -> list[str]:
        there = projects.get((provider, project), [])
        try:
            listing = await context.providers[provider].listing(project)
        except CloudError as error:
            matters = there or required[provider, project] or error.kind is not Kind.REJECTED
            return [f"Could not list the machines in {project}: {error}"] if matters else []
        if everywhere:  # after a restore, it may lack machines of its own too
            held = {machine.cloud_id for machine in there}
            others = tuple(each for each in listing.sightings if each.cloud_id not in held)
            await _recover_marked(context, Listing(others))
        problems = await _reconcile(context, there, listing)
        await _record_team(context, listing)  # which names the new owner of a machine that was adopted
        return problems

    results = await asyncio.gather(*(one(*where) for where in dict.fromkeys([*projects, *required])))
    return [problem for problems in results for problem in problems]


async def examine(context: Context, resource_id: int) -> tuple[Resource, bool]:
    """One machine as the cloud has it now, and whether the cloud took it away. Raises `CloudError`."""
    machine = await context.journal.read(resources.get, resource_id)
    if machine.is_in_service:
        if problems := await _reconcile(context, [machine], Listing(())):
            raise CloudError(Kind.UNKNOWN, problems[0])
        machine = await context.journal.read(resources.get, resource_id)
    # A machine counts as starting while its failed host is repaired.
    is_off = machine.status.down or machine.status is Status.STARTING
    if machine.stays_down or (machine.is_in_service and not is_off):
        return machine, False
    return machine, await context.preempted(machine)


async def _projects(context: Context) -> dict[_Project, bool]:
    """Where to look, and whether a refusal matters.

    A service that is switched off in a project, and was never used there, holds nothing of ours.
    """
    used = await context.journal.read(resources.projects)
    searched = [(name, context.providers[name].project) for name in context.searched]
    matters = dict.fromkeys(searched, False)
    for where in [*searched[:1], *used]:  # the first is the main cloud
        matters[where] = True
    return matters


async def sweep(context: Context, tasks: ResourceTasks | None, *, unmanaged: bool = False) -> Sweep:
    """Look for our label everywhere. Given `tasks`, delete what was thought gone and is not."""
    required, found = await _projects(context), Sweep()

    async def one(provider: str, project: str) -> None:
        try:
            listing = await context.providers[provider].listing(project, unmanaged=unmanaged)
        except CloudError as error:
            if required[provider, project] or error.kind is not Kind.REJECTED:
                found.problems.append(f"Could not list {provider} machines in {project}: {error}")
            return
        await _record_team(context, listing)
        images = await _images(context, provider, project, found)
        await _classify(context, tasks, replace(listing, sightings=listing.sightings + images), found)

    await asyncio.gather(*(one(*where) for where in required))
    for resource in await context.journal.read(resources.live, "doubtful"):
        with suppress(CloudError):
            if await context.look(resource) is None:
                await context.journal.write(resources.gone, resource.id)
                continue
        found.doubtful.append(resource)
    return found


async def _images(context: Context, name: str, project: str, found: Sweep) -> tuple[Sighting, ...]:
    """Credentials that may not list images are no problem: the journal's own are looked at one by one."""
    provider = context.providers[name]
    try:
        return tuple(await provider.images(project)) if isinstance(provider, Copies) else ()
    except CloudError as error:
        if error.kind is not Kind.REJECTED:
            found.problems.append(f"Could not list the images in {project}: {error}")
        return ()


async def _reconcile(context: Context, known: Sequence[Resource], listing: Listing) -> list[str]:
    listed = {(sighting.offering.zone, sighting.name): sighting for sighting in listing.sightings}
    problems: list[str] = []
    news: list[tuple[int, Sighting]] = []

    async def check(machine: Resource) -> None:
        sighting = listed.get((machine.offering.zone, machine.name))
        if machine.offering.zone in listing.unreachable and sighting is None:
            problems.append(
                f"{machine.offering.zone} did not answer, so {machine.name} is shown as last seen."
            )
            return
        # A listing can lag, so a change of status or of the mark is believed only from a look of its own.
        if (
            sighting is None
            or not machine.is_seen_in(sighting)
            or sighting.status is not machine.status
            or asks.has_news(machine, sighting)
        ):
            try:
                sighting = await context.look_closely(machine)
            except CloudError as error:
                problems.append(f"Could not check {machine.name}: {error}")
                return
        if sighting is None and machine.state is ResourceState.KEPT:
            log.info("machine.vanished", name=machine.name)
            await context.journal.write(machines.vanished, machine.id)
        elif sighting and sightings.is_news(machine, sighting):
            news.append((machine.id, sighting))

    await asyncio.gather(*map(check, known))
    latest = {machine.id: machine for machine in known}
    if news:
        latest |= {machine.id: machine for machine in await context.journal.write(machines.observe, news)}
    for machine in latest.values():
        if machine.status.down and machine.why_off is None and not machine.parked:
            with suppress(CloudError):
                why = await context.why_off(machine)
                await context.journal.write(machines.set_why_off, machine.id, why)
    return problems


async def _classify(context: Context, tasks: ResourceTasks | None, listing: Listing, found: Sweep) -> None:
    found.problems += [f"{zone} did not answer." for zone in sorted(listing.unreachable)]
    if tasks:
        await _recover_marked(context, listing)
    # The journal is read after the cloud, so whatever we made and the cloud listed has its row by now.
    for sighting, state, row in await context.journal.read(_states, listing.sightings):
        if tasks and row and row.quiet_until and sighting.mark and not sighting.mark.keep_until:
            await context.journal.write(machines.repeat_keep, row.id, context.process)
        if row and row.team and state is ResourceState.KEPT:
            found.strays.append(sighting)
            found.team[sighting.cloud_id] = row
        elif state is None:
            if MANAGED_BY in sighting.labels.items():
                found.strays.append(sighting)
            else:
                found.unmanaged.append(sighting)
        elif state is ResourceState.GONE and tasks:
            try:
                again = await context.look(sighting.as_resource())
            except CloudError as error:
                found.problems.append(f"Could not check {sighting.name}: {error}")
                continue
            if again and (back := await context.journal.write(_turned_up, again, context.process)):
                log.warning("resource.turned_up", name=back.name, zone=back.offering.zone)
                if back.state is ResourceState.SURPLUS:
                    tasks.ensure_deleted(back)


async def _recover_marked(context: Context, listing: Listing) -> None:
    ours = [s for s in listing.sightings if s.mark and s.labels.get(JOURNAL_LABEL) == context.journal.uuid]
    states = await context.journal.read(_states, ours)
    if unkept := [sighting for sighting, state, _ in states if state is not ResourceState.KEPT]:
        await context.journal.write(lambda tx: [machines.recover_marked(tx, each) for each in unkept])


async def _record_team(context: Context, listing: Listing) -> None:
    if theirs := [s for s in listing.sightings if team.is_from_another_journal(s, context.journal.uuid)]:
        await context.journal.write(team.record, theirs, context.people)


def _states(tx: Tx, seen: Sequence[Sighting]) -> list[tuple[Sighting, ResourceState | None, Resource | None]]:
    states: list[tuple[Sighting, ResourceState | None, Resource | None]] = []
    for sighting in seen:
        if resource := resources.seen_in(tx, sighting):
            states.append((sighting, resource.state, resource))
        else:
            states.append((sighting, ResourceState.GONE if pruning.hunt_of(tx, sighting) else None, None))
    return states


def _turned_up(tx: Tx, sighting: Sighting, process: str) -> Resource | None:
    resource = resources.seen_in(tx, sighting) or pruning.restore(tx, sighting)
    return resource and resources.turned_up(tx, resource.id, sighting, process)


class MarkedWinners:
    """Finds what a hunt has won already, before it creates anything.

    A resumed hunt may come from a backup and have won since. One with a key may have won in another journal.
    """

    def __init__(self, context: Context, duties: Duties) -> None:
        self._duties = duties
        self._context = context
        self._turn = asyncio.Lock()
        self._listed_at: dict[str, float] = {}  # by provider

    async def recover(self, hunt: ActiveHunt) -> None:
        context, pauses = self._context, backoff(1, 30)
        while not hunt.closed.is_set() and context.clock.now() < hunt.row.deadline:
            try:
                for cloud in clouds.serving(hunt.row.request):
                    await self._list(cloud.name, hunt.entered_at)
                if keys.outlives_journal(hunt.row):
                    await self._take_over(hunt.row)
                hunt.update(await context.journal.read(hunts.get, hunt.id))
                return
            except HunterError as error:
                why = f"Cannot check what it has won: {error}"
                await context.persist(hunts.set_waiting, hunt.id, why, None)
                await wait_for(hunt.closed, next(pauses))

    async def _list(self, name: str, since: float) -> None:
        """Hunts that begin together share one listing."""
        context = self._context
        async with self._turn:
            if name in context.providers and self._listed_at.get(name, -math.inf) < since - _SHARED_S:
                provider, began = context.providers[name], context.clock.monotonic()
                try:
                    listing = await provider.listing(provider.project)
                    await _recover_marked(context, listing)
                    await _record_team(context, listing)
                except CloudError as error:
                    if error.kind is not Kind.REJECTED:  # or waiting would not help
                        raise
                self._listed_at[name] = began

    async def _take_over(self, hunt: Hunt) -> None:
        context = self._context
        found = await context.journal.read(keys.won_elsewhere, hunt, context.people.names(hunt.owner))
        results = await gather_whole(map(self._is_handed_over, found))
        if won := [machine.id for machine, result in zip(found, results, strict=True) if result]:
            await context.journal.write(keys.take_over, hunt.id, won)
        for machine_id in won:
            self._duties.start(machine_id, "mark")

    async def _is_handed_over(self, machine: Resource) -> bool:
        """A listing can lag behind a delete, and an unmarked machine may be another journal's surplus."""
        if (sighting := await self._context.look(machine)) is None:
            await self._context.journal.write(machines.vanished, machine.id)
            return False
        await self._context.journal.write(machines.observe, [(machine.id, sighting)])
        if sighting.mark and sighting.status is Status.STOPPING:
            raise HunterError(f"{machine.name} is being stopped or deleted.")
        return sighting.mark is not None
