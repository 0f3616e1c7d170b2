"""The commands about hunts and their jobs: `status`, `attempts`, `cancel`, `attach`, `logs` and `audit`."""

import codecs
from collections import Counter
from functools import partial
from typing import Annotated, Any

import typer

from hunter.cli import documents, job_views, options, via, views
from hunter.cli.follow import HuntFollower, JobFollower, Teller
from hunter.cli.runner import Cli, command
from hunter.cli.tables import Cell, when
from hunter.cli.usage import Command
from hunter.errors import UsageError
from hunter.model import Attempt, Snapshot
from hunter.support import streams
from hunter.support.units import format_duration, plural, some_of
from hunter.watch.reports.wording import hourly_cost, race_cost

_ID = typer.Argument(metavar="ID", parser=options.run_id, help="The hunt, or HOST:ID.")
Limit = Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N", help="How many of the latest.")]
_HUNT_OR_JOB = typer.Argument(metavar="ID", parser=options.run_id, help="The hunt or job, or HOST:ID.")


@command
async def status(cli: Cli, run_id: Annotated[options.RunId | None, _ID] = None, limit: Limit = 20) -> None:
    """Show the hunts under way and the latest ones, or one in full."""
    hunter, out, now, away = cli.hunter, cli.out, cli.hunter.clock.now(), []
    if run_id is None:
        snapshots, away = await hunter.hunts.recent(limit=limit), await hunter.via.away()
        via.show_away(out, away)
    elif run_id.host:
        snapshots = [(await via.ask(cli, run_id, "look"))[1].snapshot]
    else:
        snapshots = await hunter.hunts.get([run_id.number])
    out.document["hunts"] = [documents.hunt(snapshot) for snapshot in snapshots]

    def row(snapshot: Snapshot) -> list[Cell]:
        hunt = snapshot.hunt
        counts = [f"{hunt.won}/{hunt.wanted}", str(snapshot.tries)]
        times = [when(hunt.created_at), views.elapsed(snapshot, now)]
        name = out.id_of(hunt.id)
        return [name, views.state(snapshot), *counts, *times, hunt.owner, hunt.key or "", hunt.text]

    if not snapshots:
        if not away:
            out.result.line(f"No hunts yet. Start one: {out.hint('run', 'l4', 'us')}")
        return
    headers = ["ID", "STATE", "WON", "ATTEMPTS", "STARTED", "TOOK", "OWNER", "KEY", "REQUEST"]
    out.result.table(headers, map(row, snapshots), optional=["STARTED", "ATTEMPTS", "OWNER", "KEY"])
    if run_id:
        _details(cli, snapshots[0], now)
    for trouble in filter(None, map(views.trouble, snapshots)):
        out.warn(trouble)
    out.problems(problem for snapshot in snapshots for problem in snapshot.problems)


def _details(cli: Cli, snapshot: Snapshot, now: float) -> None:
    out, hunt = cli.out, snapshot.hunt
    out.result.line()
    if reason := hunt.error or (hunt.state.active and hunt.waiting):
        out.result.line(out.with_flags(reason))
    if snapshot.items:
        out.result.line(f"Its job: {job_views.counts(Counter(item.state for item in snapshot.items))}.")
        job_views.failures(out, snapshot)
    if snapshot.commands:
        tally = Counter(run.item_state for run in snapshot.commands)
        out.result.line(f"Its command: {job_views.counts(tally)}.")
    if not out.via and (log := cli.hunter.background.log(hunt.id).path).exists():
        out.result.line(f"The log of its background process: {log}")
    out.result.line(f"The race: {race_cost([snapshot])}.")
    if snapshot.unsettled:
        out.result.line(views.in_flight(snapshot))
    if shown := [*snapshot.machines, *(each for each in snapshot.unsettled if each.cloud_id)]:
        out.result.line()
        views.machine_table(out.result, shown, now)
        views.login_lines(out.result, snapshot.machines)


