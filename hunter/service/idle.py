"""How machines are used, and deleting the idle ones when a person says so."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from hunter.config import Config
from hunter.engine import Context, Engine, Sweep
from hunter.errors import UsageError
from hunter.journal import Locks, Tx, machines, processes, remote, resources, use
from hunter.model import Actor, Resource, ResourceState, Sighting, Status
from hunter.service.deleting import Deleting, Selection
from hunter.service.rules import Part
from hunter.watch.idle import assessing, findings
from hunter.watch.idle.assessing import Assessor, Readiness
from hunter.watch.idle.findings import Assessment, Cleaned, Others, Preview, Review
from hunter.watch.idle.judge import Use


class Idle(Part):
    def __init__(self, config: Config, context: Context, engine: Engine, deleting: Deleting) -> None:
        super().__init__(config, context, engine)
        self._deleting = deleting
        self._assessor = Assessor(context, config.idle)

    async def review(self, owner: str | None = None, *, unmanaged: bool = False) -> Review:
        """Check machines against the cloud and judge their use. Changes nothing in any cloud."""
        team = self._context.serves_team
        owner = owner and self._context.people.person(owner)
        problems_by_project = await self._refresh(await self._journal.read(machines.kept, owner, team=team))
        swept = await self._engine.sweep(unmanaged=True) if unmanaged else Sweep()
        known = await self._journal.read(_billing, owner, self._context.locks, team)
        running = [each for each in known if each.status is Status.RUNNING and not each.condition]
        strays = swept.untracked if team else swept.strays
        foreign = [
            sighting.as_resource() for sighting in swept.unmanaged + strays if not sighting.offering.is_image
        ]
        found = await self._assessor.assess(running + foreign)
        ours, theirs = tuple(found[: len(running)]), tuple(found[len(running) :])
        problems = [problem for each in problems_by_project for problem in each] + swept.problems
        heard = not all(problems_by_project) or foreign or any(each.verdict.measured for each in ours)
        return Review(
            ours,
            findings.by_owner(ours, known, self._context.clock.now(), self._config.idle),
            Others(theirs[: len(swept.unmanaged)], theirs[len(swept.unmanaged) :]),
            tuple(dict.fromkeys(problems)),
            blind=bool(problems) and not heard,
        )

    async def readiness(self, asked: Sequence[Resource]) -> dict[str, Readiness]:
        return await assessing.readiness(self._context, asked)

    async def preview(self, owner: str | None = None) -> Preview:
        review = await self.review(owner)
        idle = tuple(each for found in review.findings for each in found.idle)
        left_out = tuple(each for each in review.assessments if each.use is not Use.BUSY and each not in idle)
        return Preview(idle, review.problems, left_out)

    async def delete(self, machine_ids: Sequence[int], actor: Actor) -> Cleaned:
        """Of the machines that were shown and confirmed, begin to delete those that are idle still."""
        shown = await self._journal.read(_by_id, machine_ids)
        for machine in shown:
            self._rules.require_owner(actor, machine.owner, f"delete {machine.name}")
        await self._refresh([machine for machine in shown if machine.state is ResourceState.KEPT])
        judged = await self._assessor.assess(await self._journal.read(_by_id, machine_ids))
        current = await self._journal.read(_by_id, machine_ids)  # someone may have said `keep` meanwhile
        reasons = [(m, _why_spared(replace(a, machine=m))) for m, a in zip(current, judged, strict=True)]
        idle = Selection(tuple(machine for machine, reason in reasons if not reason))
        to_delete = await self._deleting.delete(idle, actor, "idle") if idle else []
        return Cleaned(tuple(to_delete), tuple((machine, reason) for machine, reason in reasons if reason))

    async def signs_of_use(self, strays: Sequence[Sighting]) -> list[str | None]:
        """For each, why it may be wanted: work, a login, a `keep`, or figures that failed to load."""
        assessed = await self._assessor.assess([stray.as_resource() for stray in strays])
        runs = await self._journal.read(remote.every)
        return [_sign_of_use(each, runs) for each in assessed]

    async def _refresh(self, known: Sequence[Resource]) -> list[list[str]]:
        """What could not be checked, for each project."""
        projects: dict[tuple[str, str], list[Resource]] = {}
        for machine in known:
            projects.setdefault((machine.offering.provider, machine.project), []).append(machine)
        return await asyncio.gather(*(self._engine.refresh(there) for there in projects.values()))


def _billing(tx: Tx, owner: str | None, locks: Locks, team: bool) -> list[Resource]:
    # What a living process is deleting without trouble will be gone before anyone could act on it.
    stuck = {each.id for each in processes.unattended(tx, locks)}
    found = machines.kept(tx, owner, team=team)
    others = processes.may_be_billing(tx, locks, owner)
    found += [each for each in others if each.doubtful or each.problem or each.id in stuck]
    return [use.with_stop_time(tx, each) if each.status.down else each for each in found]


def _by_id(tx: Tx, machine_ids: Sequence[int]) -> list[Resource]:
    try:
        return [resources.get(tx, machine_id) for machine_id in dict.fromkeys(machine_ids)]
    except (IndexError, OverflowError):
        raise UsageError("This hunter does not have those machines. Ask for `cleanup` again.") from None


def _sign_of_use(assessment: Assessment, runs: Sequence[remote.Run]) -> str | None:
    verdict = assessment.verdict
    if assessment.machine.is_supervisor:
        return "It is a supervisor, and may hold results."
    if run := next((run for run in runs if run.has_made(assessment.machine)), None):
        return f"It belongs to {run.name}."
    if assessment.kept:
        return "Someone has asked to keep it."
    if verdict.use is Use.BUSY or verdict.unread:
        return verdict.evidence
    return "Someone is logged in." if verdict.logged_in else None


def _why_spared(assessment: Assessment) -> str | None:
    if assessment.machine.state is not ResourceState.KEPT:
        return "It has been deleted already."
    if assessment.kept:
        return "Someone has asked to keep it."
    return None if assessment.use is Use.IDLE else assessment.verdict.evidence
