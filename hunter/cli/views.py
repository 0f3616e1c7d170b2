"""Machines and hunts, as a person reads them."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hunter.cli.output import Output, Stream
from hunter.cli.tables import Cell, when
from hunter.model import (
    HuntState,
    Offering,
    Outcome,
    Request,
    Resource,
    Sighting,
    Snapshot,
    Status,
    Tier,
    names_and_zones,
)
from hunter.request import describe
from hunter.support.units import format_duration, format_price, format_usd, plural
from hunter.watch.idle import stopping
from hunter.watch.reports.wording import if_hunter_dies

if TYPE_CHECKING:
    from hunter.service import Plan

OUTCOME_STYLES = {
    Outcome.PENDING: "cyan",
    Outcome.QUEUED: "cyan",
    Outcome.WITHDRAWN: "dim",
    Outcome.UNKNOWN: "yellow",
    Outcome.WON: "bold green",
    Outcome.DUPLICATE: "magenta",
    Outcome.STOCKOUT: "dim",
    Outcome.QUOTA: "yellow",
    Outcome.REJECTED: "red",
    Outcome.ERROR: "red",
}
_STATUS_STYLES = {
    Status.RUNNING: "green",
    Status.PREEMPTED: "red",
    Status.UNKNOWN: "yellow",
    "ready": "green",
    "booting": "cyan",
    "driver failed": "bold red",
}
_STATE_STYLES = {
    HuntState.HUNTING: "cyan",
    HuntState.MAINTAINING: "green",
    HuntState.WON: "green",
    HuntState.FAILED: "red",
}

Machine = Resource | Sighting


def accelerators(offering: Offering) -> str:
    if not offering.accelerator_count:
        return offering.machine_type
    count = f":{offering.accelerator_count}" if offering.accelerator_count != 1 else ""
    return f"{offering.accelerator}{count}{'' if offering.tier is Tier.ON_DEMAND else f' {offering.tier}'}"


def machine_table(
    stream: Stream, machines: Sequence[Machine], now: float, readiness: Mapping[str, str] | None = None
) -> None:
    """A machine's `readiness`, where it is known, says more than `running`."""

    def row(machine: Machine) -> list[Cell]:
        offering, running = machine.offering, machine.status is Status.RUNNING
        status = (readiness or {}).get(machine.name, machine.status)
        condition = machine.condition if isinstance(machine, Resource) else None
        return [
            machine.name,
            offering.zone,
            accelerators(offering),
            offering.machine_type,
            (f"{status}, {condition}", "yellow") if condition else (status, _STATUS_STYLES.get(status, "")),
            format_duration(now - machine.started_at) if running and machine.started_at else "",
            _time_left(machine, now),
            machine.owner,
            format_usd(offering.usd_per_hour),
        ]

    headers = ["NAME", "ZONE", "GPU", "MACHINE", "STATUS", "UP", "ENDS IN", "OWNER", "PER HOUR"]
    stream.table(headers, map(row, machines), optional=["MACHINE", "UP", "OWNER", "ENDS IN"])


def _time_left(machine: Machine, now: float) -> str:
    if not machine.expires_at:
        return ""
    left = format_duration(machine.expires_at - now)
    return f"{left}, deleted" if machine.expiry_action == "delete" else left


def login_lines(stream: Stream, machines: Sequence[Machine]) -> None:
    """Outside the table, so that none is ever wrapped."""
    for machine in machines:
        if machine.ssh and machine.status in (Status.RUNNING, Status.STARTING):
            stream.line((f"{machine.name}: ", "dim"), shlex.join(machine.ssh))


def stopping_lines(stream: Stream, machines: Sequence[Resource], now: float) -> None:
    for line in stopping.of_machines(machines, lambda at: f"at {when(at)}", now):
        stream.line(line)


def winner(out: Output, machine: Resource, *, brief: bool) -> None:
    """`brief` is for one of many."""
    offering = machine.offering
    facts = f"{offering.zone}, {accelerators(offering)}, {format_price(offering.usd_per_hour)}"
    label = ("Won (simulated) " if out.simulated else "Won ", "bold green")
    if machine.status not in (Status.RUNNING, Status.STARTING):  # found again by its key
        label = (f"{machine.status.capitalize()}{' (simulated)' if out.simulated else ''}: ", "yellow")
    if brief:
        out.result.line(label, (machine.name, "bold"), f"  {facts}")
        return
    out.result.line(label, (machine.name, "bold"))
    out.result.line(f"  {offering.machine_type} in {facts}")
    out.result.line(f"  {shlex.join(machine.ssh) or out.hint('ssh', machine.name)}")


def state(snapshot: Snapshot) -> Cell:
    if snapshot.orphaned or snapshot.abandoned:
        return "orphaned", "bold red"
    if snapshot.silent_s:
        return f"silent {format_duration(snapshot.silent_s)}", "bold red"
    return snapshot.hunt.state.replace("_", " "), _STATE_STYLES.get(snapshot.hunt.state, "yellow")


def elapsed(snapshot: Snapshot, now: float) -> str:
    return format_duration((snapshot.hunt.ended_at or now) - snapshot.hunt.created_at)


def in_flight(snapshot: Snapshot) -> str:
    return f"In flight, or not confirmed gone: {names_and_zones(snapshot.unsettled)}"


def trouble(snapshot: Snapshot) -> str | None:
    """Advice for a hunt that is paused, or whose process is dead or silent."""
    hunt = snapshot.hunt
    if snapshot.abandoned:
        return (
            f"The background process of {'job' if snapshot.items else 'hunt'} {hunt.id} has died. "
            f"`hunter attach {hunt.id}` goes on with it, and `hunter cancel {hunt.id}` ends it."
        )
    if snapshot.driven and not snapshot.silent_s:
        return None
    if snapshot.items and (snapshot.orphaned or hunt.state is HuntState.PAUSED):
        return (
            f"No process is following job {hunt.id}. `hunter attach {hunt.id}` takes it up, "
            f"and `hunter cancel {hunt.id}` ends it."
        )
    if snapshot.orphaned:
        return f"The process of hunt {hunt.id} has died. `hunter cleanup` deletes what it had in flight."
    if snapshot.silent_s:
        return (
            f"The process of hunt {hunt.id} lives, but has been silent for "
            f"{format_duration(snapshot.silent_s)}. Resume it (fg), or kill it and run `hunter cleanup`."
        )
    if hunt.state is HuntState.PAUSED:
        how = "Running it again with its key" if hunt.key else "The bot's next start"
        return f"Hunt {hunt.id} is paused. {how} resumes it, and `hunter cancel {hunt.id}` ends it."
    return None


def show(stream: Stream, request: Request, plan: "Plan", worst_case_usd: float) -> None:
    name = f"{request.key}: " if request.key else ""
    stream.line((f"{name}{describe(request.public())}", "bold"))
    if plan.offerings:
        _offerings(stream, plan.offerings)
    for reason, places in plan.skipped_by_reason.items():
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
        row = (each.region, accelerators(each), each.machine_type, price)
        groups.setdefault(row, []).append(each.zone.removeprefix(f"{each.region}-"))
    rows = ([*row, " ".join(zones)] for row, zones in groups.items())
    stream.table(["REGION", "GPU", "MACHINE", "PER HOUR", "ZONES"], rows)
