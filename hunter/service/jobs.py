"""Running jobs: checking one, starting it, taking it up again, ending it, and reading its output."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from secrets import token_hex

from hunter import clouds
from hunter.config import Config
from hunter.engine import Context, Engine
from hunter.errors import HunterError, JournalError, UsageError
from hunter.jobs import archive, options, workdir
from hunter.jobs.assignment import Assignment, Follower
from hunter.jobs.driver import Driver
from hunter.jobs.link import DemoLink, Link, Sink
from hunter.jobs.observing import show_output
from hunter.jobs.options import JobOptions
from hunter.jobs.outcome import Outcome, outcome
from hunter.jobs.pod import PodLink
from hunter.jobs.ssh import SshLink
from hunter.journal import Tx, actions, hunts, jobs, named, placements, processes, remote, snapshots, tries
from hunter.model import Actor, Hunt, ItemState, Job, Line, Request, Resource, Snapshot
from hunter.service import opening, rules
from hunter.service.hunts import Hunts
from hunter.service.rules import Part
from hunter.support.units import plural
from hunter.watch.idle import stopping

_LOCK_S = 0.5


@dataclass(frozen=True, slots=True)
class Checked:
    """A job that nothing here stands in the way of."""

    request: Request
    options: JobOptions
    job: Job
    lines: Mapping[int, Line]
    folder: workdir.Contents | None
    unstopped: str | None  # says so, if nothing would stop a machine after the job
    notes: Sequence[str] = ()  # from its clouds
    machine: Resource | None = None  # for `exec`


class Jobs(Part):
    def __init__(self, config: Config, context: Context, engine: Engine, hunts: Hunts) -> None:
        super().__init__(config, context, engine)
        self.connect: Callable[[Job, Resource], Link] = (  # a simulation puts its own machines here
            (lambda job, machine: DemoLink(machine)) if config.demo else partial(SshLink, clock=context.clock)
        )
        self._hunts = hunts

    async def check(self, request: Request, given: JobOptions) -> Checked:
        """Raises `UsageError`. Creates nothing."""
        given = options.with_preset(given, request, self._config.presets)
        request = options.with_nodes(request, given)
        job, lines = await asyncio.to_thread(options.check, given, request)
        job, folder = await self._with_folder(job, given)
        request = replace(request, count=min(request.count, len(lines)))
        text = " ".join([*job.command, job.setup or "", *(line.text for line in lines.values())])
        notes = [cloud.job_note(self._config, request, text) for cloud in clouds.serving(request)]
        notes.append(options.torchrun_warning(job, request))
        unstopped = await self._unstopped(request)
        return Checked(request, given, job, lines, folder, unstopped, list(filter(None, notes)))

    async def check_on(self, machine: Resource, given: JobOptions) -> Checked:
        """As `check`, for `exec`."""
        if machine.condition:
            raise UsageError(f"{machine.name} is not a machine: it is {machine.condition}.")
        if machine.is_supervisor and given.rm:
            raise UsageError(f"That is a supervisor, which only `hunter delete {machine.name}` deletes.")
        request = await self._journal.read(named.request_for, machine)
        job, lines = await asyncio.to_thread(options.check, given, request)
        job = replace(job, machine=machine.name, token=token_hex(6))
        job, folder = await self._with_folder(job, given)
        return Checked(request, given, job, lines, folder, None, machine=machine)

    async def _with_folder(self, job: Job, given: JobOptions) -> tuple[Job, workdir.Contents | None]:
        if not given.workdir:
            return job, None
        path, every = Path(given.workdir), await self._journal.read(jobs.every)
        job = replace(job, source=workdir.source_name(path, rules.local_actor().name))
        # Without --output, the job's `output` is so far only the folder that will hold hunter-ID.
        outputs = [Path(each.output) for each in every] + ([Path(job.output)] if given.output else [])
        outputs += [Path(run.output) for run in await self._journal.read(remote.every) if run.output]
        known = {}
        if job.machine and (
            earlier := [each for each in every if each.machine and each.source == job.source]
        ):
            with suppress(HunterError):  # it has been discarded
                known = await asyncio.to_thread(archive.manifest, earlier[-1])
                job = replace(job, archive=earlier[-1].archive)
        folder = await asyncio.to_thread(workdir.scan, path, self._config, outputs, given.include, known)
        return replace(job, digest=folder.digest), folder

    async def _unstopped(self, request: Request) -> str | None:
        idle_stop_s = opening.idle_stop_s(self._config, request, is_job=True)
        texts = stopping.of_plan(request, (await self._engine.plan(request)).offerings, idle_stop_s)
        return " ".join(text for text in texts if stopping.NEVER in text) or None

    async def run(
        self, checked: Checked, actor: Actor, follower: Follower, halts: Callable[[], bool] = lambda: True
    ) -> Outcome:
        """Start a job, or repeat the one under its key, and see it through.

        If the caller is cancelled the job is left running, unless it has --rm and `halts()`.
        """
        async with self._opened(checked, actor) as (job, is_old), self._locked(job, follower) as waited:
            if is_old:
                job = await self._repeat(job, follower, waited=waited)
            assignment = replace(self._assign(job, checked.request, follower), repeats=is_old and not waited)
            return await self._drive(
                assignment, checked.request, actor, halts, is_new=not (is_old or job.machine)
            )

    async def submit(self, checked: Checked, actor: Actor, follower: Follower) -> tuple[int, bool]:
        """As `run`, but leave the driving to another process. Returns its ID, and whether it is a repeat."""
        async with self._opened(checked, actor, background=True) as (job, is_old):
            if is_old and processes.is_driven(self._context.locks, job.id):
                await self._repeat(job, follower, waited=True)
            elif is_old:
                async with self._locked(job, follower) as waited:
                    job = await self._repeat(job, follower, waited=waited)
                    await self._journal.write(jobs.set_options, job)
        return job.id, is_old

    @asynccontextmanager
    async def _opened(
        self, checked: Checked, actor: Actor, *, background: bool = False
    ) -> AsyncIterator[tuple[Job, bool]]:
        """Yields the job, packed and with its ID, and whether its key had one already."""
        self._rules.require_admin(actor, "run a job from this computer")
        old = await self._journal.read(_under_key, checked)
        job = checked.job
        if checked.folder and not self._config.demo:
            folder, into = checked.folder, archive.folder_for(self._config)
            path, at = await asyncio.to_thread(archive.pack, folder.root, folder.entries, into, job.archive)
            job = replace(job, archive=path, manifest_at=at)
        try:
            if old:
                job = replace(job, id=old.id, output=job.output if checked.options.output else old.output)
            else:
                add = partial(jobs.add, job=job, lines=checked.lines, name_output=not checked.options.output)
                if checked.machine and checked.machine.team:
                    await self._engine.register_process()
                    await self._journal.write(named.claim, checked.machine.id, self._context.process)
                    self._engine.start_duty(checked.machine.id, "mark")
                if checked.machine:
                    owner = self._context.people.person(actor.name)
                    hunt = await self._journal.write(
                        named.open_job, checked.machine, checked.request, actor, owner, add
                    )
                else:
                    [hunt] = await self._hunts.begin(
                        [checked.request], actor, add_job=add, background=background
                    )
                job = await self._journal.read(jobs.get, hunt.id)
            yield job, bool(old)
        finally:
            await self._tidy(job, old)

    async def _repeat(self, job: Job, follower: Follower, *, waited: bool) -> Job:
        """Queue the failed items again, unless this process `waited` for another that has just run them."""
        old, tally = await self._journal.read(lambda tx: (jobs.get(tx, job.id), jobs.tally(tx, job.id)))
        reruns = not waited and not tally.keys() <= {ItemState.DONE, ItemState.RUNNING}
        if not reruns and (old.digest, old.setup) != (job.digest, job.setup):
            what = "--setup" if old.digest == job.digest else "--workdir's contents"
            raise UsageError(
                f"Job {job.id} has this key, and was run before a change to {what}. "
                "Its result says nothing of the new code, so nothing was run. Use a new key."
            )
        if tally.keys() == {ItemState.DONE}:
            follower.say(f"Job {job.id} has this key, and has succeeded already. Nothing was run.")
            return replace(old, rm=job.rm)
        if waited:
            return old
        await self._journal.write(jobs.run_again, job)
        return job

    async def attach(
        self,
        job_id: int,
        actor: Actor,
        follower: Follower,
        secrets: Request | None = None,
        fetch: Sequence[str] = (),
        *,
        repeats: bool = False,
    ) -> Outcome:
        """Take a job up where it stands.

        `secrets` is its request with --metadata and --startup-script. `fetch` replaces its paths.
        """
        self._rules.require_admin(actor, "attach to a job")
        job, paths = await self._journal.read(jobs.get, job_id), options.paths_to_fetch(fetch)
        try:
            async with self._locked(job, follower):
                await self.change_paths(job_id, paths, follower)
                job = await self._journal.read(jobs.get, job_id)
                request = secrets or (await self._journal.read(hunts.get, job_id)).request
                assignment = replace(self._assign(job, request, follower), repeats=repeats)
                return await self._drive(assignment, request, actor, lambda: False)
        finally:
            await self._tidy(job)

    async def change_paths(self, job_id: int, paths: Sequence[str], follower: Follower) -> None:
        """The caller holds the job's lock."""
        if paths and (out_of_reach := await self._journal.write(tries.change_paths, job_id, tuple(paths))):
            follower.warn(f"The new paths cannot be fetched for {plural(out_of_reach, 'finished item')}.")

    async def end(self, job_id: int, actor: Actor, follower: Follower) -> Outcome:
        """After `hunts.cancel`: end the commands and honour --rm, unless its own process does so first."""
        self._rules.require_admin(actor, "end a job's commands")
        job = await self._journal.read(jobs.get, job_id)
        hunt = await self._journal.read(hunts.get, job_id)
        driver = Driver(self._assign(job, hunt.request, follower), most=0)
        await self._engine.register_process()
        async with self._locked(job, follower, self._config.limits.settle_timeout):
            if job.deletes or await self._journal.read(jobs.is_cancelled, job_id):
                await driver.halt()
        await self._tidy(job)
        return await self.outcome(job_id, driver)

    async def outcome(self, job_id: int, driver: Driver | None = None) -> Outcome:
        """How it stands now."""
        if driver is None:
            return await self._journal.read(outcome, job_id, self._context.locks, ())
        found = await self._journal.read(outcome, job_id, self._context.locks, driver.troubles)
        return replace(found, setup_output=driver.setup_output)

    async def progress(self, job_id: int) -> tuple[Snapshot, dict[ItemState, int]]:
        """Cheap enough for every frame of a display: the snapshot has no items."""

        def read(tx: Tx) -> tuple[Snapshot, dict[ItemState, int]]:
            snapshot = snapshots.of(tx, hunts.get(tx, job_id), self._context.locks, with_items=False)
            return snapshot, jobs.tally(tx, job_id)

        return await self._journal.read(read)

    async def logs(self, job_id: int, number: int | None, show: Sink, warn: Callable[[str], None]) -> None:
        """An item's output so far."""
        await show_output(self._journal, self._link, job_id, number, show, warn, demo=self._config.demo)

    def _link(self, job: Job, machine: Resource) -> Link:
        connect = partial(self.connect, job)
        return PodLink(machine, connect) if machine.is_pod else connect(machine)

    def _assign(self, job: Job, request: Request, follower: Follower) -> Assignment:
        now, timeout_s = self._context.clock.now(), request.timeout_s or self._config.defaults.timeout
        return Assignment(self._context, self._engine, job, follower, self._link, now, timeout_s)

    async def _drive(
        self,
        assignment: Assignment,
        request: Request,
        actor: Actor,
        halts: Callable[[], bool],
        *,
        is_new: bool = False,
    ) -> Outcome:
        job = assignment.job
        why_not_rent = _why_not_rent(job, request)
        driver = Driver(assignment, request.count, why_not_rent)
        order = await opening.order_for(self._config, self._journal, request, actor)

        async def take_up() -> None:
            most = 0 if why_not_rent else request.count
            if taken := await self._journal.write(_take_up, assignment, request, actor, most):
                hunt, in_flight = taken
                if not job.machine:
                    self._engine.run_hunt(hunt, order, None, in_flight)

        await self._engine.register_process()
        try:
            if not is_new:
                await self._context.tasks.finish(f"take up {job.id}", take_up())
            await self._engine.recover()
            await driver.run()
        except BaseException as error:
            with suppress(JournalError):
                self._engine.hunt_changed(await self._journal.write(processes.pause, job.id))
            if isinstance(error, asyncio.CancelledError) and job.deletes and halts():
                assignment.follower.say("Ending the commands and fetching what there is, as --rm asks.")
                await asyncio.create_task(driver.halt(), name=f"halt {job.id}")
            raise
        return await self.outcome(job.id, driver)

    @asynccontextmanager
    async def _locked(
        self, job: Job, follower: Follower, timeout_s: float | None = None
    ) -> AsyncIterator[bool]:
        """One process drives a job. Yields whether this one had to wait for another."""
        locks, name, turns = self._context.locks, processes.job_lock(job.id), 0
        follower.began(job)
        while not locks.acquire(name):
            if not turns:
                follower.say(f"Another process is running job {job.id}. Waiting for it to finish.")
            if timeout_s is not None and turns * _LOCK_S > timeout_s:
                raise HunterError(
                    f"The process of job {job.id} has not ended it. Resume it (fg), or kill it and "
                    f"run `hunter cancel {job.id}` again."
                )
            turns += 1
            await asyncio.sleep(_LOCK_S)
        try:
            yield bool(turns)
        finally:
            locks.release(name)

    async def _tidy(self, *used: Job | None) -> None:
        """Remove these jobs' packed folders, unless an item may still need one."""
        if archives := [job for job in used if job and job.archive]:
            known = {job.archive for job in archives if not job.machine}  # the next `exec` adds to its own
            with suppress(JournalError):
                needed = await self._journal.read(_archives_needed)
                archive.discard(archive.folder_for(self._config), known, needed)


