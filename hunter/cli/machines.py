"""`list`, `stop`, `start`, `move`, `keep` and `adopt`."""

from typing import Annotated

import typer

from hunter.cli import documents, views
from hunter.cli.follow import HuntFollower
from hunter.cli.options import Name, Unmanaged, Yes
from hunter.cli.runner import Cli, command
from hunter.cli.tables import when
from hunter.errors import ExitCode, UsageError
from hunter.model import Status
from hunter.request import values
from hunter.support.units import parse_duration
from hunter.watch.reports.wording import could_move, counted, fate, hourly_cost

Timeout = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Give up after this long (defaults.timeout).")
]


@command
async def list_machines(
    cli: Cli,
    team: Annotated[bool, typer.Option("--team", help="Also those that other journals handed over.")] = False,
    unmanaged: Unmanaged = False,
) -> None:
    """Show the machines, and all else that may be billing."""
    from hunter.watch.idle import wording

    hunter, out, now = cli.hunter, cli.out, cli.hunter.clock.now()
    inventory = await hunter.via.machines(team=team)
    others, problems = [], inventory.problems
    if unmanaged:
        found = await hunter.upkeep.find_others(unmanaged=True)
        others = [*(found.untracked if team else found.strays), *found.unmanaged]
        problems = problems + found.problems
    readiness = await hunter.idle.readiness(inventory.machines)
    ours = (await hunter.via.machines(team=team, check=False)).billing  # with what their watchers just said
    handed_over = [each for each in ours if each.kept_at is not None]
    rows = [documents.machine(each) | {"readiness": readiness.get(each.name)} for each in handed_over]
    rows += [documents.machine(machine) | {"readiness": None} for machine in others]
    out.document |= {"machines": rows, "unsettled": [documents.machine(m) for m in ours if m.kept_at is None]}
    if ours:
        views.machine_table(out.result, ours, now, readiness)
        views.login_lines(out.result, inventory.machines)
        views.stopping_lines(out.result, ours, now)
        for machine in ours:
            if note := wording.note(machine, when):
                out.result.line((f"{machine.name}: ", "yellow"), out.with_flags(note))
    label = "simulated machine" if out.simulated else "machine"
    out.result.line(f"{counted(ours, label)}, {hourly_cost(ours)}." if ours else f"No {label}s.")
    if theirs := [machine for machine in ours if machine.team]:
        out.result.line(f"Other journals handed over {len(theirs)} of them, {hourly_cost(theirs)}.")
    if others:
        out.result.line()
        views.machine_table(out.result, others, now)
        out.result.line(f"{len(others)} made elsewhere, {hourly_cost(others)}.")
        out.result.line(f"To take one over: {out.hint('adopt', 'NAME')}")
    out.problems(problems)


@command
async def stop(cli: Cli, name: Name, yes: Yes = False) -> None:
    """Stop a machine. Its disk stays, but its GPU may not come back."""
    hunter, out = cli.hunter, cli.out
    name = await cli.full_name(name)
    machine = await hunter.machines.get(name, check=True)
    hunter.machines.require_stoppable(machine)
    if machine.status is not Status.STOPPED:
        out.warn(
            f"A stopped machine gives up its GPU, and {machine.offering.zone} may have none for it later."
        )
        if machine.offering.local_ssd:
            out.warn(f"Everything on the local SSD of {name} will be lost.")
            await cli.confirm(f"Stop {name}, and lose its local SSD?", yes=yes)
    machine = await hunter.machines.stop(name, hunter.me)
    out.document["machines"] = [documents.machine(machine)]
    out.result.line(f"{name} is stopped. Its disk still costs money.")
    out.result.line(f"To start it again: {out.hint('start', name)}")


@command
async def start(cli: Cli, name: Name, timeout: Timeout = None) -> int:
    """Hunt for a stopped machine's GPU until it runs again."""
    timeout_s = None if timeout is None else max(1.0, parse_duration(timeout))
    hunt = await cli.hunter.machines.start(await cli.full_name(name), cli.hunter.me, timeout_s=timeout_s)
    code = await HuntFollower(cli, [hunt], {}).follow()
    if code in (ExitCode.NO_CAPACITY, ExitCode.NO_QUOTA) and could_move(hunt):
        cli.out.notes.line(f"To try other zones too, with a copy of its disk: {cli.out.hint('move', name)}")
    return code


@command
async def move(
    cli: Cli,
    name: Name,
    places: Annotated[
        list[str] | None, typer.Argument(metavar="[PLACE]...", help="Where to (its request's places).")
    ] = None,
    timeout: Timeout = None,
) -> int:
    """Start a stopped machine, or a copy of it in another zone."""
    hunter, out = cli.hunter, cli.out
    timeout_s = None if timeout is None else max(1.0, parse_duration(timeout))
    name = await cli.full_name(name)
    old = await hunter.machines.get(name)
    hunt = await hunter.machines.move(old.name, hunter.me, places or (), timeout_s=timeout_s)
    if hunt.request.move is None:
        out.warn(
            f"No other zone of its places is open to it. To name some: {out.hint('move', name, 'PLACE')}"
        )
    code = await HuntFollower(cli, [hunt], {}).follow()
    [snapshot] = await hunter.hunts.get([hunt.id])
    if any(machine.id != old.id for machine in snapshot.machines):
        out.result.line(
            f"The old machine stays, stopped, and its disk is billed: {out.hint('delete', old.name)}"
        )
    return code


@command
async def keep(
    cli: Cli, name: Name, duration: Annotated[list[str], typer.Argument(metavar="DURATION", help="As in 2d.")]
) -> None:
    """Silence a machine's reminders for a while. This cannot extend --for."""
    name = await cli.full_name(name)
    machine = await cli.hunter.machines.keep(name, parse_duration(" ".join(duration)), cli.hunter.me)
    cli.out.document["machines"] = [documents.machine(machine) | {"quiet_until": machine.quiet_until}]
    cli.out.result.line(f"No reminders about {name} until {when(machine.quiet_until)}.")
    if machine.expires_at:
        cli.out.warn(f"keep cannot extend --for: {name} {fate(machine)} at {when(machine.expires_at)}.")


@command
async def adopt(
    cli: Cli,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="Or ZONE/NAME, as `list --unmanaged` shows it.")
    ],
    owner: Annotated[
        str | None, typer.Option(metavar="WHO", help="Its owner (you). A Slack user ID gets the reminders.")
    ] = None,
) -> None:
    """Take over a GPU machine that was made elsewhere."""
    me = cli.hunter.me
    try:
        owner = me.name if owner is None else str(values.line(owner))
    except ValueError as wanted:
        raise UsageError(f"--owner takes {wanted}.") from None
    machine, warning = await cli.hunter.machines.adopt(name, owner, me)
    cli.out.document["machines"] = [documents.machine(machine)]
    cli.out.result.line(f"{machine.name} in {machine.offering.zone} now belongs to {machine.owner}.")
    if warning:
        cli.out.warn(warning)
