"""`attach` and `logs`."""

import codecs
from functools import partial
from typing import Annotated, Any

import typer

from hunter.cli import options, via
from hunter.cli.follow import HuntFollower, Teller
from hunter.cli.job_follow import JobFollower
from hunter.cli.runner import Cli, command
from hunter.cli.usage import Command
from hunter.errors import UsageError
from hunter.support import streams

_ID = typer.Argument(metavar="ID", parser=options.run_id, help="The hunt or job, or HOST:ID.")


class _Attach(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.obj.has_command = True
        return super().parse_args(ctx, args)


ATTACH = {"cls": _Attach}


@command
async def attach(
    cli: Cli,
    run_id: Annotated[options.RunId, _ID],
    metadata: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="As given to run. It is needed to rent more."),
    ] = None,
    startup_script: Annotated[str | None, typer.Option(metavar="FILE", help="Likewise.")] = None,
    fetch: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="In place of the job's paths.")
    ] = None,
) -> int:
    """Follow a hunt or job to its end, taking it up if need be."""
    hunter, hunt_id = cli.hunter, run_id.number
    words = [f"--metadata={each}" for each in metadata or ()]
    words += [f"--startup-script={startup_script}"] if startup_script else []
    if run_id.host:
        return await via.attach(cli, run_id, words, fetch or ())
    [snapshot] = await hunter.hunts.get([hunt_id])
    cli.out.has_command = bool(snapshot.items or fetch)
    request = hunter.hunts.with_secrets(snapshot.hunt, words, hunter.me)
    if cli.out.has_command:
        work = partial(hunter.background.attach, hunt_id, hunter.me, secrets=request, fetch=fetch or ())
        return await JobFollower(cli, request).follow(work)
    async with hunter.background.following(hunt_id):
        await hunter.background.revive(hunt_id, request)
        return await HuntFollower(cli, [snapshot.hunt], {}, watches=True).follow()


@command
async def logs(
    cli: Cli,
    run_id: Annotated[options.RunId, _ID],
    number: Annotated[int | None, typer.Argument(metavar="N", help="The item, if there are several.")] = None,
) -> None:
    """Show an item's output so far."""
    out, decoder = cli.out, codecs.getincrementaldecoder("utf-8")("replace")

    async def show_as_json(data: bytes) -> None:
        out.add_to_json_text("output", decoder.decode(data))
        await streams.room()

    show = show_as_json if out.as_json else out.result.pass_on
    if run_id.host:
        await cli.hunter.via.logs(await via.find(cli, run_id), number, show, Teller(out))
    elif (await cli.hunter.hunts.get([run_id.number]))[0].hunt.request.command:
        await show(await _latest_lines(cli, run_id.number, number))
    else:
        await cli.hunter.jobs.logs(run_id.number, number, show, out.warn)
    await show(b"")  # so that the key is there


async def _latest_lines(cli: Cli, hunt_id: int, number: int | None) -> bytes:
    """Of a command sent from Slack."""
    runs, problems = await cli.hunter.commands.logs(hunt_id, cli.hunter.me)
    cli.out.problems(problems)
    if not runs:
        raise UsageError(f"Hunt {hunt_id} has won no machine, so its command has not run.")
    latest = {run.number: run for run in runs if number in (None, run.number)}  # a replacement takes over
    if len(latest) != 1:
        numbers = ", ".join(map(str, sorted({run.number for run in runs})))
        raise UsageError(f"Say which item of job {hunt_id}: {numbers}.")
    [run] = latest.values()
    return f"{run.output}\n".encode() if run.output else b""
