"""`hunter cleanup`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hunter.cli import documents, views
from hunter.cli.delete import confirm_and_delete, wait_until_deleted
from hunter.cli.idle import show_use
from hunter.cli.options import Yes
from hunter.cli.runner import Cli, command
from hunter.model import Sighting, label_value
from hunter.support.units import plural
from hunter.watch.reports.wording import hourly_cost

if TYPE_CHECKING:
    from hunter.service import Sweep


@command
async def cleanup(
    cli: Cli,
    idle: Annotated[bool, typer.Option("--idle", help="Also delete the idle machines.")] = False,
    strays: Annotated[
        bool, typer.Option("--strays", help="Also delete your own strays that show no use.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Finish what dead processes left. Show what is yours to decide."""
    from hunter.service.deleting import Selection

    hunter, out = cli.hunter, cli.out
    found = await hunter.upkeep.clean_up()
    mine = [stray for stray in found.strays if stray.owner == label_value(hunter.me.name)]
    asked = mine if strays else []
    signs = list(zip(asked, await hunter.idle.signs_of_use(asked), strict=True))
    to_delete = [stray for stray, why in signs if why is None]
    out.document |= {
        "strays": [documents.stray(stray, found) for stray in found.strays],
        "doubtful": [documents.machine(resource) for resource in found.doubtful],
        "deleted": [],
        "spared": [],
    }
    out.problems(found.problems)
    _show_doubtful(cli, found)
    _show_strays(cli, [stray for stray in found.strays if stray not in to_delete], [] if strays else mine)
    _show_spared(cli, [(stray.name, why) for stray, why in signs if why])
    if to_delete:
        await confirm_and_delete(cli, Selection.of_strays(to_delete, found), yes=yes, why="a stray")
    await _clean_idle(cli, delete=idle, yes=yes)
    await cli.settle()
    for snapshot in await hunter.hunts.recent(limit=0):
        if snapshot.machines and not snapshot.driven and (advice := views.trouble(snapshot)):
            out.result.line(advice)
            views.stopping_lines(out.result, snapshot.machines, hunter.clock.now())
    left = [each for each in (await hunter.machines.list(check=False)).unsettled if not each.doubtful]
    out.document["unsettled"] = [documents.machine(each) for each in left]
    if not left:
        where = ", where the cloud could be checked" if found.problems else ""
        out.result.line(f"All that should be gone is confirmed gone{where}.")
        return
    out.result.line((f"Other processes still have these ({hourly_cost(left)}):", "bold"))
    views.machine_table(out.result, left, hunter.clock.now())
    await hunter.upkeep.require_attended()


async def _clean_idle(cli: Cli, *, delete: bool, yes: bool) -> None:
    """Show the idle machines; with `delete`, ask, and delete those that are idle still."""
    from hunter.watch.idle import wording

    hunter, out = cli.hunter, cli.out
    preview = await hunter.idle.preview()
    out.document |= {"idle": list(map(documents.assessment, preview.idle))}
    for line in wording.left_out(preview) if delete else ():
        out.result.line(line)
    if not preview.idle:
        if delete:
            out.result.line("No idle machine is left to delete.")
        return
    stream = out.preview if delete else out.result
    what, saving = plural(len(preview.idle), "idle machine"), wording.daily(preview.idle)
    show_use(stream, preview.idle)
    if not delete:
        stream.line(f"To delete {what} and save {saving}: {out.hint('cleanup', '--idle')}")
        stream.line()
        return
    await cli.confirm(f"Delete {what}, disks included, and save {saving}?", yes=yes)
    cleaned = await hunter.idle.delete([each.machine.id for each in preview.idle], hunter.me)
    _show_spared(cli, [(machine.name, why) for machine, why in cleaned.spared])
    await wait_until_deleted(cli, cleaned.doomed)


def _show_spared(cli: Cli, spared: list[tuple[str, str]]) -> None:
    listed = cli.out.document["spared"]
    assert isinstance(listed, list)
    for name, why in spared:
        listed.append({"name": name, "reason": why})
        cli.out.result.line(f"Spared {name}. {why}")


def _show_doubtful(cli: Cli, found: "Sweep") -> None:
    if not found.doubtful:
        return
    out = cli.out
    out.result.line(("Never handed over, but up so long that someone may be using them:", "bold"))
    views.machine_table(out.result, found.doubtful, cli.hunter.clock.now())
    out.result.line(f"To keep one: {out.hint('adopt', 'NAME')}")
    out.result.line(f"To delete one: {out.hint('delete', 'NAME')}")
    out.result.line()


def _show_strays(cli: Cli, strays: list[Sighting], mine: list[Sighting]) -> None:
    if not strays:
        return
    out = cli.out
    out.result.line((f"Strays, made by another hunter or a lost journal ({hourly_cost(strays)}):", "bold"))
    views.machine_table(out.result, strays, cli.hunter.clock.now())
    if any(stray in mine for stray in strays):
        out.result.line(f"To delete your own: {out.hint('cleanup', '--strays')}")
    out.result.line(f"To delete one, whoever owns it: {out.hint('delete', 'NAME')}")
    out.result.line(f"To keep one: {out.hint('adopt', 'NAME')}")
    out.result.line()
