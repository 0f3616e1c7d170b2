"""`hunter idle`, and the idle part of `hunter cleanup`."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from hunter import webhook
from hunter.cli import documents, reports_csv, views
from hunter.cli.delete import see_gone
from hunter.cli.documents import Document
from hunter.cli.machines import Unmanaged
from hunter.cli.output import Stream
from hunter.cli.reports_csv import Csv
from hunter.cli.runner import Cli, command
from hunter.cli.tables import Cell, when
from hunter.model import Resource
from hunter.units import plural

if TYPE_CHECKING:
    from hunter.machines import Assessment, Review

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
    """Show whether each running machine is busy, idle or unknown, with the evidence and the cost."""
    from hunter.machines import wording

    hunter, out = cli.hunter, cli.out
    reports_csv.refuse_with_json(out, csv)
    url = webhook.url_from_environment() if notify else None
    if hunter.simulated:
        await _furnish_demo(cli)
    review = await hunter.idle.review(unmanaged=unmanaged)
    rows = [
        _document(each) for each in (*review.assessments, *review.others.strays, *review.others.unmanaged)
    ]
    out.document |= {
        "machines": rows,
        "stopped": [documents.machine(each) for found in review.findings for each in found.stopped],
        "doubtful": [documents.machine(each) for found in review.findings for each in found.doubtful],
        "problems": review.problems,
        "notified": False,
    }
    for problem in review.problems:
        out.warn(problem)
    if csv:
        reports_csv.write(out, _COLUMNS + _MORE_COLUMNS, rows)
    else:
        _show(cli, review)
    if url and (text := wording.report(review, hunter.clock.now(), hunter.config.idle)):
        await webhook.post(url, f"GPU Hunter{' (simulated)' if hunter.simulated else ''}\n{text}")
        out.document["notified"] = True
        out.notes.line("Posted to Slack.")
    elif url:
        out.notes.line("Nothing to fix, so nothing was posted.")


async def clean_up(cli: Cli, *, delete: bool, yes: bool) -> None:
    """Show the idle machines; with `delete`, ask, and delete those that are idle still."""
    from hunter.machines import wording

    hunter, out = cli.hunter, cli.out
    preview = await hunter.idle.preview()
    out.document |= {"idle": list(map(_document, preview.idle)), "spared": []}
    if not preview.idle:
        if delete:
            out.result.line("No machine is known to be idle, apart from any under `keep`.")
        return
    stream = out.preview if delete else out.result
    what, saving = plural(len(preview.idle), "idle machine"), wording.daily(preview.idle)
    _list(stream, preview.idle)
    if not delete:
        stream.line(f"To delete {what} and save {saving}: {out.hint('cleanup', '--idle')}")
        stream.line()
        return
    await cli.confirm(f"Delete {what}, disks included, and save {saving}?", yes=yes)
    cleaned = await hunter.idle.delete([each.machine.id for each in preview.idle], hunter.me)
    out.document["spared"] = [{"name": machine.name, "reason": why} for machine, why in cleaned.spared]
    for machine, why in cleaned.spared:
        out.result.line(f"Spared {machine.name}. {why}")
    await see_gone(cli, cleaned.doomed)


async def _furnish_demo(cli: Cli) -> None:
    """Once only, so that a newcomer who deletes the machine finds it gone."""
    from hunter.journal import memos

    hunter = cli.hunter
    if (await hunter.machines.list(check=False)).machines:
        return
    if await hunter.journal.write(memos.claim, "demo", "idle machine"):
        machine = await hunter.plant_idle_machine(hunter.me.name)
        cli.out.notes.line(f"The demo has added {machine.name}, to have something to show.")


def _document(assessment: "Assessment") -> Document:
    idle_s = assessment.idle_s
    amounts = {
        "idle_hours": None if idle_s is None else idle_s / 3600,
        "idle_usd": assessment.idle_usd,
        "usd_per_day": assessment.usd_per_day,
    }
    return documents.machine(assessment.machine) | {
        "managed": bool(assessment.machine.id),
        "use": assessment.use,
        "evidence": assessment.verdict.evidence,
        "idle_since": assessment.verdict.idle_since,
        **{name: None if amount is None else round(amount, 2) for name, amount in amounts.items()},
        "quiet_until": assessment.machine.quiet_until if assessment.kept else None,
    }


def _show(cli: Cli, review: "Review") -> None:
    from hunter.machines import wording

    out, stream, now = cli.out, cli.out.result, cli.hunter.clock.now()
    _list(stream, review.assessments)
    for found in review.findings:
        for machine in found.stopped:
            _entry(stream, machine, (machine.status, "yellow"), wording.stopped(machine, now))
        for resource in found.doubtful:
            _entry(stream, resource, ("doubtful", "yellow"), wording.DOUBTFUL)
    uses = [each.use.value for each in review.assessments]
    counts = ", ".join(f"{uses.count(use)} {use}" for use in _USE_STYLES if use in uses)
    label = "simulated machine" if out.simulated else "machine"
    stream.line(f"{plural(len(uses), label)} running: {counts}." if uses else f"No {label} is running.")
    if idle := [each for found in review.findings for each in found.idle]:
        name = idle[0].machine.name if len(idle) == 1 else "NAME"
        stream.line(f"To keep {'it' if len(idle) == 1 else 'one'}: {out.hint('keep', name, '2d')}")
        stream.line(f"To stop {'it' if len(idle) == 1 else 'one'}: {out.hint('stop', name)}")
        stream.line(f"To delete, and save {wording.daily(idle)}: {out.hint('cleanup', '--idle')}")
    for heading, others in (
        (wording.STRAYS, review.others.strays),
        (wording.UNMANAGED, review.others.unmanaged),
    ):
        if others:
            stream.line()
            stream.line((f"{heading}:", "bold"))
            _list(stream, others)


def _list(stream: Stream, assessments: Sequence["Assessment"]) -> None:
    from hunter.machines import wording

    order = list(_USE_STYLES)
    for each in sorted(assessments, key=lambda each: (order.index(each.use), -(each.usd_per_day or 0))):
        kept = f" Kept until {when(each.machine.quiet_until)}." if each.kept else ""
        _entry(stream, each.machine, (each.use, _USE_STYLES[each.use]), wording.use(each) + kept)


def _entry(stream: Stream, machine: Resource, state: Cell, text: str) -> None:
    facts = filter(None, (views.accelerators(machine.offering), machine.offering.zone, machine.owner))
    stream.line((machine.name, "bold"), "  ", state, "  ", "  ".join(facts))
    width = max(20, stream.console.width - 2) if stream.file.isatty() else len(text)
    for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False):
        stream.line(f"  {line}")
