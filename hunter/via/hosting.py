"""The host's side: journalling what it is handed, leaving that to the background, and telling how it goes."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hunter.engine import Context
from hunter.errors import ExitCode, HunterError, UnsettledError, UsageError
from hunter.jobs.assignment import Follower
from hunter.jobs.options import JobOptions
from hunter.journal import Tx, hunts, jobs, meta, outputs, placements, processes, remote
from hunter.journal.locks import holding
from hunter.model import Item, Job, Resource, Snapshot
from hunter.service import Service
from hunter.service.jobs import Checked
from hunter.via.host import Answer, Errand, Hear, Host, News, Refusal, has_item_folders

# Longer than any cloud's `late_s`, which begins again in each process that takes over an unanswered create.
_SETTLE_S = 300.0


class Hosting(Host):
    """The demo calls it directly, as a host with no files."""

    def __init__(self, service: Service, context: Context) -> None:
        self._service, self._journal, self._locks = service, context.journal, context.locks

    async def ask(self, errand: Errand, hear: Hear) -> Answer | Refusal:
        try:
            return await self._answer(errand, _Relay(self._service, hear))
        except HunterError as error:
            return Refusal(str(error), error.exit_code)

    async def _answer(self, errand: Errand, relay: "_Relay") -> Answer | Refusal:
        service, actor = self._service, replace(self._service.me, name=errand.who)
        hosted = await self._find(errand, relay)
        if hosted is None or hosted.hunt_id is None:
            return Refusal("There is no such run. `hunter status` names yours.", ExitCode.USAGE, is_over=True)
        hunt_id, attempts, is_over = hosted.hunt_id, [], False
        match errand.verb:
            case "start" | "resume":
                await self._go_on(hosted, errand, relay)
            case "watch":
                await self._go_on(hosted, errand, relay)
                await self._watch(hunt_id, relay)
                await self._settle(hunt_id)
            case "tend":
                is_over = await self._tend(hosted, errand, relay)
            case "attempts":
                attempts = await service.hunts.attempts(hunt_id, errand.number or 1)
            case "logs":
                await service.jobs.logs(hunt_id, errand.number, relay.show, relay.say)
            case "cancel":
                await service.hunts.cancel(hunt_id, actor)
                if (await self._snapshot(hunt_id)).items:
                    await service.jobs.end(hunt_id, actor, Follower())
                await service.upkeep.recover()
                await service.upkeep.settle([hunt_id])
        await relay.flush()
        snapshot = await self._snapshot(hunt_id)
        outcome = await service.jobs.outcome(hunt_id) if snapshot.items else None
        return Answer(hosted.token, self._journal.uuid, snapshot, outcome, attempts, is_over)

    async def _find(self, errand: Errand, follower: Follower) -> remote.Hosted | None:
        """A token is settled once: by its `start`, or by a `find` that calls it off for not having come."""
        if errand.verb not in ("start", "find") or errand.id:
            return await self._journal.read(remote.hosted, errand.token, errand.id)
        async with holding(self._locks, f"hosting-{errand.token}"):
            if hosted := await self._journal.read(remote.hosted, errand.token):
                return hosted
            hosted = (
                await self._open(errand, follower) if errand.request else remote.Hosted(errand.token, None)
            )
            await self._journal.write(_record, hosted)
            return hosted

    async def _open(self, errand: Errand, follower: Follower) -> remote.Hosted:
        """Nothing is rented yet. If this process dies before it records the token, the key finds the hunt."""
        service, request = self._service, errand.request
        assert request
        if not request.key:
            request = replace(request, key=f"via-{errand.token}", local_key=True)
        if errand.own_key:
            await self._journal.write(meta.put, "own_key", errand.own_key)
        actor = replace(service.me, name=errand.who)
        if errand.job:
            job = replace(
                errand.job, output=str(service.config.database.resolve().with_name("via") / "results")
            )
            checked = Checked(request, JobOptions(job.command), job, errand.lines, None, None)
            hunt_id, repeats = await service.jobs.submit(checked, actor, follower)
        else:
            [hunt] = await service.hunts.begin([request], actor, background=True)
            hunt_id, repeats = hunt.id, False
        return remote.Hosted(
            errand.token, hunt_id, errand.host, request.has_secrets or errand.needs_env, repeats
        )

    async def _go_on(self, hosted: remote.Hosted, errand: Errand, follower: Follower) -> None:
        """Start its driver if that has not finished. A `resume` also takes up a job that was given up on."""
        assert hosted.hunt_id
        service, hunt_id = self._service, hosted.hunt_id
        if errand.fetch:
            if (await self._snapshot(hunt_id)).driven:
                raise UsageError("The job is still running. Give --fetch once it has ended.")
            async with holding(self._locks, processes.job_lock(hunt_id)):
                await service.jobs.change_paths(hunt_id, errand.fetch, follower)
        hunt = await self._journal.read(hunts.get, hunt_id)
        is_unfinished = not await self._journal.read(placements.is_over, hunt_id)
        if hunt.background or (errand.verb == "resume" and is_unfinished):
            repeats = hosted.repeats and errand.verb == "start"
            await service.background.start(
                hunt_id, errand.request, env=errand.env, prefix=f"{hosted.host}:", repeats=repeats
            )

    async def _watch(self, hunt_id: int, relay: "_Relay") -> None:
        """Until no process drives it."""
        background = self._service.background
        if job := await self._journal.read(jobs.find, hunt_id):
            relay.job = job
            watching = asyncio.create_task(background.observe(job, relay), name="observe")
        else:
            watching = asyncio.create_task(self._until_undriven(hunt_id), name="observe")
        try:
            while not watching.done():
                snapshot, tally = await self._service.jobs.progress(hunt_id)
                relay.add(News("stands", snapshot, tally))
                await relay.flush()
                await asyncio.wait([watching], timeout=1)
            watching.result()
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)

    async def _until_undriven(self, hunt_id: int) -> None:
        async with self._service.background.following(hunt_id):
            while (await self._snapshot(hunt_id)).driven:
                await asyncio.sleep(0.25)

    async def _tend(self, hosted: remote.Hosted, errand: Errand, follower: Follower) -> bool:
        """For a supervisor, which stays on until this is true of every run."""
        assert hosted.hunt_id
        if not hosted.needs_secrets:
            await self._go_on(hosted, errand, follower)
        if (await self._snapshot(hosted.hunt_id)).driven:
            return False
        is_settled = await self._settle(hosted.hunt_id)
        snapshot = await self._snapshot(hosted.hunt_id)
        return is_settled and snapshot.hunt.state.ended and not snapshot.abandoned

    async def _settle(self, hunt_id: int) -> bool:
        """Finish the deletes and stops that its driver left. Returns whether all are confirmed."""
        await self._service.upkeep.recover()
        with suppress(UnsettledError):
            await self._service.upkeep.settle([hunt_id], _SETTLE_S)
            return True
        return False

    async def _snapshot(self, hunt_id: int) -> Snapshot:
        return (await self._service.hunts.get([hunt_id]))[0]


def _record(tx: Tx, hosted: remote.Hosted) -> None:
    remote.host(tx, hosted)
    if hosted.hunt_id and hosted.repeats:
        hunts.set_background(tx, hosted.hunt_id, True)


class _Relay(Follower):
    """Passes a follower's calls on to the sender, in order."""

    def __init__(self, service: Service, hear: Hear) -> None:
        self.job: Job | None = None
        self._service, self._hear = service, hear
        self._waiting: list[News] = []
        self._sending = asyncio.Lock()
        self.add = self._waiting.append

    async def flush(self) -> None:
        async with self._sending:
            while self._waiting:
                news = self._waiting.pop(0)
                if news.item and self.job and not has_item_folders(self.job):
                    output = Path(self.job.output)
                    paths = await self._service.journal.read(outputs.claimed, self.job.id)
                    results = [str(each.relative_to(output)) for each in paths]
                    news = replace(news, item=replace(news.item, log=output / "log"), results=results)
                await self._hear(news)

    async def show(self, data: bytes, machine: Resource | None = None, tries: int | None = None) -> None:
        self.add(News("output", machine=machine, number=tries, text=data.decode("latin-1")))
        await self.flush()

    async def output(self, machine: Resource, item: int | None, data: bytes) -> None:
        assert self.job
        [only] = await self._service.journal.read(jobs.items, self.job.id)
        await self.show(data, machine, only.tries)

    def doing(self, machine: Resource, what: str | None, item: int | None = None) -> None:
        self.add(News("doing", machine=machine, number=item, text=what))

    def ended(self, item: Item) -> None:
        self.add(News("ended", item=item))

    def say(self, text: str) -> None:
        self.add(News("say", text=text))

    warn = say
