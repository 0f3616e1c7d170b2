"""`cost`, `quota` and `stats`."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from hunter.cli import reports_csv
from hunter.cli.documents import Document
from hunter.cli.output import Output, Stream
from hunter.cli.reports_csv import Csv
from hunter.cli.runner import Cli, command
from hunter.cli.tables import Cell
from hunter.units import format_duration, parse_duration, plural

if TYPE_CHECKING:
    from hunter.machines import Cost, Headroom, Odds, Spend, Stats

Since = Annotated[str, typer.Option(metavar="DURATION", help="How far back to look.")]
Gpu = Annotated[str | None, typer.Argument(metavar="GPU", help="Only this accelerator, in full.")]

_COST_COLUMNS = ("owner", "accelerator", "hours", "unpriced_hours", "usd", "idle_usd", "duplicates_usd")
_QUOTA_COLUMNS = ("accelerator", "place", "metric", "spot", "limit", "usage", "free", "held_by")
_STATS_COLUMNS = ("by", "accelerator", "zone", "hour", "tries", "hits", "hit_rate", "wait_s")
_BEST_ZONES = 8
_BAR = 10


@command
async def cost(
    cli: Cli,
    since: Since = "7d",
    owner: Annotated[str | None, typer.Option(metavar="WHO", help="Only this owner's.")] = None,
    csv: Csv = False,
) -> None:
    """Estimate the spend by owner and GPU, with the idle and duplicates' shares."""
    out, period_s = cli.out, parse_duration(since)
    reports_csv.refuse_with_json(out, csv)
    report = await cli.hunter.reports.cost(period_s, owner)
    rows = [_spend(row) for row in report.rows]
    out.document |= {
        "since": report.since,
        "until": report.until,
        "rows": rows,
        "total": _spend(report.total),
    }
    out.document["problems"] = report.problems
    for problem in report.problems:
        out.warn(problem)
    if csv:
        reports_csv.write(out, _COST_COLUMNS, rows)
    elif rows:
        _show_cost(out, report, format_duration(period_s))
    else:
        out.result.line(f"Nothing ran in the last {format_duration(period_s)}.")


def _show_cost(out: Output, report: "Cost", period: str) -> None:
    from hunter.machines.wording import spent

    _spend_table(out.result, report.by_owner)
    _spend_table(out.result, report.by_gpu)
    label = "Simulated spend" if out.simulated else "Spend"
    out.result.line((f"{label} in the last {period}: {spent(report.total)}.", "bold"))
    if hours := report.total.unpriced_hours:
        out.result.line(f"{hours:,.1f} machine-hours have no known price. [prices] can set one.")
    out.result.line(("An estimate at list prices, without disks, network or discounts.", "dim"))


def _spend(spend: "Spend") -> Document:
    row = {name: round(v, 4) if isinstance(v, float) else v for name, v in asdict(spend).items() if v != ""}
    if spend.hours and spend.unpriced_hours == spend.hours:
        row |= dict.fromkeys(("usd", "idle_usd", "duplicates_usd"))
    return row


def _spend_table(stream: Stream, rows: Sequence["Spend"]) -> None:
    from hunter.machines.wording import share, spent

    stream.table(
        ["OWNER", "GPU", "HOURS", "SPEND", "IDLE", "DUPLICATES"],
        (
            [
                r.owner,
                r.accelerator,
                f"{r.hours:,.1f}",
                spent(r),
                share(r.idle_share),
                share(r.duplicates_share),
            ]
            for r in rows
        ),
    )
    stream.line()


@command
async def quota(cli: Cli, gpu: Gpu = None, csv: Csv = False) -> None:
    """Show the headroom in each GPU quota, and who holds the rest."""
    from hunter.machines.wording import holders

    out = cli.out
    reports_csv.refuse_with_json(out, csv)
    report = await cli.hunter.reports.quota(gpu)
    rows = [asdict(row) | {"free": row.free, "other": row.other} for row in report.rows]
    out.document |= {"quotas": rows, "problems": report.problems}
    for problem in report.problems:
        out.warn(problem)
    if csv:
        held = ({"held_by": holders(row, most=None)} for row in report.rows)
        reports_csv.write(out, _QUOTA_COLUMNS, (a | b for a, b in zip(rows, held, strict=True)))
    else:
        _show_quotas(out, report.rows, in_full=bool(gpu))


def _show_quotas(out: Output, rows: Sequence["Headroom"], *, in_full: bool) -> None:
    from hunter.machines.wording import holders

    lines: list[list[Cell]] = []
    for name, group in groupby(rows, _quota_name):
        same_gpu = list(group)
        listed = [row for row in same_gpu if in_full or row.usage]
        lines += [
            [name, row.place, (f"{row.free:g}", "" if row.free else "red"), f"{row.limit:g}", holders(row)]
            for row in listed
        ]
        if unused := [row for row in same_gpu if row not in listed]:
            lines.append(_unused(name, unused, more=bool(listed)))
    if lines:
        out.result.table(["GPU", "WHERE", "FREE", "LIMIT", "HELD BY"], lines)
    else:
        out.result.line("No such quota above zero could be read.")
    if len(lines) < len(rows):
        out.result.line(f"For one GPU's every region: {out.hint('quota', 'GPU')}")
    out.result.line(("Quotas of TPUs and the newest GPUs show only in the cloud's console.", "dim"))


