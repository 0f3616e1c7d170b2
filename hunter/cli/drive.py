"""The hidden commands: `drive`, which a background process runs, and `hosted`, which `--via` calls."""

import asyncio
import json
import os
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import typer

from hunter.cli import job_views
from hunter.cli.follow import HuntFollower, JobFollower
from hunter.cli.options import ConfigFile
from hunter.cli.runner import Cli, command, execute
from hunter.errors import HunterError, UnsettledError
from hunter.model import HuntState, ItemState, Job, Snapshot, names_and_zones
from hunter.support import webhook
from hunter.support.units import plural
from hunter.watch.reports.wording import hourly_cost


class _JobLogger(JobFollower):
    """The command's output stays out of the log, as it has a file of its own."""

    _is_single = False

    def began(self, job: Job) -> None:
        super().began(job)
        self._out.secrets += [os.environ.get(job.env_prefix + name, "") for name in job.env]


@command
async def drive(cli: Cli, hunt_id: int) -> None:
    """See a hunt or job to its end. What is not journalled comes on stdin."""
    handed = json.load(sys.stdin)
    trimming = asyncio.create_task(_keep_trimming(cli, hunt_id), name="trim the log")
    try:
        await _drive_and_announce(cli, hunt_id, handed)
    except UnsettledError as error:
        if cli.signals.received:
            raise
        cli.out.notes.line(f"{error} This process keeps trying meanwhile.")
        os.close(handed["lock"])  # the run is over for its followers, who need not wait for the cloud
        await cli.hunter.upkeep.outlast_outage(hunt_id)
        cli.out.notes.line("Nothing is left to try. `hunter list` shows what remains.")
    finally:
        trimming.cancel()


def hosted(ctx: typer.Context, config: ConfigFile = None) -> None:
    """Do what another computer asks on stdin, and answer on stdout. See `via.hosting`."""
    from hunter.via.host import Errand, News, decode, encode

    errand = decode(Errand, json.load(sys.stdin)["Errand"])
    os.environ.update(errand.env)  # before the clouds look for their keys

    async def work(cli: Cli) -> None:
        async def tell(news: News) -> None:
            await cli.out.stdout.pass_on(f"{encode(news)}\n".encode())
            if cli.out.stdout.file.error:
                raise HunterError("Nobody is listening.")

        cli.out.stdout.file.write(f"{encode(await cli.hunter.via.hosting.ask(errand, tell))}\n")

    execute(ctx.obj, config, False, work)


async def _drive_and_announce(cli: Cli, hunt_id: int, handed: dict[str, Any]) -> None:
    [before] = await cli.hunter.hunts.get([hunt_id])
    announcer = _Announcer(cli, before, handed["prefix"])
    telling = asyncio.create_task(announcer.tell_of_win(), name="tell of the win")
    error: str | None = "Its background process was stopped."
    try:
        await _drive(cli, before, handed)
        error = None
    except Exception as failure:
        error = str(failure) if isinstance(failure, HunterError) else f"The hunter failed: {failure!r}."
        raise
    finally:
        await announcer.tell_of_ending(error)
        telling.cancel()
        [after] = await cli.hunter.hunts.get([hunt_id])
        if after.hunt.state.ended and not cli.signals.received:
            await cli.hunter.background.finish(hunt_id)


async def _drive(cli: Cli, before: Snapshot, handed: dict[str, Any]) -> None:
    hunter, hunt, hook = cli.hunter, before.hunt, handed["on_ready"]
    metadata = tuple((key, value) for key, value in handed["metadata"])
    request = replace(hunt.request, metadata=metadata, startup_script=handed["startup_script"])
    request = replace(request, script_text=handed["script_text"])
    cli.out.secrets += [value for _, value in metadata]
    if before.items:
        work = partial(hunter.jobs.attach, hunt.id, hunter.me, secrets=request, repeats=handed["repeats"])
        await _JobLogger(cli, replace(request, on_ready=hook)).follow(work)
    else:
        await hunter.hunts.take_up(hunt.id, request, hunter.me)
        await HuntFollower(cli, [hunt], {hunt.id: hook} if hook else {}).follow()


async def _keep_trimming(cli: Cli, hunt_id: int) -> None:
    log = cli.hunter.background.log(hunt_id)
    while True:
        log.trim()
        await asyncio.sleep(1)


class _Announcer:
    """What Slack is told, while nobody follows the run."""

    def __init__(self, cli: Cli, before: Snapshot, prefix: str) -> None:
        self._cli, self._id = cli, before.hunt.id
        self._had_machines = bool(before.machines)
        self._has_told_all = False
        self._posting = asyncio.Lock()  # keeps the order
        self._name = f"{'Job' if before.items else 'Hunt'} {prefix}{self._id} ({before.hunt.text})"
        # On another computer, this one's flags would mean nothing to the reader.
        self._attach = f"hunter attach {prefix}{self._id}" if prefix else cli.out.hint("attach", self._id)

    async def tell_of_win(self) -> None:
        snapshot = await self._cli.hunter.background.until_won(self._id)
        if snapshot.machines and not self._had_machines:
            self._has_told_all = snapshot.hunt.state is HuntState.WON and not snapshot.items
            won = f"{names_and_zones(snapshot.machines)}, {hourly_cost(snapshot.machines)}"
            await self._post(f"has won {won}. To follow it: {self._attach}")

    async def tell_of_ending(self, error: str | None) -> None:
        [snapshot] = await self._cli.hunter.hunts.get([self._id])
        hunt, machines = snapshot.hunt, snapshot.machines
        if self._has_told_all and not error:
            async with self._posting:
                return
        how = job_views.counts(Counter(item.state for item in snapshot.items)) or hunt.state.replace("_", " ")
        parts = [f"{'has ended' if hunt.state.ended else 'is paused'}: {how}.", error or hunt.error]
        if machines:
            parts.append(f"It keeps {plural(len(machines), 'machine')}: {names_and_zones(machines)}.")
        is_over = hunt.state.ended and all(item.state is not ItemState.QUEUED for item in snapshot.items)
        parts.append(f"{'For its results' if is_over else 'To take it up again'}: {self._attach}")
        await self._post(" ".join(filter(None, parts)))

    async def _post(self, text: str) -> None:
        hunter, out = self._cli.hunter, self._cli.out
        async with self._posting:
            try:
                if (url := webhook.optional_url()) and not hunter.background.is_followed(self._id):
                    title = f"GPU Hunter{' (simulated)' if hunter.simulated else ''}"
                    await webhook.post(url, out.without_secrets(f"{title}\n{self._name} {text}"))
            except HunterError as error:
                out.warn(str(error))
