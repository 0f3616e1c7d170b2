"""`delete` and `cleanup`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from hunter.cli import documents, options, views
from hunter.cli.idle import show_use
from hunter.cli.options import Yes
from hunter.cli.runner import Cli, command
from hunter.errors import UnsettledError, UsageError
from hunter.model import Resource, Sighting, label_value
from hunter.support.units import plural
from hunter.watch.reports.wording import SUPERVISOR_LOSS, hourly_cost

if TYPE_CHECKING:
    from hunter.service import Sweep
    from hunter.service.deleting import Selection


@command
async def delete(
    cli: Cli,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help="Machines or strays.", autocompletion=options.machine_names),
    ] = None,
    hunt: Annotated[
        list[int] | None,
        typer.Option(metavar="ID", parser=options.hunt_id, help="Cancel this hunt and delete its machines."),
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(metavar="P", help="Likewise for this journal's machines named P...")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="K", help="Likewise for all made with this --key, by any journal.")
    ] = None,
    owner: Annotated[str | None, typer.Option(metavar="WHO", help="With --key: whose it is (yours).")] = None,
    yes: Yes = False,
) -> None:
    """Delete machines and their disks, after a preview."""
    if [bool(names), bool(hunt), prefix is not None, key is not None].count(True) != 1:
        raise UsageError("Say what to delete in one way: by name, or with --hunt ID, --prefix P or --key K.")
    if owner is not None and (key is None or not owner.strip()):
        raise UsageError("--owner takes a name, and goes with --key: it says whose key that is.")
    if key is not None:
        await _delete_key(cli, key.strip(), (owner or cli.hunter.me.name).strip(), yes=yes)
        return
    if names:
        await _confirm_and_delete(cli, await cli.hunter.deleting.named(names, cli.hunter.me), yes=yes)
        return
    if not (selection := await _select(cli, hunt or [], prefix)):
        cli.out.document["deleted"] = []
        cli.out.result.line("Nothing to delete.")
        if prefix is not None:
            await _show_elsewhere(cli, prefix)
    while selection:  # a hunt may win one more between the preview and its cancel
        await _confirm_and_delete(cli, selection, yes=yes)
        selection = await _select(cli, hunt or [], prefix)


async def _delete_key(cli: Cli, key: str, owner: str, *, yes: bool) -> None:
    cli.out.document["deleted"] = []
    selection, problems = await cli.hunter.deleting.with_key(key, owner)
    if not (selection or problems):
        cli.out.result.line(
            f"Nothing to delete: {owner} has no machine with that key. For somebody else's, add --owner WHO."
        )
    while selection:  # more may have come up meanwhile
        await _confirm_and_delete(cli, selection, yes=yes, why=f"--key {key}")
        selection, problems = await cli.hunter.deleting.with_key(key, owner)
    if problems:
        raise UnsettledError(f"Machines with that key may be left, so run this again. {' '.join(problems)}")


async def _show_elsewhere(cli: Cli, prefix: str) -> None:
    """A new journal knows nothing of an earlier job's machines, and they must not pass for gone."""
    out, found = cli.out, await cli.hunter.upkeep.find_others()
    strays = [stray for stray in found.strays if stray.name.startswith(prefix)]
    out.document["strays"] = [documents.stray(stray, found) for stray in strays]
    out.problems(found.problems)
    if strays:
        out.result.line(
            (f"Other journals made these, so --prefix leaves them ({hourly_cost(strays)}):", "bold")
        )
        views.machine_table(out.result, strays, cli.hunter.clock.now())
        out.result.line(f"To delete one: {out.hint('delete', 'NAME')}")
        out.result.line(f"To delete all made with a key: {out.hint('delete', '--key', 'K')}")


async def _select(cli: Cli, hunt_ids: Sequence[int], prefix: str | None) -> "Selection":
    from hunter.service.deleting import Selection

    if prefix is not None:
        return await cli.hunter.deleting.with_prefix(prefix)
    parts = [await cli.hunter.deleting.of_hunt(hunt_id) for hunt_id in dict.fromkeys(hunt_ids)]
    return Selection(
        tuple(machine for part in parts for machine in part.resources),
        hunts=tuple(hunt for part in parts for hunt in part.hunts),
    )


async def _confirm_and_delete(cli: Cli, selection: "Selection", *, yes: bool, why: str = "") -> None:
    """Show what would go, ask, delete it, and wait until it is confirmed gone."""
    hunter, out = cli.hunter, cli.out
    machines: list[views.Machine] = [*selection.resources, *selection.strays]
    if machines:
        views.machine_table(out.preview, machines, hunter.clock.now())
    for hunt in selection.hunts:
        out.preview.line(f"Hunt {hunt.id} will be cancelled: {hunt.text}")
    if any(
        each.is_supervisor for each in [*selection.resources, *(s.as_resource() for s in selection.strays)]
    ):
        out.warn(SUPERVISOR_LOSS)  # other computers may have sent it runs too
        for run in await hunter.via.on_supervisor():
            out.warn(f"{run.name} is not yet home: {run.text}.")
    what = f"{plural(len(machines), 'machine')} ({hourly_cost(machines)}), disks included"
    await cli.confirm(f"Delete {what}?" if machines else "Go ahead?", yes=yes)
    await _wait_until_deleted(cli, await hunter.deleting.delete(selection, hunter.me, why))
    if selection.hunts:
        await cli.settle([hunt.id for hunt in selection.hunts])


async def _wait_until_deleted(cli: Cli, to_delete: Sequence[Resource]) -> None:
    hunter, out = cli.hunter, cli.out
    if to_delete:
        out.notes.line(("Waiting for the cloud to confirm...", "dim"))
    await hunter.deleting.confirm(to_delete)
    out.document.setdefault("deleted", []).extend(resource.name for resource in to_delete)
    if to_delete:
        what = to_delete[0].name if len(to_delete) == 1 else plural(len(to_delete), "machine")
        out.result.line(f"Deleted {what}.")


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
        await _confirm_and_delete(cli, Selection.of_strays(to_delete, found), yes=yes, why="a stray")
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
    await _wait_until_deleted(cli, cleaned.doomed)


def _show_spared(cli: Cli, spared: list[tuple[str, str]]) -> None:
    for name, why in spared:
        cli.out.document["spared"].append({"name": name, "reason": why})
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
