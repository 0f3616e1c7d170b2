"""The sender's side: handing a hunt or job to a host, and everything that is done to it afterwards."""

import asyncio
import hashlib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hunter import clouds
from hunter.engine import Context
from hunter.errors import HunterError, UsageError
from hunter.jobs import archive, options
from hunter.jobs.assignment import Follower
from hunter.jobs.link import SilentError, Sink
from hunter.jobs.observing import show_file
from hunter.jobs.options import JobOptions
from hunter.journal import jobs, outputs, remote
from hunter.journal.remote import Run
from hunter.model import ItemState, Request, Resource, Snapshot, Status
from hunter.request import describe, read_script
from hunter.service import Service
from hunter.service.facade import unless_failed
from hunter.service.jobs import Checked
from hunter.service.machines import MachineList
from hunter.support import webhook
from hunter.support.text import quote
from hunter.via import ssh, supervisor
from hunter.via.contact import Contact, Homecoming, RefusedError, at_home
from hunter.via.host import Answer, Errand, Hear, Host, News, Verb
from hunter.via.hosting import Hosting
from hunter.via.supervisor import CLOUD, Supervisors

# Without it, --env PATH would change the driver's own PATH, or pass on the host's.
_ENV_PREFIX = "HUNTER_PASSED_"
_CLOUD_KEYS = {"vast": "VAST_API_KEY"}


