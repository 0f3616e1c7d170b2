"""Reminders, alerts and warnings. Each is one message, however many machines it is about."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.views import machines, use
from bot.views.blocks import Block, Message, actions, context, divider, footnote, handle, say, section
from bot.views.text import code, lines, when, who
from hunter.machines import (
    Alert,
    Digest,
    Expiring,
    Findings,
    Notice,
    Preempted,
    Reminder,
    Stopped,
    StopWarning,
    wording,
)
from hunter.model import Resource
from hunter.units import format_duration, plural

Rows = list[list[Block]]

_MOST_ROWS = 8  # of four blocks each, and a fifth once one of its buttons has been pressed
_MOST_OTHERS = 8
_FATES = {"stop": "stops", "delete": "*deletes*", None: "ends"}


@dataclass(frozen=True, slots=True)
class Notices:
    command: str
    keep_s: float

    def render(self, notice: Notice, now: float) -> Message:
        owner = notice.owner
        match notice:
            case Reminder(findings=findings):
                title = f"💤 {who(owner)}, {_summary([findings])}."
                return self._message(title, self._findings(findings, owner, now), "idle")
            case Digest():
                return self._digest(notice, now)
            case Alert(assessments=found):
                title = f"💸 {who(owner)}, {_subject([a.machine for a in found])} doing nothing"
                rows = [[*use.row(a, owner, as_idle=True), self._buttons(a.machine)] for a in found]
                return self._message(f"{title}, at {wording.daily(found)}.", rows, "idle")
            case StopWarning(assessments=found, grace_s=grace_s):
                title = (
                    f"⏳ {who(owner)}, {_subject([a.machine for a in found])} idle, and will be stopped in "
                    f"{format_duration(grace_s)} unless used or kept. Disks stay; a GPU may not come back."
                )
                return self._message(title, [[*use.row(a, owner), self._buttons(a.machine)] for a in found])
            case Expiring(machines=found, then=then):
                first = when(min(machine.expires_at or now for machine in found))
                title = (
                    f"⏳ {who(owner)}, the cloud {_FATES[then]} {_names(found)} {first}. "
                    "Save your work: `keep` cannot extend a time limit."
                )
                return self._message(title, [[section(use.title(m, owner))] for m in found])
            case Preempted(machines=found):
                title = f"⚡ {who(owner)}, the cloud preempted {_names(found)}."
                return self._message(title, [_down(machine, owner) for machine in found])
            case Stopped(machines=found):
                title = f"🛑 {who(owner)}, I stopped {_names(found)} for being idle, as I warned."
                return self._message(title, [_down(machine, owner) for machine in found])
        raise TypeError(f"no view for {type(notice).__name__}")

    def _digest(self, digest: Digest, now: float) -> Message:
        rows = [row for findings in digest.findings for row in self._findings(findings, "", now)]
        title = "📋 *Today's GPU digest.*"
        if rows:
            title += f" Among owners whom I cannot message, {_summary(digest.findings)}."
        message, blocks = self._message(title, rows, "idle all"), []
        for heading, group in use.others(digest.others):
            shown = group[:_MOST_OTHERS]
            entries = [f"{e.machine.name} ({e.machine.offering.zone}): {wording.use(e)}" for e in shown]
            more = f"And {len(group) - len(shown)} more." if len(group) > len(shown) else None
            blocks += [section(f"*{heading}*"), footnote(lines(*entries, more))]
        if blocks:
            blocks.append(context("I never touch those. `hunter adopt NAME --owner USER` takes one over."))
        return Message(title, [*message.blocks, *blocks])

    def _findings(self, findings: Findings, reader: str, now: float) -> Rows:
        running = [[*use.row(a, reader), self._buttons(a.machine)] for a in findings.idle + findings.unknown]
        stopped = [
            [divider(), section(use.title(m, reader)), footnote(wording.stopped(m, now)), self._buttons(m)]
            for m in findings.stopped
        ]
        doubtful = [
            [
                divider(),
                section(use.title(r, reader)),
                footnote(f"{wording.DOUBTFUL} An admin adopts it with: hunter adopt {r.name}"),
                actions(machines.delete_button(r)) | {"block_id": handle(r)},
            ]
            for r in findings.doubtful
        ]
        return running + stopped + doubtful

    def _buttons(self, machine: Resource) -> Block:
        return use.buttons(machine, self.keep_s)

    def _message(self, title: str, rows: Rows, rest_in: str = "list") -> Message:
        blocks = [block for row in rows[:_MOST_ROWS] for block in row]
        if len(rows) > _MOST_ROWS:
            blocks.append(context(f"And {len(rows) - _MOST_ROWS} more: see `{self.command} {rest_in}`."))
        return say(title, *blocks)


def forwarded(message: Message, owner: str) -> Message:
    return Message(message.text, [*message.blocks, context(f"I cannot message {who(owner)} directly.")])


def _summary(found: Sequence[Findings]) -> str:
    idle = [each for findings in found for each in findings.idle]
    counts = {
        f"idle, at {wording.daily(idle)}": len(idle),
        "running with use unknown": sum(len(findings.unknown) for findings in found),
        "stopped but paying for disks": sum(len(findings.stopped) for findings in found),
        "waiting for a decision": sum(len(findings.doubtful) for findings in found),
    }
    return "; ".join(f"{plural(n, 'machine')} {_are(n)} {what}" for what, n in counts.items() if n)


def _down(machine: Resource, reader: str) -> list[Block]:
    if machine.gone_at:
        return [section(lines(use.title(machine, reader), "Its cloud deleted it too."))]
    text = lines(use.title(machine, reader), "Its disk is whole. Start hunts for its GPU again.")
    return [divider(), section(text), machines.buttons(machine)]


def _names(found: Sequence[Resource]) -> str:
    return code(found[0].name) if len(found) == 1 else f"{len(found)} machines"


def _subject(found: Sequence[Resource]) -> str:
    return f"{_names(found)} {_are(len(found))}"


def _are(count: int) -> str:
    return "is" if count == 1 else "are"