def _under_key(tx: Tx, checked: Checked) -> Job | None:
    request, new = checked.request, checked.job
    hunt = hunts.by_key(tx, request.key) if request.key else None
    if hunt is None or (old := jobs.find(tx, hunt.id)) is None:
        return None
    arguments = {number: line.words for number, line in checked.lines.items()}
    # A list may go on with more workers, or fewer.
    goal = replace(request, count=hunt.request.count).goal() if new.each else request.goal()
    same = {
        "command": old.command == new.command,
        f"request ({hunt.text})": hunt.request.goal() == goal,
        "list of items": old.each == new.each and jobs.arguments(tx, hunt.id) == arguments,
        "--nodes": old.nodes == new.nodes,
        "--fetch": old.fetch == new.fetch,
        "--workdir": old.has_workdir == new.has_workdir,
    }
    for what, equal in same.items():
        if not equal:
            raise UsageError(
                f"The key {hunt.key!r} belongs to job {hunt.id}, which has another {what}. Use a new key."
            )
    return old


def _archives_needed(tx: Tx) -> set[str | None]:
    unfinished = [job for job in jobs.every(tx) if jobs.is_unfinished(tx, job.id)]
    return {job.archive for job in unfinished if not jobs.is_cancelled(tx, job.id)}


def _why_not_rent(job: Job, request: Request) -> str | None:
    """Secrets and --env values are never stored, so `attach` cannot rent until they are given again."""
    if job.machine:
        return "`exec` runs only on the machine that it names."
    if job.has_secrets and not request.has_secrets:
        return "Give --metadata and --startup-script again, as they are not stored."
    try:
        options.variables(job)
    except UsageError as error:
        return str(error)
    return None


def _take_up(
    tx: Tx, assignment: Assignment, request: Request, actor: Actor, most: int
) -> tuple[Hunt, list[Resource]] | None:
    """The job's hunt with its attempts in flight, if it is to be run here."""
    job, context = assignment.job, assignment.context
    placements.take_up(tx, job.id)
    hunt = hunts.get(tx, job.id)
    if jobs.is_cancelled(tx, job.id):
        return None
    resumed = processes.resume(tx, hunt.id, context.process, context.locks)
    if not resumed:
        # An item whose results are owed runs again if the cloud has taken its disk.
        if placements.is_over(tx, job.id) or not hunts.get(tx, hunt.id).state.ended:
            return None
        hunts.reopen(tx, hunt, request, context.process, 0, tx.now + assignment.timeout_s)
    hunts.set_request(tx, hunt.id, request)
    if hunt.keeping_since or not job.machine:
        actions.add(tx, actor, "resume", f"hunt {hunt.id}")
    return placements.want_workers(tx, job, most), resumed[1] if resumed else []
