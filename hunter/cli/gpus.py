"""`gpus` and `offers`: what there is, and what it costs."""

from dataclasses import asdict
from typing import Annotated

import typer

from hunter import catalog
from hunter.cli import options
from hunter.cli.reports import show_page, style_of
from hunter.cli.runner import Cli, command
from hunter.support.units import plural


@command
async def gpus(
    cli: Cli,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ACCELERATOR|PLACE", help="As in l4:2 europe.", autocompletion=options.targets
        ),
    ] = None,
) -> None:
    """Show accelerators, their zones and estimated prices."""
    from hunter.service import catalog_page

    out, found = cli.out, await cli.hunter.catalog.lookup(" ".join(words or ()))
    out.document |= {"prices_date": catalog.PRICES_DATE, "gpus": [asdict(each) for each in found.entries]}
    show_page(out, catalog_page.page(found, style_of(out)))


@command
async def offers(
    cli: Cli,
    query: Annotated[str | None, typer.Option(metavar="Q", help="As in 'dph < 0.5 num_gpus=1'.")] = None,
    order: Annotated[str | None, typer.Option(metavar="O", help="As in dlperf_usd-.")] = None,
    disk: Annotated[
        int | None, typer.Option(min=8, max=65536, metavar="GB", help="Price with this disk (vast.disk_gb).")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="At most this many.")] = 64,
) -> None:
    """Show what Vast.ai has for rent."""
    found = await cli.hunter.catalog.offers(query, order, disk, limit)
    cli.out.document["offers"] = [asdict(offer) for offer in found]

    def figure(value: float | None, form: str = ".0f") -> str:
        return "-" if value is None else format(value, form)

    rows = (
        [
            str(each.id),
            f"{each.accelerator}:{each.accelerator_count}",
            *map(figure, (each.gpu_ram_gb, each.cpus, each.ram_gb, each.dlperf, each.dlperf_per_usd)),
            figure(each.reliability, ".1%"),
            figure(each.cuda, "g"),
            f"{figure(each.down_mbps)}/{figure(each.up_mbps)}",
            each.country,
            f"${each.usd_per_hour:.3f}",
        ]
        for each in found
    )
    headers = ["ID", "GPU", "GPU GB", "CPUS", "RAM GB", "DLPERF", "DLPERF/$", "RELIABLE", "CUDA", "MBPS"]
    optional = ["MBPS", "CUDA", "RAM GB", "CPUS", "DLPERF"]
    cli.out.result.table([*headers, "IN", "PER HOUR"], rows, optional=optional)
    more = " --limit shows more." if len(found) == limit else ""
    cli.out.result.line(f"{plural(len(found), 'simulated offer' if cli.out.simulated else 'offer')}.{more}")
