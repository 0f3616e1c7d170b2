"""Plain sentences about how machines are used, the same in every front end."""

from collections.abc import Callable, Sequence

from hunter.config.schema import IdleConfig
from hunter.model import Resource, ResourceState, Status
from hunter.support.units import format_duration, format_usd, some_of
from hunter.watch.idle.findings import Assessment, Preview, Review, idle_first, needs_attention
from hunter.watch.idle.judge import Use

_MOST_LINES = 15  # under one heading of a report
DOUBTFUL = "It came up after its hunt was lost, and may be in use. Adopt it or delete it."
STRAYS = "Strays, made by another hunter or a lost journal"
UNMANAGED = "GPU machines made without the hunter"


def idleness(assessment: Assessment) -> str:
    """`Idle for 1d2h: $22.10 so far, $20.40 a day.`"""
    spell = f"Idle for {format_duration(assessment.idle_s or 0)}"
    if assessment.usd_per_day is None:
        return f"{spell}; its price is unknown."
    return f"{spell}: {format_usd(assessment.idle_usd)} so far, {format_usd(assessment.usd_per_day)} a day."


def use(assessment: Assessment) -> str:
    """Any machine's state and cost, then the evidence."""
    if assessment.machine.status is not Status.RUNNING:
        return stopped(assessment.machine, assessment.at)
    if assessment.use is Use.IDLE:
        return f"{idleness(assessment)} {assessment.verdict.evidence}"
    state = "Busy" if assessment.use is Use.BUSY else "Use unknown"
    running = f"running for {format_duration(assessment.running_s)} at {daily([assessment])}"
    return f"{state}, {running}. {assessment.verdict.evidence}"


def stopped(machine: Resource, now: float) -> str:
    since = f" for {format_duration(now - machine.stopped_at)}" if machine.stopped_at else ""
    disks = f"{machine.disk_gb} GB of disk" if machine.disk_gb else "its disks"
    text = f"{machine.status.capitalize()}{since}, and still paying for {disks}. {switched_off(machine)}"
    return text.strip()


def after_stop(machine: Resource) -> str:
    """What is left of a machine that has stopped."""
    if machine.offering.local_ssd:
        return "Its boot disk is whole, but everything on its local SSD is lost."
    return "Its disk is whole."


def switched_off(machine: Resource) -> str:
    """Why the machine switched itself off. Empty if it did not."""
    reasons = {"idle": "as it was idle (--idle-stop)", "unclaimed": "as it was never marked as handed over"}
    return f"It switched itself off, {reasons[machine.why_off]}." if machine.why_off else ""


def note(resource: Resource, when: Callable[[float], str]) -> str:
    """What a list should say of it besides its state. Mostly nothing."""
    if resource.condition:
        return unsettled(resource)
    if resource.why_off and resource.stopped_at:
        return f"{switched_off(resource).removesuffix('.')}, at {when(resource.stopped_at)}."
    return resource.problem or switched_off(resource)


def unsettled(resource: Resource) -> str:
    """Why something that may be billing is not a machine, and what to do about it."""
    if resource.doubtful:
        return DOUBTFUL
    if resource.state is ResourceState.SURPLUS:
        return resource.problem or "It is not yet confirmed gone."
    if resource.is_temporary:
        return (
            resource.problem
            or "It goes once a disk has been moved or read. If that has died: `hunter cleanup`."
        )
    return resource.problem or "Its hunt has not kept or deleted it yet. If that has died: `hunter cleanup`."


def daily(assessments: Sequence[Assessment]) -> str:
    """What these cost together: `$40.80 a day`."""
    priced = [each.usd_per_day for each in assessments if each.usd_per_day is not None]
    if not priced:
        return "an unknown price"
    total = f"{format_usd(sum(priced))} a day"
    return total if len(priced) == len(assessments) else f"over {total}"


def left_out(preview: Preview) -> list[str]:
    """The machines that a clean-up passes over though they are not known to be busy."""
    reasons = {Use.IDLE: "idle but under `keep`", Use.UNKNOWN: "of unknown use"}
    return [
        f"Left out, as {why}: {some_of((each.machine.name for each in group), 8)}, at {daily(group)}."
        for kind, why in reasons.items()
        if (group := [each for each in preview.left_out if each.use is kind])
    ]


def report(review: Review, now: float, config: IdleConfig) -> str:
    """Everyone's reminders and the digest as one text. Empty if there is nothing to fix."""
    if not (review.findings or needs_attention(review.others, config)):
        return ""
    lines = []
    for found in review.findings:
        entries = [(each.machine, use(each)) for each in (*found.idle, *found.unknown)]
        entries += [(machine, stopped(machine, now)) for machine in found.stopped]
        entries += [(resource, unsettled(resource)) for resource in found.doubtful]
        lines += _section(f"For {found.owner}", entries)
    for heading, others in ((STRAYS, review.others.strays), (UNMANAGED, review.others.unmanaged)):
        if others:
            lines += _section(heading, [(each.machine, use(each)) for each in idle_first(others)])
    if idle := [each for found in review.findings for each in found.idle]:
        lines.append(f"`hunter cleanup --idle` would save {daily(idle)}. `hunter keep NAME 2d` silences one.")
    return "\n".join([*lines, *review.problems[:_MOST_LINES]])


def _section(heading: str, entries: Sequence[tuple[Resource, str]]) -> list[str]:
    lines = [f"{heading}:"]
    for machine, text in entries[:_MOST_LINES]:
        gpus = f"{machine.offering.accelerator}:{machine.offering.accelerator_count}"
        lines.append(f"• {machine.name} ({gpus} in {machine.offering.zone}): {text}")
    if len(entries) > _MOST_LINES:
        lines.append(f"• and {len(entries) - _MOST_LINES} more")
    return lines