@command
async def attempts(
    cli: Cli, run_id: Annotated[options.RunId | None, _ID] = None, limit: Limit = 1000
) -> None:
    """Show each create and start, with the cloud's answer."""
    if run_id is None:
        found = await cli.hunter.hunts.attempts(None, limit)
    elif run_id.host:
        found = [*(await via.ask(cli, run_id, "attempts", limit))[1].attempts]
    else:
        await cli.hunter.hunts.get([run_id.number])  # no such hunt is an error, not an empty log
        found = await cli.hunter.hunts.attempts(run_id.number, limit)
    cli.out.document["attempts"] = [documents.attempt(attempt) for attempt in found]

    def row(each: Attempt) -> list[Cell]:
        took = "" if each.ended_at is None else format_duration(each.ended_at - each.started_at)
        outcome = (each.outcome, views.OUTCOME_STYLES[each.outcome])
        return [str(each.hunt_id), when(each.started_at), took, each.zone, each.name, outcome, each.detail]

    if not found:
        cli.out.result.line("No attempts yet.")
        return
    headers = ["HUNT", "STARTED", "TOOK", "ZONE", "NAME", "OUTCOME", "DETAIL"]
    cli.out.result.table(headers, map(row, found), optional=["NAME", "STARTED"])


@command
async def cancel(cli: Cli, run_id: Annotated[options.RunId, _ID]) -> None:
    """End a hunt and its job. Its machines stay, unless under --rm."""
    if run_id.host:
        await via.cancel(cli, run_id)
        return
    hunter, out, hunt_id = cli.hunter, cli.out, run_id.number
    [before] = await hunter.hunts.get([hunt_id])
    await hunter.hunts.cancel(hunt_id, hunter.me)
    if before.items:
        await JobFollower(cli).cancel(hunt_id)
        return
    how = f"had ended already ({before.hunt.state})" if before.hunt.state.ended else "is cancelled"
    out.result.line(f"Hunt {hunt_id} {how}.")
    if ending := sum(not run.state.ended for run in before.commands):
        out.result.line(f"Its command is being ended on {plural(ending, 'machine')}.")
    try:
        if ending or before.orphaned or not before.hunt.state.active:  # no other process will see to it
            await hunter.upkeep.recover()
            await cli.settle([hunt_id])
    finally:
        [after] = await hunter.hunts.get([hunt_id])
        out.document["hunts"] = [documents.hunt(after)]
    if before.silent_s and (trouble := views.trouble(before)):
        out.warn(trouble)
    elif after.unsettled:
        out.result.line(f"Its process is deleting {plural(len(after.unsettled), 'attempt')}.")
    if after.machines:
        kept = f"{plural(len(after.machines), 'machine')} kept, {hourly_cost(after.machines)}"
        kept += f": {some_of((machine.name for machine in after.machines), 5)}"
        out.result.line(f"{kept}. To delete: {out.hint('delete', '--hunt', hunt_id)}")


@command
async def audit(cli: Cli, limit: Limit = 100) -> None:
    """Show who asked for what."""
    actions = await cli.hunter.upkeep.audit(limit)
    cli.out.document["actions"] = [
        {"at": a.at, "who": a.who, "from": a.origin, "verb": a.verb, "subject": a.subject, "detail": a.detail}
        for a in actions
    ]
    if not actions:
        cli.out.result.line("Nothing has been asked for yet.")
        return
    rows = ([when(a.at), a.who, a.origin, a.verb, a.subject, a.detail] for a in actions)
    cli.out.result.table(["WHEN", "WHO", "FROM", "DID", "WHAT", "DETAIL"], rows, optional=["FROM"])


class _Attach(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.obj.has_command = True
        return super().parse_args(ctx, args)


ATTACH = {"cls": _Attach}


@command
async def attach(
    cli: Cli,
    run_id: Annotated[options.RunId, _HUNT_OR_JOB],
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
    run_id: Annotated[options.RunId, _HUNT_OR_JOB],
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
