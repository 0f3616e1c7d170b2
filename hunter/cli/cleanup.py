"""`hunter cleanup`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hunter.cli import documents, reports_idle, views
from hunter.cli.delete import take_down
from hunter.cli.options import Yes
from hunter.cli.runner import Cli, command
from hunter.model import Sighting, label_value

if TYPE_CHECKING:
    from hunter.engine import Sweep


@command
async def cleanup(
    cli: Cli,
    idle: Annotated[bool, typer.Option("--idle", help="Also delete the idle machines.")] = False,
    strays: Annotated[bool, typer.Option("--strays", help="Also delete your own strays.")] = False,
    yes: Yes = False,
) -> None:
    """Finish what dead processes left. Show what is yours to decide."""
    from hunter.service.deleting import Selection

    hunter, out = cli.hunter, cli.out
    found = await hunter.upkeep.clean_up()
    mine = [stray for stray in found.strays if documents.owner(stray) == label_value(hunter.me.name)]
    doomed = mine if strays else []
    out.document |= {
        "strays": [documents.machine(stray) for stray in found.strays],
        "doubtful": [documents.machine(resource) for resource in found.doubtful],
        "problems": found.problems,
        "deleted": [],
    }
    for problem in found.problems:
        out.warn(problem)
    _show_doubtful(cli, found)
    _show_strays(cli, [stray for stray in found.strays if stray not in doomed], mine)
    if doomed:
        await take_down(cli, Selection(strays=tuple(doomed)), yes=yes, why="a stray")
    await reports_idle.clean_up(cli, delete=idle, yes=yes)
    await cli.settle()
    where = ", where the cloud could be checked" if found.problems else ""
    out.result.line(f"All that should be gone is confirmed gone{where}.")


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
    out.result.line((f"Strays, made by another hunter or a lost journal ({views.burn(strays)}):", "bold"))
    views.machine_table(out.result, strays, cli.hunter.clock.now())
    if any(stray in mine for stray in strays):
        out.result.line(f"To delete your own: {out.hint('cleanup', '--strays')}")
    out.result.line(f"To delete one, whoever owns it: {out.hint('delete', 'NAME')}")
    out.result.line(f"To keep one: {out.hint('adopt', 'NAME')}")
    out.result.line()
