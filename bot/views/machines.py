"""A machine: its line in a list, its buttons, and the questions that come before harm."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bot.views.blocks import (
    Block,
    Message,
    Pages,
    Press,
    actions,
    asking_first,
    button,
    context,
    divider,
    footnote,
    handle,
    say,
    section,
    verbatim,
)
from bot.views.text import code, code_block, dotted, escape, lines, when, who
from hunter import clouds
from hunter.config import Config
from hunter.model import Action, Offering, Resource, ResourceState, Sighting, Snapshot, Status, Tier
from hunter.support.units import format_price
from hunter.watch.idle import stopping
from hunter.watch.idle.assessing import Readiness
from hunter.watch.idle.wording import unsettled
from hunter.watch.reports import wording

BootStates = Mapping[str, str]  # by machine name: booting, ready or driver failed
_BLOCK_ID = re.compile(r"([0-9]+-[0-9a-f]+)(?:-note)?")


def hardware(offering: Offering) -> str:
    if offering.accelerator.startswith("tpu-"):
        return escape(offering.accelerator)
    if not offering.accelerator_count:
        return escape(offering.machine_type)
    return escape(f"{offering.accelerator_count}x {offering.accelerator.upper()} ({offering.machine_type})")


def facts(offering: Offering) -> str:
    tier = None if offering.tier is Tier.ON_DEMAND else offering.tier.value
    return dotted(hardware(offering), escape(offering.zone), tier, format_price(offering.usd_per_hour))


def state(machine: Resource, boots: BootStates) -> str:
    word = boots.get(machine.name, machine.status) if machine.status is Status.RUNNING else machine.status
    if machine.condition:
        return f"⚠️ {word}, {machine.condition}"
    if machine.why_off:
        at = f" {when(machine.stopped_at)}" if machine.stopped_at else ""
        return f"switched itself off{at} ({machine.why_off})"
    return f"⚠️ {word}" if word == Readiness.DRIVER_FAILED else str(word)


def as_asked(machine: Resource, under_way: Sequence[Snapshot]) -> Resource:
    """The cloud says `stopped` all the while that a hunt tries to start it, and is late to say `stopping`."""
    if machine.status.down and any(snapshot.hunt.starts == machine.id for snapshot in under_way):
        return replace(machine, status=Status.STARTING, ssh=())
    if machine.status is Status.RUNNING and machine.parked and not machine.problem:
        return replace(machine, status=Status.STOPPING, ssh=())
    return machine


def when_it_stops(machine: Resource, now: float) -> str:
    return stopping.of_machine(machine, when, now)


def ssh_line(machine: Resource) -> str | None:
    return code_block(shlex.join(machine.ssh)) if machine.ssh and not machine.status.down else None


def ssh_shows_address(machine: Resource) -> bool:
    """Plain `ssh` names the host; `gcloud` looks it up by the machine's name."""
    return machine.ssh[:1] == ("ssh",)


def hourly_cost(machines: Sequence[Resource]) -> str:
    return wording.hourly_cost(machines, per_day=True)


def stop_warning(machine: Resource) -> str:
    ssd = " Everything on its local SSD is lost." if machine.offering.local_ssd else ""
    return (
        f"{machine.name} keeps its disk, which is still billed. Its GPU goes back to the cloud, "
        f"and may not be there when you start it again.{ssd}"
    )


def delete_warning(machine: Resource | Sighting) -> str:
    disk = f"its {machine.disk_gb} GB disk" if machine.disk_gb else "its disk"
    ssd = " and local SSD" if machine.offering.local_ssd else ""
    text = f"{machine.name} in {machine.offering.zone} goes for good, with everything on {disk}{ssd}."
    resource = machine if isinstance(machine, Resource) else machine.as_resource()
    return f"{text} {wording.SUPERVISOR_LOSS}" if resource.is_supervisor else text


def buttons(machine: Resource, *first: Block) -> Block:
    """Those that make sense now. The block's ID lets a press find its place in the message."""
    value = handle(machine)
    if clouds.why_not_stop(machine) or (machine.condition and machine.status is not Status.RUNNING):
        power = []
    elif machine.status.down or machine.status is Status.STOPPING:
        power = [button("Start", Press.START, value)]
    else:
        power = [asking_first(button("Stop", Press.STOP, value), "Stop", stop_warning(machine))]
    return actions(*first, *power, delete_button(machine)) | {"block_id": value}