def _quota_name(row: "Headroom") -> str:
    return f"{row.accelerator or 'all'}{' spot' if row.spot else ''}"


def _unused(name: str, rows: Sequence["Headroom"], *, more: bool) -> list[Cell]:
    low, high = min(row.limit for row in rows), max(row.limit for row in rows)
    limits = f"{low:g}" if low == high else f"{low:g} to {high:g}"
    if len(rows) == 1:
        return [name, rows[0].place, limits, limits, ""]
    return [name, plural(len(rows), "other region" if more else "region"), "all", limits, ""]


@command
async def stats(cli: Cli, gpu: Gpu = None, since: Since = "30d", csv: Csv = False) -> None:
    """Show how often attempts found a GPU, and the waits, by zone and hour of day."""
    out, period_s = cli.out, parse_duration(since)
    reports_csv.refuse_with_json(out, csv)
    report = await cli.hunter.reports.stats(period_s, gpu)
    parts = {
        "gpu": [{"accelerator": name} | _odds(odds) for name, odds in report.by_gpu.items()],
        "zone": [
            {"accelerator": n, "zone": zone} | _odds(odds) for (n, zone), odds in report.by_zone.items()
        ],
        "hour": [
            {"accelerator": n, "hour": hour} | _odds(odds) for (n, hour), odds in report.by_hour.items()
        ],
    }
    out.document |= {"since": report.since, "timezone": report.timezone}
    out.document |= {f"by_{by}": rows for by, rows in parts.items()}
    if csv:
        reports_csv.write(out, _STATS_COLUMNS, (row | {"by": by} for by in parts for row in parts[by]))
    elif report.by_gpu:
        for name in report.by_gpu:
            _show_odds(cli, report, name, in_full=bool(gpu))
        out.result.line(("Hit rate: · none, ░ under 25%, ▒ under 50%, ▓ under 75%, █ more.", "dim"))
        out.result.line(("A wait is the median time from asking to the first machine.", "dim"))
    else:
        out.result.line(f"No attempts in the last {format_duration(period_s)}.")


def _odds(odds: "Odds") -> Document:
    rate, wait_s = (None if value is None else round(value, 4) for value in (odds.hit_rate, odds.wait_s))
    return {"tries": odds.tries, "hits": odds.hits, "hit_rate": rate, "wait_s": wait_s}


def _show_odds(cli: Cli, report: "Stats", name: str, *, in_full: bool) -> None:
    from hunter.machines.wording import shade, share

    stream, overall = cli.out.result, report.by_gpu[name]
    wait = "" if overall.wait_s is None else f", waiting {format_duration(overall.wait_s)}"
    hits = f"{plural(overall.hits, 'hit')} in {plural(overall.tries, 'attempt')}"
    stream.line((name, "bold"), f": {hits} ({share(overall.hit_rate)}){wait}")
    zones = [(zone, odds) for (gpu, zone), odds in report.by_zone.items() if gpu == name]
    _odds_table(stream, "ZONE", zones if in_full else zones[:_BEST_ZONES])
    if not in_full and len(zones) > _BEST_ZONES:
        stream.line(f"{plural(len(zones) - _BEST_ZONES, 'more zone')}: {cli.out.hint('stats', name)}")
    hours = {hour: odds for (gpu, hour), odds in report.by_hour.items() if gpu == name}
    if in_full:
        _odds_table(stream, f"HOUR ({report.timezone})", [(f"{h:02}:00", odds) for h, odds in hours.items()])
    else:
        stream.line(("".join(f"{hour:<6}" for hour in range(0, 24, 3)) + f"h, {report.timezone}", "bold"))
        stream.line(
            ("".join(shade(hours[h].hit_rate if h in hours else None) * 2 for h in range(24)), "green")
        )
    stream.line()


def _odds_table(stream: Stream, header: str, rows: Sequence[tuple[str, "Odds"]]) -> None:
    from hunter.machines.wording import shade, share

    def row(label: str, odds: "Odds") -> list[Cell]:
        bar = shade(odds.hit_rate) * max(1, round((odds.hit_rate or 0) * _BAR))
        wait = "" if odds.wait_s is None else format_duration(odds.wait_s)
        return [label, str(odds.tries), str(odds.hits), wait, share(odds.hit_rate), (bar, "green")]

    stream.table([header, "TRIES", "HITS", "WAIT", "RATE", ""], (row(*each) for each in rows))