class Via:
    def __init__(self, service: Service, context: Context) -> None:
        self.hosting = Hosting(service, context)
        self.supervisors = Supervisors(service, context)
        self.connect: Callable[[Run, Follower], Host] = self._connect  # a simulation puts its own host here
        self._service, self._context, self._config = service, context, service.config
        self._journal, self._locks = context.journal, context.locks

    async def start(self, host: str, request: str, command: Sequence[str] = (), **keywords: Any) -> str:
        """Hand a hunt, or a job with the keywords of `run`, to a host. Returns its ID, as in "cloud:7"."""
        parsed, checked = self._service.hunts.parse(request, self._service.me), None
        if self.host_for(parsed, host) is None:
            raise UsageError("Name another computer, or cloud. `Hunter.start` runs it here.")
        if command or keywords:
            checked = await self._service.jobs.check(parsed, JobOptions(command, **keywords))
        run, _ = await self.hand_over(host, parsed, checked, Follower())
        return run.name

    async def attach(self, name: str) -> Snapshot:
        """Follow a run to its end, and bring its results home. Cancelling only stops following."""
        host, _, number = name.rpartition(":")
        if not number.isdecimal():
            raise UsageError(f"{quote(name)} is not an ID such as cloud:7.")
        run = await self.find(host, int(number), follower := Follower())
        after = await self.follow(run, await self.ask(run, "look", follower), follower)
        return unless_failed(after.outcome, f"{host}:") if after.outcome else after.snapshot

    def host_for(self, request: Request, typed: str | None) -> str | None:
        """None for this computer. Raises `UsageError` for a request that cannot go there."""
        named = [each for each in (typed, request.via, self._config.defaults.via) if each is not None]
        host = named[0] if named else "here"
        if host == "here":
            return None
        _check_destination(host)
        if request.on_ready:
            raise UsageError(f"--on-ready runs here, so it cannot go to {host}. Drop it, or add --via here.")
        if host == CLOUD and not self._config.demo:
            check = supervisor.check(self._config, request)
            if check.result == "failed":
                raise UsageError(f"{check.detail} Fix: {check.fix}")
        return host

    async def hand_over(
        self, host: str, request: Request, checked: Checked | None, follower: Follower
    ) -> tuple[Run, Answer]:
        """Returns once the host drives it. A repeat after no answer takes up the same run."""
        request = checked.request if checked else request
        run = await self._new_run(host, request, checked)
        try:
            errand = await self._with_secrets(
                Errand("start", request=request), run, checked.job.env if checked else ()
            )
            if host == CLOUD:
                await self._service.hunts.plan(request, self._service.me)  # refuse before anything is rented
                await self.supervisors.provide(request, follower.say)
            async with self._contact(run, follower) as contact:
                await contact.call(contact.host.open)
                if checked:
                    errand = await self._with_job(errand, checked, contact, follower)
                await self._journal.write(remote.put, run)
                try:
                    answer = await contact.ask(errand)
                except RefusedError:
                    with suppress(HunterError):  # it may have been journalled, and its driver not started
                        await contact.ask(Errand("find"))
                    raise
                except BaseException:
                    follower.warn(
                        "It may have begun. `hunter status` finds out, and a repeat takes up the same run."
                    )
                    raise
        finally:
            self._locks.release(f"send-{run.token}")
            self._locks.discard(f"send-{run.token}")
        return await self._with_output(contact.run, answer), answer

    async def _new_run(self, host: str, request: Request, checked: Checked | None) -> Run:
        """Its lock is held. It has the token of an earlier, unanswered try at the very same."""
        job = (replace(checked.job, token=""), checked.lines) if checked else None
        digest = hashlib.sha256(ascii((host, request.public(), request.key, job)).encode()).hexdigest()
        unanswered = [each for each in await self._journal.read(remote.unclosed) if each.id is None]
        tokens = [*(each.token for each in unanswered if each.digest == digest), self._context.token(16)]
        token = next(each for each in tokens if self._locks.acquire(f"send-{each}"))
        names = " ".join(cloud.name for cloud in clouds.serving(request))
        output = checked.job.output if checked and checked.options.output else None
        return Run(token, host, describe(request.public()), digest, names, output)

    async def _with_secrets(self, errand: Errand, run: Run, names: Sequence[str]) -> Errand:
        """Of the variables, only those that the run needs and that are set here."""
        wanted = {_ENV_PREFIX + name: name for name in names}
        wanted |= {name: name for cloud, name in _CLOUD_KEYS.items() if cloud in run.clouds.split()}
        env = {there: os.environ[here] for there, here in wanted.items() if here in os.environ}
        needs_env = bool(env)
        if url := webhook.optional_url():
            env["SLACK_WEBHOOK_URL"] = url
        if (request := errand.request) and request.startup_script:
            script = await asyncio.to_thread(read_script, Path(request.startup_script).expanduser())
            request = replace(request, script_text=script)
        return replace(errand, who=self._service.me.name, env=env, needs_env=needs_env, request=request)

    async def _with_job(
        self, errand: Errand, checked: Checked, contact: Contact, follower: Follower
    ) -> Errand:
        job, folder = replace(checked.job, env_prefix=_ENV_PREFIX), checked.folder
        if folder and contact.host.writes_files:
            into = archive.folder_for(self._config)
            path, at = await asyncio.to_thread(archive.pack, folder.root, folder.entries, into)
            try:
                progress = partial(follower.carried, f"Sending the folder to {contact.run.host}")
                there = await contact.call(contact.host.send_folder, Path(path), progress)
            finally:
                Path(path).unlink()
            job = replace(job, archive=there, manifest_at=at)
        return replace(errand, job=job, lines=dict(checked.lines))

    async def _with_output(self, run: Run, answer: Answer) -> Run:
        """A job with no --output gets hunter-ID here, which is made now so that no other takes it."""
        if answer.outcome and run.output is None:
            folder = jobs.unused(Path.cwd() / f"hunter-{run.id}")
            if not self._config.demo:
                with suppress(OSError):  # which the first fetch reports
                    folder.mkdir()
            run = replace(run, output=str(folder))
            await self._journal.write(remote.put, run)
        return run

    async def find(self, host: str, number: int, follower: Follower) -> Run:
        """The host is asked about a run that another computer sent, or a journal that is lost."""
        _check_destination(host)
        for run in await self._journal.read(remote.every):
            if (run.host, run.id) == (host, number):
                return run
        async with self._contact(Run(self._context.token(16), host), follower) as contact:
            await contact.ask(Errand("find", id=number))
        return contact.run

    async def ask(
        self, run: Run, verb: Verb, follower: Follower, number: int | None = None, hear: Hear | None = None
    ) -> Answer:
        """The answer has this computer's paths."""
        errand = await self._with_secrets(Errand(verb, number=number), run, ())
        async with self._contact(run, follower) as contact:
            return at_home(await contact.ask(errand, hear), run)

    async def logs(self, run: Run, number: int | None, show: Sink, follower: Follower) -> None:
        """From the host, until the item has come home."""

        async def hear(news: News) -> None:
            await show((news.text or "").encode("latin-1"))

        outcome = (await self.ask(run, "look", follower)).outcome
        job, items = (outcome.job, outcome.items) if outcome else (None, ())
        items = tuple(each for each in items if number in (None, each.number) or (job and job.nodes))
        has_ended = len(items) == 1 and items[0].state not in (ItemState.RUNNING, ItemState.QUEUED)
        log = job.folder(number or items[0].number) / "log" if job and has_ended else None
        if log and not await self._journal.read(outputs.others, run.writer, [log]):
            await show_file(log, show)
        else:
            await self.ask(run, "logs", follower, number, hear)

    async def follow(
        self,
        run: Run,
        before: Answer,
        follower: Follower,
        secrets: Request | None = None,
        fetch: Sequence[str] = (),
        *,
        resumes: bool = True,
    ) -> Answer:
        """Until no process drives it there. If it `resumes`, a job that was given up on is taken up first."""
        run = replace(await self._with_output(run, before), closed=False)
        await self._journal.write(remote.put, run)  # it may be about to go on
        job = replace(before.outcome.job, output=str(run.output)) if before.outcome else None
        watch = await self._with_secrets(Errand("watch", request=secrets), run, job.env if job else ())
        if job:
            follower.began(job)
        async with self._contact(run, follower) as contact, self._contact(run, follower) as carrier:
            if resumes:
                await contact.ask(replace(watch, verb="resume", fetch=options.paths_to_fetch(fetch)))
            homecoming = Homecoming(self._context, carrier, job, follower)
            try:
                answer = at_home(await contact.ask(watch, homecoming.hear, homecoming.begin_again), run)
            except SilentError as error:
                raise SilentError(f"{error} `hunter attach {run.name}` follows the run again.") from None
            if answer.outcome:
                answer = replace(answer, outcome=await homecoming.finish(answer.outcome))
        is_home = answer.snapshot.hunt.state.ended and not (answer.outcome and answer.outcome.unfetched)
        await self._journal.write(remote.put, replace(run, closed=is_home))
        return answer

    async def away(self) -> list[Run]:
        """The runs that are not yet home. Asks once after each unanswered one, and starts no supervisor."""
        runs = await self._journal.read(remote.unclosed)
        doubts = any(run.host == CLOUD and run.id is None for run in runs)
        machine = await self.supervisors.find(look=doubts)
        is_cloud_up = machine is not None and machine.status is Status.RUNNING
        for run in runs:
            if self._locks.is_held(f"send-{run.token}"):
                continue
            if run.host == CLOUD and machine is None:
                await self._journal.write(remote.put, replace(run, closed=True))
            elif run.id is None and (run.host != CLOUD or is_cloud_up):
                with suppress(HunterError):
                    async with self._contact(run, Follower()) as contact:
                        contact.patience_s = 0
                        await contact.ask(Errand("find"))
        return await self._journal.read(remote.unclosed)

    async def on_supervisor(self) -> list[Run]:
        return [run for run in await self._journal.read(remote.unclosed) if run.host == CLOUD]

    async def machines(self, *, team: bool, check: bool = True) -> MachineList:
        """As `machines.list`, with those that hosts have won for this computer."""
        runs = await self._journal.read(remote.every)
        found = await self._service.machines.list(team=team or bool(runs), check=check)

        def is_shown(machine: Resource) -> bool:
            return team or not machine.team or any(run.has_made(machine) for run in runs)

        return replace(found, machines=list(filter(is_shown, found.machines)))

    def _contact(self, run: Run, follower: Follower) -> aclosing[Contact]:
        return aclosing(Contact(self._context, run, self.connect(run, follower), follower))

    def _connect(self, run: Run, follower: Follower) -> Host:
        if self._config.demo:
            return self.hosting
        argv = partial(ssh.command_line, run.host)
        if run.host == CLOUD:
            argv = partial(self.supervisors.command_line, follower.say)
        return ssh.SshHost(run, self._config, argv, follower.say)


def _check_destination(host: str) -> None:
    if not re.fullmatch(r"[\w\[][\w.:@%+/\[\]-]*", host):
        raise UsageError(f"{quote(host)} is not a host. Give one that ssh takes, as in ann@lab, or cloud.")
