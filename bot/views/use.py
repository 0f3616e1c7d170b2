"""How machines are used: the answers to `idle` and `cleanup`, and the rows that reminders share with them."""

from collections.abc import Callable, Sequence

from bot.views import machines
from bot.views.blocks import (
    Block,
    Message,
    Pages,
    Press,
    actions,
    button,
    context,
    divider,
    footnote,
    handle,
    say,
    section,
)
from bot.views.text import code, dotted, escape, lines, when, who
from hunter.model import Resource, Sighting
from hunter.support.units import format_duration, plural, some_of
from hunter.watch.idle import wording
from hunter.watch.idle.findings import Assessment, Cleaned, Findings, Preview, Review, idle_first
from hunter.watch.idle.judge import Use

CLEANED_AT_ONCE = 25  # what is deleted must all have been shown, in one message


def title(machine: Resource, reader: str) -> str:
    whose = who(machine.owner) if machine.owner not in (reader, "") else None
    return dotted(f"*{code(machine.name)}*", whose, machines.facts(machine.offering))


def buttons(machine: Resource, keep_s: float) -> Block:
    return machines.buttons(machine, button(f"Keep {format_duration(keep_s)}", Press.KEEP, handle(machine)))


def row(each: Assessment, reader: str, *, as_idle: bool = False) -> list[Block]:
    quiet = f"Kept until {when(each.machine.quiet_until or 0)}." if each.kept else None
    stops = machines.when_it_stops(each.machine, each.at)
    if as_idle or each.use is Use.IDLE:
        text = lines(title(each.machine, reader), escape(wording.idleness(each)), quiet, stops)
        return [divider(), section(text), footnote(each.verdict.evidence)]
    return [divider(), section(lines(title(each.machine, reader), quiet, stops)), footnote(wording.use(each))]


def stopped_and_doubtful(
    findings: Findings, reader: str, now: float, keep_s: float
) -> list[tuple[Resource, list[Block]]]:
    """Each with its row, of which the last block holds the buttons."""
    entries = [(m, wording.stopped(m, now), buttons(m, keep_s)) for m in findings.stopped]
    for resource in findings.doubtful:
        adopt = f" An admin adopts it with: hunter adopt {resource.name}" if resource.doubtful else ""
        entries.append((resource, wording.unsettled(resource) + adopt, machines.buttons(resource)))
    return [(m, [divider(), section(title(m, reader)), footnote(note), last]) for m, note, last in entries]


def idle(
    review: Review, reader: str, may_act: Callable[[Resource], bool], now: float, keep_s: float
) -> Pages:
    rows = [
        row(each, reader) + ([buttons(each.machine, keep_s)] if may_act(each.machine) else [])
        for each in idle_first(review.assessments)
    ]
    rows += [
        blocks if may_act(machine) else blocks[:-1]
        for findings in review.findings
        for machine, blocks in stopped_and_doubtful(findings, reader, now, keep_s)
    ]
    for heading, group in (
        (wording.STRAYS, review.others.strays),
        (wording.UNMANAGED, review.others.unmanaged),
    ):
        if group:
            first, *rest = [row(each, reader) for each in idle_first(group)]
            rows += [[section(f"*{heading}*"), *first], *rest]
    wasted = [each for each in review.assessments if each.use is Use.IDLE]
    headline = dotted(
        f"*{len(wasted)} of {plural(len(review.assessments), 'running machine')} idle*",
        wording.daily(wasted) if wasted else None,
    )
    return Pages(
        headline if review.assessments else "No running machines.", rows, machines.unchecked(review.problems)
    )


def cleanup(preview: Preview, strays: Sequence[Sighting], reader: str, token: str, command: str) -> Message:
    shown, last = preview.idle[:CLEANED_AT_ONCE], machines.unchecked(preview.problems)
    last[:0] = [section(escape(line)) for line in wording.left_out(preview)]
    if strays:
        names = some_of([f"{code(stray.name)} ({escape(stray.offering.zone)})" for stray in strays], 20)
        advice = f"They may be someone's. `{command} delete NAME` deletes one."
        last.insert(0, section(lines(f"*{wording.STRAYS}:* {names}", advice)))
    if not shown:
        return say("Nothing to clean up.", *last)
    count, later = plural(len(shown), "idle machine"), len(preview.idle) - len(shown)
    return say(
        f"*Deleting {count} would save {wording.daily(shown)}.*",
        *(section(lines(title(each.machine, reader), escape(wording.use(each)))) for each in shown),
        context(
            "Disks go too, for good. A machine that has turned busy since is spared."
            + (f" Run this again for {later} more." if later else "")
        ),
        actions(button(f"Delete {count}", Press.CLEAN_UP, token, "danger"), machines.dismiss()),
        *last,
    )


def cleaned(result: Cleaned, verb: str) -> Message:
    names = some_of([code(machine.name) for machine in result.doomed], CLEANED_AT_ONCE)
    spared = (footnote(f"Spared {machine.name}. {reason}") for machine, reason in result.spared)
    return say(f"{verb} {names}." if names else "Nothing was deleted.", *spared)
