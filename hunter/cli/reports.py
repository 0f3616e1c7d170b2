"""The reports: `cost`, `quota` and `stats` on what has happened, and `gpus` and `offers` on what there is."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from hunter import catalog
from hunter.cli.documents import Document
from hunter.cli.options import Csv, Gpu, Since, targets
from hunter.cli.output import Output
from hunter.cli.runner import Cli, command
from hunter.errors import UsageError
from hunter.support.text import printable, quote
from hunter.support.units import find_duration, parse_duration, plural, with_periods_in_figures

if TYPE_CHECKING:
    from hunter.watch.reports.cost import Spend
    from hunter.watch.reports.stats import HitRate
    from hunter.watch.reports.tables import Page, Style

_COST = ("owner", "accelerator", "hours", "unpriced_hours", "usd", "idle_usd", "duplicates_usd", "disks_usd")
_QUOTA = ("accelerator", "place", "metric", "spot", "limit", "usage", "free", "held_by")
_STATS = ("by", "accelerator", "zone", "hour", "tries", "hits", "hit_rate", "wait_s")
_FORMULA_SIGNS = ("=", "+", "-", "@")


@command
async def cost(
    cli: Cli,
    since: Annotated[
        str | None, typer.Option(metavar="DURATION|DATE", help="How far back to look (7d), or 2026-12-01.")
    ] = None,
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="One calendar month, or this or last.")
    ] = None,
    owner: Annotated[str | None, typer.Option(metavar="WHO", help="Only this owner's.")] = None,
    csv: Csv = False,
) -> None:
    """Estimate the spend by owner and GPU, and how much was waste."""
    from hunter.watch.reports import tables

    out, reports = cli.out, cli.hunter.reports
    if since is not None and month is not None:
        raise UsageError("Give --since or --month, not both.")
    since = "7d" if since is None else since
    period = reports.since(since) if month is None else reports.month(month)
    refuse_csv_with_json(out, csv)
    report = await reports.cost(period, owner)
    rows = [_spend(row) for row in report.rows]
    out.document.update(since=report.since, until=report.until, rows=rows, total=_spend(report.total))
    out.problems(report.problems)
    if csv:
        write_csv(out, _COST, rows)
    else:
        _show_page(out, tables.cost(report, _style_of(out)))


def _spend(spend: "Spend") -> Document:
    row = {name: _rounded(value) for name, value in asdict(spend).items() if value != ""}
    if spend.hours and spend.unpriced_hours == spend.hours:  # its disks alone would pass for its price
        row |= dict.fromkeys(("usd", "idle_usd", "duplicates_usd"))
    return row


@command
async def quota(cli: Cli, gpu: Gpu = None, csv: Csv = False) -> None:
    """Show the headroom in each GPU quota, and who holds the rest."""
    from hunter.watch.reports import tables
    from hunter.watch.reports.quota import holders

    out = cli.out
    refuse_csv_with_json(out, csv)
    report = await cli.hunter.reports.quota(gpu)
    out.document["quotas"] = [asdict(row) | {"free": row.free, "other": row.other} for row in report.rows]
    out.problems(report.problems)
    if csv:
        rows = [asdict(row) | {"free": row.free, "held_by": holders(row, None)} for row in report.rows]
        write_csv(out, _QUOTA, rows)
    else:
        _show_page(out, tables.quota(report, _style_of(out), in_full=bool(gpu)))


@command
async def stats(cli: Cli, gpu: Gpu = None, since: Since = "30d", csv: Csv = False) -> None:
    """Show the odds of a GPU, and the waits, by zone and hour."""
    from hunter.watch.reports import tables

    if gpu and (period := find_duration(with_periods_in_figures(gpu))):
        raise UsageError(f"{quote(gpu)} is a period, not a GPU. Write --since {period}.")
    out, period_s = cli.out, parse_duration(since)
    refuse_csv_with_json(out, csv)
    report = await cli.hunter.reports.stats(period_s, gpu)
    parts = {
        "gpu": [_odds(odds, accelerator=name) for name, odds in report.by_gpu.items()],
        "zone": [_odds(odds, accelerator=name, zone=zone) for (name, zone), odds in report.by_zone.items()],
        "hour": [_odds(odds, accelerator=name, hour=hour) for (name, hour), odds in report.by_hour.items()],
    }
    out.document |= {"since": report.since, "timezone": report.timezone}
    out.document |= {f"by_{by}": rows for by, rows in parts.items()}
    if csv:
        write_csv(out, _STATS, (row | {"by": by} for by, rows in parts.items() for row in rows))
    else:
        _show_page(out, tables.stats(report, period_s, _style_of(out), in_full=bool(gpu)))


def _odds(odds: "HitRate", **where: object) -> Document:
    rate, wait_s = _rounded(odds.hit_rate), _rounded(odds.wait_s)
    return where | {"tries": odds.tries, "hits": odds.hits, "hit_rate": rate, "wait_s": wait_s}


def _rounded(value: object) -> object:
    return round(value, 4) if isinstance(value, float) else value


def _style_of(out: Output) -> "Style":
    from hunter.watch.reports.tables import Style

    return Style(person=str, command=out.hint)


def _show_page(out: Output, page: "Page") -> None:
    stream = out.result
    stream.line(("Simulated. " if out.simulated else "", "magenta"), (page.title, "bold"))
    for table in page.tables:
        stream.line()
        if table.title:
            stream.line((table.title, "bold"))
        stream.table(table.headers, table.rows, optional=table.optional)
    stream.line()
    for note in page.notes:
        stream.line((note, "dim"))


def refuse_csv_with_json(out: Output, as_csv: bool) -> None:
    if as_csv and out.as_json:
        raise UsageError("Give --csv or --json, not both.")


def write_csv(out: Output, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """The last column says whether the figures are simulated. What is unknown is left empty."""
    text, simulated = io.StringIO(), _cell(bool(out.simulated))
    # Some locales' spreadsheets split at `;`, which quotes prevent.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    text.write(",".join([*columns, "simulated"]) + "\n")
    for row in rows:
        writer.writerow([*(_cell(row.get(column)) for column in columns), simulated])
    out.stdout.file.write(text.getvalue())


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) else text


@command
async def gpus(
    cli: Cli,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="ACCELERATOR|PLACE", help="As in l4:2 europe.", autocompletion=targets),
    ] = None,
) -> None:
    """Show accelerators, their zones and estimated prices."""
    from hunter.service import catalog_page

    out, found = cli.out, await cli.hunter.catalog.lookup(" ".join(words or ()))
    out.document |= {"prices_date": catalog.PRICES_DATE, "gpus": [asdict(each) for each in found.entries]}
    _show_page(out, catalog_page.page(found, _style_of(out)))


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
