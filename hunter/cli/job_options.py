"""The options of `run` that make a job, and telling a job's command from a request."""

from collections.abc import Sequence
from typing import Annotated

import typer

NAMES = ("workdir", "include", "setup", "each", "fetch", "output", "env", "rm", "retries", "detach")

Workdir = Annotated[
    str | None, typer.Option(metavar="DIR", help="Copy this folder, and run the command in it.")
]
Include = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="Send this too, though it would be left out.")
]
Setup = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Shell text to run once on each machine first.")
]
Each = Annotated[
    str | None, typer.Option(metavar="FILE", help="Run the command for each line, on up to --count machines.")
]
Fetch = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="Bring back this path or pattern."),
]
Folder = Annotated[str | None, typer.Option(metavar="DIR", help="Where results and logs go (hunter-ID).")]
Env = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Pass this variable on.")]
Rm = Annotated[bool, typer.Option("--rm", help="Delete each machine once its results are here.")]
Retries = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="The most times to run an item again after a preemption."),
]
Detach = Annotated[bool, typer.Option("--detach", help="Return once the command has started.")]


def cut(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """What stands before the first `--`, and after it."""
    if "--" not in args:
        return list(args), []
    at = args.index("--")
    return list(args[:at]), list(args[at + 1 :])
