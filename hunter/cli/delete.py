"""`hunter delete`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from hunter.cli import documents, options, views
from hunter.cli.options import Yes
from hunter.cli.runner import Cli, command
from hunter.errors import UnsettledError, UsageError
from hunter.model import Resource
from hunter.support.units import plural
from hunter.watch.reports.wording import SUPERVISOR_LOSS, hourly_cost

if TYPE_CHECKING:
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
        await confirm_and_delete(cli, await cli.hunter.deleting.named(names, cli.hunter.me), yes=yes)
        return
    if not (selection := await _select(cli, hunt or [], prefix)):
        cli.out.document["deleted"] = []
        cli.out.result.line("Nothing to delete.")
        if prefix is not None:
            await _show_elsewhere(cli, prefix)
    while selection:  # a hunt may win one more between the preview and its cancel
        await confirm_and_delete(cli, selection, yes=yes)
        selection = await _select(cli, hunt or [], prefix)


async def _delete_key(cli: Cli, key: str, owner: str, *, yes: bool) -> None:
    cli.out.document["deleted"] = []
    selection, problems = await cli.hunter.deleting.with_key(key, owner)
    if not (selection or problems):
        cli.out.result.line(
            f"Nothing to delete: {owner} has no machine with that key. For somebody else's, add --owner WHO."
        )
    while selection:  # more may have come up meanwhile
        await confirm_and_delete(cli, selection, yes=yes, why=f"--key {key}")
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


async def confirm_and_delete(cli: Cli, selection: "Selection", *, yes: bool, why: str = "") -> None:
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
    await wait_until_deleted(cli, await hunter.deleting.delete(selection, hunter.me, why))
    if selection.hunts:
        await cli.settle([hunt.id for hunt in selection.hunts])


async def wait_until_deleted(cli: Cli, to_delete: Sequence[Resource]) -> None:
    hunter, out = cli.hunter, cli.out
    if to_delete:
        out.notes.line(("Waiting for the cloud to confirm...", "dim"))
    await hunter.deleting.confirm(to_delete)
    deleted = out.document.setdefault("deleted", [])
    assert isinstance(deleted, list)
    deleted += [resource.name for resource in to_delete]
    if to_delete:
        what = to_delete[0].name if len(to_delete) == 1 else plural(len(to_delete), "machine")
        out.result.line(f"Deleted {what}.")
