"""Reminders, alerts and warnings. Each is one message, however many machines it is about."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.views import commands, machines, use
from bot.views.blocks import Block, Message, context, divider, footnote, say, section
from bot.views.text import code, escape, lines, when, who
from hunter import clouds
from hunter.model import Resource, Status
from hunter.support.units import format_duration, format_usd, plural
from hunter.watch.idle import wording
from hunter.watch.idle.findings import Assessment, Findings, Others, idle_first
from hunter.watch.notices.kinds import (
    ActedOn,
    Alert,
    BudgetWarning,
    CommandEnded,
    Digest,
    Expiring,
    Notice,
    Preempted,
    Reminder,
    Rendered,
    Stopped,
    StopWarning,
    SwitchedOff,
)
from hunter.watch.reports.cost import Budget

Rows = list[list[Block]]

_MOST_ROWS = 8  # of four blocks each, and a fifth once one of its buttons has been pressed
_MOST_OTHERS = 8
_MOST_OWNERS = 15
_NAMES_A_BLOCK = 40
_DONE = {"stop": "stopped", "start": "started", "delete": "deleted"}
_FATES = {"stop": "stops", "delete": "*deletes*", None: "ends"}


@dataclass(frozen=True, slots=True)
class NoticeView:
    command: str
    keep_s: float

    def render(self, notice: Notice, now: float) -> Message:
        owner = notice.owner
        in_idle = "idle all" if notice.for_team else "idle"
        in_list = "list all" if notice.for_team else "list"
        match notice:
            case Reminder(findings=findings):
                title = f"💤 {who(owner)}, {_summary([findings])}."
                return self._message(title, self._findings(findings, owner, now), in_idle)
            case Digest():
                return self._digest(notice, now)
            case Alert(assessments=found):
                title = f"💸 {who(owner)}, {_subject([a.machine for a in found])} doing nothing"
                rows = self._running(found, owner, as_idle=True)
                return self._message(f"{title}, at {wording.daily(found)}.", rows, in_idle)
            case StopWarning(assessments=found, grace_s=grace_s):
                title = (
                    f"⏳ {who(owner)}, {_subject([a.machine for a in found])} idle, and will be stopped in "
                    f"{format_duration(grace_s)} unless used or kept. "
                    "Boot disks stay; a GPU may not come back."
                )
                if any(each.machine.offering.local_ssd for each in found):
                    title += " Everything on a local SSD is lost."
                rows = self._running(found, owner)
                rest = _named([each.machine for each in found[_MOST_ROWS:]])
                return Message(title, [*self._message(title, rows, in_idle).blocks, *rest])
            case Expiring(machines=found, then=then):
                first = when(min(machine.expires_at or now for machine in found))
                title = (
                    f"⏳ {who(owner)}, the cloud {_FATES[then]} {_names(found)} {first}. "
                    "Save your work: `keep` cannot extend a time limit."
                )
                return self._message(title, [[section(use.title(m, owner))] for m in found], in_list)
            case Preempted(machines=found):
                title = f"⚡ {who(owner)}, the cloud preempted {_names(found)}."
                return self._message(title, [_down(machine, owner) for machine in found], in_list)
            case SwitchedOff(machines=found):
                title = f"🛑 {who(owner)}, {_subject(found)} off. {escape(wording.switched_off(found[0]))}"
                return self._message(title, [_down(machine, owner) for machine in found], in_list)
            case Stopped(machines=found):
                title = f"🛑 {who(owner)}, I stopped {_names(found)} for being idle, as I warned."
                return self._message(title, [_down(machine, owner) for machine in found], in_list)
            case CommandEnded():
                return commands.ended(notice, self.command)
            case ActedOn(machines=found):
                rows = [_acted_on(machine, owner, now) for machine in found]
                return self._message(f"👤 {who(owner)}, {_act(notice)}", rows, in_list)
            case BudgetWarning(budget=budget):
                return self._budget(budget)
            case Rendered(text=text, blocks=blocks):
                return Message(text, blocks)
        raise TypeError(f"no view for {type(notice).__name__}")

    def _budget(self, budget: Budget) -> Message:
        subject = f"{who(budget.owner)}, you have" if budget.owner else "The team has"
        whose = "your" if budget.owner else "its"
        return say(
            f"💰 {subject} spent about {format_usd(budget.spent_usd)} {budget.month}, and {whose} budget is "
            f"{format_usd(budget.usd)}. Hunts and starts from Slack that could pass it are refused. "
            f"Nothing is stopped. `{self.command} cost month` shows where it went."
        )

    def _digest(self, digest: Digest, now: float) -> Message:
        rows = [row for findings in digest.findings for row in self._findings(findings, "", now)]
        title = "📋 *Today's GPU digest.*"
        if rows:
            title += f" Among owners whom I cannot message, {_summary(digest.findings)}."
        blocks = self._message(title, rows, "idle all").blocks
        return Message(title, [*blocks, *self._reminded(digest.reminded), *self._others(digest.others)])

    def _reminded(self, found: Sequence[Findings]) -> list[Block]:
        entries = [f"{who(each.owner)}: {_summary([each])}." for each in found[:_MOST_OWNERS]]
        more = self._more(len(found) - _MOST_OWNERS, "idle all")
        return [section(lines("*By owner*", *entries)), *more] if found else []

    def _others(self, others: Others) -> list[Block]:
        """Strays are for admins, so the channel learns only their number and cost."""
        blocks, where = [], f"Admins see them all with `{self.command} idle all`."
        if shown := idle_first(others.unmanaged)[:_MOST_OTHERS]:
            entries = [f"{e.machine.name} ({e.machine.offering.zone}): {wording.use(e)}" for e in shown]
            hidden = len(others.unmanaged) - len(shown)
            more = f"And {hidden} more. {where} " if hidden else ""
            advice = context(f"{more}I never touch those. `hunter adopt NAME --owner USER` takes one over.")
            blocks += [section(f"*{wording.UNMANAGED}*"), footnote(lines(*entries)), advice]
        if others.strays:
            running = [each for each in others.strays if each.machine.status is Status.RUNNING]
            cost = f"{len(running)} running, at {wording.daily(running)}" if running else "none running"
            count = plural(len(others.strays), "machine")
            blocks.append(section(f"*{wording.STRAYS}:* {count}, {cost}. {where}"))
        return blocks

    def _findings(self, findings: Findings, reader: str, now: float) -> Rows:
        running = self._running(findings.idle + findings.unknown, reader)
        return running + [row for _, row in use.stopped_and_doubtful(findings, reader, now, self.keep_s)]

    def _running(self, found: Sequence[Assessment], reader: str, *, as_idle: bool = False) -> Rows:
        return [[*use.row(a, reader, as_idle=as_idle), use.buttons(a.machine, self.keep_s)] for a in found]

    def _message(self, title: str, rows: Rows, rest_in: str) -> Message:
        blocks = [block for row in rows[:_MOST_ROWS] for block in row]
        return say(title, *blocks, *self._more(len(rows) - _MOST_ROWS, rest_in))

    def _more(self, hidden: int, rest_in: str) -> list[Block]:
        return [context(f"And {hidden} more: see `{self.command} {rest_in}`.")] if hidden > 0 else []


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


def _act(notice: ActedOn) -> str:
    found, verb = notice.machines, notice.verb
    what = f"{len(found)} of your machines" if len(found) > 1 else f"your machine {_names(found)}"
    if not notice.by:
        advice = "If it was not you, the cloud's audit log may say who."
        return f"somebody outside Slack {_DONE[verb]} {what}. {advice}"
    if notice.result == "done":
        return f"{who(notice.by)} {_DONE[verb]} {what}."
    asked = f"{who(notice.by)} asked to {verb} {what}"
    if notice.result == "failed":
        return f"{asked}, but that did not happen."
    return f"{asked}, but the cloud has not done that so far. I will tell you how it ends."


def _acted_on(machine: Resource, reader: str, now: float) -> list[Block]:
    if machine.gone_at:
        return [section(use.title(machine, reader))]
    if machine.status.down and not machine.condition:
        return _down(machine, reader)
    state = f"It is {machine.status}. {escape(machine.problem or '')}".strip()
    return [section(lines(use.title(machine, reader), state, machines.when_it_stops(machine, now)))]


def _down(machine: Resource, reader: str) -> list[Block]:
    if machine.gone_at:
        return [section(lines(use.title(machine, reader), "Its cloud deleted it too."))]
    advice = f"{wording.after_stop(machine)} Press Start to get its GPU back."
    if clouds.why_not_stop(machine):
        advice = "It cannot be started again. Delete it, and hunt for another."
    text = lines(use.title(machine, reader), advice)
    return [divider(), section(text), machines.buttons(machine)]


def _named(found: Sequence[Resource]) -> list[Block]:
    names = [code(machine.name) for machine in found]
    return [
        section(", ".join(names[at : at + _NAMES_A_BLOCK])) for at in range(0, len(names), _NAMES_A_BLOCK)
    ]


def _names(found: Sequence[Resource]) -> str:
    return code(found[0].name) if len(found) == 1 else f"{len(found)} machines"


def _subject(found: Sequence[Resource]) -> str:
    return f"{_names(found)} {_are(len(found))}"


def _are(count: int) -> str:
    return "is" if count == 1 else "are"
