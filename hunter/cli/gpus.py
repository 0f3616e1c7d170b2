"""`gpus` and `offers`: what there is, and what it costs."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from hunter import catalog
from hunter.cli import options, views
from hunter.cli.output import Output
from hunter.cli.runner import Cli, command
from hunter.model import Tier
from hunter.support.units import plural

if TYPE_CHECKING:
    from hunter.service.catalog import Entry

_PRICES = ["ON DEMAND", "SPOT"]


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
    out, found = cli.out, await cli.hunter.catalog.lookup(" ".join(words or ()))
    out.document |= {"prices_date": catalog.PRICES_DATE, "gpus": [asdict(each) for each in found.entries]}
    if found.detailed:
        for entry in found.entries:
            _in_full(out, entry)
    elif found.entries:
        _overview(out, found.entries)
    else:
        out.result.line("No GPU or TPU is offered there.")
    for note in dict.fromkeys(note for entry in found.entries for note in entry.notes):
        out.result.line(("Note: ", "yellow"), note)
    out.result.line((_source(out, found.entries), "dim"))
    out.result.line((views.ESTIMATES, "dim"))


def _overview(out: Output, entries: Sequence["Entry"]) -> None:
    def row(entry: "Entry") -> list[str]:
        counts = ",".join(dict.fromkeys(host.request.partition(":")[2] for host in entry.hosts))
        memory = f"{entry.memory_gb} GB" if entry.memory_gb else ""
        zones = str(sum(len(area.zones) for area in entry.regions))
        return [entry.accelerator, memory, counts, zones, entry.machine_type, *entry.prices.cells]

    out.result.table(["NAME", "MEMORY", "COUNTS", "ZONES", "SMALLEST", *_PRICES], map(row, entries))
    out.result.line()
    out.result.line("Each price is for an hour of the smallest machine, in its cheapest region.")
    out.result.line(f"Sizes and regions: {out.hint('gpus', entries[0].accelerator)}")


def _in_full(out: Output, entry: "Entry") -> None:
    if not entry.regions:
        where = out.hint("gpus", entry.accelerator)
        out.result.line(f"{entry.accelerator} on {entry.machine_type} is not offered there. See: {where}")
        return
    memory = f", {entry.memory_gb} GB each" if entry.memory_gb else ""
    out.result.line((entry.accelerator, "bold"), f"{memory}. Per hour, in the cheapest region:")
    hosts = (
        [
            host.request,
            host.machine_type,
            str(host.vcpus or ""),
            f"{host.ram_gb:g} GB" if host.ram_gb else "",
            *host.prices.cells,
            "" if Tier.ON_DEMAND in host.tiers else f"{' or '.join(host.tiers)} only",
        ]
        for host in entry.hosts
    )
    out.result.table(["REQUEST", "MACHINE", "CPUS", "RAM", *_PRICES, "SOLD AS"], hosts)
    out.result.line()
    out.result.line((entry.machine_type, "bold"), " by region:")
    areas = (
        [a.region, a.city, *a.prices.cells, " ".join(z.removeprefix(f"{a.region}-") for z in a.zones)]
        for a in entry.regions
    )
    out.result.table(["REGION", "CITY", *_PRICES, "ZONES"], areas)
    out.result.line()


def _source(out: Output, entries: Sequence["Entry"]) -> str:
    listed = [entry.accelerator for entry in entries if not entry.live]
    if len(listed) == len(entries):
        return "Zones are from the built-in table. Hunts ask the cloud instead."
    rest = "TPUs'" if all(map(catalog.find_tpu, listed)) else f"Those of {', '.join(listed)}"
    live = f"Zones are live: those that {'the simulated' if out.simulated else 'your'} project can use."
    return f"{live} {rest} are from the built-in table." if listed else live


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
