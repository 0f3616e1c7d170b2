"""What the shell offers on Tab. Nothing here calls a cloud or prints an error."""

from contextlib import suppress

import typer

from hunter import catalog, clouds
from hunter.errors import HunterError
from hunter.request import OPTIONS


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
    """As the journal last saw them."""
    import asyncio

    from hunter.clouds.reading import load
    from hunter.wiring import Hunter

    async def names() -> list[str]:
        config = load(ctx.params.get("config"), demo=bool(ctx.params.get("demo")))
        if not config.demo and not config.database.exists():  # opening it would make it
            return []
        async with Hunter.open(config, wind_down=False) as hunter:
            return [machine.name for machine in (await hunter.machines.list(check=False)).machines]

    with suppress(HunterError):
        return [name for name in asyncio.run(names()) if name.startswith(incomplete)]
    return []
