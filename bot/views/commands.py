"""A command sent from Slack. Only `summary` is for a channel: the rest holds the command's output."""

from collections import Counter
from collections.abc import Sequence

from bot.views.blocks import Block, Message, Pages, context, footnote, say, section
from bot.views.text import code, code_block, escape, who
from hunter.model import CommandRun, CommandState, Snapshot
from hunter.support.units import plural
from hunter.watch.notices.kinds import CommandEnded

_STATES = {
    CommandState.WAITING: "waiting to start",
    CommandState.RUNNING: "running",
    CommandState.DONE: "done",
    CommandState.FAILED: "failed",
    CommandState.CANCELLED: "cancelled",
}
_ICONS = {CommandState.FAILED: "❌", CommandState.CANCELLED: "🚫", CommandState.DONE: "✅"}  # worst first
_IN_A_DM = 3
_MOST_CHARS = 2900  # of a section's 3000


def summary(snapshot: Snapshot) -> str | None:
    hunt, runs = snapshot.hunt, snapshot.commands
    if not hunt.request.command:
        return None
    if not runs:
        return f"*Command:* {'not run' if hunt.state.ended else 'waiting for a machine'}"
    if len(runs) == 1:
        return f"*Command:* {_state(runs[0])}"
    return f"*Command:* {_counts(runs)}"


def ended(notice: CommandEnded, command: str) -> Message:
    runs = sorted(notice.runs, key=lambda run: list(_ICONS).index(run.state))
    icon = _ICONS[runs[0].state]
    how = _state(runs[0]) if len(runs) == 1 else _counts(runs)
    title = f"{icon} {who(notice.owner)}, the command of hunt {notice.hunt_id} has ended: {how}."
    more = f"`{command} logs {notice.hunt_id}` shows every machine's lines. " if len(runs) > _IN_A_DM else ""
    advice = context(f"{more}A machine costs money while it runs: see `{command} list`.")
    rows = [block for run in runs[:_IN_A_DM] for block in _row(run)]
    return say(title, *rows, advice)


def logs(hunt_id: int, runs: Sequence[CommandRun], problems: Sequence[str]) -> Pages:
    if not runs:
        return Pages(f"Hunt {hunt_id} has won no machine, so its command has not run.", [])
    title = f"*The latest lines of hunt {hunt_id}*, from {plural(len(runs), 'machine')}"
    return Pages(title, [_row(run) for run in runs], [footnote(problem) for problem in problems[:3]])


def _row(run: CommandRun) -> list[Block]:
    heading = f"{code(run.machine)}: {_state(run)}. {escape(run.cause or '')}".rstrip()
    return [section(heading), section(_tail(run.output)) if run.output.strip() else context("No output.")]


def _tail(output: str) -> str:
    """As much of the end of the output as fits in a section."""
    text = output.replace("`", "'")[-_MOST_CHARS:]
    while (excess := len(escape(text)) - _MOST_CHARS) > 0:
        text = text[excess // 5 + 1 :]  # an escape is at most five characters
    return code_block(text)


def _state(run: CommandRun) -> str:
    if run.state not in (CommandState.DONE, CommandState.FAILED):
        return _STATES[run.state]
    result = "no exit code" if run.exit_code is None else f"exit code {run.exit_code}"
    return f"{_STATES[run.state]}, {result}"


def _counts(runs: Sequence[CommandRun]) -> str:
    counts = Counter(run.state for run in runs)
    return ", ".join(f"{counts[state]} {words}" for state, words in _STATES.items() if counts[state])
