"""What a hunt would try and what it could cost, before anything is created."""

from typing import TYPE_CHECKING

from hunter import catalog
from hunter.cli import views
from hunter.cli.output import Stream
from hunter.model import Offering, Request
from hunter.request import describe
from hunter.support.units import format_duration, format_price, format_usd, plural
from hunter.watch.reports.wording import if_hunter_dies

if TYPE_CHECKING:
    from hunter.service import Plan

ESTIMATES = f"Google's prices are estimates without disks: list prices of {catalog.PRICES_DATE}, unless live."


def show(stream: Stream, request: Request, plan: "Plan", worst_case_usd: float) -> None:
    name = f"{request.key}: " if request.key else ""
    stream.line((f"{name}{describe(request.public())}", "bold"))
    if plan.offerings:
        _offerings(stream, plan.offerings)
    reasons: dict[str, list[str]] = {}
    for skip in plan.skipped:
        reasons.setdefault(skip.reason, []).append(skip.place)
    for reason, places in reasons.items():
        stream.line(("Skipped ", "yellow"), f"{', '.join(places)}: {reason}")
    for note in plan.notes:
        stream.line(("Note: ", "yellow"), note)
    if plan.error:
        stream.line(("It would fail. ", "red"), plan.error)
    elif not plan.offerings:
        stream.line("Nothing matches just now, so the hunt would wait.")
    else:
        zones = plural(len({offering.zone for offering in plan.offerings}), "zone")
        stream.line(f"{plural(request.count, 'machine')} from {zones}: {cost(plan)}.")
        stream.line(f"Worst case, the duplicates in flight cost {format_usd(worst_case_usd)}.")
        stream.line(if_hunter_dies(plan.offerings))


def cost(plan: "Plan") -> str:
    count, low, high = plan.request.count, plan.usd_low, plan.usd_high
    if low is None:
        return "price unknown"
    if high is None:
        return f"{format_price(low * count)} or more, as some prices are unknown"
    run_for_s = plan.request.run_for_s
    whole = f"{format_usd(high * count * (run_for_s or 86400) / 3600)} "
    whole += f"for {format_duration(run_for_s)}" if run_for_s else "a day"
    return f"{format_price(low * count, high * count)}, at most {whole}"


def _offerings(stream: Stream, offerings: tuple[Offering, ...]) -> None:
    """One row for the zones of a region that offer the same at the same price."""
    groups: dict[tuple[str, str, str, str], list[str]] = {}
    for each in offerings:
        price = format_usd(each.usd_per_hour)
        if each.price_source == "live":
            price += " live"
        row = (each.region, views.accelerators(each), each.machine_type, price)
        groups.setdefault(row, []).append(each.zone.removeprefix(f"{each.region}-"))
    rows = ([*row, " ".join(zones)] for row, zones in groups.items())
    stream.table(["REGION", "GPU", "MACHINE", "PER HOUR", "ZONES"], rows)