def delete_button(machine: Resource) -> Block:
    element = button("Delete", Press.DELETE, handle(machine), "danger")
    return asking_first(element, "Delete", delete_warning(machine))


def keep_s(config: Config) -> float:
    """For how long the Keep button keeps."""
    return min(2 * 86400, config.caps.max_keep)


def row(
    machine: Resource, boots: BootStates, viewer: str, now: float, *, may_act: bool = True
) -> list[Block]:
    """For private answers only, as it may hold an address."""
    mine = machine.owner == viewer
    title = dotted(f"*{code(machine.name)}*", state(machine, boots), None if mine else who(machine.owner))
    note = unsettled(machine) if machine.condition else machine.problem
    ssh = ssh_line(machine) if mine and not machine.condition else None
    text = lines(title, facts(machine.offering), when_it_stops(machine, now), escape(note or ""), ssh)
    return [divider(), section(text), *([buttons(machine)] if may_act else [])]


def listing(
    machines: Sequence[Resource],
    boots: BootStates,
    under_way: Sequence[Snapshot],
    problems: Sequence[str],
    viewer: str,
    now: float,
    *,
    admin: bool,
) -> Pages:
    return Pages(
        f"*{wording.counted(machines)}* · {hourly_cost(machines)}" if machines else "No machines.",
        [
            row(as_asked(m, under_way), boots, viewer, now, may_act=admin or m.owner == viewer)
            for m in machines
        ],
        unchecked(problems),
    )


def unchecked(problems: Sequence[str]) -> list[Block]:
    return [footnote(f"Not all could be checked: {' '.join(dict.fromkeys(problems))}")] if problems else []


def stray_question(stray: Sighting, token: str) -> Message:
    return say(
        f"*Delete the stray {code(stray.name)}?* Another hunter made it, and someone may be using it.",
        context(dotted(code(stray.owner or "no owner"), stray.status, facts(stray.offering))),
        verbatim(delete_warning(stray)),
        actions(button(f"Delete {stray.name}", Press.DELETE_STRAY, token, "danger"), dismiss()),
    )


def dismiss() -> Block:
    return button("Dismiss", Press.DISMISS)


def question(verb: str, press: Press, machine: Resource, warning: str) -> Message:
    return say(
        f"*{verb} {code(machine.name)}?*",
        context(dotted(who(machine.owner), machine.status, facts(machine.offering))),
        verbatim(warning),
        actions(button(f"{verb} {machine.name}", press, handle(machine), "danger"), dismiss()),
    )


def handles(blocks: Sequence[Block]) -> list[str]:
    """Of the machines that have buttons or a note among these."""
    return list(dict.fromkeys(filter(None, map(_handle_in, blocks))))


def noted(
    blocks: Sequence[Block], found: Sequence[tuple[Resource, Sequence[Action]]], now: float
) -> list[Block]:
    """The blocks, with what was asked of each of these machines, and the buttons that make sense now."""
    by_handle = {handle(machine): (machine, asked) for machine, asked in found}
    result: list[Block] = []
    for block in blocks:
        if (value := _handle_in(block)) not in by_handle:
            result.append(block)
            continue
        machine, asked = by_handle[value]
        if (note := _note(machine, asked, now)) not in result[-1:]:
            result.append(note)
        going = machine.state is ResourceState.SURPLUS and not machine.problem
        if block["type"] == "actions" and not going and machine.state is not ResourceState.GONE:
            others = [each for each in block["elements"] if each["action_id"] in (Press.KEEP, Press.SSH)]
            result.append(buttons(machine, *others))
    return result


def _handle_in(block: Block) -> str:
    match = _BLOCK_ID.fullmatch(block.get("block_id", ""))
    return match[1] if match else ""


def _note(machine: Resource, asked: Sequence[Action], now: float) -> Block:
    """A channel may read it, so what the cloud said is left to the private answer."""
    said = [f"{who(action.who)} asked to {action.verb} it {when(action.at)}." for action in asked]
    last, quiet_until = asked[-1].verb, machine.quiet_until or 0
    if last == "stop" and machine.problem and not machine.parked:
        said.append("⚠️ It was not stopped.")
    elif last == "delete" and machine.problem and not machine.gone_at:
        said.append("⚠️ It was not deleted.")
    elif last == "keep" and quiet_until > now:
        said.append(f"No reminders until {when(quiet_until)}.")
    return context(lines(*said)) | {"block_id": f"{handle(machine)}-note"}
