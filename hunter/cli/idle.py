"""`hunter idle`."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from hunter import clouds
from hunter.cli import documents, views
from hunter.cli.options import Csv, Unmanaged
from hunter.cli.output import Stream
from hunter.cli.reports import refuse_csv_with_json, write_csv
from hunter.cli.runner import Cli, command
from hunter.cli.tables import Cell, when
from hunter.model import Resource
from hunter.support import webhook
from hunter.support.units import plural

if TYPE_CHECKING:
    from hunter.watch.idle.findings import Assessment, Review

_USE_STYLES = {"idle": "bold red", "unknown": "yellow", "busy": "green"}  # in the order shown
_COLUMNS = ("name", "zone", "accelerator", "accelerator_count", "owner", "managed", "status", "use")
_MORE_COLUMNS = ("idle_hours", "idle_usd", "usd_per_day", "evidence")


@command
async def idle(
    cli: Cli,
    unmanaged: Unmanaged = False,
    notify: Annotated[
        bool, typer.Option("--notify", help="Post what there is to fix to SLACK_WEBHOOK_URL.")
    ] = False,
    csv: Csv = False,
) -> None:
    """Show which machines are idle, with the evidence and the cost."""
    from hunter.watch.idle import wording

    hunter, out = cli.hunter, cli.out
    refuse_csv_with_json(out, csv)
    url = webhook.url_from_environment() if notify else None
    if hunter.simulated:
        await _add_demo_machine(cli)
    review = await hunter.idle.review(unmanaged=unmanaged)
    rows = [
        documents.assessment(each)
        for each in (*review.assessments, *review.others.strays, *review.others.unmanaged)
    ]
    out.document |= {
        "machines": rows,
        "stopped": [documents.machine(each) for found in review.findings for each in found.stopped],
        "doubtful": [documents.machine(each) for found in review.findings for each in found.doubtful],
        "notified": False,
    }
    out.problems(review.problems)
    if csv:
        write_csv(out, _COLUMNS + _MORE_COLUMNS, rows)
    else:
        _show(cli, review)
    if url and (text := wording.report(review, hunter.clock.now(), hunter.config.idle)):
        await webhook.post(url, f"GPU Hunter{' (simulated)' if hunter.simulated else ''}\n{text}")
        out.document["notified"] = True
        out.notes.line("Posted to Slack.")
    elif url:
        out.notes.line("Nothing to fix, so nothing was posted.")


async def _add_demo_machine(cli: Cli) -> None:
    hunter = cli.hunter
    if (await hunter.machines.list(check=False)).machines:
        return
    if machine := await hunter.plant_idle_machine(hunter.me.name):
        cli.out.notes.line(f"The demo has added {machine.name}, to have something to show.")


def _show(cli: Cli, review: "Review") -> None:
    from hunter.watch.idle import wording

    out, stream, now = cli.out, cli.out.result, cli.hunter.clock.now()
    show_use(stream, review.assessments)
    for found in review.findings:
        for machine in found.stopped:
            _entry(stream, machine, (machine.status, "yellow"), wording.stopped(machine, now))
        for resource in found.doubtful:
            _entry(stream, resource, (resource.condition or "", "yellow"), wording.unsettled(resource))
    uses = [each.use.value for each in review.assessments]
    counts = ", ".join(f"{uses.count(use)} {use}" for use in _USE_STYLES if use in uses)
    label = "simulated machine" if out.simulated else "machine"
    stream.line(f"{plural(len(uses), label)} running: {counts}." if uses else f"No {label} is running.")
    if idle := [each for found in review.findings for each in found.idle]:
        name = idle[0].machine.name if len(idle) == 1 else "NAME"
        stream.line(f"To keep {'it' if len(idle) == 1 else 'one'}: {out.hint('keep', name, '2d')}")
        if not all(clouds.why_not_stop(each.machine) for each in idle):
            stream.line(f"To stop {'it' if len(idle) == 1 else 'one'}: {out.hint('stop', name)}")
        stream.line(f"To delete, and save {wording.daily(idle)}: {out.hint('cleanup', '--idle')}")
    groups = {wording.STRAYS: review.others.strays, wording.UNMANAGED: review.others.unmanaged}
    for heading, others in groups.items():
        if others:
            stream.line()
            stream.line((f"{heading}:", "bold"))
            show_use(stream, others)


def show_use(stream: Stream, assessments: Sequence["Assessment"]) -> None:
    from hunter.watch.idle import findings, stopping, wording

    for each in findings.idle_first(assessments):
        kept = f" Kept until {when(each.machine.quiet_until)}." if each.kept else ""
        stops = stopping.of_machine(each.machine, lambda at: f"at {when(at)}", each.at)
        text = f"{wording.use(each)}{kept} {stops}".strip()
        _entry(stream, each.machine, (each.use, _USE_STYLES[each.use]), text)


def _entry(stream: Stream, machine: Resource, state: Cell, text: str) -> None:
    facts = filter(None, (views.accelerators(machine.offering), machine.offering.zone, machine.owner))
    stream.line((machine.name, "bold"), "  ", state, "  ", "  ".join(facts))
    width = max(20, stream.console.width - 2) if stream.file.isatty() else len(text)
    for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False):
        stream.line(f"  {line}")
