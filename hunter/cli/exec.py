"""`hunter exec`."""

from typing import Annotated, Any

import typer

from hunter.cli import job_views, run
from hunter.cli.options import Name
from hunter.cli.runner import Cli, command
from hunter.cli.usage import Command
from hunter.errors import UsageError
from hunter.jobs.options import JobOptions


class _Exec(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.obj.has_command = True
        own, words = run.cut(args)
        rest = super().parse_args(ctx, own)
        if not ctx.resilient_parsing and (ctx.params["words"] or not words):
            raise UsageError("Give the command after --, as in `hunter exec dev --workdir . -- pytest`.")
        ctx.params["words"] = words
        return rest


SETTINGS = {"cls": _Exec}


@command
async def exec_on(
    cli: Cli,
    name: Name,
    words: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...", help="What to run.")] = None,
    workdir: run.Workdir = None,
    include: run.Include = None,
    setup: run.Setup = None,
    each: Annotated[str | None, typer.Option(metavar="FILE", help="Run the command for each line.")] = None,
    fetch: run.Fetch = None,
    output: run.Folder = None,
    env: run.Env = None,
    rm: run.Rm = False,
    retries: run.Retries = None,
    detach: run.Detach = False,
    background: run.Async = False,
) -> int:
    """Run a job on a machine that you have."""
    given = JobOptions(
        words or (), workdir, setup, each, fetch or (), output, env or (), rm, retries, include or ()
    )
    checked = await cli.hunter.check_exec(name, given)
    job_views.plan(cli.out.notes, checked, in_full=False)
    return await run.launch(cli, checked, None, detach=detach, background=background)
