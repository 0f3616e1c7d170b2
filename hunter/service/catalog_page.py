"""`gpus` as people read it. It is laid out once, and a terminal or Slack prints it."""

from collections.abc import Sequence

from hunter import catalog
from hunter.model import Tier
from hunter.service.catalog import Entry, Lookup, Prices
from hunter.support.units import format_usd
from hunter.watch.reports.tables import Page, Style, Table

_PRICES = ["ON DEMAND", "SPOT", "FLEX"]
_ABOUT_PRICES = (
    "A dash is unknown or not sold. Flex-start is shown at the most that it costs, before Google's discount."
)


def page(found: Lookup, style: Style) -> Page:
    entries = found.entries
    if not entries:
        return Page("No GPU or TPU is offered there.")
    notes = list(dict.fromkeys(note for entry in entries for note in entry.notes))
    footer = [_source(entries), _ABOUT_PRICES, catalog.ESTIMATES]
    if not found.detailed:
        more = f"Sizes and regions: {style.command('gpus', entries[0].accelerator)}"
        title = "Each accelerator, for an hour of its smallest machine in its cheapest region"
        return Page(title, [_overview(entries)], [*notes, more, *footer])
    for entry in entries:
        if not entry.regions:
            where = style.command("gpus", entry.accelerator)
            notes.append(f"{entry.accelerator} on {entry.machine_type} is not offered there. See: {where}")
    tables = [table for entry in entries if entry.regions for table in (_sizes(entry), _regions(entry))]
    return Page("Sizes and regions, per hour", tables, [*notes, *footer])


def _overview(entries: Sequence[Entry]) -> Table:
    def row(entry: Entry) -> list[str]:
        counts = ",".join(dict.fromkeys(host.request.partition(":")[2] for host in entry.hosts))
        memory = f"{entry.memory_gb} GB" if entry.memory_gb else ""
        zones = str(sum(len(area.zones) for area in entry.regions))
        return [entry.accelerator, memory, counts, zones, entry.machine_type, *_cells(entry.prices)]

    headers = ["NAME", "MEMORY", "COUNTS", "ZONES", "SMALLEST", *_PRICES]
    return Table(headers, list(map(row, entries)), optional=["SMALLEST", "COUNTS", "ZONES"])


def _sizes(entry: Entry) -> Table:
    rows = [
        [
            host.request,
            host.machine_type,
            str(host.vcpus or ""),
            f"{host.ram_gb:g} GB" if host.ram_gb else "",
            *_cells(host.prices),
            "" if Tier.ON_DEMAND in host.tiers else f"{' or '.join(host.tiers)} only",
        ]
        for host in entry.hosts
    ]
    memory = f", {entry.memory_gb} GB each" if entry.memory_gb else ""
    headers = ["REQUEST", "MACHINE", "CPUS", "RAM", *_PRICES, "SOLD AS"]
    title = f"{entry.accelerator}{memory}, in the cheapest region"
    return Table(headers, rows, title, optional=["SOLD AS", "RAM", "CPUS"])


def _regions(entry: Entry) -> Table:
    rows = [
        [a.region, a.city, *_cells(a.prices), " ".join(z.removeprefix(f"{a.region}-") for z in a.zones)]
        for a in entry.regions
    ]
    headers = ["REGION", "CITY", *_PRICES, "ZONES"]
    return Table(headers, rows, f"{entry.machine_type} by region", optional=["ZONES", "CITY"])


def _cells(prices: Prices) -> list[str]:
    figures = (prices.usd_per_hour, prices.spot_usd_per_hour, prices.flex_usd_per_hour)
    usual, spot, flex = ("-" if usd is None else format_usd(usd) for usd in figures)
    return [usual, f"{spot} live" if prices.spot_is_live else spot, flex]


def _source(entries: Sequence[Entry]) -> str:
    listed = [entry.accelerator for entry in entries if not entry.live]
    if len(listed) == len(entries):
        return "Zones are from the built-in table. Hunts ask the cloud instead."
    rest = "TPUs'" if all(map(catalog.find_tpu, listed)) else f"Those of {', '.join(listed)}"
    live = "Zones are live: those that the project can use."
    return f"{live} {rest} are from the built-in table." if listed else live
