"""Options and arguments that several commands share, and what the shell offers for them on Tab."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from hunter import catalog, clouds
from hunter.errors import HunterError
from hunter.request import OPTIONS

_LARGEST_ID = 2**63 - 1  # SQLite's


def targets(incomplete: str) -> list[str]:
    """Accelerators and places."""
    regions = list(catalog.regions())
    words = [each.name for each in catalog.gpus()] + [each.name for each in catalog.tpus()]
    words += [*(region.partition("-")[0] for region in regions), *regions, *clouds.places()]
    if any(incomplete.startswith(region) for region in regions):
        words += sorted({zone for gpu in catalog.gpus() for zone in catalog.zones_offering(gpu.name)})
    return [word for word in dict.fromkeys(words) if word.startswith(incomplete)]


def request_words(incomplete: str) -> list[str]:
    if incomplete.startswith("-"):
        return [option.name for option in OPTIONS if option.name.startswith(incomplete)]
    return targets(incomplete)


def machine_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """As the journal last saw them. `delete` takes no short name."""
    import asyncio

    from hunter.clouds.reading import load
    from hunter.wiring import Hunter

    async def names() -> list[str]:
        config = load(ctx.params.get("config"), demo=bool(ctx.params.get("demo")))
        if not config.demo and not config.database.exists():  # opening it would make it
            return []
        async with Hunter.open(config, wind_down=False) as hunter:
            full = [machine.name for machine in (await hunter.machines.list(check=False)).machines]
            short = [] if ctx.info_name == "delete" else await hunter.machines.short_names(hunter.me)
            return [*short, *full]

    with suppress(HunterError):
        return [name for name in asyncio.run(names()) if name.startswith(incomplete)]
    return []


def hunt_id(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20 and 0 < int(text) <= _LARGEST_ID):
        raise typer.BadParameter("a hunt's ID is a number, as `status` shows it.")
    return int(text)


@dataclass(frozen=True, slots=True)
class RunId:
    host: str | None  # None for this computer
    number: int


def run_id(text: str) -> RunId:
    """ID, or HOST:ID."""
    host, _, number = text.rpartition(":")
    return RunId(None if host in ("", "here") else host, hunt_id(number))


ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="The config (HUNTER_CONFIG, ./config.toml, ~/.config/gpu-hunter/config.toml).",
    ),
]
Demo = Annotated[
    bool, typer.Option("--demo", envvar="HUNTER_DEMO", show_envvar=False, help="Use the simulated cloud.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV on stdout.")]
Unmanaged = Annotated[
    bool, typer.Option("--unmanaged", help="Also the project's GPU machines that this journal does not have.")
]
Since = Annotated[str, typer.Option(metavar="DURATION", help="How far back to look.")]
Gpu = Annotated[str | None, typer.Argument(metavar="GPU", help="Only this accelerator, in full.")]
Yes = Annotated[bool, typer.Option("--yes", help="Go ahead without asking.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The machine.", autocompletion=machine_names)]
