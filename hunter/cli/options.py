"""Options and arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from hunter.cli import completion

_LARGEST_ID = 2**63 - 1  # SQLite's

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="The config (HUNTER_CONFIG, ./config.toml, ~/.config/gpu-hunter/config.toml).",
    ),
]
Demo = Annotated[
    bool,
    typer.Option("--demo", envvar="HUNTER_DEMO", show_envvar=False, help="Use the simulated cloud."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV on stdout.")]
Unmanaged = Annotated[
    bool, typer.Option("--unmanaged", help="Also the project's GPU machines that this journal does not have.")
]
Since = Annotated[str, typer.Option(metavar="DURATION", help="How far back to look.")]
Gpu = Annotated[str | None, typer.Argument(metavar="GPU", help="Only this accelerator, in full.")]
Yes = Annotated[bool, typer.Option("--yes", help="Go ahead without asking.")]
Name = Annotated[
    str, typer.Argument(metavar="NAME", help="The machine.", autocompletion=completion.machine_names)
]


def hunt_id(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20 and 0 < int(text) <= _LARGEST_ID):
        raise typer.BadParameter("a hunt's ID is a number, as `status` shows it.")
    return int(text)
